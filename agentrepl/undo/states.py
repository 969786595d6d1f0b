"""Stores a file's state at one moment, and describes the change between two states."""

import contextlib
import errno
import os
import stat
from collections.abc import Callable, Iterator
from operator import attrgetter
from pathlib import Path
from typing import BinaryIO

from attrs import evolve

from agentrepl.core.calls import ChangeKind, FileChange, FileState
from agentrepl.core.fs import diffs
from agentrepl.core.runtime.cancellation import Checkpoint
from agentrepl.undo.objects import PIECE_BYTES, BlobStore

MAX_HELD_BYTES = 10 * 1024 * 1024  # a larger file goes through memory in pieces
# A second write within one tick of a file system's clock leaves the same times.
_TICK_NS, _COARSE_TICK_NS = 30_000_000, 2_100_000_000
_STAMP = "stamp:"

Signature = tuple[int, int, int, int, int]  # change time, size, mode, inode, modification time
signature_of: Callable[[os.stat_result], Signature] = attrgetter(
    "st_ctime_ns", "st_size", "st_mode", "st_ino", "st_mtime_ns"
)


def is_settled(signature: Signature, seen_ns: int) -> bool:
    """Say whether any change after `seen_ns` is sure to show in the signature."""
    return is_earlier(signature[0], seen_ns)


def is_earlier(file_time_ns: int, clock_ns: int) -> bool:
    """Say whether a time that a file system gave is surely before one that the clock gave."""
    return file_time_ns + (_TICK_NS if file_time_ns % 10_000_000 else _COARSE_TICK_NS) < clock_ns


def stamp(signature: Signature) -> str:
    """Return what stands for the blob of a file whose bytes are not stored.

    Undo needs the bytes from before a command. Of those after it, it only has to know whether
    they have changed since, and a stamp tells that at no cost.
    """
    return _STAMP + "-".join(map(str, signature))


def is_stamp(state: FileState | None) -> bool:
    return state is not None and state.blob.startswith(_STAMP)


def resolved(state: FileState | None, objects: BlobStore) -> FileState | None:
    """Replace a stamp with the file's blob, if the file has been stored since."""
    return state and evolve(state, blob=objects.by_stamp.get(state.blob, state.blob))


def state_of(path: Path | str, objects: BlobStore) -> FileState | None:
    """Store a file's bytes, or a link's target, and return its state. None if nothing is there.

    Raises `OSError` for what has no state: a folder, a FIFO or a file that cannot be read. A full
    disk raises it too.
    """
    if (found := store(path, objects)) is None:
        return None
    blob, signature = found
    objects.by_stamp[stamp(signature)] = blob
    return FileState(blob, signature[2])


def store(
    path: Path | str, objects: BlobStore, checkpoint: Checkpoint = lambda: None
) -> tuple[str, Signature] | None:
    """Store a file as `state_of` does, and return its blob and its signature from just before."""
    with _opened(path) as found:
        if found is None:
            return None
        source, status = found
        signature = signature_of(status)
        if isinstance(source, bytes):
            return objects.put(source), signature
        if status.st_size <= MAX_HELD_BYTES:
            return objects.put(source.read()), signature
        blob = objects.by_stamp.get(stamp(signature), "")
        if not objects.keep(blob):
            blob = objects.put_pieces(
                status.st_size, lambda: _pieces(source, status.st_size, checkpoint)
            )
            objects.by_stamp[stamp(signature)] = blob
        return blob, signature


def is_store_failure(error: OSError, objects: BlobStore) -> bool:
    """Say whether an error of `store` is the store's own, and not that of the file to be read."""
    place = Path(error.filename or objects.folder)
    is_ours = place.is_relative_to(objects.folder) or objects.folder.is_relative_to(place)
    return is_ours and error.errno != errno.EISDIR


def read(path: Path | str, most_bytes: int) -> bytes | None:
    """Return up to so many bytes of a file, or a link's target. Raises `OSError`."""
    with _opened(path) as found:
        return found and (found[0] if isinstance(found[0], bytes) else found[0].read(most_bytes))


@contextlib.contextmanager
def _opened(path: Path | str) -> Iterator[tuple[BinaryIO | bytes, os.stat_result] | None]:
    try:
        status = os.lstat(path)
        if stat.S_ISLNK(status.st_mode):
            source: int | bytes | None = os.fsencode(os.readlink(path))
        else:
            _check_regular(path, status)
            source = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY)
    except (FileNotFoundError, NotADirectoryError):
        source = None
    if not isinstance(source, int):
        yield None if source is None else (source, status)
        return
    try:
        status = os.fstat(source)
        _check_regular(path, status)  # it may have been replaced
        with open(source, "rb", buffering=0, closefd=False) as file:
            yield file, status
    finally:
        os.close(source)


def _pieces(file: BinaryIO, size_bytes: int, checkpoint: Checkpoint) -> Iterator[bytes]:
    """Yield the file's first `size_bytes`, so that a log that is growing can still be stored."""
    file.seek(0)
    while size_bytes:
        checkpoint()
        if not (piece := file.read(min(size_bytes, PIECE_BYTES))):
            raise OSError(errno.ESTALE, "changed while it was being saved", "a file")
        size_bytes -= len(piece)
        yield piece


def outline(display_path: str, before: FileState | None, after: FileState | None) -> FileChange:
    """Return the change between two states without its diff, which needs no reading."""
    kind = ChangeKind.MODIFIED
    if (before is None) != (after is None):
        kind = ChangeKind.CREATED if before is None else ChangeKind.DELETED
    return FileChange(display_path, (), kind, before=before, after=after)


def describe(
    display_path: str, before: FileState | None, after: FileState | None, objects: BlobStore
) -> FileChange:
    """Return the change between two states, with its diff. Raises `BlobMissing`.

    Text over 2 MB or 50,000 lines gets no hunks.
    """
    change = outline(display_path, before, after)
    if (before and after and before.blob == after.blob) or is_stamp(after):
        return change
    old, new = (diffs.diffed_bytes(objects.pieces(s.blob) if s else ()) for s in (before, after))
    return diffs.with_diff(change, old, new)


def _check_regular(path: Path | str, status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise IsADirectoryError(errno.EISDIR, "is a folder", str(path))
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "not a regular file", str(path))
