"""This module writes what the terminal gets besides text: frame marks, modes and queries."""

import os
import sys
from collections.abc import Callable
from typing import TextIO

from prompt_toolkit.data_structures import Size
from prompt_toolkit.output.vt100 import Vt100_Output

from agentrepl.core.runtime.streams import abandon

# Flags of kitty's key protocol: tell keys apart, and name their places on a US keyboard. Letters
# have a place only if they come as sequences too, with their text.
_KITTY_FLAGS, _KITTY_LETTER_FLAGS = 1 | 4, 8 | 16
# By default xterm sets the eighth bit for Alt, so Alt-1 types "±". Other terminals do not, and
# may misread the sequences that save and restore the mode.
_ALT_SENDS_ESCAPE, _RESTORE_ALT = "\x1b[?1036s\x1b[?1036h", "\x1b[?1036r"


class Terminal(Vt100_Output):
    def __init__(
        self,
        stdout: TextIO,
        get_size: Callable[[], Size],
        term: str | None,
        *,
        is_xterm: bool = False,
    ) -> None:
        super().__init__(stdout, get_size, term=term, enable_cpr=False)
        self._is_xterm = is_xterm
        self._is_in_frame = False
        self._title: str | None = None  # ours, while the old one is on the terminal's stack
        self._is_ours = False
        self._has_kitty_keys = False
        self._is_kitty_keys_on = False
        self._reports_letters = False

    def begin_frame(self) -> None:
        """Have the terminal show nothing that is written until `end_frame` (mode 2026)."""
        self._is_in_frame = True
        self.write_raw("\x1b[?2026h")

    def end_frame(self) -> None:
        if self._is_in_frame:
            self._is_in_frame = False
            self.write_raw("\x1b[?2026l")
        self.flush()

    def flush(self) -> None:
        if not self._is_in_frame:
            super().flush()

    def ask_about_itself(self) -> None:
        """Ask for the background colour, and whether the terminal has kitty's key protocol.

        The answers come as input.
        """
        if self.term != "linux":  # its console prints what it does not know
            self.write_raw("\x1b]11;?\x07\x1b[?u")
            self.flush()

    def show_title(self, title: str) -> None:
        """Set the window's title, which must be clean text.

        The old one comes back whenever the terminal is given back.
        """
        if self._is_ours and title != self._title and self.term != "linux":
            self.write_raw("\x1b[22;0t" * (self._title is None) + f"\x1b]2;{title}\x07")
            self._title = title

    def use_kitty_keys(self) -> None:
        self._has_kitty_keys = True
        self._set_kitty_keys(self._is_ours)
        self.flush()

    def report_letters(self, is_wanted: bool) -> None:
        """Ask for the place of each letter on the keyboard, for as long as letters are commands.

        While text is typed they come as they are, which is what input methods work best with.
        """
        if self._is_kitty_keys_on and is_wanted != self._reports_letters:
            self._reports_letters = is_wanted
            self.write_raw(f"\x1b[={_KITTY_FLAGS | _KITTY_LETTER_FLAGS * is_wanted}u")

    # The renderer turns bracketed paste on whenever it takes the terminal, and off whenever it
    # gives it back. The modes that tell Shift-Enter and Ctrl-Enter from Enter go along with it.

    def enable_bracketed_paste(self) -> None:
        super().enable_bracketed_paste()
        if self._is_xterm and not self._is_ours:
            self.write_raw(_ALT_SENDS_ESCAPE)
        self._is_ours = True
        self.write_raw("\x1b[>4;1m\x1b[0m")
        self._set_kitty_keys(True)

    def disable_bracketed_paste(self) -> None:
        super().disable_bracketed_paste()
        if self._title is not None:
            self._title = None
            self.write_raw("\x1b]2;\x07\x1b[23;0t")  # with no stack, ours is at least gone
        if self._is_xterm and self._is_ours:
            self.write_raw(_RESTORE_ALT)
        self._is_ours = False
        self.write_raw("\x1b[>4;0m\x1b[0m")
        self._set_kitty_keys(False)

    def quit_alternate_screen(self) -> None:
        self._set_kitty_keys(False)  # each of the two screens keeps its own key mode
        super().quit_alternate_screen()

    def enable_mouse_support(self) -> None:
        """Ask for reports of buttons and drags, but not of each move of an idle mouse."""
        self.write_raw("\x1b[?1000h\x1b[?1002h\x1b[?1006h")

    def disable_mouse_support(self) -> None:
        self.write_raw("\x1b[?1006l\x1b[?1002l\x1b[?1000l")

    def _set_kitty_keys(self, is_on: bool) -> None:
        if self._has_kitty_keys and is_on != self._is_kitty_keys_on:
            self._is_kitty_keys_on, self._reports_letters = is_on, False
            self.write_raw(f"\x1b[>{_KITTY_FLAGS}u" if is_on else "\x1b[<u")


def real_terminal() -> Terminal:
    is_xterm = "XTERM_VERSION" in os.environ
    return Terminal(sys.stdout, _size, os.environ.get("TERM"), is_xterm=is_xterm)


def drop_output_if_hung_up() -> None:
    if not sys.stdout.isatty():
        abandon(sys.stdout)


def _size() -> Size:
    try:
        columns, rows = os.get_terminal_size(sys.stdout.fileno())
    except OSError:
        columns = rows = 0
    return Size(rows or 24, columns or 80)
