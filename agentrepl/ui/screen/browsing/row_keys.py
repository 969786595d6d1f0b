"""These browse keys act on the entry at the cursor."""

from collections.abc import Awaitable, Callable

from agentrepl.core.capabilities import UndoCapability
from agentrepl.core.session import Session
from agentrepl.ui.commands.table import CommandError, Console
from agentrepl.ui.commands.undo import redo, rewind, undo
from agentrepl.ui.screen.browsing.clipboard import Copier
from agentrepl.ui.screen.input.focus import Scope
from agentrepl.ui.screen.input.keys import Count, Key
from agentrepl.ui.screen.panes.reader import ItemPane
from agentrepl.ui.screen.tab import Tab
from agentrepl.view.text.blocks import Failures
from agentrepl.view.transcript.items import Entry, Item, Row, item_of, order


class RowKeys:
    """Opens, pins, copies, edits or quotes the entry at a tab's cursor."""

    def __init__(self, tab: Tab, count: Count, copier: Copier, reader: ItemPane) -> None:
        self._count = count
        self._tab = tab
        self._copier = copier
        self._reader = reader

    def keys(self) -> list[Key]:
        def key(name: str, press: str, does: str, action: Callable[[Entry], None]) -> Key:
            def run() -> None:
                if cursor := self._tab.viewport.cursor:
                    action(cursor)

            return Key(name, (press,), does, run)

        toggles = "expand, or fold back; a tool can be set to open a pane"
        copies = "copy the output or message; a selection, as markdown"
        return [
            key("toggle", "enter", toggles, self._enter),
            key("fold", "space", "expand, or fold back", lambda _: self._tab.browser.toggle()),
            key("open", "o", "open in a full-screen pane", self._open),
            key("pin", "p", "pin in the side pane, or unpin", self._pin),
            Key("side", ("ctrl-w",), "go to the side pane", self._go_to_side),
            key("copy", "y", copies, self._copy),
            key("copy_subject", "Y", "copy the command or path", self._copier.subject),
            key("copy_code", "c", "copy a code block; 2c, the second", self._copy_code),
            key(
                "edit",
                "e",
                "open the file at that line in $EDITOR; 2e, a check's second failure",
                self._edit,
            ),
            key("quote", ">", "quote into the prompt", self._quote),
        ]

    def _enter(self, entry: Entry) -> None:
        way = (
            self._tab.pages.registry.opening(entry.call.name)
            if isinstance(entry, Row)
            else "inline"
        )
        if way == "pane":
            self._open(entry)
        elif way == "side":
            self._pin(entry)
        else:
            self._tab.browser.toggle()

    def _open(self, entry: Entry) -> None:
        self._tab.viewport.point_at(entry)
        self._reader.open(item_of(entry), self._tab.finder.query)

    def _pin(self, entry: Entry) -> None:
        self._tab.side.toggle(item_of(entry))

    def _go_to_side(self) -> None:
        if self._tab.side.items:
            self._tab.focus.open(Scope.SIDE)
        else:
            self._tab.flash.warn("Nothing is pinned")

    def _copy(self, entry: Entry) -> None:
        if self._tab.browser.selected_from:
            self._copier.items(self._tab.browser.take_selection())
        else:
            self._copier.output(entry)

    def _copy_code(self, entry: Entry) -> None:
        self._copier.code(entry, self._count())

    def _edit(self, entry: Entry) -> None:
        view = self._tab.pages.view(entry) if isinstance(entry, Row) else None
        location = view.location if view else None
        if view and view.body and isinstance(view.body[0], Failures) and self._count.typed:
            location = view.body[0].locations[: self._count()][-1]
        finder = self._tab.finder
        if finder.match and finder.current is entry:
            page = self._tab.places.page(entry)
            location = page.location(min(finder.match.part, len(page) - 1)) or location
        self._tab.editor.open(location)

    def _quote(self, _: Entry) -> None:
        quote = self._copier.quote(self._tab.browser.take_selection())
        self._tab.browser.end()
        before = self._tab.draft.buffer.document.current_line_before_cursor
        self._tab.draft.insert("\n" * bool(before) + quote)


def undo_keys(session: Session, service: UndoCapability, tab: Tab, console: Console) -> list[Key]:
    def key(name: str, press: str, does: str, work: Callable[[Entry], Awaitable[None]]) -> Key:
        def run() -> None:
            if cursor := tab.viewport.cursor:
                tab.viewport.point_at(cursor)
                console.start(work(cursor))

        return Key(name, (press,), does, run)

    def chosen(cursor: Entry) -> list[Item]:
        if tab.browser.selected_from:
            return tab.browser.take_selection()
        return tab.transcript.items_under(cursor)

    async def take_back(cursor: Entry) -> None:
        await undo(service, console, chosen(cursor))

    async def go_back(cursor: Entry) -> None:
        earlier = [each for each in tab.transcript.prompts if order(each) <= order(cursor)]
        if not earlier:
            raise CommandError("There is no prompt above to go back to")
        await rewind(session, service, console, earlier[-1])

    return [
        key("undo", "u", "undo a call's changes, or all beneath a stack or prompt", take_back),
        key(
            "redo",
            "ctrl-r",
            "redo this, or the last undo",
            lambda at: redo(service, console, chosen(at)),
        ),
        key("rewind", "R", "rewind to this prompt: files, conversation or both", go_back),
    ]
