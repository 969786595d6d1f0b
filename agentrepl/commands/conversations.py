"""`/clear`, `/resume`, `/rename` and `/delete`, for a conversation that is stored."""

import asyncio
from functools import partial

from agentrepl.agent.agent import Agent
from agentrepl.agent.resuming import Sequel
from agentrepl.changes.retention import delete_with_snapshots
from agentrepl.commands.console import Console, confirm
from agentrepl.commands.table import Command, CommandError
from agentrepl.events import Renamed
from agentrepl.store import shelf
from agentrepl.store.log import Log, StoreError, check_free, find


def conversation_commands(agent: Agent, console: Console) -> list[Command]:
    if (log := agent.log) is None:
        return []
    return [
        Command(
            "clear",
            "start a new conversation; this one is kept",
            lambda _: switch(agent, console, Sequel()),
        ),
        Command(
            "resume", "open another conversation, or its id", partial(_resume, agent, console, log)
        ),
        Command("rename", "give this conversation a name", partial(_rename, agent, console)),
        Command(
            "delete",
            "delete this conversation, or one by its id",
            lambda start: console.start(_delete(agent, console, log, start)),
        ),
    ]


def switch(agent: Agent, console: Console, sequel: Sequel) -> None:
    """Close this conversation and open another, in the same process."""
    _check_can_switch(agent)
    agent.sequel = sequel
    console.quit()


def _check_can_switch(agent: Agent) -> None:
    if not agent.can_switch:
        raise CommandError("With piped input there is one conversation. Start agentrepl again.")
    check_idle(agent)


def check_idle(agent: Agent) -> None:
    if agent.busy:
        raise CommandError("The agent is working. Wait, or stop it with Ctrl-C first.")


def _resume(agent: Agent, console: Console, log: Log, start: str) -> None:
    try:
        chosen = find(start).id if start else ""
        if chosen == log.id:
            raise CommandError("That is this conversation.")
        if chosen:
            check_free(chosen)
    except StoreError as error:
        raise CommandError(str(error)) from error
    if not chosen and all(each.id == log.id for each in shelf.listings(most=2)):
        raise CommandError("There is no other conversation.")
    switch(agent, console, Sequel(resumes=chosen))


def _rename(agent: Agent, console: Console, words: str) -> None:
    if not (title := " ".join(words.split())):
        raise CommandError("Type /rename and the new name.")
    agent.record(Renamed(title))
    console.say(f"Renamed to {title}")


async def _delete(agent: Agent, console: Console, log: Log, start: str) -> None:
    try:
        other = await asyncio.to_thread(find, start) if start else None
        if other and other.id != log.id:
            if await _is_sure(console, other.title):
                await asyncio.to_thread(delete_with_snapshots, other.id)
                console.say(f"Deleted {other.id}")
            return
    except StoreError as error:
        raise CommandError(str(error)) from error
    if not log.is_stored:
        raise CommandError("Nothing of this conversation is stored yet.")
    _check_can_switch(agent)
    if await _is_sure(console, log.about.title):
        switch(agent, console, Sequel(deletes=True))


async def _is_sure(console: Console, title: str) -> bool:
    text = f"{title}\n\nIts log, saved outputs and undo go for good. Your files stay as they are."
    return await confirm(console, "Delete Conversation", text, "delete")
