"""Tells which folders the kernel has seen nothing happen in. Without inotify, that is none."""

import os
import struct
import sys
from collections.abc import Callable
from pathlib import Path

# Watches are a ration that all of a user's programs share, and it can be as small as 8,192.
MAX_WATCHES = 4_000
# On any other, such as NFS or a virtual machine's shared folder, a change can come unannounced.
_LOCAL_FILE_SYSTEMS = {"ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs", "tmpfs", "overlay"}
_EVERY_CHANGE = 0x0FCE  # written, closed, given a mode, moved, made or removed
_FOLDER_NOT_LINK = 0x0300_0000
_WATCH_ENDED = 0x8000
_EVENT = struct.Struct("iIII")  # the watch, what happened, a cookie, the length of the name


class Watcher:
    """Watches folders with inotify, for one thread at a time."""

    _add_watch: Callable[[int, bytes, int], int]

    def __init__(self, root: Path) -> None:
        self._root = root
        self._fd: int | None = None
        self._has_started = False
        self._paths: dict[int, str] = {}
        self._quiet: set[str] = set()

    def catch_up(self) -> None:
        """Read the events so far. The folders that they name are no longer quiet."""
        if not self._has_started:
            self._start()
        while self._fd is not None:
            try:
                data = os.read(self._fd, 1 << 16)
            except BlockingIOError:
                return
            offset = 0
            while offset < len(data):
                watch, happened, _, length = _EVENT.unpack_from(data, offset)
                offset += _EVENT.size + length
                if watch in self._paths:
                    self._quiet.discard(self._paths[watch])
                    if happened & _WATCH_ENDED:
                        del self._paths[watch]
                else:  # the kernel's queue ran over
                    self._quiet.clear()

    def is_quiet(self, path: str) -> bool:
        """Say whether nothing has happened in a folder since it was last watched.

        A folder that has taken its name may be another, though.
        """
        return path in self._quiet

    def watch(self, path: str) -> None:
        """Start watching a folder. Do so before listing it, so that no change falls between."""
        self._quiet.discard(path)
        if self._fd is None or len(self._paths) >= MAX_WATCHES:
            return
        watch = self._add_watch(self._fd, os.fsencode(path), _EVERY_CHANGE | _FOLDER_NOT_LINK)
        if watch >= 0:
            self._quiet.discard(self._paths.get(watch, ""))  # its name before a move
            self._paths[watch] = path
            if _device(path) == self._device:
                self._quiet.add(path)

    def close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
        self._fd, self._has_started = None, True
        self._quiet.clear()

    def _start(self) -> None:
        self._has_started = True
        self._device = _device(str(self._root))
        if sys.platform != "linux" or not _is_local(self._device):
            return
        try:
            import ctypes

            libc = ctypes.CDLL(None)
            self._add_watch = libc.inotify_add_watch
            fd = libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        except (ImportError, OSError, AttributeError):
            return
        self._fd = fd if fd >= 0 else None


def _device(path: str) -> str:
    try:
        device = os.lstat(path).st_dev
    except OSError:
        return ""
    return f"{os.major(device)}:{os.minor(device)}"


def _is_local(device: str) -> bool:
    try:
        mounts = Path("/proc/self/mountinfo").read_text(errors="replace").splitlines()
    except OSError:
        return False
    kinds = (line.partition(" - ")[2].split()[:1] for line in mounts if line.split()[2] == device)
    return any(_LOCAL_FILE_SYSTEMS.intersection(kind) for kind in kinds)
