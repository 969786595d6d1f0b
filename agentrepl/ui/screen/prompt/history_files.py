"""This module keeps a project's sent prompts and unsent drafts on disk.

Each is one line of JSON. A line that is damaged, or of another version, is passed over. The two
file classes block and raise `OSError`; `PromptStore` uses them from a thread.
"""

import asyncio
import hashlib
import json
import os
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import BinaryIO, TypeVar

from agentrepl.core.fs import atomic
from agentrepl.core.fs.folders import state_folder
from agentrepl.core.fs.locks import lock, locked_folder
from agentrepl.core.json_data import is_newer
from agentrepl.ui.screen.prompt.draft import ExpandedDraft

VERSION = 1
MAX_PROMPTS = 1000
MAX_BYTES = 4 * 1024 * 1024


_T = TypeVar("_T")

_SAVE_SECONDS = 0.3


def project_folder(root: Path) -> Path:
    return state_folder() / "prompts" / hashlib.sha256(os.fsencode(root)).hexdigest()[:16]


class HistoryFile:
    """Keeps a project's latest prompts, which every running agentrepl adds to."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "history.jsonl"
        self.has_met_newer = False

    def read(self) -> list[ExpandedDraft]:
        records = [_parsed(line) for line in self._bytes().splitlines()]
        self.has_met_newer = any(is_newer(record, VERSION) for record in records)
        return [whole for record in records if (whole := _decode(record))]

    def add(self, whole: ExpandedDraft) -> None:
        if len(line := _encode(whole)) > MAX_BYTES // 2:
            return  # it would push all the others out
        with _locked(self._path.parent):
            lines = [each + b"\n" for each in self._bytes().splitlines()]
            lines = [*(each for each in lines if each != line), line][-MAX_PROMPTS:]
            size = sum(map(len, lines))
            while size > MAX_BYTES:
                size -= len(lines.pop(0))
            atomic.write(self._path, lines, temporary_name="new")

    def _bytes(self) -> bytes:
        try:
            return self._path.read_bytes()
        except FileNotFoundError:
            return b""


class DraftFile:
    """Saves the unsent draft of one running agentrepl.

    That process holds a lock on the file, which the system lets go however it ends.
    """

    def __init__(self, folder: Path) -> None:
        self._path = folder / f"draft-{os.urandom(6).hex()}.json"
        self._held: BinaryIO | None = None
        self.has_met_newer = False

    def claim(self) -> ExpandedDraft | None:
        """Take over the newest draft that no running agentrepl has, and return it."""
        folder = self._path.parent
        if not any(folder.glob("draft-*.json")):
            return None
        with _locked(folder):
            for path in sorted(folder.glob("draft-*.json"), key=os.path.getmtime, reverse=True):
                with suppress(BlockingIOError), path.open("rb") as file:
                    lock(file, timeout_seconds=0)
                    record = _parsed(file.read())
                    self.has_met_newer |= is_newer(record, VERSION)
                    if whole := _decode(record):
                        self._write(whole)
                        path.unlink()
                        return whole
        return None

    def save(self, whole: ExpandedDraft) -> None:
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

    def _write(self, whole: ExpandedDraft) -> None:
        held = atomic.write_locked(self._path, _encode(whole), temporary_name="new")
        self.close()
        self._held = held


@contextmanager
def _locked(folder: Path) -> Iterator[None]:
    for each in (state_folder(), folder.parent, folder):
        each.mkdir(0o700, parents=True, exist_ok=True)
    with locked_folder(folder):
        yield


def _encode(whole: ExpandedDraft) -> bytes:
    record = {"version": VERSION, "text": whole.text, "chips": whole.chips}
    return json.dumps(record).encode() + b"\n"


def _parsed(line: bytes) -> object:
    with suppress(ValueError, RecursionError):
        return json.loads(line)
    return None


def _decode(record: object) -> ExpandedDraft | None:
    with suppress(ValueError, TypeError, OverflowError):
        match record:
            case {"version": version, "text": str(text), "chips": chips} if version == VERSION:
                return ExpandedDraft(text, tuple((int(start), int(end)) for start, end in chips))
    return None


class PromptStore:
    """Reads and writes the history and the draft in a thread, and warns once if that fails."""

    def __init__(
        self, root: Path, draft: Callable[[], ExpandedDraft], warn: Callable[[str], None]
    ) -> None:
        self._root = root
        self._draft = draft
        self._warn = warn
        self._thread = ThreadPoolExecutor(1)  # Python waits for it before it exits
        self._saving: asyncio.Handle | None = None
        self._has_warned = self._is_closed = False

    async def history(self) -> list[ExpandedDraft]:
        history = await self._do(lambda: self._files[0].read())
        if history is not None and self._files[0].has_met_newer:
            self._warn("Prompts that a newer agentrepl saved are left out of the history.")
        return history or []

    async def left_draft(self) -> ExpandedDraft | None:
        draft = await self._do(lambda: self._files[1].claim())
        if self._files[1].has_met_newer:
            self._warn("A draft that a newer agentrepl saved is left for it.")
        return draft

    def remember(self, whole: ExpandedDraft) -> None:
        self.save()
        self._do(lambda: self._files[0].add(whole))

    def save_soon(self) -> None:
        if self._saving is None:
            self._saving = asyncio.get_running_loop().call_later(_SAVE_SECONDS, self.save)

    def save(self) -> None:
        if self._saving and not self._is_closed:
            self._saving.cancel()
            self._saving, whole = None, self._draft()
            self._do(lambda: self._files[1].save(whole))

    def close(self) -> None:
        if not self._is_closed:
            self.save()
            self._do(lambda: self._files[1].close())
            self._is_closed = True
            self._thread.shutdown(wait=False)

    @cached_property
    def _files(self) -> "tuple[HistoryFile, DraftFile]":

        folder = project_folder(self._root)
        return HistoryFile(folder), DraftFile(folder)

    def _do(self, work: Callable[[], _T]) -> "asyncio.Future[_T | None]":
        loop, problems = asyncio.get_running_loop(), list[OSError]()

        def attempt() -> _T | None:
            try:
                return work()
            except OSError as error:
                problems.append(error)
                return None

        def tell(_: object) -> None:
            if problems and not (self._has_warned or self._is_closed):
                self._has_warned, error = True, problems[0]
                self._warn(f"History and drafts are not saved: {error.strerror}: {error.filename}")

        future = loop.run_in_executor(self._thread, attempt)
        future.add_done_callback(tell)
        return future
