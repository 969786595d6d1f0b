"""`agentrepl list` prints the stored conversations, a line each, or deletes one."""

import shutil
import sys
import time

from agentrepl.cli.pipes import print_result
from agentrepl.cli.project import working_folder
from agentrepl.core.humanize import ago
from agentrepl.core.runtime.errors import tell
from agentrepl.core.runtime.streams import is_terminal
from agentrepl.store import index
from agentrepl.store.index import LogListing
from agentrepl.store.log import find
from agentrepl.view.text.cells import clip
from agentrepl.view.text.clean import clean_line
from agentrepl.view.text.fragments import plain


def list_conversations(*, is_all: bool) -> int:
    listings = index.listings(None if is_all else working_folder(), with_worktrees=True)
    if not listings:
        tell("No conversation is stored" + ("." if is_all else " for this folder. Try --all."))
    width = shutil.get_terminal_size().columns if is_terminal(sys.stdout) else 0
    lines = [clean_line([("", _line(each, is_all, width))]) for each in listings]
    if width:
        lines = [clip(line, width, "...") for line in lines]
    return print_result("\n".join(map(plain, lines)))


def delete_conversation(start: str) -> int:
    """Delete the conversation whose id begins with `start`, and return the exit code."""
    from agentrepl.agent.changes.undo_service import delete_with_snapshots

    listing = find(start)
    delete_with_snapshots(listing.id)
    tell(f"Deleted {listing.id}: {listing.title[:60]}")
    return 0


def _line(listing: LogListing, has_folder: bool, width: int) -> str:
    """Return a listing's line. For a script, which has no `width`, it ends with the title alone."""
    folder = [listing.folder] * has_folder
    start = "  ".join([listing.id, f"{ago(time.time() - listing.modified):>8}", *folder, ""])
    is_told_apart = width and listing.branch
    return start + (listing.label(max(1, width - len(start))) if is_told_apart else listing.title)
