"""Stores what is known of each git worktree that we made, and finds the one that a folder is in.

A record is kept where no command may write, and outlasts its worktree, so that the conversations
which worked there are still listed with the repository's.
"""

import json
import os
import shlex
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from attrs import asdict

from agentrepl.core.calls import FileState
from agentrepl.core.frozen import frozen
from agentrepl.core.fs import atomic
from agentrepl.core.fs.folders import data_folder

_VERSION = 1


@frozen
class SyncPoint:
    """Records the state in which the worktree and the main checkout last shared some files.

    A merge measures each file's changes from its newest point, or else from the base commit.
    """

    kind: str  # "copy" at the start, "merge" into the main checkout, or "conflict" back from it
    files: Mapping[str, FileState | None]
    commit: str  # the base commit at the time
    call_id: str = ""  # the row that made it
    is_undone: bool = False


@frozen
class Install:
    """Records when an installer was writing a folder of packages, such as `node_modules`."""

    folder: str
    start_ns: int
    end_ns: int


@frozen(kw_only=True)
class Worktree:
    """Holds the record of one worktree that we made."""

    path: Path
    main: Path  # the top of the checkout that it was made from
    branch: str
    start: str  # the commit that it began at
    setup: str = ""  # the command that is still to be run in it
    made_ns: int = 0  # when the files had been copied in
    ready_ns: int = 0  # when the set-up command ended
    installs: tuple[Install, ...] = ()
    points: tuple[SyncPoint, ...] = ()

    @property
    def exists(self) -> bool:
        return os.path.isfile(self.path / ".git")

    @property
    def shown_path(self) -> str:
        """Return the path as the user could type it in a shell."""
        home = os.path.realpath(os.path.expanduser("~"))
        if self.path.is_relative_to(home):
            return f"~/{shlex.quote(str(self.path.relative_to(home)))}"
        return shlex.quote(str(self.path))

    def in_main(self, place: Path) -> Path:
        """Return the main checkout's counterpart of a place in the worktree."""
        return self.main / place.relative_to(self.path)

    def save(self) -> None:
        """Store the record. Raises `OSError`."""
        record = {**asdict(self), "path": str(self.path), "main": str(self.main)}
        for folder in (data_folder(), _record(self.path.name).parent):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        data = f"{json.dumps({'version': _VERSION, **record})}\n".encode()
        atomic.write(_record(self.path.name), [data])


def worktrees_folder() -> Path:
    """Return the resolved folder of all worktrees. Our data folder is closed to the agent."""
    return Path(os.path.realpath(f"{data_folder()}-worktrees"))


def find_worktree(folder: Path) -> Worktree | None:
    """Return the worktree of ours that a resolved folder is in, or once was.

    One whose record is damaged or of a later version is an ordinary folder to us.
    """
    every = worktrees_folder()
    if folder == every or not folder.is_relative_to(every):
        return None
    name = folder.relative_to(every).parts[0]
    with suppress(OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        record = json.loads(_record(name).read_bytes())
        if record["version"] == _VERSION:
            return Worktree(
                path=every / name,
                main=Path(record["main"]),
                branch=str(record["branch"]),
                start=str(record["start"]),
                setup=str(record["setup"]),
                made_ns=int(record["made_ns"]),
                ready_ns=int(record["ready_ns"]),
                installs=tuple(map(_install, record["installs"])),
                points=tuple(map(_point, record["points"])),
            )
    return None


def main_folder(folder: Path) -> Path:
    """Return the main checkout's counterpart of a folder in a worktree, or any other as it is."""
    worktree = find_worktree(folder)
    return worktree.in_main(folder) if worktree else folder


def _record(name: str) -> Path:
    return data_folder() / "worktrees" / f"{name}.json"


def _install(fields: dict[str, Any]) -> Install:
    return Install(str(fields["folder"]), int(fields["start_ns"]), int(fields["end_ns"]))


def _point(fields: dict[str, Any]) -> SyncPoint:
    files = {
        name: FileState(str(state["blob"]), int(state["mode"])) if state else None
        for name, state in fields["files"].items()
    }
    kind, commit, call_id = (str(fields[key]) for key in ("kind", "commit", "call_id"))
    return SyncPoint(kind, files, commit, call_id, bool(fields["is_undone"]))
