"""Routes what is typed to a prompt, a `!command` or the table of `/commands`.

A command reaches the user through a `Console`, so it is written once for every layout.
"""

import difflib
import os
import re
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple, Protocol

from agentrepl.core.frozen import frozen
from agentrepl.core.session import Session, ShellCommand
from agentrepl.ui.questions.question import ALLOW, REFUSE
from agentrepl.ui.source import Navigator
from agentrepl.view.formatters.registry import Registry
from agentrepl.view.text.blocks import Block, Text
from agentrepl.view.transcript.items import Row
from agentrepl.view.transcript.transcript import Transcript

_LOOKS_LIKE_ONE = re.compile(r"/([A-Za-z?][\w:-]*)(\s|$)")
_ALIASES = {"exit": "quit", "?": "help"}  # a custom command of the same name comes first

STATUS_HELP = "where things stand: checks, failures, jobs and todos"


@frozen
class Command:
    name: str
    does: str
    run: Callable[[str], None]  # is given what follows the name
    gives_way: bool = False  # to a custom command of the same name
    alias: str = ""  # counts only when it is typed in full


class CommandError(Exception):
    """A command cannot run. The message says what was wrong and what to type instead."""


@contextmanager
def as_command_error(kind: type[Exception]) -> Iterator[None]:
    """Turn an error whose message is meant for the user into a `CommandError`."""
    try:
        yield
    except kind as error:
        raise CommandError(str(error)) from error


def check_idle(session: Session) -> None:
    if session.info.busy:
        raise CommandError("The agent is working. Wait, or stop it with Ctrl-C first.")


class Commands:
    """Holds the `/commands` that are on offer, and finds and runs one by its name."""

    def __init__(self) -> None:
        self.table: list[Command] = []

    def is_command(self, text: str) -> bool:
        """Say whether a draft is meant as a command. A path, such as `/etc/hosts`, is not."""
        match = _LOOKS_LIKE_ONE.match(text)
        if match is None:  # a custom command's name may have a dot, or be in any script
            word = re.match(r"/(\S+)", text)
            return bool(self.starting_with(word[1])) if word else text.rstrip() == "/"
        return bool(self.starting_with(match[1])) or not os.path.lexists("/" + match[1])

    def starting_with(self, start: str) -> list[Command]:
        """Return the command with this name or alias, or else all whose names start so."""
        exact = [command for command in self.table if command.name == start]
        exact = exact or [command for command in self.table if command.name == _ALIASES.get(start)]
        exact = exact or [command for command in self.table if start and command.alias == start]
        return exact or [command for command in self.table if command.name.startswith(start)]

    def run(self, text: str) -> None:
        """Run `name arguments`. The start of a name is enough if no other shares it."""
        name, *rest = text.split(maxsplit=1) or [""]
        if not name:
            raise CommandError("Type a command's name, such as /help.")
        found = self.starting_with(name)
        if len(found) == 1:
            found[0].run("".join(rest).strip())
            return
        names = [command.name for command in found or self.table]
        close = names if found else difflib.get_close_matches(name, names, 1)
        advice = (
            f"Did you mean /{' or /'.join(close)}?" if close else "To send it, start with a space."
        )
        raise CommandError(f"No command /{name}. {advice}")


class Console(Protocol):
    """Gives a command all that it needs of a layout, so that it is written once for all."""

    @property
    def transcript(self) -> Transcript: ...

    @property
    def registry(self) -> Registry: ...

    @property
    def numbered(self) -> Sequence[Row]:
        """Return the calls, in the order of the numbers that the user knows them by."""

    @property
    def navigator(self) -> Navigator | None:
        """Return the way to another conversation, or None if no other can follow this one."""

    def quit(self) -> None: ...

    def flash(self, text: str) -> None:
        """Show a passing line."""

    def open_page(self, title: str, blocks: Sequence[Block]) -> None:
        """Show a page to read."""

    def start(self, work: Awaitable[object]) -> None:
        """Run the slow part of a command. It may raise `CommandError`."""

    def alert(self, title: str, blocks: Sequence[Block]) -> None:
        """Show what is too long for a passing line, and leave the user where they are."""

    def prefill(self, prompt: str) -> None:
        """Hand the user a prompt to edit and send."""

    async def ask(
        self,
        title: str,
        blocks: Sequence[Block],
        choices: Mapping[str, str],
        warnings: Sequence[str] = (),
    ) -> str | None:
        """Ask at once, for the key of a choice."""


async def confirm(console: Console, title: str, text: str, yes: str) -> bool:
    """Ask a yes-or-no question. `yes` says what agreeing does."""
    return await console.ask(title, [Text(text)], {ALLOW: yes, REFUSE: "cancel"}) == ALLOW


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
