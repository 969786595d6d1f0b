"""This module shows an item of the transcript in the pane, with the keys that act on that item."""

from collections.abc import Callable
from functools import lru_cache

from agentrepl.core.calls import Call, Status
from agentrepl.ui.screen.browsing.clipboard import Copier
from agentrepl.ui.screen.editor import Editor
from agentrepl.ui.screen.input.keys import Count, Key
from agentrepl.ui.screen.panes.pane import Content, Pane
from agentrepl.view.formatters.view import Fold
from agentrepl.view.rows.page import FixedSheet, Page, PageSpec, pane_page
from agentrepl.view.rows.page_cache import PageCache
from agentrepl.view.rows.source_text import raw_json
from agentrepl.view.text.blocks import Code
from agentrepl.view.text.layout import lay_out
from agentrepl.view.transcript.filters import Query
from agentrepl.view.transcript.items import Item, Row


class ItemPane:
    """Opens items in the pane.

    `to_call` moves the transcript's cursor by calls, and returns the call that it reached.
    """

    def __init__(
        self,
        pane: Pane,
        pages: PageCache,
        copier: Copier,
        editor: Editor,
        to_call: Callable[[int], Item | None],
    ) -> None:
        self._pane = pane
        self._pages = pages
        self._copier = copier
        self._editor = editor
        self._to_call = to_call
        self._open: tuple[Item, Content] | None = None
        self._is_raw = False
        self._is_split = True

    @property
    def item(self) -> Item | None:
        """Return the open item, or None while the pane shows something else, such as the help."""
        return self._open[0] if self._open and self._open[1] is self._pane.content else None

    def open(self, item: Item, query: Query | None = None, *, is_raw: bool = False) -> None:
        self._is_raw = is_raw and isinstance(item, Row)

        @lru_cache(maxsize=1)
        def raw_page(_versions: tuple[int, int], width: int, is_wrapped: bool) -> Page:
            assert isinstance(item, Row)
            return self._raw_page(item.call, width, is_wrapped)

        def page(width: int, is_wrapped: bool) -> Page:
            if self._is_raw:
                return raw_page((item.version, self._pages.generation), width, is_wrapped)
            form = PageSpec(
                Fold.FULL, width, is_pane=True, is_wrapped=is_wrapped, is_split=self._is_split
            )
            return self._pages.page(item, form)

        content = Content(
            "JSON" if self._is_raw else "PANE",
            page,
            has_header=isinstance(item, Row),
            is_live=isinstance(item, Row) and item.call.status is Status.RUNNING and not is_raw,
        )
        self._open = item, content
        self._pane.open(content, query)

    def keys(self, count: Count) -> list[Key]:
        def key(name: str, press: str, does: str, action: Callable[[Item], object]) -> Key:
            return Key(name, (press,), does, lambda: self.item and action(self.item))

        return [
            Key("copy", ("y",), "copy the selected lines, or all", self._copy),
            key("copy_subject", "Y", "copy the command or path", self._copier.subject),
            key("next_call", "J", "next call", lambda _: self._step(count())),
            key("previous_call", "K", "previous call", lambda _: self._step(-count())),
            key("raw", "r", "raw arguments and result, as JSON", self._toggle_raw),
            key("split", "s", "a wide diff side by side, or unified", self._toggle_split),
            key("edit", "e", "open this line in $EDITOR", self._edit),
        ]

    def _raw_page(self, call: Call, width: int, is_wrapped: bool) -> Page:
        look, cells = self._pages.look, max(1, width - 2)
        header = self._pages.headers.call(call, self._pages.registry.view(call), cells, 0).line
        body = lay_out(Code(raw_json(call), "json"), cells, look, wrap=is_wrapped)
        return pane_page(FixedSheet([header]), body)

    def _copy(self) -> None:
        item = self.item
        if self._pane.is_selecting:
            self._copier.clipboard.copy(*self._pane.take_selection())
        elif isinstance(item, Row) and self._is_raw:
            self._copier.clipboard.copy(raw_json(item.call), "JSON")
        elif item:
            self._copier.output(item)

    def _step(self, count: int) -> None:
        if item := self._to_call(count):
            self.open(item, is_raw=self._is_raw)

    def _toggle_raw(self, item: Item) -> None:
        self.open(item, is_raw=not self._is_raw)

    def _toggle_split(self, _: Item) -> None:
        self._is_split = not self._is_split

    def _edit(self, item: Item) -> None:
        usual = self._pages.view(item).location if isinstance(item, Row) else None
        self._editor.open(self._pane.location or usual)
