"""This module gathers the whole table of keys and commands, and makes the bindings from it."""

from collections.abc import Callable
from functools import partial

from prompt_toolkit.filters import Condition
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys

from agentrepl.core.session import Session
from agentrepl.ui.commands.table import STATUS_HELP, Command, CommandError, Console
from agentrepl.ui.quit_keys import QuitKeys
from agentrepl.ui.screen.browsing.clipboard import Clipboard, Copier
from agentrepl.ui.screen.browsing.row_keys import RowKeys
from agentrepl.ui.screen.console import theme_command
from agentrepl.ui.screen.dialog.keys import dialog_keys, take_letter, take_paste
from agentrepl.ui.screen.footer.status import FLASH_SECONDS
from agentrepl.ui.screen.input.focus import Scope
from agentrepl.ui.screen.input.keys import Key, Keymap, Table, bind, label
from agentrepl.ui.screen.input.line import LineRequest
from agentrepl.ui.screen.input.pointer import scroll, scrolling_keys, use_mouse
from agentrepl.ui.screen.input.rebinding import rebind
from agentrepl.ui.screen.input.tab_keys import TabKeys
from agentrepl.ui.screen.panes.help import help_content
from agentrepl.ui.screen.panes.reader import ItemPane
from agentrepl.ui.screen.panes.status import StatusPane
from agentrepl.ui.screen.shutdown import suspend
from agentrepl.ui.screen.tab import Tab
from agentrepl.ui.screen.window import Window


def tab_keymap(
    window: Window,
    tab: Tab,
    session: Session,
    console: Console,
    session_keys: Table,
    go_on: Callable[[], None] = lambda: None,
) -> Keymap:
    """Return the bindings for a tab, and give it the screen's own commands and hints.

    `go_on` leaves a log that is viewed, for a conversation that goes on from it.
    """
    clipboard = Clipboard(window.environment, tab.flash)
    copier = Copier(tab.pages, clipboard, tab.flash)
    leaving = QuitKeys(session, tab.draft.discard, tab.flash.say, console.quit, FLASH_SECONDS)
    tab.after_key.append(leaving.key_pressed)
    table = key_table(window, tab, copier, leaving, session_keys, console.quit, go_on)
    window.screen_of(tab).footer.bars.hint_at(table)
    tab.commands.table.append(theme_command(window.colours, console, window.appearance))
    return Keymap(
        _key_bindings(window, tab, clipboard, table, leaving),
        has_vi=tab.draft.is_vi,
        is_within_change=tab.draft.vi_changes.is_within_change,
    )


def key_table(
    window: Window,
    tab: Tab,
    copier: Copier,
    leaving: QuitKeys,
    session_keys: Table,
    quit_now: Callable[[], None],
    go_on: Callable[[], None],
) -> Table:
    """Build the table of keys, with those that the user has chosen in the settings.

    This also fills the table of commands.
    """
    count, line = window.count, tab.line
    chosen = window.appearance.settings.keys
    reader = ItemPane(tab.pane, tab.pages, copier, tab.editor, tab.browser.to_call)

    status = StatusPane(tab)

    def show_help() -> None:
        look = tab.pages.look
        is_review = any(key.when and key.when() for key in table[Scope.REVIEW])
        scope = Scope.REVIEW if is_review else tab.focus.current
        commands, has_prompt = tab.commands.table, tab.focus.has_prompt
        tab.pane.open(help_content(table, commands, scope, look, has_prompt=has_prompt))

    tab.commands.table[:0] = [
        Command("help", "show the keys and commands", lambda _: show_help()),
        Command("status", STATUS_HELP, lambda _: status.open()),
        Command("quit", "leave agentrepl", lambda _: quit_now()),
    ]
    reading = [
        *scrolling_keys(window),
        Key("command", (":",), "a command", partial(_ask_command, tab)),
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
            Key("page_up", ("pageup",), "a screen up", lambda: scroll(window, screens=-1)),
            Key("page_down", ("pagedown",), "a screen down", lambda: scroll(window, screens=1)),
            Key(
                "open_dialog",
                ("tab",),
                "open the question that is waiting, in whichever tab",
                lambda: window.questions.open_first(tab),
                when=lambda: window.questions.has_parked(tab),
            ),
            Key("suspend", ("ctrl-z",), "suspend to the shell", suspend),
        ],
        Scope.PROMPT: [
            *tab.draft.keys(),
            Key("browse", ("esc",), "browse, from the newest call", tab.browser.begin),
            Key(
                "quit",
                ("ctrl-d",),
                "on an empty draft, twice: quit",
                leaving.control_d,
                when=lambda: tab.draft.is_empty,
            ),
        ],
        Scope.BROWSE: [
            *RowKeys(tab, count, copier, reader).keys(),
            *tab.browser.keys(count, line),
            Key("status", ("S",), STATUS_HELP, status.open),
            *reading,
            Key("continue", ("C",), "go on from the log that you are viewing", go_on),
            Key("quit", ("q",), "quit, when viewing a log", quit_now),
        ],
        Scope.PANE: [
            *tab.pane.keys(count, line),
            *reader.keys(count),
            Key(
                "go_to_row",
                ("enter",),
                "in the status, go to that call",
                status.go_to_row,
                when=lambda: tab.pane.content is status.content,
            ),
            *reading,
        ],
        Scope.REVIEW: [],
        Scope.SIDE: [*tab.side.keys(count, reader.open), *reading],
        Scope.LINE: tab.line.keys(),
        Scope.DIALOG: dialog_keys(tab.dialog),
    }
    tab_keys = TabKeys(window, tab).table() if session_keys else {}
    usual = {
        scope: [*keys, *session_keys.get(scope, ()), *tab_keys.get(scope, ())]
        for scope, keys in usual.items()
    }
    if not session_keys:  # then the settings may well name keys that are not here
        known = {(scope.value, key.name) for scope, keys in usual.items() for key in keys}
        chosen = {
            scope: {name: presses for name, presses in keys.items() if (scope, name) in known}
            for scope, keys in chosen.items()
        }
    table = _fitted(rebind(usual, chosen), tab.focus.has_prompt)  # `show_help` reads it
    for key in sorted(table[Scope.BROWSE], key=lambda key: key.name):
        if key.name in ("review", "status") and key.presses:
            tab.pages.key_hints[key.name] = label(key.presses[0])
    tab.pages.forget()
    return table


def _fitted(table: Table, has_prompt: bool) -> Table:
    """Return the table without the keys that have no use here. The settings still know them."""
    if has_prompt:
        unused = {(Scope.BROWSE, "quit"), (Scope.BROWSE, "continue")}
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


def _key_bindings(
    window: Window, tab: Tab, clipboard: Clipboard, table: Table, leaving: QuitKeys
) -> KeyBindings:
    bindings = bind(table, tab.focus, window.count)
    in_dialog = Condition(lambda: tab.focus.current is Scope.DIALOG)

    @bindings.add(Keys.Any, filter=Condition(lambda: not tab.focus.is_typing))
    def _other(event: KeyPressEvent) -> None:
        window.count.typed = 0
        key = event.key_sequence[-1].key
        if in_dialog() and len(key) == 1 and key.isprintable():
            take_letter(tab.dialog, key)

    @bindings.add(Keys.BracketedPaste)
    def _paste(event: KeyPressEvent) -> None:
        if tab.focus.current is Scope.LINE:
            tab.line.buffer.insert_text(" ".join(event.data.splitlines()))
        elif in_dialog():
            take_paste(tab.dialog, event.data)
        elif tab.focus.has_prompt:
            tab.focus.back_to_prompt()
            tab.draft.paste(event.data)

    bindings.add(Keys.SIGINT)(lambda _: leaving.control_c())
    bindings.add(Keys.Vt100MouseEvent)(lambda event: use_mouse(window, clipboard, event.data))
    return bindings


def _ask_command(tab: Tab) -> None:
    def run(text: str) -> None:
        try:
            if text.strip():
                tab.commands.run(text.removeprefix("/"))
        except CommandError as error:
            tab.flash.warn(str(error))

    def complete(text: str) -> str:
        found = tab.commands.starting_with(text)
        return f"{found[0].name} " if found else text

    tab.line.ask(LineRequest(":", run, complete=complete))
