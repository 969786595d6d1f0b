"""Reads an overlay's upper folder as a list of changes to the workspace.

The upper folder holds only what the command touched, so the cost does not grow with the workspace.
In it a deletion is a character device, and a folder that replaced another is marked as opaque.
"""

import contextlib
import hashlib
import os
import stat
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from agentrepl.core.calls import ChangeKind, FileChange, FileState
from agentrepl.core.frozen import frozen
from agentrepl.core.fs import diffs
from agentrepl.core.fs.ignore_rules import Ignores
from agentrepl.core.previews import PreviewedChange
from agentrepl.core.runtime.cancellation import Checkpoint
from agentrepl.core.text import valid_text
from agentrepl.policy.preview.overlay import MAX_BYTES, MAX_FILES, OPAQUE

_MAX_DEPTH = 100
_MAX_DIFFING_SECONDS = 1.0
_MAX_DIFFED_TOTAL_BYTES = 32 * 1024 * 1024
_PIECE_BYTES = 1024 * 1024
_GIT_RUNS = ("config", "hooks")  # these decide what git runs later, so they are shown in full


@frozen
class _Entry:
    """Stands for a file, link or folder in one of the two layers."""

    place: str  # by which it can be opened
    status: os.stat_result

    @property
    def mode(self) -> int:
        return self.status.st_mode

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def has_content(self) -> bool:
        return stat.S_ISREG(self.mode) or stat.S_ISLNK(self.mode)

    def pieces(self) -> Iterator[bytes]:
        """Yield a file's bytes or a link's target. Raises `OSError`."""
        if stat.S_ISLNK(self.mode):
            yield os.fsencode(os.readlink(self.place))
        elif stat.S_ISREG(self.mode):
            fd = os.open(self.place, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            with open(fd, "rb") as file:
                for _ in range(0, self.status.st_size, _PIECE_BYTES):
                    yield file.read(_PIECE_BYTES)


@frozen
class _Found:
    name: str  # from the workspace's root
    old: _Entry | None
    new: _Entry | None
    group: str


class ChangeReader:
    """Compares an upper folder with the workspace, once no process of the preview is left.

    It blocks. The text of a file that `is_secret` is not read into a diff.
    """

    def __init__(
        self, root: Path, upper: str, is_secret: Callable[[Path], bool], checkpoint: Checkpoint
    ) -> None:
        self.is_partial = False  # there was too much, or some of it could not be read
        self.has_hard_links = False  # among the changed files, whose other names would change too
        self.stale: list[str] = []  # files that were saved meanwhile, so their diffs may be wrong
        self._root = root
        self._upper = upper
        self._is_secret = is_secret
        self._checkpoint = checkpoint
        self._entries_left = 2 * MAX_FILES
        self._hash_bytes_left = 2 * MAX_BYTES  # a sparse file may claim any size
        self._diff_bytes_left = _MAX_DIFFED_TOTAL_BYTES
        self._diff_deadline = 0.0
        self._blobs: dict[str, str] = {}

    def read(self, began_ns: int) -> tuple[PreviewedChange, ...]:
        """Return the changes of a preview that began at this time."""
        old, new = (_Entry(path, os.lstat(path)) for path in (str(self._root), self._upper))
        found = list(self._compare("", old, new, Ignores.above(self._root, self._root), ""))
        self.stale = [
            valid_text(each.name)
            for each in found
            if each.old and each.old.has_content and each.old.status.st_ctime_ns > began_ns
        ]
        sources = self._renames(found)
        moved = {source.name for source in sources.values()}
        self._diff_deadline = time.thread_time() + _MAX_DIFFING_SECONDS
        return tuple(
            self._describe(each, sources.get(each.name)) for each in found if each.name not in moved
        )

    def _compare(
        self,
        name: str,
        old: _Entry | None,
        new: _Entry | None,
        ignores: Ignores,
        group: str,
        *,
        is_replaced: bool = False,
    ) -> Iterator[_Found]:
        """Yield the changes at and below a path. In a folder that `is_replaced`, nothing stays."""
        self._checkpoint()
        old_file, new_file = (each if each and not each.is_folder else None for each in (old, new))
        old_folder, new_folder = (each if each and each.is_folder else None for each in (old, new))
        if (old_file or new_file) and not self._are_alike(old_file, new_file):
            yield _Found(name, old_file, new_file, self._group(name, False, ignores, group))
        if not (old_folder or new_folder):
            return
        group = self._group(name, True, ignores, group) if name else ""
        new_names = self._list(new_folder, name, is_ours=True)
        is_replaced = is_replaced or new_folder is None or _is_opaque(new_folder)
        old_names = self._list(old_folder, name) if is_replaced else []
        names = sorted({*old_names, *new_names})
        modes = [each.mode for each in (old_folder, new_folder) if each]
        if len(set(modes)) == 2 or (len(modes) == 1 and not names):  # or its files tell of it
            yield _Found(f"{name or '.'}/", old_folder, new_folder, group)
        if old_folder and names and not group:
            present = [each for each in (".git", ".gitignore") if _entry(old_folder, each)]
            ignores = ignores.entering(old_folder.place, present)
        elif name and not group and _ignores_itself(new_folder):
            group = f"{valid_text(name)}/"
        for child in names:
            yield from self._compare(
                os.path.join(name, child),
                _entry(old_folder, child),
                _upper_entry(new_folder, child),
                ignores,
                group,
                is_replaced=is_replaced,
            )

    def _list(self, folder: _Entry | None, name: str, *, is_ours: bool = False) -> list[str]:
        if folder is None:
            return []
        if name.count("/") < _MAX_DEPTH and self._entries_left > 0:
            with contextlib.suppress(OSError):
                if is_ours:
                    _make_readable(folder)
                names = os.listdir(folder.place)
                for child in names[:1]:  # a path that is too long must not pass for a deletion
                    os.lstat(os.path.join(folder.place, child))
                self._entries_left -= len(names)
                return names
        self.is_partial = True
        return []

    def _group(self, name: str, is_folder: bool, ignores: Ignores, group: str) -> str:
        folder, base = os.path.split(name)
        if os.path.basename(folder) == ".git" and base in _GIT_RUNS:
            return ""
        path = f"{self._root}/{name}"
        if group or not (base == ".git" or ignores.hides_changes(path, base, is_folder)):
            return group
        return valid_text(name) + "/" * is_folder

    def _are_alike(self, old: _Entry | None, new: _Entry | None) -> bool:
        """Tell whether a file was only touched, which also copies it to the upper folder."""
        if old is None or new is None:
            return False
        is_alike = (old.mode, old.status.st_size) == (new.mode, new.status.st_size)
        is_alike = is_alike and self._have_same_content(old, new)
        self.has_hard_links |= old.status.st_nlink > 1 and not is_alike
        return is_alike

    def _have_same_content(self, old: _Entry, new: _Entry) -> bool:
        return old.status.st_size == new.status.st_size and self._blob(old) == self._blob(new) != ""

    def _blob(self, entry: _Entry) -> str:
        """Return git's name for the content, or "" if it cannot be read or there is too much."""
        size_bytes = entry.status.st_size
        if entry.place not in self._blobs and size_bytes <= self._hash_bytes_left:
            self._hash_bytes_left -= size_bytes
            digest = hashlib.sha1(b"blob %d\0" % size_bytes, usedforsecurity=False)
            with contextlib.suppress(OSError):
                for piece in entry.pieces():
                    self._checkpoint()
                    digest.update(piece)
                self._blobs[entry.place] = digest.hexdigest()
        return self._blobs.get(entry.place, "")

    def _renames(self, found: list[_Found]) -> dict[str, _Found]:
        """Return, by its new name, each deleted file whose content turns up in a new one."""
        listed = [each for each in found if not each.group]
        created = [(x.name, x.new) for x in listed if x.new and x.new.has_content and not x.old]
        sizes = {new.status.st_size for _, new in created} - {0}
        gone: dict[tuple[str, int], list[_Found]] = {}
        for each in reversed(listed):
            old = None if each.new else each.old
            if old and old.has_content and old.status.st_size in sizes and self._blob(old):
                gone.setdefault((self._blob(old), stat.S_IFMT(old.mode)), []).append(each)
        return {
            name: sources.pop()
            for name, new in created
            if (sources := gone.get((self._blob(new), stat.S_IFMT(new.mode))))
        }

    def _describe(self, found: _Found, source: _Found | None) -> PreviewedChange:
        old, new = (source or found).old, found.new
        kind = ChangeKind.MODIFIED if old and new else ChangeKind.CREATED
        blob = self._blob(new) if new and new.has_content and not found.group else ""
        is_same = old and new and blob and self._have_same_content(old, new)
        change = FileChange(
            valid_text(found.name),
            kind=kind if new else ChangeKind.DELETED,
            before=FileState(blob if is_same else "", old.mode) if old else None,
            after=FileState(blob, new.mode) if new else None,
            is_private=not found.group and self._is_secret(self._root / found.name),
        )
        if not (found.group or is_same or change.is_private):
            with contextlib.suppress(OSError):
                change = self._with_diff(change, old, new)
        last = new or old
        is_link = last and stat.S_ISLNK(last.mode)
        return PreviewedChange(
            change,
            last.status.st_size if last else 0,
            link_target=valid_text(os.readlink(last.place)) if last and is_link else "",
            renamed_from=valid_text(source.name) if source else "",
            group=found.group,
        )

    def _with_diff(self, change: FileChange, old: _Entry | None, new: _Entry | None) -> FileChange:
        self._checkpoint()
        if self._diff_bytes_left <= 0 or time.thread_time() > self._diff_deadline:
            return change
        before, after = (_start_of(each) for each in (old, new))
        self._diff_bytes_left -= len(before) + len(after)
        return diffs.with_diff(change, before, after)


def _ignores_itself(folder: _Entry | None) -> bool:
    """Tell whether a new folder hides from git, as a virtualenv and the caches of tools do."""
    with contextlib.suppress(OSError):
        rules = _start_of(_upper_entry(folder, ".gitignore")).splitlines()
        return b"*" in rules and not any(rule.startswith(b"!") for rule in rules)
    return False


def _start_of(entry: _Entry | None) -> bytes:
    """Return a regular file's bytes, or enough of them to show that they are too many to diff."""
    return diffs.diffed_bytes(entry.pieces() if entry and stat.S_ISREG(entry.mode) else ())


def _entry(folder: _Entry | None, name: str) -> _Entry | None:
    with contextlib.suppress(OSError):
        if folder:
            place = os.path.join(folder.place, name)
            return _Entry(place, os.lstat(place))
    return None


def _upper_entry(folder: _Entry | None, name: str) -> _Entry | None:
    """Return what the command left under a name, which is None for the mark of a deletion."""
    entry = _entry(folder, name)
    if entry and stat.S_ISREG(entry.mode):
        _make_readable(entry)
    return None if entry and stat.S_ISCHR(entry.mode) else entry


def _make_readable(entry: _Entry) -> None:
    """Undo a `chmod 000` in the upper folder. The entry keeps the mode that it was found with."""
    needed = 0o500 if entry.is_folder else 0o400
    if entry.mode & needed != needed:
        os.chmod(entry.place, stat.S_IMODE(entry.mode) | needed)


def _is_opaque(folder: _Entry) -> bool:
    with contextlib.suppress(OSError):
        return os.getxattr(folder.place, OPAQUE, follow_symlinks=False) == b"y"
    return False
