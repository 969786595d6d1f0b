"""The context pane shows what fills the model's window, and `x` leaves a result out of it."""

from functools import lru_cache

from prompt_toolkit.application import get_app

from agentrepl.core.capabilities import ContextCapability
from agentrepl.core.session import Session
from agentrepl.ui.commands.context import ContextPage, context_page, toggle_results
from agentrepl.ui.commands.table import CommandError, Console
from agentrepl.ui.screen.input.focus import Scope
from agentrepl.ui.screen.input.keys import Key
from agentrepl.ui.screen.panes.pane import Content
from agentrepl.ui.screen.tab import Tab
from agentrepl.view.rows.page import Page, pane_page
from agentrepl.view.text.blocks import Styled, Text
from agentrepl.view.text.layout import lay_out
from agentrepl.view.transcript.items import Item

_LISTED_RESULTS = 500
_FRAME_LINES = 6  # the footer, and a few results to see


class ContextPane:
    """Shows `/context`, and has the key `x` both there and on the transcript's rows.

    The list keeps its order while it is open, so that no result moves from under the cursor.
    """

    def __init__(
        self,
        session: Session,
        context: ContextCapability,
        tab: Tab,
        console: Console,
    ) -> None:
        self._session = session
        self._context = context
        self._tab = tab
        self._console = console
        self._shown = ContextPage([], [], [], [])
        self._first_part = 0  # that of the first result
        self._page = lru_cache(maxsize=1)(self._draw)
        self._content = Content("CONTEXT", self._page, has_header=True)

    def keys(self) -> dict[Scope, list[Key]]:
        on_row = "leave a result out of the context, or put it back; a stack's, a selection's"
        in_pane = "in /context, leave a result out, or put it back"
        return {
            Scope.BROWSE: [Key("leave_out", ("x",), on_row, self._toggle_at_cursor)],
            Scope.PANE: [Key("leave_out", ("x",), in_pane, self._toggle_line, when=self._is_open)],
        }

    def open(self) -> None:
        self._show(context_page(self._session, self._context, self._console, _LISTED_RESULTS))
        self._tab.pane.open(self._content)
        if self._shown.rows and self._first_part + _FRAME_LINES < get_app().output.get_size().rows:
            self._tab.pane.scroll.height = self._first_part + 1  # until it is drawn
            self._tab.pane.go_to_part(self._first_part)
        self._tab.scheduler.now()

    def _is_open(self) -> bool:
        return self._tab.pane.content is self._content

    def _show(self, page: ContextPage) -> None:
        self._shown = page
        self._page.cache_clear()

    def _toggle_at_cursor(self) -> None:
        tab = self._tab
        if tab.browser.selected_from:
            self._toggle(tab.browser.take_selection())
        elif cursor := tab.viewport.cursor:
            tab.viewport.point_at(cursor)
            self._toggle(tab.transcript.items_under(cursor))

    def _toggle_line(self) -> None:
        rows, parts = self._shown.rows, self._tab.pane.take_parts()
        self._toggle([row for part, row in enumerate(rows, self._first_part) if part in parts])
        if rows:
            self._show(context_page(self._session, self._context, self._console, rows))

    def _toggle(self, items: list[Item]) -> None:
        try:
            toggle_results(self._context, self._console, items)
        except CommandError as error:
            self._tab.flash.warn(str(error))

    def _draw(self, width: int, is_wrapped: bool) -> Page:
        look, cells, shown = self._tab.pages.look, max(1, width - 2), self._shown
        above, below = (
            [lay_out(block, cells, look, wrap=is_wrapped) for block in blocks]
            for blocks in ([Text("Context", "class:heading"), *shown.above], shown.below)
        )
        self._first_part = sum(map(len, above))
        return pane_page(*above, lay_out(Styled(shown.lines), cells, look, wrap=False), *below)
