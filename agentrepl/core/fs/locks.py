"""Takes advisory locks between processes, which the kernel releases when their holder ends.

The data file or folder itself is locked, so there is no lock file to go stale.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

_POLL_SECONDS = 0.01


def lock(
    file: IO[Any] | int, *, shared: bool = False, timeout_seconds: float | None = None
) -> None:
    """Lock an open file or a descriptor until it is closed.

    Raises `BlockingIOError` if another holder outlasts `timeout_seconds`; None waits for ever.
    A file system that has no locks raises another `OSError`.
    """
    kind = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
    if timeout_seconds is None:
        return fcntl.flock(file, kind)
    deadline = time.monotonic() + timeout_seconds
    while True:
        try:
            return fcntl.flock(file, kind | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                raise
            time.sleep(_POLL_SECONDS)


def unlock(file: IO[Any] | int) -> None:
    fcntl.flock(file, fcntl.LOCK_UN)


@contextmanager
def locked_folder(folder: Path | str, *, timeout_seconds: float | None = None) -> Iterator[None]:
    """Hold the lock on a folder. Use it for files that are replaced, which would lose their own."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        lock(descriptor, timeout_seconds=timeout_seconds)
        yield
    finally:
        os.close(descriptor)
