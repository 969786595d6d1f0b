"""Finds and signals a command's process groups, and ends them when agentrepl dies.

One shell waits for that, from the first command on, so that it works even after SIGKILL. It keeps
the last line that it was sent, which lists the sessions, and its input ends when we do. It then
runs this file, which may therefore import the standard library alone.

The shell's stdout is a socket in which the commands' output pipes are parked: with no reader left,
an EXIT trap that prints would die of SIGPIPE.
"""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import threading
import time

GRACE_SECONDS = 5.0  # between TERM and KILL, for a script's EXIT trap to put files back
POLL_SECONDS = 0.01
_NUMBER_BYTES = 8
_SCRIPT = 'while read -r line; do last=$line; done; [ -z "$last" ] || exec "$@" $last'


class _Reaper:
    """Keeps the waiting shell told of the sessions to end.

    Any thread may use it. A shell that cannot start keeps no command from running.
    """

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._sessions: dict[int, bool] = {}  # whether the first process of each has exited
        self._shell: subprocess.Popen[bytes] | None = None
        self._parking: tuple[socket.socket, socket.socket] | None = None  # sender, receiver

    def prepare(self) -> None:
        """Start the shell before a command, which then runs unwatched for one write at most."""
        with self._lock, contextlib.suppress(OSError):
            if self._shell and self._shell.poll() is None:
                return
            if self._shell and self._shell.stdin:
                self._shell.stdin.close()
            self._shell = None
            self._parking = self._parking or socket.socketpair()
            for end in self._parking:
                end.setblocking(False)
            ending = [sys.executable, "-I", "-S", __file__]
            self._shell = subprocess.Popen(
                ["/bin/sh", "-c", _SCRIPT, "agentrepl-guard", *ending],
                bufsize=0,
                cwd="/",
                env={"PATH": os.defpath},
                stdin=subprocess.PIPE,
                stdout=self._parking[1].fileno(),
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )

    def watch(self, session: int, pipe: int) -> None:
        with self._lock:
            self._sessions[session] = False
            self._tell()
            self._park(session, pipe)

    def exited(self, session: int) -> None:
        with self._lock:
            if session in self._sessions:
                self._sessions[session] = True
                self._tell()

    def forget(self, session: int) -> None:
        with self._lock:
            if self._sessions.pop(session, None) is not None:
                self._tell()
                self._unpark_forgotten()

    def _park(self, session: int, pipe: int) -> None:
        if self._parking:
            with contextlib.suppress(OSError):
                _park_pipe(self._parking[0], session, pipe)

    def _unpark_forgotten(self) -> None:
        if self._parking:
            for session, pipe in _take_pipes(self._parking[1]).items():
                if session in self._sessions:
                    self._park(session, pipe)
                os.close(pipe)

    def _tell(self) -> None:
        line = " ".join(str(-each if is_over else each) for each, is_over in self._sessions.items())
        if self._shell and self._shell.stdin:
            with contextlib.suppress(OSError):
                self._shell.stdin.write(f"{line}\n".encode())


REAPER = _Reaper()


def groups(session: int, *, has_exited: bool) -> set[int]:
    """Return a session's live process groups. `timeout` and `set -m` make more than the first."""
    if has_exited and _exists(session):
        return set()  # the number now belongs to a stranger
    found = set()
    for pid in _all_pids():
        with contextlib.suppress(OSError):
            if os.getsid(pid) == session and not _is_zombie(pid):
                found.add(os.getpgid(pid))
    return found


def members(session: int) -> list[int]:
    """Return the ids of a session's processes."""
    found = []
    for pid in _all_pids():
        with contextlib.suppress(OSError):
            if os.getsid(pid) == session:
                found.append(pid)
    return found


def may_be_forking(session: int) -> bool:
    """Say whether a session's bash is at work, and not waiting. Only Linux can tell.

    A child that bash is just starting misses TERM: it is not there yet, or has bash's handler.
    """
    if sys.platform != "linux":
        return False
    pids = members(session)
    return any(map(_is_busy_shell, pids)) or members(session) != pids


def _is_busy_shell(pid: int) -> bool:
    try:
        with open(f"/proc/{pid}/stat", "rb") as file:
            name, _, fields = file.read().rpartition(b") ")
    except OSError:
        return False
    return name.endswith((b"(bash", b"(env")) and fields.startswith((b"R", b"D"))


def signal_groups(found: set[int], number: int) -> None:
    for group in found:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(group, number)


def terminate_groups(found: set[int]) -> None:
    """Send TERM, and wake any suspended process so that it can act on it."""
    signal_groups(found, signal.SIGTERM)
    signal_groups(found, signal.SIGCONT)


def _park_pipe(sender: socket.socket, session: int, pipe: int) -> None:
    """Queue a copy of a session's output pipe, which stays open for as long as it is queued."""
    socket.send_fds(sender, [session.to_bytes(_NUMBER_BYTES)], [pipe])


def _take_pipes(receiver: socket.socket) -> dict[int, int]:
    """Take all parked pipes from a non-blocking socket, by session. The caller closes them."""
    pipes = {}
    with contextlib.suppress(OSError):
        while (message := socket.recv_fds(receiver, _NUMBER_BYTES, 1))[1]:
            pipes[int.from_bytes(message[0])] = message[1][0]
    return pipes


def _is_zombie(pid: int) -> bool:
    """Say whether a process has exited unreaped, as orphans do in a container with no init."""
    if sys.platform != "linux":
        return False
    with open(f"/proc/{pid}/stat", "rb") as file:
        fields = file.read().rpartition(b")")[2].split()
    return not fields or (fields[0], fields[17]) == (b"Z", b"1")  # its state, and its threads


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


def _drain(pipe: int) -> None:
    os.set_blocking(pipe, True)
    with contextlib.suppress(OSError):  # a terminal ends with an error
        while os.read(pipe, 65536):
            pass


def _end(words: list[str]) -> None:
    """End the sessions with these numbers. A minus marks one whose first process has exited."""

    def live_groups() -> set[int]:
        numbers = map(int, words)
        return {group for each in numbers for group in groups(abs(each), has_exited=each < 0)}

    parked = socket.socket(fileno=1)
    parked.setblocking(False)
    for pipe in _take_pipes(parked).values():
        threading.Thread(target=_drain, args=(pipe,), daemon=True).start()
    terminate_groups(live_groups())
    deadline = time.monotonic() + GRACE_SECONDS
    while live_groups() and time.monotonic() < deadline:
        time.sleep(POLL_SECONDS)
    signal_groups(live_groups(), signal.SIGKILL)


if __name__ == "__main__":
    _end(sys.argv[1:])
