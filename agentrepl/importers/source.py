"""The records of one file or stream, each given once however the file grows or is rewritten."""

import os
import stat
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from agentrepl.calls import Json
from agentrepl.importers.decoding import Decoder
from agentrepl.importers.limits import MAX_BYTES, PIECE_BYTES, TOO_LARGE, Unreadable
from agentrepl.importers.splitting import Record, Splitter

_TAIL_BYTES = 256
_GLANCE_BYTES = 16 * 1024
HEAD_BYTES = 1024**2  # instructions and pasted images can come before the first prompt


class Source:
    """A regular file is opened for each piece, so that it may be replaced in between."""

    def __init__(self, source: Path | BinaryIO, piece_bytes: int = PIECE_BYTES) -> None:
        self.is_at_end = False
        self.is_blank = True
        self.chars_read = 0
        self._path = source if isinstance(source, Path) else None
        self._stream = None if isinstance(source, Path) else source
        self._piece_bytes = piece_bytes
        self._size: int | None = None
        self._stamp: tuple[int, ...] | None = None
        self._earlier: Counter[int] = Counter()
        self._seen: Counter[int] = Counter()
        self._restart()

    @property
    def progress(self) -> float | None:
        return min(1.0, self._offset / self._size) if self._size else None

    @property
    def has_changed(self) -> bool:
        try:
            return self._path is not None and _stamp(self._path.stat()) != self._stamp
        except OSError:
            return False

    def read(self) -> Iterator[Any]:
        """The values in the next piece, with None for each that is damaged."""
        if self.is_at_end and self._stream is None:
            if not self.has_changed:
                return
            if self._splitter.is_document or self._was_rewritten():
                self._restart()
        text = self._decoder.read()
        self.is_at_end = text is None
        if text is None:
            yield from self._fresh(self._splitter.pause())
        else:
            self.chars_read += len(text)
            self.is_blank = self.is_blank and not text.strip()
            yield from self._fresh(self._splitter.feed(text))

    def finish(self) -> Iterator[Any]:
        self.is_blank = self.is_blank and not self._decoder.leftover.strip(b" \r\n\xef\xbb\xbf")
        yield from self._fresh(self._splitter.pause(is_final=True))
        if self._splitter.is_unclosed and self.is_at_end:
            yield None

    def close(self) -> None:
        if self._path and self._stream:
            self._stream.close()

    def _restart(self) -> None:
        self._earlier |= self._seen
        self._seen = Counter()
        self._offset, self._tail = 0, b""
        self._decoder, self._splitter = Decoder(self._fetch), Splitter()

    def _fresh(self, records: Iterable[Record]) -> Iterator[Any]:
        for value, digest in records:
            self._seen[digest] = times = self._seen[digest] + 1
            # The same words may well come twice, but not at the same instant.
            is_repeat = times > 1 and isinstance(value, dict) and "timestamp" in value
            if not is_repeat and times > self._earlier[digest]:
                yield value

    def _fetch(self) -> bytes:
        if self._path and self._stream is None:
            status = self._path.stat()
            if stat.S_ISREG(status.st_mode):
                return self._fetch_from_file(self._path, status)
            self._stream = self._path.open("rb", buffering=0)
        assert self._stream
        # `read` would wait for a whole piece from a pipe.
        data: bytes | None = getattr(self._stream, "read1", self._stream.read)(self._piece_bytes)
        return data or b""

    def _fetch_from_file(self, path: Path, status: os.stat_result) -> bytes:
        if status.st_size > MAX_BYTES:
            raise Unreadable(TOO_LARGE)
        self._size = status.st_size
        if self._offset == 0 or not self._splitter.is_document:
            self._stamp = _stamp(status)  # a document that changes meanwhile is read again
        with path.open("rb") as file:
            file.seek(self._offset)
            data = file.read(self._piece_bytes)
        self._offset += len(data)
        self._tail = (self._tail + data[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        return data

    def _was_rewritten(self) -> bool:
        assert self._path
        with self._path.open("rb") as file:
            file.seek(self._offset - len(self._tail))
            return file.read(len(self._tail)) != self._tail


def head(path: Path) -> Iterator[Json]:
    """The first records of a file, read no further than they are asked for."""
    source = Source(path, _GLANCE_BYTES)
    while not source.is_at_end and source.chars_read < HEAD_BYTES:
        yield from (record for record in source.read() if isinstance(record, dict))


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns
