"""Asks the user on the terminal, and deals with a standard stream that is closed or broken."""

import os
import select
import sys
import termios
from contextlib import suppress
from typing import TextIO

from agentrepl.core.runtime.type_ahead import TYPE_AHEAD

_POLL_SECONDS = 0.2


def is_terminal(stream: TextIO | None) -> bool:
    """Tell whether a standard stream is a terminal. It is None if it was closed."""
    return stream is not None and stream.isatty()


def abandon(stream: TextIO) -> None:
    """Point a stream that failed at /dev/null.

    Python flushes once more as it exits, and a failure there would replace the exit code.
    """
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), stream.fileno())


def ask_yes_no(question: str, *, by_default: bool = False) -> bool:
    """Ask a yes-or-no question on the terminal. Return False where there is none."""
    answer = ask_line(f"{question} {'[Y/n]' if by_default else '(y/n)'}")
    return answer is not None and (answer.lower() in ("y", "yes") or (by_default and not answer))


def can_ask() -> bool:
    return is_terminal(sys.stdin) and is_terminal(sys.stdout)


def ask_line(question: str) -> str | None:
    """Ask on the terminal, and return the answer. Return None with no terminal, or at its end."""
    if not can_ask():
        return None
    TYPE_AHEAD.restore()
    with suppress(termios.error):
        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # what was typed ahead is no answer
    print(question, end=" ", flush=True)
    # A Ctrl-C that came just before a blocking read would not be seen until that read ends.
    while not select.select([sys.stdin], [], [], _POLL_SECONDS)[0]:
        pass
    line = sys.stdin.readline()
    return line.strip() if line else None
