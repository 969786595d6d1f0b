"""A shell that waits for agentrepl to die, even by SIGKILL, and then ends the commands it had.

There is one, from the first command on. It keeps the last line that it was sent, which lists the
sessions, and its input ends when we do. Its stdout is a socket in which the commands' output pipes
are parked: with no reader left, an EXIT trap that prints would die of SIGPIPE.
"""

import contextlib
import os
import socket
import subprocess
import sys
import threading

from agentrepl.tools import sessions

_SCRIPT = 'while read -r line; do last=$line; done; [ -z "$last" ] || exec "$@" $last'


class _Guard:
    """Any thread may use it. A guard that cannot start keeps no command from running."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._sessions: dict[int, bool] = {}  # whether the first process of each has exited
        self._shell: subprocess.Popen[bytes] | None = None
        self._parking: tuple[socket.socket, socket.socket] | None = None  # sender, receiver

    def prepare(self) -> None:
        """Before a command starts, so that it runs unguarded for no longer than one write."""
        with self._lock, contextlib.suppress(OSError):
            if self._shell and self._shell.poll() is None:
                return
            if self._shell and self._shell.stdin:
                self._shell.stdin.close()
            self._shell = None
            self._parking = self._parking or socket.socketpair()
            for end in self._parking:
                end.setblocking(False)
            ending = [sys.executable, "-I", "-S", sessions.__file__]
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
                sessions.park_pipe(self._parking[0], session, pipe)

    def _unpark_forgotten(self) -> None:
        if self._parking:
            for session, pipe in sessions.take_pipes(self._parking[1]).items():
                if session in self._sessions:
                    self._park(session, pipe)
                os.close(pipe)

    def _tell(self) -> None:
        line = " ".join(str(-each if is_over else each) for each, is_over in self._sessions.items())
        if self._shell and self._shell.stdin:
            with contextlib.suppress(OSError):
                self._shell.stdin.write(f"{line}\n".encode())


GUARD = _Guard()
