"""Reads and writes the files that changes name, where they are and never through a link."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from agentrepl.core.calls import FileState
from agentrepl.core.frozen import frozen
from agentrepl.core.fs import atomic
from agentrepl.core.fs.workspace import Workspace, as_listed
from agentrepl.undo.objects import BlobStore
from agentrepl.undo.states import MAX_HELD_BYTES, state_of


@frozen
class WorkingTree:
    """Reads and replaces files by their `FileChange.path`. It blocks, and raises `OSError`."""

    workspace: Workspace
    objects: BlobStore

    def place(self, name: str) -> Path:
        return self.workspace.root / name

    def state(self, name: str) -> FileState | None:
        """Store a file and return its state.

        A folder, what lies beyond a link and another spelling's file have none.
        """
        if self.false_parent(name) or self._listed(name) != self.place(name):
            return None
        try:
            return state_of(self.place(name), self.objects)
        except IsADirectoryError:
            return None

    def parents(self, name: str) -> list[str]:
        """Return the folders above a name, outermost first and without the workspace itself."""
        root = self.workspace.root
        above = reversed(self.place(name).parents)
        return [self.workspace.display(each) for each in above if not root.is_relative_to(each)]

    def false_parent(self, name: str) -> str | None:
        """Return the file or link that stands where a folder above this name should."""
        for parent in self.parents(name):
            try:
                if not stat.S_ISDIR(os.lstat(self.place(parent)).st_mode):
                    return parent
            except FileNotFoundError:
                break
        return None

    def is_folder(self, name: str) -> bool:
        path = self.place(name)
        return os.path.isdir(path) and not os.path.islink(path) and not self.false_parent(name)

    def inside(self, name: str) -> Iterator[str]:
        """Yield all but the folders at any depth beneath a name, if it is a folder."""
        if not self.is_folder(name):
            return
        for child in sorted(os.listdir(self.place(name))):
            if self.is_folder(f"{name}/{child}"):
                yield from self.inside(f"{name}/{child}")
            else:
                yield f"{name}/{child}"

    def replace(self, name: str, old: FileState | None, new: FileState | None) -> None:
        """Give a file its `new` state, and fail unless it holds `old`. Raises `BlobMissing`."""
        now, path = self.state(name), self.place(name)
        if now == new:  # as when it is another name of a file that was just written
            return
        if now != old:
            raise OSError(errno.ESTALE, "changed meanwhile")
        if new is None:
            path.unlink()
        elif old and self._is_rewritten(old, new):
            if old.blob != new.blob:
                atomic.save(path, self.objects.get(new.blob), expected=self.objects.get(old.blob))
            if path.stat().st_mode != new.mode:
                path.chmod(stat.S_IMODE(new.mode))
        elif self.false_parent(name):
            raise NotADirectoryError(errno.ENOTDIR, "a folder above it is now a file or a link")
        else:
            self._put(name, old, new)

    def remove_empty(self, folders: Sequence[str]) -> None:
        """Remove those of the folders, given outermost first, that hold nothing else."""
        for name in reversed(folders):
            with contextlib.suppress(OSError):
                if self.is_folder(name):
                    self.place(name).rmdir()

    def _is_rewritten(self, old: FileState, new: FileState) -> bool:
        """Say whether the file is kept and given other bytes, which keeps its hard links."""
        if not (stat.S_ISREG(old.mode) and stat.S_ISREG(new.mode)):
            return False
        sizes = (self.objects.size(state.blob) for state in (old, new))
        return old.blob == new.blob or max(sizes) <= MAX_HELD_BYTES

    def _put(self, name: str, old: FileState | None, new: FileState) -> None:
        path = self.place(name)
        self._take_spelling(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic.swapping(path) as temporary:
            _create(temporary, self.objects.pieces(new.blob), new.mode)
            if self.is_folder(name):
                for folder, _, _ in os.walk(path, topdown=False):
                    os.rmdir(folder)
            elif self.state(name) != old:
                raise OSError(errno.ESTALE, "changed meanwhile")

    def _listed(self, name: str) -> Path:
        return as_listed(self.place(name), self.workspace.root)

    def _take_spelling(self, name: str) -> None:
        """Rename emptied folders to this name's spelling, where `src` is in the way of `Src`."""
        if self._listed(name) == self.place(name):
            return
        for step in (*self.parents(name), name):
            if (found := self._listed(step)) != self.place(step):
                other = self.workspace.display(found)
                if not self.is_folder(other) or any(self.inside(other)):
                    raise FileExistsError(errno.EEXIST, "another spelling of its path is in use")
                found.rename(self.place(step))


def _create(path: Path, pieces: Iterator[bytes], mode: int) -> None:
    if stat.S_ISLNK(mode):
        os.symlink(b"".join(pieces), path)
        if path.lstat().st_mode != mode:  # on macOS a link has a mode of its own
            with contextlib.suppress(OSError, NotImplementedError):
                os.chmod(path, stat.S_IMODE(mode), follow_symlinks=False)
        return
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.writelines(pieces)
        file.flush()
        os.fchmod(file.fileno(), stat.S_IMODE(mode))
        os.fsync(file.fileno())
