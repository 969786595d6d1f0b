"""A project's sent prompts and unsent drafts on disk. Everything here blocks, and raises `OSError`.

Each is one line of JSON. A line that is damaged, or of another version, is passed over.
"""

import fcntl
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from agentrepl.folders import state_folder
from agentrepl.ui.drafting.chips import Whole
from agentrepl.versions import is_newer

VERSION = 1
MAX_PROMPTS = 1000
MAX_BYTES = 4 * 1024 * 1024


def project_folder(root: Path) -> Path:
    return state_folder() / "prompts" / hashlib.sha256(os.fsencode(root)).hexdigest()[:16]


class HistoryFile:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "history.jsonl"
        self.has_met_newer = False

    def read(self) -> list[Whole]:
        records = [_parsed(line) for line in self._bytes().splitlines()]
        self.has_met_newer = any(is_newer(record, VERSION) for record in records)
        return [whole for record in records if (whole := _decode(record))]

    def add(self, whole: Whole) -> None:
        if len(line := _encode(whole)) > MAX_BYTES // 2:
            return  # it would push all the others out
        with _locked(self._path.parent):
            lines = [each + b"\n" for each in self._bytes().splitlines()]
            lines = [*(each for each in lines if each != line), line][-MAX_PROMPTS:]
            size = sum(map(len, lines))
            while size > MAX_BYTES:
                size -= len(lines.pop(0))
            _replace(self._path, b"".join(lines)).close()

    def _bytes(self) -> bytes:
        try:
            return self._path.read_bytes()
        except FileNotFoundError:
            return b""


class DraftFile:
    """Its instance holds a lock on it, which the system lets go however that one ends."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / f"draft-{os.urandom(6).hex()}.json"
        self._held: BinaryIO | None = None
        self.has_met_newer = False

    def claim(self) -> Whole | None:
        """The newest draft that no running instance has. It becomes this one's."""
        folder = self._path.parent
        if not any(folder.glob("draft-*.json")):
            return None
        with _locked(folder):
            for path in sorted(folder.glob("draft-*.json"), key=os.path.getmtime, reverse=True):
                with suppress(BlockingIOError), path.open("rb") as file:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    record = _parsed(file.read())
                    self.has_met_newer |= is_newer(record, VERSION)
                    if whole := _decode(record):
                        self._write(whole)
                        path.unlink()
                        return whole
        return None

    def save(self, whole: Whole) -> None:
        if whole.text.strip():
            with _locked(self._path.parent):
                self._write(whole)
        elif self._held:
            with _locked(self._path.parent):
                self._path.unlink(missing_ok=True)
            self.close()

    def close(self) -> None:
        if self._held:
            self._held.close()
            self._held = None

    def _write(self, whole: Whole) -> None:
        held = _replace(self._path, _encode(whole))
        self.close()
        self._held = held


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    for each in (state_folder(), folder.parent, folder):
        each.mkdir(0o700, parents=True, exist_ok=True)
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def _replace(path: Path, data: bytes) -> BinaryIO:
    """With the folder locked. Returns the new file, open and locked."""
    new = path.with_name("new")
    file = os.fdopen(os.open(new, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb")
    try:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.write(data)
        file.flush()
        new.replace(path)
    except OSError:
        file.close()
        raise
    return file


def _encode(whole: Whole) -> bytes:
    record = {"version": VERSION, "text": whole.text, "chips": whole.chips}
    return json.dumps(record).encode() + b"\n"


def _parsed(line: bytes) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads(line)
    return None


def _decode(record: object) -> Whole | None:
    with suppress(ValueError, TypeError, OverflowError):
        match record:
            case {"version": version, "text": str(text), "chips": chips} if version == VERSION:
                return Whole(text, tuple((int(start), int(end)) for start, end in chips))
    return None
