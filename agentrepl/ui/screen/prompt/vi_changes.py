"""This module groups vi's keys into changes, which `u` undoes whole and `.` repeats."""

from itertools import dropwhile

from prompt_toolkit.application import get_app
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.filters import vi_insert_mode, vi_mode, vi_navigation_mode, vi_replace_mode
from prompt_toolkit.key_binding import KeyPress, KeyPressEvent
from prompt_toolkit.keys import Keys

_COMMANDS = frozenset('aAiIoOcCdDsSxXrRpPJ~<>gvV"')  # with which a change can begin
_EDITS = {Keys.Backspace, Keys.Delete, Keys.ControlW, Keys.ControlJ, Keys.BracketedPaste}


class ViChanges:
    """Follows the keys from one rest in normal mode to the next, which make one change.

    prompt_toolkit has no `.`, and its `u` takes back a deletion and what replaced it separately.
    """

    def __init__(self, buffer: Buffer) -> None:
        self._buffer = buffer
        self._text_before: str | None = None  # while a change is under way
        self._keys: list[KeyPress] = []
        self._ends_with_escape = False
        self._last: list[KeyPress] = []

    def is_within_change(self, event: KeyPressEvent) -> bool:
        """Note the keys of a binding that is about to run, and say whether they add to a change."""
        if not vi_mode():
            return False
        presses, is_inserting = event.key_sequence, vi_insert_mode() or vi_replace_mode()
        key = presses[-1].key
        is_edit = len(presses) == 1 and (len(key) == 1 or key in _EDITS or key == Keys.Escape)
        if is_inserting and not is_edit:
            # As in vi, a move ends the change. It also keeps Enter, which sends, from repeating.
            self._text_before = None
            return False
        is_within = self._text_before is not None
        if not is_within:
            self._text_before, self._keys = self._buffer.text, [KeyPress("i")] * is_inserting
        self._ends_with_escape = key == Keys.Escape  # an earlier one only closed a menu
        if not self._ends_with_escape:
            self._keys += presses
        return is_within

    def after_key(self) -> None:
        """End the change if normal mode is at rest again."""
        processor = get_app().key_processor
        is_waiting = processor.key_buffer or processor.arg or self._buffer.selection_state
        if self._text_before is None or is_waiting or not vi_navigation_mode():
            return
        command = next(dropwhile(_is_digit, self._keys), None)
        if command and command.key in _COMMANDS and self._buffer.text != self._text_before:
            self._last = self._keys + [KeyPress(Keys.Escape, "\x1b")] * self._ends_with_escape
        self._text_before = None

    def repeat(self) -> None:
        """Press the last change's keys again. A count takes the place of the one that it had."""
        count, self._text_before = self._keys[:-1], None
        if self._last:
            keys = [*count, *dropwhile(_is_digit, self._last)] if count else self._last
            get_app().key_processor.feed_multiple(keys, first=True)


def _is_digit(press: KeyPress) -> bool:
    return press.key.isdigit()
