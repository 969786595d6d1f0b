"""`/export [FORMAT|FILE] [--no-mask]`: the transcript as it stands, written in a thread."""

import asyncio
import os
import time
from pathlib import Path

from agentrepl.commands.console import Console, confirm
from agentrepl.commands.table import Command, CommandError
from agentrepl.export.document import Document, snapshot
from agentrepl.export.formats import FORMATS, export, format_for, suffix_of

_NO_MASK = "--no-mask"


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
    from agentrepl.export.files import CannotWrite, check_destination, write_file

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
