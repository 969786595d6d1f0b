"""Stands in for protected paths that are missing, since only what exists can be made read-only."""

import contextlib
import os
import re
import stat
import time
from errno import EBUSY
from pathlib import Path

from agentrepl.core.fs.locks import lock, unlock

# Git sees no empty folder, but shells and git complain of a folder in place of these.
_START_UP_FILE = re.compile(r"\.(\w*shrc|\w*(profile|login|logout|aliases)|zshenv|gitconfig)")
# A shell reads the first of these that exists, so a stand-in must pass it on to the next.
_CONTENTS = {
    ".bash_profile": b"[ ! -f ~/.bash_login ] || . ~/.bash_login\n",
    ".bash_login": b"[ ! -f ~/.profile ] || . ~/.profile\n",
    ".tcshrc": b"if (-f ~/.cshrc) source ~/.cshrc\n",
}
_TRIES = 20


def needs_placeholder(path: Path) -> bool:
    """Tell whether a path is missing, or is a placeholder already."""
    try:
        return bool(path.lstat().st_mode & stat.S_ISVTX)
    except FileNotFoundError:
        return True


class Placeholder:
    """Stands in for a protected path that is missing, so that it can be mounted read-only.

    The sticky bit marks it. Commands share it under a lock, and the last to release it removes it.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._content = _CONTENTS.get(path.name, b"")
        for _ in range(_TRIES):
            with contextlib.suppress(FileExistsError):
                self._create()
            if self._hold():
                return
            time.sleep(0.001)  # its last holder is removing it
        raise OSError(EBUSY, f"the sandbox cannot protect {path}")

    def release(self) -> None:
        with contextlib.suppress(OSError):  # another command holds it, or it has been replaced
            unlock(self._fd)
            lock(self._fd, timeout_seconds=0)
            self._remove()
        os.close(self._fd)

    def _create(self) -> None:
        if _START_UP_FILE.fullmatch(self._path.name):
            fd = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, stat.S_ISVTX | 0o600)
            with open(fd, "wb") as file:
                file.write(self._content)
        else:
            self._path.mkdir(stat.S_ISVTX | 0o700)

    def _hold(self) -> bool:
        with (
            contextlib.suppress(FileNotFoundError, BlockingIOError),
            contextlib.ExitStack() as undo,
        ):
            self._fd = os.open(self._path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            undo.callback(os.close, self._fd)
            lock(self._fd, shared=True, timeout_seconds=0)
            if os.path.samestat(os.fstat(self._fd), self._path.lstat()):
                undo.pop_all()
                return True
        return False

    def _remove(self) -> None:
        found = self._path.lstat()
        if not (found.st_mode & stat.S_ISVTX and os.path.samestat(found, os.fstat(self._fd))):
            return
        is_folder = stat.S_ISDIR(found.st_mode)
        if is_folder and not os.listdir(self._path):
            self._path.rmdir()
        elif not is_folder and self._path.read_bytes() == self._content:
            self._path.unlink()
        else:  # the user has put it to use
            os.fchmod(self._fd, stat.S_IMODE(found.st_mode) & ~stat.S_ISVTX)
