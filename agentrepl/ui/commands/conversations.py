"""`/clear`, `/resume`, `/rename` and `/delete`, for a conversation that is stored."""

import asyncio
import os
import time
from functools import partial
from pathlib import Path

from agentrepl.agent.reminders import Sequel
from agentrepl.agent.session import LocalSession
from agentrepl.core.events import Renamed
from agentrepl.store import index
from agentrepl.store.log import Log, StoreError, check_free, find
from agentrepl.ui.commands.table import Command, CommandError, Console, confirm
from agentrepl.undo.retention import delete_with_snapshots
from agentrepl.view.export.document import Document, snapshot
from agentrepl.view.export.formats import FORMATS, export, format_for, suffix_of

_NO_MASK = "--no-mask"


def conversation_commands(agent: LocalSession, console: Console) -> list[Command]:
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


def switch(agent: LocalSession, console: Console, sequel: Sequel) -> None:
    """Close this conversation and open another, in the same process."""
    _check_can_switch(agent)
    agent.sequel = sequel
    console.quit()


def _check_can_switch(agent: LocalSession) -> None:
    if not agent.can_switch:
        raise CommandError("With piped input there is one conversation. Start agentrepl again.")
    check_idle(agent)


def check_idle(agent: LocalSession) -> None:
    if agent.busy:
        raise CommandError("The agent is working. Wait, or stop it with Ctrl-C first.")


def _resume(agent: LocalSession, console: Console, log: Log, start: str) -> None:
    try:
        chosen = find(start).id if start else ""
        if chosen == log.id:
            raise CommandError("That is this conversation.")
        if chosen:
            check_free(chosen)
    except StoreError as error:
        raise CommandError(str(error)) from error
    if not chosen and all(each.id == log.id for each in index.listings(most=2)):
        raise CommandError("There is no other conversation.")
    switch(agent, console, Sequel(resumes=chosen))


def _rename(agent: LocalSession, console: Console, words: str) -> None:
    if not (title := " ".join(words.split())):
        raise CommandError("Type /rename and the new name.")
    agent.record(Renamed(title))
    console.say(f"Renamed to {title}")


async def _delete(agent: LocalSession, console: Console, log: Log, start: str) -> None:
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


def export_command(console: Console) -> Command:
    does = f"save the conversation as {', '.join(FORMATS)}, or to a file"
    return Command("export", does, lambda argument: _begin(console, argument))


def _begin(console: Console, argument: str) -> None:
    wanted = argument.removeprefix(_NO_MASK).removesuffix(_NO_MASK)
    path = _destination(wanted.strip().strip("\"'") or "md")
    if not console.transcript.items:
        raise CommandError("There is nothing to export yet.")
    document = snapshot(console.transcript, console.registry)
    console.start(_write(console, document, path, masks=wanted == argument))


def _destination(wanted: str) -> Path:
    if wanted in FORMATS:
        return Path(time.strftime("conversation-%Y%m%d-%H%M%S") + suffix_of(wanted))
    if wanted.startswith("-") or not {".", "/"} & set(wanted):
        raise CommandError(f"No format {wanted}. Give {', '.join(FORMATS)} or a file: chat.html")
    return Path(os.path.expanduser(wanted))


async def _write(console: Console, document: Document, path: Path, *, masks: bool) -> None:
    from agentrepl.store.export_files import CannotWrite, check_destination, write_file

    try:
        exists = await asyncio.to_thread(check_destination, path)
        if exists and not await confirm(console, "Export", f"{path} exists.", "replace it"):
            console.say("Nothing was exported")
            return
        console.say("Exporting")
        await asyncio.to_thread(
            lambda: write_file(path, export(document, format_for(path.name), masks=masks))
        )
    except CannotWrite as error:
        raise CommandError(str(error)) from error
    console.say(f"Exported to {path}{'' if masks else ', with no secret masked'}")
