"""`/clear`, `/resume`, `/rename` and `/delete` for a stored conversation, and `/export` for any."""

import asyncio
import os
import time
from contextlib import suppress
from functools import partial
from pathlib import Path

from agentrepl.core.capabilities import StorageCapability
from agentrepl.core.events import Renamed
from agentrepl.core.session import Session
from agentrepl.store import index
from agentrepl.store.index import LogListing
from agentrepl.store.log import InUse, StoreError, check_free, find
from agentrepl.ui.commands.table import (
    Command,
    CommandError,
    Console,
    as_command_error,
    check_idle,
    confirm,
)
from agentrepl.ui.source import Navigator
from agentrepl.view.export.document import ExportDocument, snapshot
from agentrepl.view.export.formats import FORMATS, export, format_for, suffix_of

_NO_MASK = "--no-mask"


def conversation_commands(session: Session, console: Console) -> list[Command]:
    if (storage := session.storage) is None:
        return []
    return [
        Command(
            "clear",
            "start a new conversation; this one is kept",
            lambda _: idle_navigator(session, console).switch(lambda to: to.clear()),
        ),
        Command(
            "resume", "open another conversation, or its id", partial(_resume, session, console)
        ),
        Command("rename", "give this conversation a name", partial(_rename, session, console)),
        Command(
            "delete",
            "delete this conversation, or one by its id",
            lambda start: console.start(_delete(session, storage, console, start)),
        ),
    ]


def idle_navigator(session: Session, console: Console) -> Navigator:
    """Return the way to another conversation. Raises `CommandError` if there is none just now."""
    if console.navigator is None:
        raise CommandError("With piped input there is one conversation. Start agentrepl again.")
    check_idle(session)
    return console.navigator


def _resume(session: Session, console: Console, start: str) -> None:
    if not start:
        _pick(session, console)
        return
    with as_command_error(StoreError):
        chosen = find(start).id
        if chosen == session.info.id:
            raise CommandError("That is this conversation.")
        check_free(chosen)
    idle_navigator(session, console).switch(lambda to: to.resume(chosen))


def _pick(session: Session, console: Console) -> None:
    """Offer the other conversations. One that is open elsewhere is offered as a fork."""
    info = session.info
    if all(each.id == info.id for each in index.listings(most=2)):
        raise CommandError("There is no other conversation.")
    navigator = idle_navigator(session, console)

    def others() -> list[LogListing]:
        return [each for each in index.own_first(info.workspace) if each.id != info.id]

    async def offer_fork(chosen: LogListing, why: str) -> None:
        if await confirm(console, "Resume", f"{why} Go on in a fork of it?", "fork it"):
            idle_navigator(session, console).switch(lambda to: to.resume(chosen.id, forks=True))

    def resume(chosen: LogListing) -> None:
        try:
            check_free(chosen.id)
        except InUse as error:
            console.start(offer_fork(chosen, str(error)))
            return
        except StoreError:
            pass  # opening it says what is wrong
        navigator.switch(lambda to: to.resume(chosen.id))

    navigator.pick(others, resume)


def _rename(session: Session, console: Console, words: str) -> None:
    if not (title := " ".join(words.split())):
        raise CommandError("Type /rename and the new name.")
    session.record(Renamed(title))
    console.flash(f"Renamed to {title}")


async def _delete(
    session: Session, storage: StorageCapability, console: Console, start: str
) -> None:
    with as_command_error(StoreError):
        other = await asyncio.to_thread(find, start) if start else None
        if other and other.id != session.info.id:
            if await _is_sure(console, other.title):
                await storage.delete_other(other.id)
                console.flash(f"Deleted {other.id}")
            return
    if not storage.is_stored:
        raise CommandError("Nothing of this conversation is stored yet.")
    idle_navigator(session, console)
    if await _is_sure(console, storage.title):
        idle_navigator(session, console).switch(lambda to: to.delete())


async def _is_sure(console: Console, title: str) -> bool:
    text = f"{title}\n\nIts log, saved outputs and undo go for good. Your files stay as they are."
    return await confirm(console, "Delete Conversation", text, "delete")


def export_command(console: Console, folder: Path = Path()) -> Command:
    """Return `/export`, for which a relative path starts at `folder`."""
    does = f"save the conversation as {', '.join(FORMATS)}, or to a file"
    return Command("export", does, lambda argument: _begin(console, folder, argument))


def _begin(console: Console, folder: Path, argument: str) -> None:
    wanted = argument.removeprefix(_NO_MASK).removesuffix(_NO_MASK)
    with suppress(OSError):
        if folder.samefile(os.curdir):
            folder = Path()  # so that a message names the file as it was typed
    path = folder / _destination(wanted.strip().strip("\"'") or "md")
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


async def _write(console: Console, document: ExportDocument, path: Path, *, masks: bool) -> None:
    from agentrepl.store.export_files import CannotWrite, check_destination, write_file

    with as_command_error(CannotWrite):
        exists = await asyncio.to_thread(check_destination, path)
        if exists and not await confirm(console, "Export", f"{path} exists.", "replace it"):
            console.flash("Nothing was exported")
            return
        console.flash("Exporting")
        await asyncio.to_thread(
            lambda: write_file(path, export(document, format_for(path.name), masks=masks))
        )
    console.flash(f"Exported to {path}{'' if masks else ', with no secret masked'}")
