"""This module has the keys that move between tabs."""

from functools import partial

from prompt_toolkit.filters import vi_navigation_mode

from agentrepl.ui.screen.input.focus import Scope
from agentrepl.ui.screen.input.keys import Key, Table, sequence
from agentrepl.ui.screen.tab import Tab
from agentrepl.ui.screen.window import Window

_NUMBERED = {f"tab_{number}": (f"alt-{number}",) for number in range(1, 10)}


def tab_for_keys(window: Window, keys: tuple[str, ...]) -> Tab | None:
    """Return the tab that one press goes to, as the user has bound the keys.

    This is for while a tab loads, when it has no table of keys yet.
    """
    chosen = window.appearance.settings.keys.get(Scope.ANYWHERE, {})
    for tab, (name, usual) in zip(window.tabs, _NUMBERED.items(), strict=False):
        if keys in map(sequence, chosen.get(name, usual)):
            return tab
    return None


class TabKeys:
    """Gives one tab its keys for leaving it. A tab is found again as it was left."""

    def __init__(self, window: Window, tab: Tab) -> None:
        self._window = window
        self._tab = tab

    def table(self) -> Table:
        window = self._window

        def applies() -> bool:
            """With one tab they are left to editing, but a dialog must not take their Esc."""
            return len(window.tabs) > 1 or self._tab.focus.current is Scope.DIALOG

        does = "next or previous tab; 2gt, tab 2"
        reading = [
            Key("next_tab", ("gt",), does, self._next),
            Key("previous_tab", ("gT",), does, self._previous),
        ]
        return {
            Scope.ANYWHERE: [
                Key(name, presses, "go to that tab", partial(self._go, number), when=applies)
                for number, (name, presses) in enumerate(_NUMBERED.items(), 1)
            ],
            Scope.PROMPT: [
                Key(f"vi_{key.name}", key.presses, "", key.action, when=vi_navigation_mode)
                for key in reading
            ],
            **dict.fromkeys((Scope.BROWSE, Scope.PANE, Scope.SIDE), reading),
        }

    def _next(self) -> None:
        tabs = self._window.tabs
        self._step(self._window.count.typed or (tabs.index(self._tab) + 1) % len(tabs) + 1)

    def _previous(self) -> None:
        tabs = self._window.tabs
        self._step((tabs.index(self._tab) - self._window.count()) % len(tabs) + 1)

    def _step(self, number: int) -> None:
        """Go to a tab and browse there, so that the same keys go on to the next."""
        window, was_reading = self._window, self._tab.focus.current is not Scope.PROMPT
        if len(window.tabs) == 1:
            self._tab.flash.warn("There is one tab. /new opens another.")
            return
        self._go(number)
        if was_reading and window.tab.keymap and window.tab.focus.current is Scope.PROMPT:
            window.tab.pass_through()

    def _go(self, number: int) -> None:
        tabs = self._window.tabs
        if number > len(tabs):
            self._tab.flash.warn(f"There is no tab {number}")
        elif tabs[number - 1] is not self._tab:
            self._window.show(tabs[number - 1])
