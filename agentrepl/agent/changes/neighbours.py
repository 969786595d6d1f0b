"""Lets conversations in one folder know of each other, and of what each one writes.

Each open conversation holds the lock on a file of its own, and adds a line to it when a call
begins to write and when it has ended. Tabs and separate processes meet in the same way. A command
is then never given a change that a neighbour made while it ran.
"""

import contextlib
import json
import math
import os
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from attrs import Factory, asdict, define, evolve

from agentrepl.core.calls import FileChange, FileState
from agentrepl.core.events import CallAmended, CallFinished, Event, FilesRestored
from agentrepl.core.frozen import frozen
from agentrepl.core.fs import atomic
from agentrepl.core.fs.folders import state_folder
from agentrepl.core.fs.locks import lock
from agentrepl.core.fs.workspace import Workspace

_VERSION = 1
_KEPT_SECONDS = 24 * 3600  # after its conversation closed, for a neighbour's long command
_UNREADABLE = (ValueError, LookupError, TypeError, RecursionError)


@define
class _Write:
    """Holds one call's writing. Paths are absolute."""

    paths: list[str]  # that it is known to write
    is_command: bool  # so it may write others too
    ended_ns: float = math.inf
    changes: list[FileChange] = Factory(list)  # that are certain to be its own


@frozen
class Overlap:
    """Holds what others wrote during one call, with paths as its workspace shows them."""

    changes: tuple[FileChange, ...]  # oldest first
    paths: frozenset[str]  # that calls which have not ended are known to write
    has_command: bool  # a command ran in this folder, so any change may be its work


@define
class _Journal:
    """Holds what has been read of one conversation's file."""

    folders: list[Path] = Factory(list)
    writes: dict[str, _Write] = Factory(dict)
    offset: int = 0

    def add(self, line: dict[str, Any]) -> None:
        if line["version"] != _VERSION:
            return
        if "folders" in line:
            self.folders = [*map(Path, line["folders"])]
        elif "paths" in line:
            self.writes[line["call"]] = _Write([*map(str, line["paths"])], line["is_command"])
        else:
            write = self.writes.setdefault(line["call"], _Write([], is_command=False))
            write.ended_ns, write.changes = int(line["time_ns"]), [*map(_change, line["changes"])]

    def read_on(self, file: BinaryIO) -> None:
        file.seek(self.offset)
        for line in file:
            if line.endswith(b"\n"):
                self.offset += len(line)
                with contextlib.suppress(*_UNREADABLE):
                    self.add(json.loads(line))

    def close(self, time_ns: int) -> None:
        """End the calls that a conversation left open when it was killed."""
        for write in self.writes.values():
            write.ended_ns = min(write.ended_ns, time_ns)

    def touches(self, folders: Iterable[Path]) -> bool:
        pairs = ((own, other) for other in folders for own in self.folders)
        return any(a.is_relative_to(b) or b.is_relative_to(a) for a, b in pairs)


class Neighbours:
    """Tells others of this conversation's writes, and learns of theirs. Give it every event.

    Until `join`, it knows only of this conversation's own calls, its subagents' included.
    """

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._own = _Journal([*workspace.folders])
        self._others: dict[str, _Journal] = {}
        self._path = _folder() / f"{os.urandom(8).hex()}.jsonl"
        self._file: BinaryIO | None = None
        self._guard = threading.Lock()  # of `_others`, which threads read into

    def join(self) -> None:
        """Make this conversation known. It blocks, and raises `OSError`."""
        for folder in (state_folder(), _folder()):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        first = _line({"folders": [*map(str, self._workspace.folders)]})
        self._file = atomic.write_locked(self._path, first)

    def leave(self) -> None:
        """Stop being known, and remove the files that no open conversation can need. It blocks."""
        if self._file is None:
            return
        file, self._file = self._file, None
        with contextlib.suppress(OSError):
            file.close()
        found = {path: is_open for path, _, is_open in _journals()}
        oldest = time.time() - _KEPT_SECONDS if any(found.values()) else math.inf
        for path in (path for path, is_open in found.items() if not is_open):
            with contextlib.suppress(OSError):
                if path.stat().st_mtime < oldest or (path == self._path and not self._own.writes):
                    path.unlink()

    def is_anyone_here(self) -> bool:
        """Say whether another conversation is open in, above or below this folder. It blocks."""
        return any(each.touches(self._workspace.folders) for each in self._read_others())

    def begin(self, call_id: str, paths: Iterable[Path], *, is_command: bool = False) -> None:
        """Say that a call is about to write. It ends with the event that brings its changes."""
        self._add({"call": call_id, "paths": [*map(str, paths)], "is_command": is_command})

    def begin_unheld(self, key: str) -> None:
        """Tell the others that another agent may write anything here, until `end`."""
        self._publish({"call": key, "paths": [], "is_command": True})

    def on_event(self, event: Event) -> None:
        if isinstance(event, FilesRestored):
            self.end(f"restore {event.seq}", event.changes)
        elif isinstance(event, CallFinished | CallAmended):
            facts = event.result.facts
            if not facts.awaits_snapshot and (facts.changes or event.call_id in self._own.writes):
                self.end(event.call_id, facts.changes)

    def own_writes(self, since_ns: int, call_id: str) -> list[_Write]:
        """Return this conversation's writes since a time, other than those of one call."""
        return [
            # One that has ended was an edit, or ran before: no two commands start side by side.
            evolve(write, is_command=write.is_command and write.ended_ns == math.inf)
            for each, write in self._own.writes.items()
            if each != call_id and write.ended_ns >= since_ns
        ]

    def overlap(self, since_ns: int, own: Iterable[_Write]) -> Overlap:
        """Return what neighbours have written since a time, with `own` added. It blocks."""
        workspace, writes = self._workspace, [*own]
        has_command = any(each.is_command for each in writes)
        self._read_others()
        with self._guard:
            for journal in self._others.values():
                found = [each for each in journal.writes.values() if each.ended_ns >= since_ns]
                is_near = journal.touches(workspace.folders)
                has_command |= is_near and any(each.is_command for each in found)
                writes += found
        writes.sort(key=lambda each: each.ended_ns)
        changes = (change for each in writes for change in each.changes)
        paths = (path for each in writes if each.ended_ns == math.inf for path in each.paths)
        return Overlap(
            tuple(evolve(each, path=workspace.display(Path(each.path))) for each in changes),
            frozenset(workspace.display(Path(path)) for path in paths),
            has_command,
        )

    def end(self, key: str, changes: Iterable[FileChange]) -> None:
        """Say that a write has ended, and what it changed."""
        files = [
            {
                "path": str(self._workspace.root / each.path),
                "before": each.before and asdict(each.before),
                "after": each.after and asdict(each.after),
            }
            for each in changes
            if not each.is_uncertain
        ]
        self._add({"call": key, "time_ns": time.time_ns(), "changes": files})

    def _add(self, fields: dict[str, Any]) -> None:
        self._own.add({"version": _VERSION, **fields})
        self._publish(fields)

    def _publish(self, fields: dict[str, Any]) -> None:
        if self._file:
            with contextlib.suppress(OSError):  # a full disk, of which the log warns
                self._file.write(_line(fields))
                self._file.flush()

    def _read_others(self) -> list[_Journal]:
        """Read what is new, and return the journals of the conversations that are open."""
        if self._file is None:
            return []
        found, others = [], {}
        with self._guard:
            for path, file, is_open in _journals(but=self._path):
                journal = others[path.name] = self._others.get(path.name) or _Journal()
                journal.read_on(file)
                if is_open:
                    found.append(journal)
                else:
                    journal.close(os.fstat(file.fileno()).st_mtime_ns)
            self._others = others
        return found


def is_open_in(folder: Path) -> bool:
    """Say whether any conversation is open in a folder, or beneath it. It blocks."""
    for _, file, is_open in _journals():
        with contextlib.suppress(*_UNREADABLE):
            folders = json.loads(file.readline())["folders"] if is_open else []
            if any(Path(each).is_relative_to(folder) for each in folders):
                return True
    return False


def _folder() -> Path:
    return state_folder() / "open"


def _journals(but: Path | None = None) -> Iterator[tuple[Path, BinaryIO, bool]]:
    """Yield each conversation's file, and whether that conversation is open."""
    for path in _folder().glob("*.jsonl"):
        if path == but:
            continue
        try:
            file = path.open("rb")
        except OSError:
            continue
        with file:
            try:
                lock(file, shared=True, timeout_seconds=0)
                is_open = False
            except OSError:
                is_open = True
            yield path, file, is_open


def _line(fields: dict[str, Any]) -> bytes:
    return f"{json.dumps({'version': _VERSION, **fields})}\n".encode()


def _change(fields: dict[str, Any]) -> FileChange:
    before, after = (
        FileState(str(state["blob"]), int(state["mode"])) if state else None
        for state in (fields["before"], fields["after"])
    )
    return FileChange(str(fields["path"]), before=before, after=after)
