"""Holds the terminal's modes so that keys typed before or between screens arrive unchanged."""

import os
import signal
import termios
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from typing import Any

_LOCAL_MODES, _CHARACTERS = 3, 6


def keyboard() -> int | None:
    """Return the descriptor that keys come from: stdout's or stderr's, when stdin is a pipe."""
    return next(filter(os.isatty, range(3)), None)


class _TypeAhead:
    """Changes the terminal's modes, and remembers how to put them back."""

    def __init__(self) -> None:
        self.is_raw = False
        self._as_found: list[Any] = []
        self._undoing = ExitStack()
        self._depth = 0

    @contextmanager
    def across_screens(self) -> Iterator[None]:
        """Keep the terminal as a screen has set it until the outermost of these ends."""
        self._depth += 1
        try:
            yield
        finally:
            self._depth -= 1
            if not self._depth:
                self.restore()

    def stop_echo(self) -> None:
        """Turn off echo and line editing before the first screen. Ctrl-C still interrupts."""
        keys = keyboard() or 0
        with suppress(termios.error):
            self._note_modes(keys)
            quiet = termios.tcgetattr(keys)
            quiet[_LOCAL_MODES] &= ~(termios.ECHO | termios.ICANON)
            quiet[_CHARACTERS][termios.VMIN], quiet[_CHARACTERS][termios.VTIME] = 1, 0
            self.restore_if_terminated()
            termios.tcsetattr(keys, termios.TCSANOW, quiet)

    def restore_if_terminated(self) -> None:
        """Restore the terminal on SIGTERM or SIGQUIT, while no event loop handles them."""

        def end(number: int, _: object) -> None:
            self.restore()
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)

        for number in (signal.SIGTERM, signal.SIGQUIT):
            if self._as_found and signal.getsignal(number) == signal.SIG_DFL:
                signal.signal(number, end)

    def stay_raw(self, descriptor: int, raw_mode: AbstractContextManager[None]) -> None:
        """Enter raw mode until `restore`.

        Between two screens Enter would otherwise become Ctrl-J, and Ctrl-C would end the process.
        """
        if self._depth and not self.is_raw:
            self._note_modes(descriptor)
            self._undoing.enter_context(raw_mode)
            self.is_raw = True

    def restore(self) -> None:
        """Put the terminal's modes back. Do not call this while a screen shows."""
        self.is_raw, self._as_found = False, []
        with suppress(termios.error):  # after a hang-up there is no terminal
            self._undoing.close()

    def modes_as_found(self, descriptor: int) -> list[Any]:
        """Return the first modes, for a shell or an editor that gets the terminal back.

        Raises `termios.error`.
        """
        return list(self._as_found or termios.tcgetattr(descriptor))

    def _note_modes(self, descriptor: int) -> None:
        if not self._as_found:
            self._as_found = termios.tcgetattr(descriptor)
            self._undoing.callback(termios.tcsetattr, descriptor, termios.TCSANOW, self._as_found)


TYPE_AHEAD = _TypeAhead()
