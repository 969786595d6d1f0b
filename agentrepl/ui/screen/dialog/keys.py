"""This module says what keys and pastes do to the dialog. Letters pass through its guard."""

from collections.abc import Callable
from functools import partial

from prompt_toolkit.application import get_app

from agentrepl.ui.questions.question import ALLOW
from agentrepl.ui.screen.dialog.dialog import FULL_SCREEN, Dialog
from agentrepl.ui.screen.dialog.guard import Guard
from agentrepl.ui.screen.input.editing import cluster_keys, with_line_feeds
from agentrepl.ui.screen.input.keys import Key

_SCROLL_LETTERS = {"j": 1, "k": -1}


def dialog_keys(dialog: Dialog) -> list[Key]:
    def choosing(name: str, press: str, does: str, action: Callable[[], object]) -> Key:
        return Key(name, (press,), does, action, when=lambda: not dialog.takes_text())

    def letter(name: str, press: str, does: str) -> Key:
        return choosing(name, press, does, partial(take_letter, dialog, press))

    def typing(name: str, presses: tuple[str, ...], action: Callable[[], object]) -> Key:
        return Key(name, presses, "", action, when=dialog.takes_text)

    def tell_guard(what: Callable[[Guard], None]) -> None:
        if dialog.guard:
            what(dialog.guard)

    return [
        letter("allow", "y", "allow once"),
        choosing("allow_now", "ctrl-enter", "allow once", partial(_allow_now, dialog)),
        letter("refuse", "n", "refuse, and end the turn"),
        Key("escape", ("esc",), "refuse, and end the turn", partial(_escape, dialog)),
        letter("preview", "p", "show what a command would change; Esc stops that"),
        letter("reason", "r", "refuse with a reason; the model goes on"),
        letter("edit", "e", "edit the command or content, which is judged again"),
        letter("hunks", "h", "choose which files and hunks to apply"),
        letter("always", "a", "allow a rule in this conversation"),
        letter("save", "A", "save a rule for this project"),
        letter("scroll_down", "j", "scroll down; in a list, next choice"),
        letter("scroll_up", "k", "scroll up; in a list, previous choice"),
        choosing(
            "line_down", "down", "scroll down; in a list, next choice", partial(_step, dialog, 1)
        ),
        choosing(
            "line_up", "up", "scroll up; in a list, previous choice", partial(_step, dialog, -1)
        ),
        letter("open", FULL_SCREEN, "read it in a full-screen pane"),
        Key("park", ("tab",), "park it, to read the transcript", dialog.put_aside),
        choosing("enter", "enter", "", partial(_enter, dialog)),
        choosing("retract", "backspace", "", lambda: tell_guard(Guard.retract)),
        *(typing(key.name, key.presses, key.action) for key in cluster_keys(dialog.typed)),
        typing("accept", ("enter",), lambda: dialog.reply(dialog.typed.text)),
        typing("new_line", ("ctrl-j", "alt-enter"), lambda: dialog.typed.insert_text("\n")),
    ]


def take_letter(dialog: Dialog, letter: str) -> None:
    if dialog.guard and dialog.box:
        answers = letter in dialog.box.question.choices or letter == FULL_SCREEN
        is_known = answers or letter in _SCROLL_LETTERS
        pressed = "".join(press.data for press in get_app().key_processor.key_buffer[:1])
        text = letter if pressed.isascii() else pressed
        if dialog.guard.letter(letter, text, answers=answers, is_known=is_known):
            _step(dialog, _SCROLL_LETTERS[letter])


def take_paste(dialog: Dialog, text: str) -> None:
    if dialog.takes_text():
        dialog.typed.insert_text(with_line_feeds(text))
    elif dialog.guard:
        dialog.guard.paste(text)


def _step(dialog: Dialog, direction: int) -> None:
    if box := dialog.box:
        box.cursor.step(direction, box.scroll)


def _enter(dialog: Dialog) -> None:
    guard, box = dialog.guard, dialog.box
    if guard and guard.pending:
        guard.enter()
    elif box and _is_listening(dialog) and (key := box.cursor.chosen(box.scroll)):
        dialog.reply(key)


def _allow_now(dialog: Dialog) -> None:
    if _is_listening(dialog) and dialog.box and ALLOW in dialog.box.question.choices:
        dialog.reply(ALLOW)


def _escape(dialog: Dialog) -> None:
    if _is_listening(dialog):
        dialog.reply(None)


def _is_listening(dialog: Dialog) -> bool:
    return dialog.guard is not None and not dialog.guard.is_deaf
