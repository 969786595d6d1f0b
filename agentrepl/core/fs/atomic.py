"""Writes files so that a failure leaves each as it was.

`save` is for the user's files, whose owner, mode and links it keeps. `write` is for our own.
"""

import contextlib
import errno
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from agentrepl.core.fs.encodings import open_regular
from agentrepl.core.fs.locks import lock

TEMPORARY_NAME = re.compile(r"\.agentrepl-[0-9a-f]{12}")
# The folder is not ours to write in, the owner is not ours to give, the file is a mount, or the
# file system keeps no modes, as a network share may not. macOS has two numbers for the last.
_CANNOT_SWAP = (errno.EACCES, errno.EPERM, errno.EBUSY, errno.ENOTSUP, errno.EOPNOTSUPP)


def check_writable(path: Path) -> None:
    """Raise `PermissionError` if a file, or the folder that it would be made in, is read-only.

    Renaming over a read-only file would succeed, and so would anything that root tries.
    """
    nearest = next(place for place in (path, *path.parents) if os.path.lexists(place))
    if not (os.access(nearest, os.W_OK) and (nearest != path or path.stat().st_mode & 0o222)):
        raise PermissionError(errno.EACCES, "read-only" if nearest == path else "read-only folder")


def save(path: Path, data: bytes, *, expected: bytes | None) -> None:
    """Write to a resolved path that still holds `expected`, or with None still does not exist."""
    if expected is None:
        path.parent.mkdir(parents=True, exist_ok=True)
    elif path.stat().st_nlink > 1:
        _overwrite(path, data, expected)  # renaming would part it from its other names
        return
    try:
        _swap_in(path, data, expected)
    except OSError as error:
        if expected is None or error.errno not in _CANNOT_SWAP:
            raise
        _overwrite(path, data, expected)


def write(path: Path, pieces: Iterable[bytes], *, temporary_name: str = "") -> None:
    """Replace one of our own files, so that a reader sees all of it or none. It is private."""
    with swapping(path, temporary_name) as temporary, _create(temporary) as file:
        file.writelines(pieces)


def write_locked(
    path: Path, data: bytes, *, temporary_name: str = "", sync: bool = False
) -> BinaryIO:
    """Write as `write` does, and return the file open. It is locked from before it appears."""
    with contextlib.ExitStack() as on_failure:
        with swapping(path, temporary_name) as temporary:
            file = on_failure.enter_context(_create(temporary))
            lock(file)
            file.write(data)
            file.flush()
            if sync:
                os.fsync(file.fileno())
        on_failure.pop_all()
    return file


@contextlib.contextmanager
def swapping(path: Path, temporary_name: str = "") -> Iterator[Path]:
    """Yield a path beside `path`. What is made there replaces it, or is removed after an error.

    The name is random by default. A writer that holds a lock can give a fixed one, so that what a
    crash leaves behind is overwritten the next time.
    """
    temporary = path.with_name(temporary_name or f".agentrepl-{os.urandom(6).hex()}")
    try:
        yield temporary
        os.replace(temporary, path)
    except BaseException:
        with contextlib.suppress(OSError):
            temporary.unlink()
        raise


def _create(path: Path) -> BinaryIO:
    return open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb")


def _swap_in(path: Path, data: bytes, expected: bytes | None) -> None:
    mode = 0o666 if expected is None else 0o600
    with swapping(path) as temporary:
        with open(os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(data)
            file.flush()
            if expected is not None:
                _copy_metadata(path, temporary)
            os.fsync(file.fileno())
        _check_unchanged(path, expected)


def _copy_metadata(source: Path, target: Path) -> None:
    theirs, ours = source.stat(), target.stat()
    if (theirs.st_uid, theirs.st_gid) != (ours.st_uid, ours.st_gid):
        os.chown(target, theirs.st_uid, theirs.st_gid)
    shutil.copystat(source, target)
    os.utime(target)  # build tools must see that it changed


def _overwrite(path: Path, data: bytes, expected: bytes) -> None:
    """Write in place, and put the old bytes back after a failure."""
    _check_unchanged(path, expected)
    fd = os.open(path, os.O_WRONLY)
    try:
        # Growing comes first, so that a full disk fails before any old byte is lost.
        _write_at(fd, data[len(expected) :], len(expected))
        _write_at(fd, data[: len(expected)], 0)
        os.ftruncate(fd, len(data))
        os.fsync(fd)
    except OSError:
        os.ftruncate(fd, len(expected))
        _write_at(fd, expected, 0)
        raise
    finally:
        os.close(fd)


def _write_at(fd: int, data: bytes, offset: int) -> None:
    done = 0
    while done < len(data):
        done += os.pwrite(fd, data[done:], offset + done)


def _check_unchanged(path: Path, expected: bytes | None) -> None:
    found = None
    with contextlib.suppress(FileNotFoundError), open_regular(path) as file:
        found = file.read(len(expected or b"") + 1)
    if found != expected:
        raise OSError(errno.ESTALE, "changed since it was read")
