"""The commands of the plain layout."""

from collections.abc import Callable

from agentrepl.commands.table import Command, CommandError, Commands
from agentrepl.plain.narrator import Narrator
from agentrepl.plain.prose import ProseReader
from agentrepl.plain.wording import labelled
from agentrepl.transcript.items import Thought

_KEYS = (
    "Enter sends a prompt. While the agent works, it is queued.",
    "A question is answered by a line of its own: y allows, n refuses.",
    "Ctrl-C interrupts. When idle, twice quits. Ctrl-D quits.",
)


def plain_commands(
    narrator: Narrator, retry: Callable[[], None], quit_now: Callable[[], None]
) -> Commands:
    commands = Commands()
    commands.table += [
        Command("show", "with a number, say all of that call", lambda n: _show(narrator, n)),
        Command("thinking", "say all of the latest thinking", lambda _: _thinking(narrator)),
        Command("retry", "send again what was not sent", lambda _: retry()),
        Command("help", "list the commands and keys", lambda _: _help(narrator, commands)),
        Command("quit", "leave", lambda _: quit_now()),
    ]
    return commands


def _show(narrator: Narrator, number: str) -> None:
    """Without a number, the latest call."""
    rows = narrator.rows.numbered
    if not rows:
        raise CommandError("There is no call to show yet.")
    by_number = {str(each): row for each, row in enumerate(rows, 1)}
    row = by_number.get(number.lstrip("0")) if number else rows[-1]
    if row is None:
        known = "/show 1" if len(rows) == 1 else f"/show and a number from 1 to {len(rows)}"
        raise CommandError(f"There is no call {number}. Type {known}.")
    narrator.say(*narrator.rows.in_full(row))


def _thinking(narrator: Narrator) -> None:
    for item in reversed(narrator.transcript.items):
        if isinstance(item, Thought):
            narrator.say(*labelled("thinking", "\n".join(ProseReader().read(item.text))))
            return
    raise CommandError("There is no thinking to show yet.")


def _help(narrator: Narrator, commands: Commands) -> None:
    narrator.say(*(f"/{command.name}: {command.does}" for command in commands.table), *_KEYS)
