"""This module detects a log's format, and reads it as our events a piece at a time.

It also holds the importer of our own logs. Nothing here writes to a file.
"""

import logging
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

from attrs import evolve

from agentrepl.core.events import CallAmended, CallFinished, Event, Level, Noticed, TurnEnded
from agentrepl.core.fs.folders import outputs_folder
from agentrepl.core.humanize import os_cause, plural
from agentrepl.core.json_data import Json
from agentrepl.store import lines
from agentrepl.store.codec import BadRecord, UnknownEvent
from agentrepl.store.importers import api_messages, claude_code, codex, gemini, pi
from agentrepl.store.importers.json_records import (
    MAX_RECORD_CHARS,
    MAX_RECORDS_TO_DETECT,
    PIECE_BYTES,
    WHAT_OPENS,
    Unreadable,
)
from agentrepl.store.importers.record_source import RecordSource
from agentrepl.store.importers.recorder import Importer, ImportState, Jumps, LogFormat, Recorder
from agentrepl.store.index import OURS

logger = logging.getLogger(__name__)


class BadLog(Exception):
    """Signals a log that cannot be read. Its text names the file, the cause and the next step."""


class LogReader:
    """Reads a log, and those of its subagents, as events.

    It blocks, so use it from a thread. `read` and `finish` raise `BadLog`; making one does not.
    """

    def __init__(self, source: Path | BinaryIO, name: str = "") -> None:
        path = source if isinstance(source, Path) else None
        self.path = path
        self._name = name or str(path or "standard input")
        self._state = ImportState(path)
        self._main = _FileImport(RecordSource(source), Recorder(self._state))
        self._subagents: list[_FileImport] = []
        self._behind: deque[_FileImport] = deque()
        self._refusal: BadLog | None = None
        self._is_finished = False

    @property
    def agent(self) -> str:
        """Return the format's name, or "" while it is not known."""
        return self._main.format.agent if self._main.format else ""

    @property
    def is_at_end(self) -> bool:
        """Return whether there is nothing more for now. A later `read` picks up any additions."""
        is_caught_up = self._main.source.is_at_end and not self._behind
        return self._is_finished or (is_caught_up and not self._refusal)

    @property
    def progress(self) -> float | None:
        """Return the share that has been read, from 0 to 1, or None for a stream."""
        return self._main.source.progress

    @property
    def jumps(self) -> Jumps:
        return self._state.jumps

    def read_all(self) -> list[Event]:
        """Return all the events that are left, taking the end as final."""
        events: list[Event] = []
        while not self.is_at_end:
            events += self.read()
        return events + self.finish()

    def read(self) -> list[Event]:
        """Return the events of the next piece, which may be none."""
        if self._is_finished:
            return []
        with self._refusing():
            if self._behind:
                self._read_subagent()
            else:
                if self._main.source.is_at_end:
                    self._behind.extend(one for one in self._subagents if one.source.has_changed)
                self._main.take(self._main.source.read())
            self._adopt_subagents()
        return self._taken()

    def finish(self) -> list[Event]:
        """Take the end as final: return what was held back, and close what is open."""
        if self._is_finished:
            return []
        with self._refusing():
            self._main.take(self._main.source.finish())
            self._main.require_format()
        if self._refusal:
            raise self._refusal
        self._is_finished = True
        for recorder in reversed(self._state.recorders):
            recorder.end_turn()
        counts = {"unknown record": self._state.unknown, "damaged line": self._state.damaged}
        if skipped := [plural(count, noun) for noun, count in counts.items() if count]:
            level = Level.WARNING if self._state.damaged else Level.INFO
            self._main.recorder.emit(Noticed(f"Skipped {' and '.join(skipped)}.", level))
        return self._taken()

    def close(self) -> None:
        """Close the file. A stream that was handed in stays open."""
        self._main.source.close()

    def _read_subagent(self) -> None:
        subagent = self._behind.popleft()
        try:
            subagent.take(subagent.source.read())
        except (Unreadable, OSError) as error:
            self._subagents.remove(subagent)
            subagent.recorder.notice(
                f"Cannot read this subagent's log: {_why(error)}", Level.WARNING
            )
        else:
            if not subagent.source.is_at_end:
                self._behind.appendleft(subagent)

    def _adopt_subagents(self) -> None:
        for path in self._state.unread:
            self._subagents.append(_FileImport(RecordSource(path), self._state.subagents[path]))
            self._behind.append(self._subagents[-1])
        self._state.unread.clear()

    @contextmanager
    def _refusing(self) -> Iterator[None]:
        """Turn a failure into `BadLog`.

        What came before the cause is handed over first, and the next call raises.
        """
        if self._refusal:
            raise self._refusal
        try:
            yield
        except (Unreadable, OSError) as error:
            self._refusal = BadLog(f"Cannot read {self._name}: {_why(error)}")
            if not self._state.ready:
                raise self._refusal from error

    def _taken(self) -> list[Event]:
        taken, self._state.ready = self._state.ready, []
        return taken


def load(path: Path) -> list[Event]:
    """Return all the events of any agent's log. Raises `BadLog`."""
    with closing(LogReader(path)) as reader:
        return reader.read_all()


class _FileImport:
    """Detects one file's format, and passes its records to that format's importer."""

    def __init__(self, source: RecordSource, recorder: Recorder) -> None:
        self.source = source
        self.recorder = recorder
        self.format: LogFormat | None = None
        self._importer: Importer | None = None
        self._undetected: list[Any] = []

    def take(self, values: Iterable[Any]) -> None:
        for value in values:
            if self._importer:
                self._import(self._importer, value)
                continue
            self._undetected.append(value)
            if isinstance(value, dict):
                self._detect(value)
            if len(self._undetected) >= MAX_RECORDS_TO_DETECT:
                self.require_format()
        if self.source.chars_read > MAX_RECORD_CHARS + 2 * PIECE_BYTES or self._is_hopeless():
            self.require_format()

    def require_format(self) -> None:
        if self.format:
            return
        if self.source.is_blank:
            raise Unreadable(f"it is empty. {WHAT_OPENS}")
        is_json = any(isinstance(value, dict | list) for value in self._undetected)
        cause = "it is JSON, but no conversation" if is_json else "it holds no JSON records"
        raise Unreadable(f"{cause}. {WHAT_OPENS}")

    def _is_hopeless(self) -> bool:
        """Return whether the file has ended with records that no log would start with.

        A log that has just begun may be empty or hold only notes, but those have a type.
        """
        has_notes = any(isinstance(value, dict) and "type" in value for value in self._undetected)
        return self.source.is_at_end and bool(self._undetected) and not has_notes

    def _detect(self, record: Json) -> None:
        self.format = next((each for each in FORMATS if each.recognises(record)), None)
        if self.format:
            self._importer = self.format.importer(self.recorder)
            held, self._undetected = self._undetected, []
            for value in held:
                self._import(self._importer, value)

    def _import(self, importer: Importer, value: Any) -> None:
        if value is None:
            self.recorder.state.damaged += 1
        elif not isinstance(value, dict):
            self.recorder.skip()
        else:
            try:
                importer(value)
            except Exception:  # a record of a shape that nobody foresaw costs only itself
                logger.exception("a record could not be imported")
                self.recorder.skip()


def _why(error: Exception) -> str:
    match error:
        case FileNotFoundError() | NotADirectoryError():
            return "there is no such file. Check the path, or run `agentrepl view` to pick a log."
        case IsADirectoryError():
            return "it is a folder. Name a log inside it, or run `agentrepl view` to pick one."
        case OSError():
            return f"{os_cause(error)}. Check that you can read the file."
    return str(error)


def _recognises(record: Json) -> bool:
    """Return whether a record is of our own log.

    An event will do where the header is missing, as after `tail`.
    """
    try:
        return lines.is_header(record) or lines.as_event(record).seq > 0
    except lines.NewerFormat as error:
        raise Unreadable(str(error)) from error
    except BadRecord:
        return False


def _take(recorder: Recorder, record: Json) -> None:
    if lines.is_header(record):
        return
    try:
        event = lines.as_event(record)
    except UnknownEvent:
        recorder.skip()
    except BadRecord:
        recorder.state.damaged += 1
    else:
        recorder.time = event.time
        recorder.keep(_for_reading(event))


def _for_reading(event: Event) -> Event:
    match event:
        case TurnEnded() if event.unsent:
            return evolve(event, unsent=())  # a reader has no draft to take them back into
        case CallFinished() | CallAmended() if file := event.result.output_file:
            # A log may be someone else's, and must not put any file of this user's into an export.
            if Path(file).parent != outputs_folder():
                return evolve(event, result=evolve(event.result, output_file=None))
    return event


FORMAT = LogFormat(OURS, _recognises, lambda recorder: partial(_take, recorder))


FORMATS: tuple[LogFormat, ...] = (
    FORMAT,
    claude_code.FORMAT,
    codex.FORMAT,
    gemini.FORMAT,
    pi.FORMAT,
    api_messages.FORMAT,
)
