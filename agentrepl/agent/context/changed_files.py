"""Tells the model which files changed other than by its edits: by a command, or by the user."""

import asyncio
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from attrs import evolve

from agentrepl.core.calls import ChangeKind, FileChange, Result
from agentrepl.core.events import Emit, ModelTold
from agentrepl.core.fs import encodings
from agentrepl.core.fs.workspace import Workspace, display
from agentrepl.core.humanize import plural, some_of
from agentrepl.tools.state import ToolState

_MAX_NAMED = 20
FILES_CHANGED = "[Changed since you read them, by the user or by something that ran:"
_ADVICE = "Keep those changes, and read again what you rely on.]"


async def with_changes_named(
    result: Result, root: Path, may_list: Callable[[Path], bool]
) -> Result:
    """End a command's result, for the model alone, with the files that the command changed."""
    if not (changes := result.facts.changes):
        return result
    named = await asyncio.to_thread(
        lambda: [_described(each) for each in changes[:_MAX_NAMED] if may_list(root / each.path)]
    )
    if rest := len(changes) - len(named):
        named.append(f"{rest:,} not listed")
    note = f"[{plural(len(changes), 'file')} changed: {', '.join(named)}]"
    return evolve(result, text=f"{result.text}\n{note}", output=result.shown)


def _described(change: FileChange) -> str:
    words = [change.path.replace("\n", "\\n")]
    words += [change.kind.value] * (change.kind is not ChangeKind.MODIFIED)
    if change.hunks and change.kind is not ChangeKind.DELETED:
        words.append(f"+{change.added} -{change.removed}")
    return " ".join(words) + " (perhaps not by this command)" * change.is_uncertain


class _Comparison(NamedTuple):
    digest: bytes  # of the version that the model saw
    stamp: tuple[int, ...] | None  # the file's status, or None if it is gone
    is_same: bool


class SeenFileWatch:
    """Finds the files that have changed since one model saw them. Each is reported once."""

    def __init__(self, workspace: Workspace, state: ToolState) -> None:
        self._workspace = workspace
        self._state = state
        self._compared: dict[Path, _Comparison] = {}
        self._told: dict[Path, bytes] = {}  # the version that the model knows to be out of date

    def on_result(self, result: Result) -> None:
        """Note the changes that a result reports itself: those of a command or a hook."""
        facts, seen = result.facts, self._state.seen
        if facts.changes and (facts.exit_code is not None or facts.hooks):
            paths = (self._workspace.root / each.path for each in facts.changes[:_MAX_NAMED])
            self._told.update({path: seen[path] for path in paths if path in seen})

    async def tell_model(self, emit: Emit) -> None:
        """Name the files that have changed since the last note, if any have."""
        seen = [*self._state.seen.items()]
        changed = await asyncio.to_thread(self._find_changed, seen) if seen else {}
        names = [
            display(self._workspace, path) + " (deleted)" * (each.stamp is None)
            for path, each in changed.items()
            if self._told.get(path) != each.digest
        ]
        self._told = {path: each.digest for path, each in changed.items()}
        if names:
            emit(ModelTold(f"{FILES_CHANGED} {some_of(names, _MAX_NAMED)}. {_ADVICE}"))

    def _find_changed(self, seen: Iterable[tuple[Path, bytes]]) -> dict[Path, _Comparison]:
        """Compare files with their digests, reading only those whose status has changed."""
        changed = {}
        for path, digest in seen:
            stamp, last = _stamp(path), self._compared.get(path)
            if last is None or last.digest != digest or last.stamp != stamp:
                # An undo empties a digest, and has a note of its own.
                if not digest or self._state.owns(path):
                    continue
                data = encodings.read_or_empty(path, encodings.MAX_WHOLE_BYTES + 1)
                is_same = bool(stamp) and encodings.digest(data) == digest
                last = self._compared[path] = _Comparison(digest, stamp, is_same)
            if not last.is_same:
                changed[path] = last
        return changed


def _stamp(path: Path) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
