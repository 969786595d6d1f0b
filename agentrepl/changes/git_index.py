"""Which paths a repository tracks, read from its index file so that git never runs in it."""

import contextlib
import os
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from agentrepl.tools.git_files import common_folder, git_folder, read

_STAT_BYTES = 40
_IS_EXTENDED = 0x40


class GitIndex:
    """It is read on first use. One that is missing or damaged tracks what could be read."""

    def __init__(self, top: str) -> None:
        self._top = top

    def tracks(self, path: str, is_folder: bool) -> bool:
        """For a folder, whether it tracks anything in it."""
        name = path[len(self._top) :].lstrip("/")
        # On macOS, git composes the accents of a name that the disk has apart.
        spellings = {name, unicodedata.normalize("NFC", name)}
        return any(self._holds(os.fsencode(each), is_folder) for each in spellings)

    def _holds(self, name: bytes, is_folder: bool) -> bool:
        names = self._names
        for wanted in (name, name + b"/")[: 1 + is_folder]:
            at = bisect_left(names, wanted)
            if at < len(names) and (names[at] == name or names[at].startswith(name + b"/")):
                return True
        return False

    @cached_property
    def _names(self) -> list[bytes]:
        folder = Path(git_folder(self._top))
        settings = read(Path(common_folder(self._top), "config"))
        is_long = re.search(rb"(?i)objectformat\s*=\s*sha256", settings)
        names: list[bytes] = []
        with contextlib.suppress(OSError, ValueError, IndexError):
            for file in (folder / "index", *folder.glob("sharedindex.*")):
                names.extend(_entries(read(file), 32 if is_long else 20))
        return sorted(names)


def _entries(data: bytes, hash_bytes: int) -> Iterator[bytes]:
    if not data.startswith(b"DIRC"):
        return
    is_packed, at, name = data[7] == 4, 12, b""
    for _ in range(int.from_bytes(data[8:12])):
        flags = at + _STAT_BYTES + hash_bytes
        start = flags + (4 if data[flags] & _IS_EXTENDED else 2)
        shared = b""
        if is_packed:  # a number says how much of the last name to drop
            dropped = data[start] & 0x7F
            while data[start] & 0x80:
                start += 1
                dropped = (dropped + 1) << 7 | data[start] & 0x7F
            shared, start = name[: len(name) - dropped], start + 1
        end = data.index(0, start)
        name = shared + data[start:end]
        yield name
        at = end + 1 if is_packed else at + ((end - at + 8) & ~7)
