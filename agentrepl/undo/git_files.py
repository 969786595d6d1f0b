"""Reads git's index and reflog as files, so that taking a snapshot never runs git."""

import contextlib
import os
import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from agentrepl.core.fs.encodings import read_or_empty
from agentrepl.core.fs.repository import common_folder, git_folder, repository_top
from agentrepl.core.regex import lazy_regex

_STAT_BYTES = 40  # that start each entry of the index
_IS_EXTENDED = 0x40
_COMMIT = lazy_regex(rb"(?m)^\w+ (\w{7})[^\t\n]*\t(?:commit|cherry-pick|revert|am)\b")


class GitIndex:
    """Knows which paths a repository tracks, from its index file.

    The file is read on first use. One that is missing or damaged tracks what could be read.
    """

    def __init__(self, top: str) -> None:
        self._top = top

    def tracks(self, path: str, is_folder: bool) -> bool:
        """Say whether git tracks a file, or anything in a folder."""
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
        settings = read_or_empty(Path(common_folder(self._top), "config"))
        is_long = re.search(rb"(?i)objectformat\s*=\s*sha256", settings)
        names: list[bytes] = []
        with contextlib.suppress(OSError, ValueError, IndexError):
            for file in (folder / "index", *folder.glob("sharedindex.*")):
                names.extend(_entries(read_or_empty(file), 32 if is_long else 20))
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


def history_stamp(top: str) -> int:
    """Return a number that changes with a commit, checkout, reset or stash, not with a status."""
    own, common = git_folder(top), common_folder(top)
    files = (f"{own}/HEAD", f"{own}/logs/HEAD", f"{common}/logs/refs/stash")
    tables = (f"{folder}/reftable/tables.list" for folder in (own, common))  # in their place
    return hash(tuple(map(file_stamp, (*files, *tables))))


def head_log(root: Path) -> Path | None:
    """Return the file in which the repository around a folder records each move of its HEAD."""
    top = repository_top(root)
    return top and Path(git_folder(str(top)), "logs/HEAD")


def commits_in(log: Path, offset: int) -> list[str]:
    """Return the short ids of the commits that a `head_log` has recorded since an offset."""
    try:
        with log.open("rb") as file:
            file.seek(offset)
            return [found.decode() for found in _COMMIT.findall(file.read(1 << 20))]
    except OSError:
        return []


def file_stamp(path: str) -> int:
    """Return a number that changes with a file, or 0 if the file is missing."""
    try:
        status = os.stat(path)
    except OSError:
        return 0
    return hash((status.st_ctime_ns, status.st_size, status.st_ino))
