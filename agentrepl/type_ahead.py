"""What is typed while the screen loads goes into the draft, and not over the shell's lines."""

import os
import termios
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

_LOCAL_MODES, _CHARACTERS = 3, 6

_as_found: list[Any] = []


@contextmanager
def keeping_keys() -> Iterator[None]:
    """The terminal neither echoes nor edits them. Ctrl-C still interrupts."""
    keys = next(filter(os.isatty, range(3)), 0)
    with suppress(termios.error):
        _as_found[:], quiet = termios.tcgetattr(keys), termios.tcgetattr(keys)
        quiet[_LOCAL_MODES] &= ~(termios.ECHO | termios.ICANON)
        quiet[_CHARACTERS][termios.VMIN], quiet[_CHARACTERS][termios.VTIME] = 1, 0
        termios.tcsetattr(keys, termios.TCSANOW, quiet)
    try:
        yield
    finally:
        with suppress(termios.error):  # after a hang-up there is no terminal
            if _as_found:
                termios.tcsetattr(keys, termios.TCSANOW, _as_found)
        _as_found.clear()


def modes_as_found(descriptor: int) -> list[Any]:
    """For a shell or an editor that gets the terminal back. Raises `termios.error`."""
    return list(_as_found or termios.tcgetattr(descriptor))
