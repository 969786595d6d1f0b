"""A file's state at one moment, and the change between two states."""

import errno
import os
import stat
from pathlib import Path

from attrs import evolve

from agentrepl.calls import ChangeKind, FileChange, FileState
from agentrepl.changes.objects import Objects
from agentrepl.tools import diffing, textfile

_MAX_DIFFED_BYTES = 2 * 1024 * 1024
_MAX_DIFFED_LINES = 50_000
_MAX_KEPT_BYTES = 256 * 1024 * 1024


def state_of(
    path: Path | str, objects: Objects, most_bytes: int = _MAX_KEPT_BYTES
) -> FileState | None:
    """Keeps the bytes, or a link's target. None if nothing is there.

    Raises `OSError` for what has no state: a folder, a FIFO, a file over `most_bytes` or one that
    cannot be read. A full disk raises it too.
    """
    found = read(path, most_bytes)
    return found and FileState(objects.put(found[0]), found[1].st_mode)


def read(path: Path | str, most_bytes: int) -> tuple[bytes, os.stat_result] | None:
    """The bytes or the link's target, and the status from just before they were read."""
    try:
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode):
            return os.fsencode(os.readlink(path)), status
        _check(path, status, most_bytes)
        fd = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY)
    except (FileNotFoundError, NotADirectoryError):
        return None
    try:
        status = os.fstat(fd)
        _check(path, status, most_bytes)  # it may have been replaced
        with open(fd, "rb", buffering=0, closefd=False) as file:
            return file.read(), status
    finally:
        os.close(fd)


def outline(display_path: str, before: FileState | None, after: FileState | None) -> FileChange:
    """With no diff, and so with no reading."""
    kind = ChangeKind.MODIFIED
    if (before is None) != (after is None):
        kind = ChangeKind.CREATED if before is None else ChangeKind.DELETED
    return FileChange(display_path, (), kind, before=before, after=after)


def describe(
    display_path: str, before: FileState | None, after: FileState | None, objects: Objects
) -> FileChange:
    """Text over 2 MB or 50,000 lines gets no hunks. Raises `Gone`."""
    change = outline(display_path, before, after)
    if before and after and before.blob == after.blob:
        return change
    sides = [objects.get(state.blob) if state else b"" for state in (before, after)]
    if any(len(d) > _MAX_DIFFED_BYTES or d.count(b"\n") > _MAX_DIFFED_LINES for d in sides):
        starts = (data[: textfile.SNIFF_BYTES] for data in sides)
        return evolve(change, is_binary=not all(map(textfile.detect, starts)))
    old, new = map(_text, sides)
    if old is None or new is None:
        return evolve(change, is_binary=True)
    return evolve(change, hunks=diffing.hunks(old, new))


def _text(data: bytes) -> str | None:
    encoding = textfile.detect(data)
    try:
        return encoding.decode(data) if encoding else None
    except UnicodeDecodeError:
        return None


def _check(path: Path | str, status: os.stat_result, most_bytes: int) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise IsADirectoryError(errno.EISDIR, "is a folder", str(path))
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "not a regular file", str(path))
    if status.st_size > most_bytes:
        raise OSError(errno.EFBIG, f"over {most_bytes >> 20} MB", str(path))
