"""Runs child processes that cannot reach the terminal, and that end with all that they started."""

import asyncio
import contextlib
import errno
import os
import resource
import signal
import subprocess
import sys
import termios
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from agentrepl.core.credentials import is_withheld
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.workspace import Workspace, find_program
from agentrepl.tools.shell import reaper
from agentrepl.tools.shell.reaper import REAPER

TERMINAL_COLUMNS, TERMINAL_LINES = 160, 50
_WRITE_SECONDS = 5.0
_PIPE_BYTES = 64 * 1024
_CHUNK_BYTES = 24 * 1024  # what can be cleaned between two keys, at worst
_FORKING_SECONDS = 0.1  # the longest that TERM waits for bash to finish starting a child
_DYING_SECONDS = 1.0  # after KILL, which a process that is stuck in the kernel outlives
_CREDENTIALS = (
    "ANTHROPIC_API_KEY",
    "ANTHROPIC_AUTH_TOKEN",
    "ANTHROPIC_IDENTITY_TOKEN",
    "ANTHROPIC_CUSTOM_HEADERS",
)
_UNATTENDED = {
    **dict.fromkeys(("PAGER", "GIT_PAGER", "MANPAGER", "GH_PAGER", "SYSTEMD_PAGER"), "cat"),
    **dict.fromkeys(("EDITOR", "VISUAL", "GIT_EDITOR", "GIT_SEQUENCE_EDITOR"), "false"),
    "AWS_PAGER": "",
    "DEBIAN_FRONTEND": "noninteractive",
    "GCM_INTERACTIVE": "never",
    "GIT_ASKPASS": "",
    "GIT_MERGE_AUTOEDIT": "no",
    "GIT_TERMINAL_PROMPT": "0",
    "GPG_TTY": "",  # pinentry opens the terminal by this name, controlling or not
    "PYTHONUNBUFFERED": "1",  # else a script's output is not live
    "SSH_ASKPASS_REQUIRE": "never",
}
_IN_A_TERMINAL = {"TERM": "xterm", "GIT_TERMINAL_PROMPT": "1", "PYTHON_BASIC_REPL": "1"}


class StoppingProcesses(set["Process"]):
    """Holds one conversation's programs that have been sent TERM, and not yet KILL."""

    def kill(self) -> None:
        """End their grace periods, as a second Ctrl-C asks."""
        for each in list(self):
            each.kill()


@frozen
class Exit:
    code: int  # 128 + N after signal N, as a shell reports it
    cpu_seconds: float
    peak_memory_bytes: int | None


class Process:
    """Controls a running program, whose stdout and stderr are one pipe, or a terminal.

    Its owner must `end` or `close` it.
    """

    def __init__(
        self, child: "subprocess.Popen[bytes]", pipe: int, in_grace: StoppingProcesses
    ) -> None:
        self.pid = child.pid
        self._in_grace = in_grace
        self.has_terminal = os.isatty(pipe)
        self._pipe: int | None = pipe
        self._stopping: asyncio.Task[None] | None = None
        self._loop = asyncio.get_running_loop()
        self._exit: asyncio.Future[Exit] = self._loop.create_future()
        # asyncio's own watcher would throw the resource usage away.
        threading.Thread(target=self._reap, args=(child,), daemon=True).start()

    @property
    def exit(self) -> Exit | None:
        return self._exit.result() if self._exit.done() else None

    def after_exit(self, then: Callable[[], None]) -> None:
        """Call `then` when the program exits or, if it is being stopped, when all of it has."""
        self._exit.add_done_callback(
            lambda _: (self._stopping or self._exit).add_done_callback(lambda _: then())
        )

    async def read(self) -> bytes:
        """Return more output, or b"" once nothing holds the pipe. Other tasks always run first."""
        while (pipe := self._pipe) is not None:
            readable = asyncio.Event()
            self._loop.add_reader(pipe, readable.set)
            try:
                await readable.wait()
            finally:
                self._loop.remove_reader(pipe)
            with contextlib.suppress(BlockingIOError):  # `read_ready` took it
                return _read(pipe, _CHUNK_BYTES)
        return b""

    def read_ready(self) -> bytes:
        """Return what the pipe holds now, without waiting."""
        with contextlib.suppress(BlockingIOError):
            if self._pipe is not None:
                return _read(self._pipe, _PIPE_BYTES)
        return b""

    def write_ready(self, data: bytes) -> int:
        """Give its terminal as much input as fits now, and return how much. Raises `OSError`."""
        if self._pipe is None:
            raise OSError(errno.EPIPE, "it has ended")
        try:
            return os.write(self._pipe, data)
        except BlockingIOError:
            return 0

    async def write(self, data: bytes) -> None:
        """Give its terminal all of this input. Raises `OSError`."""
        deadline = time.monotonic() + _WRITE_SECONDS
        while data := data[self.write_ready(data) :]:
            if time.monotonic() > deadline:
                raise OSError(errno.EAGAIN, "it is not reading")
            await asyncio.sleep(reaper.POLL_SECONDS)

    async def exited(self) -> None:
        """Wait for the program itself. Cancelling this leaves it alone."""
        await asyncio.shield(self._exit)

    async def wait(self) -> Exit:
        """Wait for the program itself. Cancelling this begins to `stop` it."""
        try:
            return await asyncio.shield(self._exit)
        except asyncio.CancelledError:
            self.stop()
            raise

    def stop(self) -> "asyncio.Task[None]":
        """Send TERM to the program and all that it started, and KILL after the grace period.

        This returns at once, with a task that is done when they are gone.
        """
        if self._stopping is None:
            if not (is_term_due := reaper.may_be_forking(self.pid)):
                reaper.terminate_groups(self._targets())
            self._in_grace.add(self)
            self._stopping = self._loop.create_task(self._finish_stopping(is_term_due))
        return self._stopping

    def kill(self) -> None:
        """End the grace period, and send KILL now."""
        self._in_grace.discard(self)
        reaper.signal_groups(self._targets(), signal.SIGKILL)

    async def end(self) -> None:
        """Stop it and wait until it is gone. Cancelling this leaves it its grace period."""
        await asyncio.wait([self.stop()])

    def close(self) -> None:
        """Give up the pipe. Do not call this while a `read` waits."""
        if self._pipe is not None:
            os.close(self._pipe)
            self._pipe = None

    def groups(self) -> set[int]:
        """Return its live process groups."""
        found = reaper.groups(self.pid, has_exited=self._exit.done())
        if self._exit.done() and not found:
            self.disown()
        return found

    def disown(self) -> None:
        """Let whatever is left of it outlive agentrepl."""
        REAPER.forget(self.pid)

    def _targets(self) -> set[int]:
        return self.groups() | (set() if self._exit.done() else {self.pid})

    async def _finish_stopping(self, is_term_due: bool) -> None:
        try:
            if is_term_due:
                await self._terminate_after_fork()
            await self._wait_until_gone(reaper.GRACE_SECONDS)
        finally:
            self.kill()
            self.disown()
        await self._wait_until_gone(_DYING_SECONDS)

    async def _terminate_after_fork(self) -> None:
        """Send TERM once bash waits. To send it twice instead could cut an EXIT trap short."""
        deadline = time.monotonic() + _FORKING_SECONDS
        while time.monotonic() < deadline:
            if not reaper.may_be_forking(self.pid):
                break
            await asyncio.sleep(reaper.POLL_SECONDS)
        reaper.terminate_groups(self._targets())

    async def _wait_until_gone(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline:
            if self._exit.done() and not await asyncio.to_thread(self.groups):
                return
            await asyncio.sleep(reaper.POLL_SECONDS)

    def _reap(self, child: "subprocess.Popen[bytes]") -> None:
        _, status, usage = os.wait4(self.pid, 0)
        REAPER.exited(self.pid)
        code = child.returncode = os.waitstatus_to_exitcode(status)
        peak: int | None = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        ours = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        if sys.platform == "linux" and usage.ru_maxrss <= ours * 1.05:
            peak = None  # a child inherits our own peak, so a figure this low is not its own
        ended = Exit(code if code >= 0 else 128 - code, usage.ru_utime + usage.ru_stime, peak)
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._exit.set_result, ended)


def _read(pipe: int, size: int) -> bytes:
    try:
        return os.read(pipe, size)
    except OSError as error:
        if error.errno != errno.EIO:  # which is how a terminal on Linux says that it has ended
            raise
        return b""


def base_environment() -> dict[str, str]:
    """Return the variables that every program starts with."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name not in _CREDENTIALS and not is_withheld(name)
    }
    return inherited | _UNATTENDED


def bash_argv(command: str, workspace: Workspace) -> list[str]:
    """Return what runs a command in bash. This searches PATH, so call it in a thread.

    An active virtualenv puts a part of the workspace on PATH, where the model can write. A bash
    there is passed over, unless there is no other, as when the workspace is `/`.
    """
    bash = find_program("bash", workspace) or "bash"
    # Without --norc, bash over SSH reads ~/.bashrc. The last word is its name in messages.
    return [bash, "--norc", "-c", command, "bash"]


def start(
    argv: Sequence[str],
    *,
    cwd: Path,
    pass_fds: Sequence[int] = (),
    streams: tuple[int, int, int] | None = None,
    variables: Mapping[str, str] | None = None,
    tty: bool = False,
    stopping: StoppingProcesses | None = None,
) -> Process:
    """Start a program in a session of its own. Raises `OSError` when it cannot start.

    Call this from the event loop. With `streams` as its stdin, stdout and stderr, there is nothing
    to `read`. With `tty` they are a new terminal, which bash takes as its controlling one. While it
    is being stopped, it is in `stopping`.
    """
    REAPER.prepare()
    ours, theirs = os.openpty() if tty else os.pipe()
    stdin, stdout, stderr = streams or (theirs if tty else subprocess.DEVNULL, theirs, theirs)
    try:
        if tty:
            termios.tcsetwinsize(theirs, (TERMINAL_LINES, TERMINAL_COLUMNS))
            variables = {**_IN_A_TERMINAL, **(variables or {})}
        child = subprocess.Popen(
            argv,
            cwd=cwd,
            env={**base_environment(), "PWD": str(cwd), **(variables or {})},
            stdin=stdin,
            stdout=stdout,
            stderr=stderr,
            pass_fds=pass_fds,
            start_new_session=True,
        )
        REAPER.watch(child.pid, ours)
    except BaseException:
        os.close(ours)
        raise
    finally:
        os.close(theirs)
    os.set_blocking(ours, False)
    return Process(child, ours, StoppingProcesses() if stopping is None else stopping)
