"""Telling a `!command` from a prompt."""


class ShellLine(str):
    """In the queue, a line that is to be run. No prompt becomes one by beginning with `!`."""

    __slots__ = ()


def command_in(typed: str) -> str | None:
    """None unless the line is meant for the shell. `![` begins an image in markdown."""
    is_one = typed.startswith("!") and not (typed.startswith("![") and "](" in typed)
    return typed[1:].strip() if is_one else None
