"""Lines from a pipe or a file, each read when there is a use for it."""

import asyncio
import os
import select
from contextlib import suppress

from agentrepl.faults import UsageError

_MAX_LINE_BYTES = 8 * 1024 * 1024  # more than any model's context holds


class PipedLines:
    def __init__(self, descriptor: int | None) -> None:
        self._descriptor = descriptor
        self._unread = bytearray()

    async def next(self) -> str | None:
        """The next line that is not blank, or None at the end. Cancelling it loses nothing.

        Raises `UsageError`.
        """
        while self._unread or self._descriptor is not None:
            end = self._unread.find(b"\n") + 1
            if (end or len(self._unread)) > _MAX_LINE_BYTES:
                raise UsageError(
                    f"A line of stdin is over {_MAX_LINE_BYTES >> 20} MB. "
                    "Save it to a file and name that in the prompt."
                )
            if not end and self._descriptor is not None:
                await self._read(self._descriptor)
                continue
            line = self._unread[: end or None].decode("utf-8-sig", "replace")
            del self._unread[: end or None]
            if line.strip():
                return line.rstrip("\r\n")
        return None

    async def _read(self, descriptor: int) -> None:
        data = b""
        with suppress(OSError):  # nohup leaves a stdin that cannot be read
            await _readable(descriptor)
            data = os.read(descriptor, 1 << 16)
        self._unread += data
        if not data:
            self._descriptor = None


async def _readable(descriptor: int) -> None:
    await asyncio.sleep(0)
    # A file is always ready, and the loop refuses to watch one.
    if not select.select([descriptor], [], [], 0)[0]:
        loop, ready = asyncio.get_running_loop(), asyncio.Event()
        loop.add_reader(descriptor, ready.set)
        try:
            await ready.wait()
        finally:
            loop.remove_reader(descriptor)
