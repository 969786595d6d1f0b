"""Defines an undo that is worked out and not yet applied, and the reasons why one cannot be."""

import contextlib
from collections.abc import Iterator
from enum import StrEnum

from attrs import field

from agentrepl.core.calls import CallHunks, FileChange
from agentrepl.core.frozen import frozen
from agentrepl.core.humanize import os_cause


class BlobMissing(Exception):
    """The snapshot was removed, or is damaged."""


class Direction(StrEnum):
    UNDO = "undo"
    REDO = "redo"
    REVERT = "revert"  # of a hunk or a file, whichever calls made it
    MERGE = "merge"  # of a worktree, which is written as an undo is
    REWIND = "rewind"  # an undo that a fork has inherited, of calls that it does not have


@frozen
class Plan:
    """Holds an undo, redo or revert. Its `changes` start from the files as they are now."""

    direction: Direction
    call_ids: tuple[str, ...]
    changes: tuple[FileChange, ...]
    # What changed while the calls ran and may not be their work, of those that it leaves alone.
    uncertain: tuple[FileChange, ...] = field(default=(), kw_only=True)
    left: tuple[tuple[str, str], ...] = field(default=(), kw_only=True)  # by call and path
    finishes: tuple[str, ...] = field(default=(), kw_only=True)  # calls that are undone in part
    caveats: tuple[str, ...] = field(default=(), kw_only=True)  # what it cannot take back
    reverted: tuple[CallHunks, ...] = field(default=(), kw_only=True)  # what a revert takes back


class CannotUndo(Exception):
    """An undo was refused. The message names what is in the way, and the next step."""

    def __init__(self, message: str, call_id: str | None = None) -> None:
        super().__init__(message)
        self.call_id = call_id  # the later call that is in the way, if it is one


class CutShort(CannotUndo):
    """An undo failed and, unlike any other refusal, left some of the files changed."""


@contextlib.contextmanager
def explained(verb: str, path: str) -> Iterator[None]:
    try:
        yield
    except BlobMissing as error:
        raise CannotUndo(f"Cannot {verb} {path}: its snapshot is gone.") from error
    except OSError as error:
        raise CannotUndo(f"Cannot {verb} {path}: {os_cause(error)}.") from error


@frozen
class NetChange:
    change: FileChange
    hunk_calls: tuple[str | None, ...]  # for each hunk, the newest call that had a part in it
    is_edited_outside: bool
    last_call: str  # of the whole file, which may have no hunk
    conflict: str = ""  # why it cannot be merged, in the review of a merge


@frozen
class MergeConflict:
    path: str
    cause: str
    is_text: bool  # so it can be given conflict markers


@frozen
class MergePlan:
    """Holds what merging a worktree would do. Paths start from the top of either checkout."""

    top: str  # of the worktree
    # What happens to the main checkout's files or, in a conflict, both sides between markers.
    changes: tuple[FileChange, ...]
    conflicts: tuple[MergeConflict, ...]
    left_out: tuple[str, ...]  # submodules, nested repositories and names that are not UTF-8
