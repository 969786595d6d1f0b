"""What a server prints beside its messages. It goes to a file, never to the screen."""

import os
from contextlib import suppress
from pathlib import Path

_MAX_BYTES = 1024 * 1024
_TAIL_BYTES = 2000


class StderrLog:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._tail = b""

    @property
    def last_line(self) -> str:
        """The last that speaks of an error, if any does: a runtime may sign off with its name."""
        lines = self._tail.decode(errors="replace").strip().splitlines()
        telling = [line for line in lines if "error" in line.lower()] or lines
        return telling[-1].strip()[:200] if telling else ""

    def add(self, data: bytes) -> None:
        self._tail = (self._tail + data[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        with suppress(OSError):
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
            with open(os.open(self.path, flags, 0o600), "ab") as file:
                if file.tell() + len(data) > _MAX_BYTES:
                    file.truncate(0)
                file.write(data[-_MAX_BYTES:])
