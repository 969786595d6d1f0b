"""A command's process together with the task that keeps reading its output."""

import asyncio
import time
from collections.abc import Callable

from agentrepl.tools.capture import Capture
from agentrepl.tools.process import Process

_LINGER_SECONDS = 0.1
_SLOW_CHUNK_SECONDS = 0.002
_RECENT_BYTES = 64_000


class Job:
    def __init__(self, process: Process, capture: Capture, command: str = "") -> None:
        self.command = command
        self.recent = b""  # for the user, whatever the model has taken
        self.on_next_output: Callable[[], None] | None = None
        self.was_stopped = False
        self.process = process
        self.capture = capture
        self.printed = asyncio.Event()
        self._is_heard = True
        self.stopping: asyncio.Task[None] | None = None
        self._reader = asyncio.create_task(self._read())

    @property
    def is_running(self) -> bool:
        """A child that still holds the output counts, as after `server &`."""
        return self.process.exit is None or not self._reader.done()

    async def settle(self) -> None:
        """Take in the last output. A child that holds the pipe open is not waited for."""
        await asyncio.wait([self._reader], timeout=_LINGER_SECONDS)
        self._hear(self.process.read_ready())  # a busy loop may not have let the reader finish

    def discard_output(self) -> None:
        """Keep reading all the same, or the children would block or die of SIGPIPE."""
        self._is_heard = False

    async def ended(self) -> None:
        await asyncio.wait([self._reader])
        await self.process.wait()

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

    async def _read(self) -> None:
        try:
            while data := await self.process.read():
                began = time.thread_time()
                self._hear(data)
                # A key takes several turns of the loop, and must not wait for a slow chunk in each.
                if (spent := time.thread_time() - began) > _SLOW_CHUNK_SECONDS:
                    await asyncio.sleep(spent)
        finally:
            self._hear(self.process.read_ready())
            self.capture.finish()
            self.process.close()

    def _hear(self, data: bytes) -> None:
        if data and self._is_heard:
            self.capture.feed(data)
            self.printed.set()
            self.recent += data
            if len(self.recent) > _RECENT_BYTES:
                kept = self.recent[-_RECENT_BYTES:]
                self.recent = kept.partition(b"\n")[2] or kept
            if told := self.on_next_output:
                self.on_next_output = None
                told()
