"""Output that never holds up the event loop, however slowly it is read."""

import asyncio
import os
import select
from collections.abc import Callable

from agentrepl.render.clean import clean

_CHUNK_BYTES = 512  # a pipe that has any room takes this much without blocking


class Writer:
    """After an error it calls `broke` once, and drops whatever follows."""

    def __init__(self, descriptor: int, encoding: str, broke: Callable[[OSError], None]) -> None:
        self.is_mid_line = False
        self._descriptor = descriptor
        self._encoding = encoding
        self._broke = broke
        self._is_broken = False
        self._unwritten = bytearray()
        self._drained = asyncio.Event()
        self._drained.set()

    def say(self, *lines: str) -> None:
        """Whole lines, cleaned. A line that the user is typing is ended first."""
        if lines:
            text = "".join(clean(line).replace("\n", " ") + "\n" for line in lines)
            self.write("\n" * self.is_mid_line + text)

    def write(self, text: str) -> None:
        if text and not self._is_broken:
            self.is_mid_line = not text.endswith("\n")
            self._unwritten += text.encode(self._encoding, "backslashreplace")
            self._pump()

    async def drain(self) -> None:
        while self._unwritten:
            await self._drained.wait()

    def _pump(self) -> None:
        try:
            while self._unwritten and select.select([], [self._descriptor], [], 0)[1]:
                del self._unwritten[: os.write(self._descriptor, self._unwritten[:_CHUNK_BYTES])]
        except BlockingIOError:
            pass  # another program made the descriptor non-blocking
        except OSError as error:
            self._is_broken = True
            self._unwritten.clear()
            self._broke(error)
        loop = asyncio.get_running_loop()
        if self._unwritten and self._drained.is_set():
            self._drained.clear()
            loop.add_writer(self._descriptor, self._pump)
        elif not self._unwritten and not self._drained.is_set():
            self._drained.set()
            loop.remove_writer(self._descriptor)
