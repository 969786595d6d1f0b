"""These browse keys act on the entry at the cursor."""

from collections.abc import Awaitable, Callable

from agentrepl.core.session import Session, UndoCapability
from agentrepl.ui.commands.table import CommandError, Console
from agentrepl.ui.commands.undo import beneath, redo, rewind, undo
from agentrepl.ui.screen.input.focus import Scope
from agentrepl.ui.screen.input.keys import Key
from agentrepl.ui.screen.parts import Parts
from agentrepl.view.transcript.items import Entry, Item, Row, item_of, order


def row_keys(parts: Parts) -> list[Key]:
    def key(name: str, presses: str, does: str, action: Callable[[Parts, Entry], None]) -> Key:
        def run() -> None:
            if cursor := parts.viewport.cursor:
                action(parts, cursor)

        return Key(name, tuple(presses.split()), does, run)

    return [
        key("toggle", "enter", "expand, or fold back; a tool can be set to open a pane", _enter),
        key("fold", "space", "expand, or fold back", lambda parts, _: parts.browser.toggle()),
        key("open", "o", "open in a full-screen pane", _open),
        key("pin", "p", "pin in the side pane, or unpin", _pin),
        Key("side", ("ctrl-w",), "go to the side pane", lambda: _go_to_side(parts)),
        key("copy", "y", "copy the output or message; a selection, as markdown", _copy),
        key("copy_subject", "Y", "copy the command or path", lambda p, e: p.copier.subject(e)),
        key("copy_code", "c", "copy a code block; 2c, the second", _copy_code),
        key("edit", "e", "open the file at that line in $EDITOR", _edit),
        key("quote", ">", "quote into the prompt", _quote),
    ]


def _enter(parts: Parts, entry: Entry) -> None:
    way = parts.drawer.registry.opening(entry.call.name) if isinstance(entry, Row) else "inline"
    if way == "pane":
        _open(parts, entry)
    elif way == "side":
        _pin(parts, entry)
    else:
        parts.browser.toggle()


def _open(parts: Parts, entry: Entry) -> None:
    parts.viewport.point_at(entry)
    parts.reader.open(item_of(entry), parts.finder.query)


def _pin(parts: Parts, entry: Entry) -> None:
    parts.side.toggle(item_of(entry))


def _go_to_side(parts: Parts) -> None:
    if parts.side.items:
        parts.focus.open(Scope.SIDE)
    else:
        parts.flash.warn("Nothing is pinned")


def _copy(parts: Parts, entry: Entry) -> None:
    if parts.browser.selected_from:
        parts.copier.items(parts.browser.take_selection())
    else:
        parts.copier.output(entry)


def _copy_code(parts: Parts, entry: Entry) -> None:
    parts.copier.code(entry, parts.count())


def _edit(parts: Parts, entry: Entry) -> None:
    location = parts.drawer.view(entry).location if isinstance(entry, Row) else None
    finder = parts.finder
    if finder.match and finder.current is entry:
        page = parts.places.page(entry)
        location = page.location(min(finder.match.part, len(page) - 1)) or location
    parts.editor.open(location)


def _quote(parts: Parts, _: Entry) -> None:
    quote = parts.copier.quote(parts.browser.take_selection())
    parts.browser.end()
    before = parts.draft.buffer.document.current_line_before_cursor
    parts.draft.insert("\n" * bool(before) + quote)


def undo_keys(
    session: Session, service: UndoCapability, parts: Parts, console: Console
) -> list[Key]:
    def key(name: str, press: str, does: str, work: Callable[[Entry], Awaitable[None]]) -> Key:
        def run() -> None:
            if cursor := parts.viewport.cursor:
                parts.viewport.point_at(cursor)
                console.start(work(cursor))

        return Key(name, (press,), does, run)

    def chosen(cursor: Entry) -> list[Item]:
        if parts.browser.selected_from:
            return parts.browser.take_selection()
        return beneath(cursor, parts.transcript)

    async def take_back(cursor: Entry) -> None:
        await undo(service, console, chosen(cursor))

    async def go_back(cursor: Entry) -> None:
        earlier = [each for each in parts.transcript.prompts if order(each) <= order(cursor)]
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
