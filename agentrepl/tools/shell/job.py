"""Defines `Job`, one running command with its output, in the foreground or the background."""

import asyncio
import contextlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from agentrepl.core.calls import LiveOutput
from agentrepl.tools.shell.capture import Capture
from agentrepl.tools.shell.pipeline import CommandStatus, command_status
from agentrepl.tools.shell.process import Process
from agentrepl.tools.shell.shell_report import ShellEnding, ShellReport

if TYPE_CHECKING:
    from agentrepl.tools.shell.terminal import JobTerminal

_LINGER_SECONDS = 0.1
_SLOW_CHUNK_SECONDS = 0.002
_RECENT_BYTES = 64_000
_QUIET_AT_PROMPT_SECONDS = 2.0
_QUIET_SECONDS = 30.0


class Job:
    """Reads a command's output into its capture for as long as anything prints."""

    def __init__(
        self, process: Process, capture: Capture, command: str, report: ShellReport, cwd: Path
    ) -> None:
        self.command = command
        self.cwd = cwd  # where it began
        self.process = process
        self.capture = capture
        self.began_at = self.active_at = time.monotonic()
        self.on_next_output: Callable[[], None] | None = None
        self.printed = asyncio.Event()
        self.told_to_move = asyncio.Event()  # to the background
        self.is_sandboxed = False
        self.was_stopped = False
        self.is_end_known = False  # to the model
        self.failed_stage = ""  # such as `make: exit 2`, once `status` has found one
        self.port: int | None = None
        self.stopping: asyncio.Task[None] | None = None
        self._report = report
        self._ending: ShellEnding | None = None
        self._keeps_output = True
        self._terminal: JobTerminal | None = None
        if process.has_terminal:
            from agentrepl.tools.shell import terminal  # pyte is slow to import

            self._terminal = terminal.JobTerminal(self._on_scrolled, self._reply)
        self._recent = b""
        self._reader = asyncio.create_task(self._read())
        process.after_exit(self._take_report)

    @property
    def is_running(self) -> bool:
        """Tell whether it runs. A child that still holds the output counts, as after `server &`."""
        return self.process.exit is None or not self._reader.done()

    @property
    def exit_code(self) -> int | None:
        return self.process.exit.code if self.process.exit else None

    @property
    def ending(self) -> ShellEnding | None:
        """Return what the shell said as it exited, if it has."""
        self._take_report()
        return self._ending

    @property
    def last_folder(self) -> Path:
        """Return the folder that the shell ended in, or else the one that it began in."""
        return (self.ending and self.ending.folder) or self.cwd

    @property
    def has_terminal(self) -> bool:
        return self._terminal is not None

    @property
    def seems_to_await_input(self) -> bool:
        """Tell whether it has a terminal, and has been quiet at a prompt or for a long time."""
        if self._terminal is None:
            return False
        patience = _QUIET_AT_PROMPT_SECONDS if self._terminal.is_at_prompt else _QUIET_SECONDS
        return time.monotonic() - self.active_at > patience

    @property
    def recent(self) -> bytes:
        """Return the end of its output for the user, whatever the model has taken."""
        return self.live().tail.encode() if self._terminal else self._recent

    def live(self) -> LiveOutput:
        return self.capture.live(self._screen())

    def unread(self) -> str:
        """Return the end of what the model has not been given yet."""
        return self.capture.unread(self._screen())

    def flush_screen(self) -> None:
        """Put what is new on its screen into the capture."""
        if self._terminal:
            self.capture.feed(self._terminal.take_screen().encode())

    async def send(self, text: str) -> None:
        """Type into its terminal. Raises `OSError` if it does not take all of it."""
        self.active_at = time.monotonic()
        await self.process.write(text.encode())

    async def status(self) -> CommandStatus:
        """Work out whether the command failed, once it has exited."""
        code, ending = self.exit_code or 0, self.ending
        if not (ending and any(ending.stage_codes)):
            return CommandStatus(has_failed=code != 0)
        status = await asyncio.to_thread(command_status, self.command, code, ending)
        if status.stage:
            self.failed_stage = f"{status.program}: exit {status.code}"
        return status

    async def settle(self) -> None:
        """Take in the last output. A child that holds the pipe open is not waited for."""
        await asyncio.wait([self._reader], timeout=_LINGER_SECONDS)
        self._on_output(self.process.read_ready())  # a busy loop may not have let the reader finish

    def discard_output(self) -> None:
        """Drop further output. It is still read, or the children would block or die of SIGPIPE."""
        self._keeps_output = False

    async def ended(self) -> None:
        """Wait until it no longer runs. Cancelling this leaves it alone."""
        await asyncio.wait([self._reader])
        await self.process.exited()

    def stop(self) -> "asyncio.Task[None]":
        """Begin to stop the command. Its output is read until it is gone, which ends the task."""
        if self.stopping is None:
            self.was_stopped = self.is_running
            self.process.stop()
            self.stopping = asyncio.create_task(self._close_when_gone())
        return self.stopping

    async def end(self) -> None:
        """Stop the command and wait until it is gone. Cancelling this does not hurry it."""
        await asyncio.wait([self.stop()])

    async def _close_when_gone(self) -> None:
        try:
            await self.process.end()
        finally:
            self._reader.cancel()
        await asyncio.wait([self._reader])
        self.process.close()  # a reader that never started has not

    def _take_report(self) -> None:
        if self.process.exit and self._report.fds:
            self._ending = self._report.take()

    def _screen(self) -> str:
        return self._terminal.peek_screen() if self._terminal else ""

    def _on_scrolled(self, text: str) -> None:
        self.capture.feed(text.encode())

    def _reply(self, text: str) -> None:
        with contextlib.suppress(OSError):
            self.process.write_ready(text.encode())

    async def _read(self) -> None:
        try:
            while data := await self.process.read():
                began = time.thread_time()
                self._on_output(data)
                # A key takes several turns of the loop, and must not wait for a slow chunk in each.
                if (spent := time.thread_time() - began) > _SLOW_CHUNK_SECONDS:
                    await asyncio.sleep(spent)
        finally:
            self._on_output(self.process.read_ready())
            self.capture.finish()
            if self._terminal:  # closing it would hang up on a shell that is about to exit
                self.process.after_exit(self.process.close)
            else:
                self.process.close()

    def _on_output(self, data: bytes) -> None:
        if not (data and self._keeps_output):
            return
        if self._terminal:
            self._terminal.feed(data)
        else:
            self.capture.feed(data)
            self._recent += data
            if len(self._recent) > _RECENT_BYTES:
                kept = self._recent[-_RECENT_BYTES:]
                self._recent = kept.partition(b"\n")[2] or kept
        self.active_at = time.monotonic()
        self.printed.set()
        if callback := self.on_next_output:
            self.on_next_output = None
            callback()
