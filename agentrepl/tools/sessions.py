"""Finding a command's processes, and ending them when agentrepl has died without doing so.

The guard runs this file by its path, so it imports nothing of the package.
"""

import contextlib
import os
import signal
import sys
import time

GRACE_SECONDS = 0.06  # between TERM and KILL: enough for git to remove its lock files


def groups(session: int, *, has_exited: bool) -> set[int]:
    """Its live process groups. `timeout` and `set -m` make groups beside the first."""
    if has_exited and _exists(session):
        return set()  # the number now belongs to a stranger
    found = set()
    for pid in _all_pids():
        with contextlib.suppress(OSError):
            if os.getsid(pid) == session:
                found.add(os.getpgid(pid))
    return found


def signal_groups(found: set[int], number: int) -> None:
    for group in found:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(group, number)


def _exists(pid: int) -> bool:
    try:
        os.getpgid(pid)
    except ProcessLookupError:
        return False
    return True


def _all_pids() -> list[int]:
    if sys.platform == "linux":
        return [int(name) for name in os.listdir("/proc") if name.isdigit()]
    import ctypes

    pids = (ctypes.c_int * 32768)()
    count = ctypes.CDLL(None).proc_listallpids(pids, ctypes.sizeof(pids))
    return [pid for pid in pids[:count] if pid > 0]


def _end(words: list[str]) -> None:
    """Each is a session's number, with a minus before it if its first process has exited."""
    for number in (signal.SIGTERM, signal.SIGKILL):
        for session in map(int, words):
            signal_groups(groups(abs(session), has_exited=session < 0), number)
        time.sleep(GRACE_SECONDS)


if __name__ == "__main__":
    _end(sys.argv[1:])
