"""Tells a prompt from a `!command` and a `/command`, for every layout."""

from typing import NamedTuple

from agentrepl.core.session import ShellCommand
from agentrepl.ui.commands.table import Commands


class SlashCommand(NamedTuple):
    line: str  # `name arguments`, as `Commands.run` takes it


def route(
    text: str, commands: Commands, shown: str | None = None
) -> ShellCommand | SlashCommand | str:
    """Return the command that the text is meant as, or the text itself if it is a prompt.

    Where pastes are folded, the text as it was `shown` decides, so that a paste is no command.
    """
    shown = text if shown is None else shown
    if is_shell_line(shown):
        return ShellCommand(text[1:].strip())
    return SlashCommand(text[1:]) if commands.is_command(shown) else text


def is_shell_line(text: str) -> bool:
    """Say whether the text is meant for the shell. `![` begins an image in markdown."""
    return text.startswith("!") and not (text.startswith("![") and "](" in text)
