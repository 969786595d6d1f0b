"""From the name of a log, which is a file, an id or `-`, to its reader."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from agentrepl.faults import UsageError
from agentrepl.importers.reading import LogReader
from agentrepl.store import shelf
from agentrepl.store.listing import Listing


def every_conversation(folder: Path) -> list[Listing]:
    """Of all agents: this folder's first, then the newest."""
    from agentrepl.importers.discovery import discover

    here = {str(folder), shelf.folder_name(folder.resolve())}
    listings = [*shelf.listings(), *discover(folder)]
    return sorted(listings, key=lambda each: (each.folder not in here, -each.modified))


def open_log(name: str) -> LogReader:
    if name == "-":
        if sys.stdin is None or sys.stdin.isatty():
            raise UsageError("- reads a log from stdin, and nothing is piped in.")
        # Unbuffered, because a thread that waits on a silent pipe must hold no lock at exit.
        return LogReader(os.fdopen(sys.stdin.fileno(), "rb", buffering=0, closefd=False))
    if os.path.lexists(name) or "/" in name or "." in name:
        return LogReader(Path(name))
    advice = "`agentrepl view` offers them all."
    ours = [each for each in shelf.listings(prefix=name) if each.id == name]  # needs no search
    return LogReader(by_id(ours or every_conversation(Path()), name, advice).path)


def by_id(listings: Sequence[Listing], start: str, advice: str) -> Listing:
    found = [each for each in listings if each.id == start]
    found = found[:1] or [each for each in listings if start and each.id.startswith(start)]
    if len(found) > 1:
        raise UsageError(
            f"{len(found)} conversations have an id that starts with {start}. Give more of it."
        )
    if not found:
        raise UsageError(f"No conversation has the id {start}, and there is no such file. {advice}")
    return found[0]
