"""This module reads and writes a log's lines: a header, then an event on each.

A bad line costs only itself.
"""

import json
import os
import re
from collections import deque
from collections.abc import Iterable, Iterator
from functools import partial
from io import IOBase
from typing import Any, BinaryIO

from attrs import Factory, define
from jiter import from_json

from agentrepl.core.events import (
    CallFinished,
    CallStarted,
    Event,
    PromptSent,
    ResponseFinished,
    SnapshotSaved,
    TurnEnded,
)
from agentrepl.core.json_data import Json, is_newer, nests_deeper
from agentrepl.store.codec import BadRecord, UnknownEvent, decode

VERSION = 1
HEADER: Json = {"type": "agentrepl", "version": VERSION}

_MAX_LINE_BYTES = 64 * 1024**2
_MAX_LEVELS = 400
_LAST_SECOND = 32_000_000_000  # in the year 2984
_FIRST_END_BYTES = 1 << 17
_MAX_END_BYTES = 1 << 24  # more than a line that holds a PDF
_COMMON = (PromptSent, ResponseFinished, SnapshotSaved, CallStarted, CallFinished, TurnEnded)
_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False, default=str)


class NewerFormat(Exception):
    """Signals a file that a later version wrote.

    Its text gives the cause and the next step. Whoever catches it adds the log's name.
    """


@define
class Contents:
    """Holds what was read of a log.

    A pass over a long one delays a key, so `control_events` and `last_seq` are kept as it is read.
    """

    events: list[Event] = Factory(list)
    # All but the prompts, responses, calls and ends of turns.
    control_events: list[Event] = Factory(list)
    last_seq: int = 0
    damaged: int = 0
    unknown: int = 0
    last_gap: int | None = None  # how many events came before the last line that was skipped
    size: int = 0  # of what was read, in bytes
    is_torn: bool = False  # it does not end with a newline

    def add(self, event: Event) -> None:
        self.events.append(event)
        if type(event) not in _COMMON:
            self.control_events.append(event)
        if event.seq > self.last_seq:
            self.last_seq = event.seq


def as_line(record: Json) -> bytes:
    """Encode a record as a line of strict JSON in UTF-8.

    Half of a surrogate pair becomes U+FFFD, and NaN becomes null.
    """
    try:
        text = _ENCODER.encode(record) + "\n"
    except ValueError:
        return as_line(json.loads(json.dumps(record, default=str), parse_constant=lambda _: None))
    try:
        return text.encode()
    except UnicodeEncodeError:
        return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace").encode()


def is_header(record: Json) -> bool:
    """Return whether a record is a log's header. A later version's raises `NewerFormat`."""
    if record.get("type") != HEADER["type"]:
        return False
    check_version(record)
    return True


def check_version(record: Any) -> None:
    """Raise `NewerFormat` if a later version wrote this record, of any conversation file."""
    if is_newer(record, VERSION):
        raise NewerFormat(
            f"it is in format {record['version']}, and this agentrepl reads format {VERSION}. "
            "Upgrade agentrepl to open it."
        )


def as_event(record: Json) -> Event:
    """Return the event that a record holds, or raise `BadRecord`."""
    event = decode(record)
    if not 0 <= event.time < _LAST_SECOND:
        raise BadRecord("its time is no date")
    return event


def read(file: Iterable[bytes], before_seq: int | None = None) -> Contents:
    """Read a log, stopping at the prompt with `before_seq` if that is given.

    A later version's log raises `NewerFormat`.
    """
    contents = Contents()
    deque(read_into(contents, file, before_seq), maxlen=0)
    return contents


def read_into(
    contents: Contents, file: Iterable[bytes], before_seq: int | None = None
) -> Iterator[None]:
    """Read a log into `contents` as `read` does, pausing after each line."""
    seqs = set[int]()  # filled only once a line is out of order, since a large set grows in jolts
    for line in _without_nuls(file):
        try:
            record = _parse(line)
            event = None if is_header(record) else as_event(record)
            if event and event.seq <= contents.last_seq:
                seqs.update(each.seq for each in contents.events[len(seqs) :])
                if event.seq in seqs:
                    raise BadRecord("it has been read already")
        except UnknownEvent:
            contents.unknown, contents.last_gap = contents.unknown + 1, len(contents.events)
        except (ValueError, AttributeError, RecursionError):
            if line.strip():
                contents.damaged, contents.last_gap = contents.damaged + 1, len(contents.events)
        else:
            if type(event) is PromptSent and event.seq == before_seq:
                break
            if event:
                contents.add(event)
        contents.size += len(line)
        contents.is_torn = not line.endswith(b"\n")
        yield


def last_lines(file: BinaryIO, count: int) -> list[bytes] | None:
    """Return a file's last `count` lines, or fewer if they are very long.

    Return None if the file has hardly more than that.
    """
    start, data = file.seek(0, os.SEEK_END), b""
    while start and data.count(b"\n") <= count and len(data) < _MAX_END_BYTES:
        size = min(start, max(len(data), _FIRST_END_BYTES))
        start = file.seek(start - size)
        data = file.read(size) + data
    lines = data.split(b"\n")[1:]
    return lines[-count - 1 :] if start or len(lines) > 2 * count else None


def _without_nuls(file: Iterable[bytes]) -> Iterator[bytes]:
    """Yield a file's lines, split at runs of NULs.

    A power cut leaves NULs where data never reached the disk, newlines too.
    """
    if isinstance(file, IOBase):  # a longer line comes in pieces, each of which is damaged
        file = iter(partial(file.readline, _MAX_LINE_BYTES), b"")
    for line in file:
        if b"\0" in line:
            yield from filter(None, re.split(rb"(\0+)", line))
        else:
            yield line


def _parse(line: bytes) -> Any:
    try:
        return from_json(line, allow_inf_nan=False, cache_mode="keys")
    except ValueError:
        record = json.loads(line)  # it may be nested deeper than jiter goes
        if nests_deeper(record, _MAX_LEVELS):
            raise
        return json.loads(as_line(record))
