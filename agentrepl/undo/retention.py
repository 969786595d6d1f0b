"""Decides where each project's snapshots are kept, and removes them when their time is up."""

import contextlib
import hashlib
import math
import os
import re
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from agentrepl.core.fs.folders import data_folder
from agentrepl.core.fs.locks import lock
from agentrepl.core.runtime.cancellation import Checkpoint
from agentrepl.undo.objects import BlobStore

MAX_AGE_SECONDS = 30 * 24 * 3600
MAX_BYTES = 2 * 1024**3  # for all projects together
_INTERVAL_SECONDS = 24 * 3600
_BLOB = re.compile(rb'"blob": ?"([0-9a-f]{40})"')


def snapshots_folder() -> Path:
    return data_folder() / "snapshots"


def project_objects(root: Path) -> BlobStore:
    return _ProjectObjects(snapshots_folder() / hashlib.sha256(os.fsencode(root)).hexdigest()[:16])


class _ProjectObjects(BlobStore):
    """Finds blobs in other projects' stores too, where a renamed project left them."""

    def _find(self, blob: str) -> str:
        own = self._path(blob)
        if os.path.exists(own):
            return own
        others = (BlobStore(Path(store.path))._path(blob) for store in _entries(self.folder.parent))
        return next(filter(os.path.exists, others), own)


class Lease:
    """Keeps, while it is held, all that was put or kept since it began from being removed."""

    def __init__(self, objects: BlobStore) -> None:
        """Take the lease. Raises `OSError`."""
        objects.prepare()
        self._path = objects.folder / f"lease-{os.urandom(8).hex()}"
        self._fd = os.open(self._path, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
        with contextlib.suppress(OSError):  # with no locks, `_is_held` takes it for held
            lock(self._fd, shared=True)

    def release(self) -> None:
        with contextlib.suppress(OSError):
            self._path.unlink()
        os.close(self._fd)


def prune_if_due(checkpoint: Checkpoint) -> None:
    """Remove the objects that are too old and then the oldest, at most once a day."""
    stamp = snapshots_folder() / "pruned"
    with contextlib.suppress(OSError):
        if abs(time.time() - stamp.stat().st_mtime) < _INTERVAL_SECONDS:
            return
    total, spare = 0, []
    for store in _entries(snapshots_folder()):
        if BlobStore(Path(store.path)).is_newer:
            continue
        needed_since = _needed_since(store.path)
        for fan in _entries(f"{store.path}/objects"):
            checkpoint()
            for path, status in _statuses(fan.path):
                total += status.st_blocks * 512
                if status.st_mtime < needed_since:
                    spare.append((status.st_mtime, status.st_blocks * 512, path))
    for wanted_at, size, path in sorted(spare):
        checkpoint()
        if total <= MAX_BYTES and wanted_at > time.time() - MAX_AGE_SECONDS:
            break
        total -= size * _remove(path, wanted_at)
    with contextlib.suppress(OSError):
        stamp.touch(0o600)


def release(blobs: set[str], workspace: Path, other_logs: Iterable[Path]) -> None:
    """Remove a project's blobs, but for those that another log or a running instance needs."""
    store = project_objects(workspace).folder
    if not blobs or BlobStore(store).is_newer:
        return
    with contextlib.suppress(OSError):  # with a log unread, it is not known what can go
        for other in other_logs:
            blobs = blobs and blobs - blobs_in(other)
        needed_since = _needed_since(str(store))
        for blob in blobs:
            path = f"{store}/objects/{blob[:2]}/{blob[2:]}"
            if os.path.exists(path) and (wanted_at := os.stat(path).st_mtime) < needed_since:
                _remove(path, wanted_at)


def blobs_in(log_file: Path) -> set[str]:
    """Return the blobs that a conversation's log refers to."""
    return {blob.decode() for blob in _BLOB.findall(log_file.read_bytes())}


def _needed_since(store: str) -> float:
    """Return when the oldest live lease on a store began, and remove the dead ones."""
    since = math.inf
    for path, status in _statuses(store):
        if not os.path.basename(path).startswith("lease-"):
            continue
        if status.st_mtime > time.time() - 60 or _is_held(path):  # a new one is not locked yet
            since = min(since, status.st_mtime)
        else:
            with contextlib.suppress(OSError):
                os.unlink(path)
    return since


def _is_held(lease: str) -> bool:
    try:
        with open(lease, "r+b") as file:
            lock(file, timeout_seconds=0)
    except OSError:
        return True
    return False


def _remove(path: str, wanted_at: float) -> bool:
    """Remove a blob. Another instance that wants it just now finds none, or gets it back."""
    aside = f"{os.path.dirname(path)}/tmp_obj_{os.urandom(6).hex()}"
    try:
        os.rename(path, aside)
        if os.stat(aside).st_mtime != wanted_at:
            os.rename(aside, path)
            return False
        os.unlink(aside)
    except OSError:
        return False
    with contextlib.suppress(OSError):
        os.rmdir(os.path.dirname(path))
    return True


def _entries(folder: Path | str) -> list[os.DirEntry[str]]:
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        return [entry for entry in entries if not entry.is_symlink()]
    return []


def _statuses(folder: str) -> Iterator[tuple[str, os.stat_result]]:
    for entry in _entries(folder):
        with contextlib.suppress(OSError):
            yield entry.path, entry.stat(follow_symlinks=False)
