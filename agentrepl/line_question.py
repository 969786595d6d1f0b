"""A yes or no on the terminal's own line, before any layout has taken it."""

import select
import sys
import termios
from contextlib import suppress

from agentrepl.streams import is_terminal
from agentrepl.type_ahead import TYPE_AHEAD

_POLL_SECONDS = 0.2


def agrees(question: str, *, by_default: bool = False) -> bool:
    """False where there is no terminal to ask on."""
    if not (is_terminal(sys.stdin) and is_terminal(sys.stdout)):
        return False
    TYPE_AHEAD.let_go()
    with suppress(termios.error):
        termios.tcflush(sys.stdin, termios.TCIFLUSH)  # what was typed ahead is no answer
    print(question, "[Y/n]" if by_default else "(y/n)", end=" ", flush=True)
    # A Ctrl-C that came just before a blocking read would not be seen until that read ends.
    while not select.select([sys.stdin], [], [], _POLL_SECONDS)[0]:
        pass
    line = sys.stdin.readline()
    return line.strip().lower() in ("y", "yes") or (by_default and line == "\n")
