"""`agentrepl list`: the stored conversations, a line each."""

import shutil
import sys
import time

from agentrepl.faults import UsageError, tell
from agentrepl.launch.settings import working_folder
from agentrepl.render.cells import clip
from agentrepl.render.clean import clean_line
from agentrepl.render.fragments import plain
from agentrepl.store import shelf
from agentrepl.store.listing import Listing
from agentrepl.store.log import StoreError, find
from agentrepl.streams import is_terminal, print_result
from agentrepl.words import ago


def list_conversations(*, is_all: bool) -> int:
    listings = shelf.listings(None if is_all else working_folder())
    if not listings:
        tell("No conversation is stored" + ("." if is_all else " for this folder. Try --all."))
    lines = [clean_line([("", _line(each, is_all))]) for each in listings]
    if is_terminal(sys.stdout):
        width = shutil.get_terminal_size().columns
        lines = [clip(line, width, "...") for line in lines]
    return print_result("\n".join(map(plain, lines)))


def delete_conversation(start: str) -> int:
    from agentrepl.changes.retention import delete_with_snapshots

    try:
        listing = find(start)
        delete_with_snapshots(listing.id)
    except StoreError as error:
        raise UsageError(str(error)) from error
    tell(f"Deleted {listing.id}: {listing.title[:60]}")
    return 0


def _line(listing: Listing, has_folder: bool) -> str:
    folder = [listing.folder] * has_folder
    return "  ".join(
        [listing.id, f"{ago(time.time() - listing.modified):>8}", *folder, listing.title]
    )
