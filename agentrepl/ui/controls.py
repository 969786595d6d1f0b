"""The whole table of keys and commands, and where the mouse's gestures go."""

from collections.abc import Callable
from functools import partial

from prompt_toolkit.filters import Condition
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys

from agentrepl.ui.commands import Command, CommandError
from agentrepl.ui.focus import Scope
from agentrepl.ui.help import help_content
from agentrepl.ui.keys import Key, Table, bind
from agentrepl.ui.leaving import Leaving
from agentrepl.ui.line import Ask
from agentrepl.ui.mouse import Gesture, read_mouse
from agentrepl.ui.parts import Parts

_WHEEL_LINES = 3


def key_table(
    parts: Parts, leaving: Leaving, suspend: Callable[[], None], quit_now: Callable[[], None]
) -> Table:
    """Also fills the table of commands."""

    def show_help() -> None:
        look = parts.drawer.look
        parts.pane.open(help_content(table, parts.commands.table, parts.focus.current, look))

    parts.commands.table += [
        Command("help", "show the keys and commands", lambda _: show_help()),
        Command("quit", "leave agentrepl", lambda _: quit_now()),
    ]
    reading = [
        *_scrolling(parts),
        Key("command", (":",), "a command", partial(_ask_command, parts)),
    ]
    table: Table = {
        Scope.ANYWHERE: [
            Key(
                "interrupt",
                ("ctrl-c",),
                "interrupt the agent; else clear the draft; else, twice, quit",
                leaving.control_c,
            ),
            Key("page_up", ("pageup",), "a screen up", lambda: scroll(parts, screens=-1)),
            Key("page_down", ("pagedown",), "a screen down", lambda: scroll(parts, screens=1)),
            parts.dialog.open_key(),
            Key("suspend", ("ctrl-z",), "suspend to the shell", suspend),
        ],
        Scope.PROMPT: [
            *parts.draft.keys(),
            Key("browse", ("esc",), "browse, from the newest call", parts.browser.begin),
            Key(
                "quit",
                ("ctrl-d",),
                "on an empty draft, twice: quit",
                leaving.control_d,
                when=lambda: parts.draft.is_empty,
            ),
        ],
        Scope.BROWSE: [
            *parts.browser.keys(parts.count),
            *reading,
            Key("help", ("?",), "this help", show_help),
        ],
        Scope.PANE: [*parts.pane.keys(parts.count), *reading],
        Scope.LINE: parts.line.keys(),
        Scope.DIALOG: parts.dialog.keys(),
    }
    return table


def key_bindings(parts: Parts, table: Table, leaving: Leaving) -> KeyBindings:
    bindings = bind(table, parts.focus, parts.count)
    in_dialog = Condition(lambda: parts.focus.current is Scope.DIALOG)

    @bindings.add(Keys.Any, filter=Condition(lambda: not parts.focus.is_typing))
    def _other(event: KeyPressEvent) -> None:
        parts.count.typed = 0
        if in_dialog() and len(event.data) == 1 and event.data.isprintable():
            parts.dialog.letter(event.data)

    @bindings.add(Keys.BracketedPaste)
    def _paste(event: KeyPressEvent) -> None:
        if parts.focus.current is Scope.LINE:
            parts.line.buffer.insert_text(" ".join(event.data.splitlines()))
        elif in_dialog():
            parts.dialog.paste(event.data)
        else:
            parts.focus.back_to_prompt()
            parts.draft.insert(event.data)

    bindings.add(Keys.SIGINT)(lambda _: leaving.control_c())
    bindings.add(Keys.Vt100MouseEvent)(lambda event: _use_mouse(parts, event.data))
    return bindings


def scroll(parts: Parts, *, lines: int = 0, screens: float = 0) -> None:
    """Scroll whatever is in front. Two lines of a full screen stay, to keep the place."""

    def amount(height: int) -> int:
        step = max(1, height - 2 if abs(screens) >= 1 else height)
        return lines + int(screens * step) or (1 if screens > 0 else -1)

    if parts.dialog.guard and parts.dialog.box:
        parts.dialog.scroll(amount(parts.dialog.box.scroll.height))
    elif parts.focus.is_open(Scope.PANE):
        parts.pane.scroll.by(amount(parts.pane.scroll.height))
    else:
        parts.viewport.scroll(amount(parts.viewport.height), carry_cursor=bool(screens))


def _scrolling(parts: Parts) -> list[Key]:
    def by(*, lines: int = 0, screens: float = 0) -> Callable[[], None]:
        return lambda: scroll(parts, lines=lines * parts.count(), screens=screens * parts.count())

    return [
        Key("half_down", ("ctrl-d",), "half a screen down", by(screens=0.5)),
        Key("half_up", ("ctrl-u",), "half a screen up", by(screens=-0.5)),
        Key("screen_down", ("ctrl-f",), "a screen down", by(screens=1)),
        Key("screen_up", ("ctrl-b",), "a screen up", by(screens=-1)),
        Key("line_down", ("ctrl-e",), "scroll a line down", by(lines=1)),
        Key("line_up", ("ctrl-y",), "scroll a line up", by(lines=-1)),
    ]


def _ask_command(parts: Parts) -> None:
    def run(text: str) -> None:
        try:
            if text.strip():
                parts.commands.run(text.removeprefix("/"))
        except CommandError as error:
            parts.flash.warn(str(error))

    def complete(text: str) -> str:
        found = parts.commands.starting_with(text)
        return f"{found[0].name} " if found else text

    parts.line.ask(Ask(":", run, complete=complete))


def _use_mouse(parts: Parts, report: str) -> None:
    mouse = read_mouse(report)
    if mouse is None:
        return
    if mouse.gesture in (Gesture.WHEEL_UP, Gesture.WHEEL_DOWN):
        scroll(parts, lines=_WHEEL_LINES if mouse.gesture is Gesture.WHEEL_DOWN else -_WHEEL_LINES)
    elif mouse.gesture is Gesture.RELEASE and parts.focus.current in (Scope.PROMPT, Scope.BROWSE):
        parts.browser.click(mouse.y)
