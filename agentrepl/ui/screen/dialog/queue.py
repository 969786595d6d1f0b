"""`QuestionQueue` puts the questions of all tabs in one line, and leads the user along it."""

from collections.abc import Callable, Sequence

from agentrepl.ui.screen.tab import Tab
from agentrepl.view.text.fragments import Line


class QuestionQueue:
    """Orders the tabs that wait for an answer: the one that is shown, then the longest waiting.

    A question is only ever open in its own tab, beneath what led up to it. So no key can answer
    for a tab that is out of sight.
    """

    def __init__(self, tabs: Sequence[Tab], show: Callable[[Tab], None]) -> None:
        self._tabs = tabs
        self._show = show

    def has_parked(self, shown: Tab) -> bool:
        return (tab := self._first(shown)) is not None and tab.dialog.is_parked

    def open_first(self, shown: Tab) -> None:
        """Open the question whose turn it is, and go to its tab if that is another."""

        def go_back(text: str) -> None:
            self._show(shown)
            shown.focus.back_to_prompt()
            shown.draft.insert(text)

        if (tab := self._first(shown)) is shown:
            shown.dialog.reopen()
        elif tab:
            self._show(tab)
            tab.dialog.open_for_visitor(lambda text: go_back(text) if shown in self._tabs else None)

    def position(self, tab: Tab) -> str:
        """Describe the place of a tab's question among its own, and what waits in other tabs."""
        elsewhere = sum(other.dialog.count for other in self._tabs if other is not tab)
        words = [tab.dialog.position, f"{elsewhere} more elsewhere" if elsewhere else ""]
        return f" {tab.pages.look.glyphs.dot} ".join(filter(None, words))

    def parked_lines(self, shown: Tab, cells: int) -> list[Line]:
        """Draw the line that stands for the first question, unless that is open."""
        tab = self._first(shown)
        if not (tab and tab.dialog.is_parked and tab.dialog.box):
            return []
        does = "to answer" if tab is shown else "to go there"
        return [tab.dialog.box.parked_line(cells, self.position(tab), does)]

    def _first(self, shown: Tab) -> Tab | None:
        waiting = (tab for tab in self._tabs if tab.dialog.box)
        return min(waiting, key=lambda tab: (tab is not shown, tab.dialog.asked_at), default=None)
