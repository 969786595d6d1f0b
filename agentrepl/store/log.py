"""This module keeps one conversation's log, which one process at a time has open for writing."""

import errno
import os
import shutil
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import reduce
from io import FileIO
from pathlib import Path
from typing import BinaryIO, Self

from attrs import evolve

from agentrepl.core.events import Event, Level, Noticed, PromptSent, QueueChanged, UserRan
from agentrepl.core.fs.folders import data_folder, output_names_in
from agentrepl.core.fs.locks import lock
from agentrepl.core.humanize import os_cause
from agentrepl.core.runtime.errors import UsageError
from agentrepl.store import index, lines, outputs
from agentrepl.store.codec import encode
from agentrepl.store.index import LogListing, Metadata
from agentrepl.store.recovery import closing_events

_END_LINES = 300  # a hundred calls, which fill a tall screen even at a line each
_CANNOT_SYNC = (errno.EINVAL, errno.ENOTSUP, errno.ENOENT)  # by the file system, or as it is gone


class StoreError(UsageError):
    """Signals a failure of the store. It names the conversation, the cause and the next step."""


class InUse(StoreError):
    """Signals that another process has the conversation open."""


class Log:
    """Appends a conversation's durable events to its file.

    A log is new unless `resume`, `fork` or `of` gives it a past. It is written from a prompt on.
    `folder` is the conversation's own, and all in it is deleted with the conversation.
    """

    def __init__(self, conversation_id: str | None = None) -> None:
        self.id = conversation_id or os.urandom(6).hex()
        self.folder = index.conversations_folder() / self.id
        self.metadata = Metadata()
        self.end: list[Event] = []  # the last events of a long past, known before the rest
        self.forked_from = ""
        self.problem = ""  # why the last write failed, until one succeeds
        self._past = lines.Contents()
        self._unread: Iterator[float] = iter(())
        self._failure: StoreError | None = None
        self._file: FileIO | None = None
        self._has_prompt = False
        self._unwritten = bytearray(lines.as_line(lines.HEADER))
        self._unclaimed: set[str] = set()
        self._written_metadata: Metadata | None = None
        self._was_rewritten = False  # and the user has not been told yet
        self._sync_lock = threading.Lock()
        self._synced_file: FileIO | None = None  # whose name is on the disk too

    @classmethod
    def resume(cls, conversation_id: str, *, lazily: bool = False) -> Self:
        """Open a stored conversation to go on with it, or raise `StoreError`.

        With `lazily`, a long one has only its `end` read yet.
        """
        log = cls(conversation_id)
        log._file = _lock(log.folder)
        log.metadata = log._written_metadata = index.read_metadata(log.folder)
        log._unread = log._read()
        try:
            log.end = _end_of(log.folder) if lazily else []
            if not log.end:
                log._finish_reading()
        except StoreError:
            log._file.close()
            raise
        return log

    @classmethod
    def fork(cls, conversation_id: str, workspace: Path, before_seq: int | None = None) -> Self:
        """Copy a conversation, whole or up to the prompt with `before_seq`.

        A failure raises `StoreError`.
        """
        log, original = cls(), index.conversations_folder() / conversation_id
        with _reading(original) as file:
            log._past = lines.read(file, before_seq)
            file.seek(0)
            copy = file.read(log._past.size) + b"\n" * log._past.is_torn
        log.forked_from = conversation_id
        folder = index.folder_name(workspace)
        log.metadata = evolve(index.read_metadata(original), folder=folder, queued=())
        log._unwritten = bytearray(copy)
        log._unclaimed = outputs.claims(original) & output_names_in(copy)
        log._has_prompt = any(isinstance(event, PromptSent) for event in log._past.events)
        title = log.metadata.title.removesuffix(index.FORK) + index.FORK
        last = reduce(Metadata.after, log._past.events, Metadata()).last_prompt
        log.metadata = evolve(log.metadata, title=title * log._has_prompt, last_prompt=last)
        log._recover()
        if len(log._past.events) > 2 * _END_LINES:
            log.end = log._past.events[-_END_LINES:]
        return log

    @classmethod
    def of(cls, events: Iterable[Event], workspace: Path) -> Self:
        """Store a new conversation whose past is these events, as they read back from the file."""
        log = cls()
        written = [bytes(log._unwritten), *(lines.as_line(encode(event)) for event in events)]
        log._past, log._unwritten = lines.read(written), bytearray().join(written)
        start = Metadata(folder=index.folder_name(workspace))
        log.metadata, log._has_prompt = reduce(Metadata.after, log._past.events, start), True
        log._flush()
        return log

    @property
    def past(self) -> lines.Contents:
        """Return the whole past, reading what is left of it. If that fails, raise `StoreError`."""
        self._finish_reading()
        return self._past

    def read_rest(self) -> Iterator[float]:
        """Read the past a line at a time, yielding the share that is done.

        A failure raises `StoreError`.
        """
        return self._unread

    @property
    def is_stored(self) -> bool:
        return (self._has_prompt or bool(self.end)) and (self.folder / index.LOG).exists()

    def describe(self, workspace: Path, model: str, mode: str, agent: str = "") -> None:
        """Note what the coming turn runs with. It is written with the next event."""
        self.metadata = evolve(
            self.metadata, folder=index.folder_name(workspace), model=model, mode=mode, agent=agent
        )

    def append(self, event: Event) -> Noticed | None:
        """Store an event, if it is durable.

        Return what to tell the user when saving has stopped working, or works again.
        """
        self._finish_reading()
        if event.is_durable:
            self._unwritten += lines.as_line(encode(event))
            self._has_prompt |= isinstance(event, PromptSent | UserRan)
            self.metadata = self.metadata.after(event)
        elif isinstance(event, QueueChanged):
            self.metadata = evolve(self.metadata, queued=event.prompts)
        else:
            return None
        had_problem = bool(self.problem)
        self._flush()
        if self._was_rewritten and not self.problem:
            self._was_rewritten = False
            return Noticed(
                f"{self.folder} was removed, so the conversation has been saved there again, "
                "whole. Long outputs and undo's snapshots that were removed with it are gone.",
                Level.WARNING,
            )
        if had_problem == bool(self.problem):
            return None
        return self.warning or Noticed("The conversation is being saved again, with nothing lost.")

    @property
    def warning(self) -> Noticed | None:
        text = (
            f"The conversation is not being saved: {self.problem}. It goes on, and is saved as "
            f"soon as {self.folder.parent} can be written."
        )
        return Noticed(text, Level.WARNING) if self.problem else None

    def sync(self) -> None:
        """Force what has been written onto the disk. It blocks, so call it in a thread.

        Raises `OSError`.
        """
        with self._sync_lock:
            if (file := self._file) is None:
                return
            _sync_path(self.folder / index.LOG)
            if self._synced_file is not file:
                for folder in (self.folder, self.folder.parent, data_folder()):
                    _sync_path(folder)
                self._synced_file = file

    def close(self) -> None:
        """Write what is left and close the file. `problem` then says why anything is unwritten."""
        self._flush()
        if self._file:
            with suppress(OSError):
                self._file.close()

    def _read(self) -> Iterator[float]:
        """Read the past, and close a turn that was cut short. Nothing is written until then."""
        try:
            with _reading(self.folder) as file:
                size = os.fstat(file.fileno()).st_size or 1
                for _ in lines.read_into(self._past, file):
                    yield self._past.size / size
        except StoreError as error:
            self._failure = error
            raise
        self._unwritten = bytearray(b"\n" * self._past.is_torn)
        self._has_prompt = True
        self._recover()

    def _finish_reading(self) -> None:
        for _ in self._unread:
            pass
        if self._failure:
            raise self._failure

    def _recover(self) -> None:
        for event in closing_events(self._past, self.metadata.queued):
            self._past.add(event)
            self._unwritten += lines.as_line(encode(event))
        self.metadata = evolve(self.metadata, queued=())
        self._flush()

    def _flush(self) -> None:
        if not self._has_prompt:
            return
        try:
            if self._file is None:
                index.make_private(self.folder)
                self._file = _lock(self.folder, os.O_CREAT)
            elif not self._file.closed and not _is_at(self._file, self.folder / index.LOG):
                self._reopen(self._file)
            if self._unclaimed:
                outputs.claim(self.folder, self._unclaimed)
                self._unclaimed = set()
            # The metadata goes first for a new log, so that no list ever shows one without it.
            if self._written_metadata is None:
                self._write_metadata()
            while self._unwritten:  # a write that a full disk cut short goes on from that byte
                del self._unwritten[: self._file.write(self._unwritten)]
            if self._written_metadata != self.metadata:
                self._write_metadata()
        except (OSError, StoreError) as error:
            self.problem = _cause(error)
        else:
            self.problem = ""

    def _reopen(self, lost: FileIO) -> None:
        """Carry on at the log's path after the open file was removed, moved or replaced.

        What the path lacks is written again from the open file. A log that someone has edited is
        only added to.
        """
        index.make_private(self.folder)
        with ExitStack() as on_failure:
            file = on_failure.enter_context(_lock(self.folder, os.O_CREAT))
            lost.seek(0)
            ours, found = lost.readall(), file.readall()
            on_failure.pop_all()
        if ours.startswith(found):
            self._unwritten[:0] = ours[len(found) :]
        elif not found.endswith(b"\n"):
            self._unwritten[:0] = b"\n"
        self._unclaimed |= output_names_in(ours) - outputs.claims(self.folder)
        self._file, self._written_metadata = file, None
        self._was_rewritten |= not found
        lost.close()

    def _write_metadata(self) -> None:
        index.write_metadata(self.folder, self.metadata)
        self._written_metadata = self.metadata


def find(start: str) -> LogListing:
    """Return the conversation whose id starts so, or raise `StoreError`."""
    if found := match_id(index.listings(prefix=start), start):
        return found
    raise StoreError(f"No conversation has the id {start}. See: agentrepl list --all")


def match_id(listings: Iterable[LogListing], start: str) -> LogListing | None:
    """Return the listing whose id is `start` or begins with it. Several raise `StoreError`."""
    found: dict[str, LogListing] = {}
    for each in listings:
        if start and each.id.startswith(start):
            found.setdefault(each.id, each)  # another agent may have several logs with one id
    if len(found) > 1 and start not in found:
        raise StoreError(
            f"{len(found)} conversations have an id that starts with {start}. Give more of it."
        )
    return found.get(start) or next(iter(found.values()), None)


def check_free(conversation_id: str) -> None:
    """Raise `InUse`, or another `StoreError`, unless the conversation can be opened."""
    _lock(index.conversations_folder() / conversation_id).close()


def delete(conversation_id: str) -> None:
    """Delete a conversation with all that it stored, or raise `StoreError`.

    Outputs that a fork has too are kept.
    """
    folder = index.conversations_folder() / conversation_id
    with _lock(folder):
        try:
            outputs.release(folder)
            shutil.rmtree(folder)
        except OSError as error:
            raise StoreError(f"Cannot delete {folder}: {_cause(error)}.") from error


def _lock(folder: Path, flags: int = 0) -> FileIO:
    """Open a log and lock it for writing.

    The kernel drops the lock with its process, and no command inherits the descriptor.
    """
    try:
        file = FileIO(os.open(folder / index.LOG, os.O_RDWR | os.O_APPEND | flags, 0o600), "r+")
    except OSError as error:
        raise StoreError(f"Cannot open {folder / index.LOG}: {_cause(error)}.") from error
    try:
        lock(file, timeout_seconds=0)
    except BlockingIOError:
        file.close()
        raise InUse(f"Conversation {folder.name} is open in another agentrepl or tab.") from None
    except OSError:
        pass  # some network file systems have no locks, and saving matters more
    return file


def _is_at(file: FileIO, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(file.fileno()), path.stat())
    except (FileNotFoundError, NotADirectoryError):
        return False


def _sync_path(path: Path) -> None:
    """Sync a file or folder through a descriptor of its own, which no other thread can close."""
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
    except OSError as error:
        if error.errno not in _CANNOT_SYNC:
            raise


def _end_of(folder: Path) -> list[Event]:
    """Return the last events of a long log, or nothing if the whole is as quickly read."""
    with _reading(folder) as file:
        lines.read([file.readline()])  # a later format is refused before any of it is shown
        return lines.read(lines.last_lines(file, _END_LINES) or ()).events


@contextmanager
def _reading(folder: Path) -> Iterator[BinaryIO]:
    try:
        index.check_metadata(folder)
        outputs.check_claims(folder)
        with open(folder / index.LOG, "rb", buffering=1 << 18) as file:
            yield file
    except OSError as error:
        raise StoreError(f"Cannot read {folder / index.LOG}: {_cause(error)}.") from error
    except lines.NewerFormat as error:
        raise StoreError(f"Cannot open conversation {folder.name}: {error}") from error


def _cause(error: BaseException) -> str:
    if isinstance(error, OSError):
        return os_cause(error)
    return _cause(error.__cause__) if error.__cause__ else str(error)
