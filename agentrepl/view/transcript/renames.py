"""Finds the renames among changes, which record one as a deletion and a creation.

This is for counting and showing. Undo still works on the two files.
"""

import stat
from collections.abc import Sequence

from attrs import evolve

from agentrepl.core.calls import ChangeKind, FileChange, FileState

EMPTY_BLOB = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"


def rename_sources(changes: Sequence[FileChange]) -> dict[str, FileChange]:
    """Return, by its new path, each deleted file whose exact content is in a created one."""
    own = [change for change in changes if not change.is_uncertain]
    gone: dict[tuple[str, int], list[FileChange]] = {}
    for change in reversed(own):
        if change.before and not change.after and change.before.blob not in ("", EMPTY_BLOB):
            gone.setdefault(_content(change.before), []).append(change)
    return {
        change.path: sources.pop()
        for change in own
        if change.after and not change.before and (sources := gone.get(_content(change.after)))
    }


def join_renames(changes: Sequence[FileChange]) -> list[FileChange]:
    """Return the changes with each rename as one, at the new path and with no changed lines."""
    sources = rename_sources(changes)
    moved = {id(source) for source in sources.values()}
    return [
        evolve(change, hunks=(), kind=ChangeKind.MODIFIED, before=source.before)
        if (source := sources.get(change.path)) and not change.before
        else change
        for change in changes
        if id(change) not in moved
    ]


def count_files(changes: Sequence[FileChange]) -> int:
    """Count the files that some changes touch, a renamed one once."""
    return len({change.path for change in join_renames(changes)})


def _content(state: FileState) -> tuple[str, int]:
    return state.blob, stat.S_IFMT(state.mode)
