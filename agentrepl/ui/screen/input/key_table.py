"""This module gathers the whole table of keys and commands, and makes the bindings from it."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from prompt_toolkit.filters import Condition
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys

from agentrepl.ui.commands.table import Command, CommandError
from agentrepl.ui.quit_keys import QuitKeys
from agentrepl.ui.screen.browsing.row_keys import row_keys
from agentrepl.ui.screen.dialog.keys import dialog_keys, opening_key, take_letter, take_paste
from agentrepl.ui.screen.input.focus import Scope
from agentrepl.ui.screen.input.keys import Key, Table, bind
from agentrepl.ui.screen.input.line import Ask
from agentrepl.ui.screen.input.pointer import scroll, scrolling_keys, use_mouse
from agentrepl.ui.screen.input.rebinding import rebind
from agentrepl.ui.screen.layout import Screen
from agentrepl.ui.screen.panes.help import help_content
from agentrepl.ui.screen.parts import Parts


def key_table(
    parts: Parts,
    leaving: QuitKeys,
    with_agent: Table,
    suspend: Callable[[], None],
    quit_now: Callable[[], None],
    chosen: Mapping[str, Mapping[str, Sequence[str]]],
) -> Table:
    """Build the table of keys, with those that the user has `chosen`.

    This also fills the table of commands.
    """
    count, line = parts.count, parts.line

    def show_help() -> None:
        look = parts.drawer.look
        is_review = any(key.when and key.when() for key in table[Scope.REVIEW])
        scope = Scope.REVIEW if is_review else parts.focus.current
        commands, has_prompt = parts.commands.table, parts.focus.has_prompt
        parts.pane.open(help_content(table, commands, scope, look, has_prompt=has_prompt))

    parts.commands.table[:0] = [
        Command("help", "show the keys and commands", lambda _: show_help()),
        Command("quit", "leave agentrepl", lambda _: quit_now()),
    ]
    reading = [
        *scrolling_keys(parts),
        Key("command", (":",), "a command", partial(_ask_command, parts)),
        Key("help", ("?",), "this help", show_help),
    ]
    usual: Table = {
        Scope.ANYWHERE: [
            Key(
                "interrupt",
                ("ctrl-c",),
                "interrupt the agent; else clear the draft; else, twice, quit",
                leaving.control_c,
            ),
            Key("page_up", ("pageup",), "a screen up", lambda: scroll(parts, screens=-1)),
            Key("page_down", ("pagedown",), "a screen down", lambda: scroll(parts, screens=1)),
            opening_key(parts.dialog),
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
            *row_keys(parts),
            *parts.browser.keys(count, line),
            *reading,
            Key("quit", ("q",), "quit, when viewing a log", quit_now),
        ],
        Scope.PANE: [*parts.pane.keys(count, line), *parts.reader.keys(count), *reading],
        Scope.REVIEW: [],
        Scope.SIDE: [*parts.side.keys(count, parts.reader.open), *reading],
        Scope.LINE: parts.line.keys(),
        Scope.DIALOG: dialog_keys(parts.dialog),
    }
    usual = {scope: [*keys, *with_agent.get(scope, ())] for scope, keys in usual.items()}
    if not with_agent:  # then the settings may well name keys that are not here
        known = {(scope.value, key.name) for scope, keys in usual.items() for key in keys}
        chosen = {
            scope: {name: presses for name, presses in keys.items() if (scope, name) in known}
            for scope, keys in chosen.items()
        }
    table = _fitted(rebind(usual, chosen), parts.focus.has_prompt)  # `show_help` reads it
    return table


def _fitted(table: Table, has_prompt: bool) -> Table:
    """Return the table without the keys that have no use here. The settings still know them."""
    if has_prompt:
        unused = {(Scope.BROWSE, "quit")}
    else:
        unused = {
            (Scope.BROWSE, "prompt"),
            (Scope.BROWSE, "quote"),
            (Scope.ANYWHERE, "open_dialog"),
        }
        unused |= {
            (scope, key.name) for scope in (Scope.PROMPT, Scope.DIALOG) for key in table[scope]
        }
    return {
        scope: [key for key in keys if (scope, key.name) not in unused]
        for scope, keys in table.items()
    }


def key_bindings(parts: Parts, screen: Screen, table: Table, leaving: QuitKeys) -> KeyBindings:
    bindings = bind(table, parts.focus, parts.count)
    in_dialog = Condition(lambda: parts.focus.current is Scope.DIALOG)

    @bindings.add(Keys.Any, filter=Condition(lambda: not parts.focus.is_typing))
    def _other(event: KeyPressEvent) -> None:
        parts.count.typed = 0
        if in_dialog() and len(event.data) == 1 and event.data.isprintable():
            take_letter(parts.dialog, event.data)

    @bindings.add(Keys.BracketedPaste)
    def _paste(event: KeyPressEvent) -> None:
        if parts.focus.current is Scope.LINE:
            parts.line.buffer.insert_text(" ".join(event.data.splitlines()))
        elif in_dialog():
            take_paste(parts.dialog, event.data)
        elif parts.focus.has_prompt:
            parts.focus.back_to_prompt()
            parts.draft.paste(event.data)

    bindings.add(Keys.SIGINT)(lambda _: leaving.control_c())
    bindings.add(Keys.Vt100MouseEvent)(lambda event: use_mouse(parts, screen, event.data))
    return bindings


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
