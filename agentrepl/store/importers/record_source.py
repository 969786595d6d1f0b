"""This module yields each record of a file or stream once, however it grows or is rewritten."""

import codecs
import importlib
import json
import os
import stat
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO

from agentrepl.core.json_data import Json
from agentrepl.store.importers.json_records import (
    MAX_BYTES,
    PIECE_BYTES,
    TOO_LARGE,
    WHAT_OPENS,
    Record,
    RecordSplitter,
    Unreadable,
)

_GZIP, _ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
_SIGNATURE_BYTES = 4

_TAIL_BYTES = 256
_GLANCE_BYTES = 16 * 1024
HEAD_BYTES = 1024**2  # instructions and pasted images can come before the first prompt


class TextDecoder:
    """Decompresses bytes and decodes them as text.

    `fetch` gives the next bytes, or none when there are no more for now.
    """

    def __init__(self, fetch: Callable[[], bytes]) -> None:
        self._fetch = fetch
        self._packed = b""
        self._unpacker: Any = None
        self._damage: type[Exception] = zlib.error  # what the unpacker raises
        self._is_packed: bool | None = None
        self._head = b""
        self._decoder: codecs.IncrementalDecoder | None = None
        self._size = 0

    def read(self) -> str | None:
        """Return the next piece of text, or None when there is no more for now."""
        data = self._unpacked()
        if data is None:
            return None
        self._size += len(data)
        if self._size > MAX_BYTES:
            raise Unreadable(TOO_LARGE)
        if self._decoder:
            return self._decoder.decode(data)
        self._head += data
        if len(self._head) < _SIGNATURE_BYTES:
            return ""
        # JSON is Unicode and starts with ASCII, so its first bytes leave nothing to guess.
        self._decoder = codecs.getincrementaldecoder(json.detect_encoding(self._head))("replace")
        text = self._decoder.decode(self._head)
        if "\0" in text[:512]:
            raise Unreadable(f"it is a binary file. {WHAT_OPENS}")
        return text

    @property
    def leftover(self) -> bytes:
        """Return input that was too short to be decoded."""
        return b"" if self._decoder else self._head or self._packed

    def _unpacked(self) -> bytes | None:
        if self._is_packed is False:
            return self._fetch() or None
        if data := self._drain():
            return data
        if not (fetched := self._fetch()):
            return None
        self._packed += fetched
        return self._drain()

    def _drain(self) -> bytes:
        """Unpack what has been fetched already, as far as it is known how."""
        while self._unpacker or len(self._packed) >= _SIGNATURE_BYTES:
            if not self._unpacker:
                self._unpacker, self._damage = _unpacker(self._packed)
            self._is_packed = self._is_packed or bool(self._unpacker)
            if not self._unpacker:
                data, self._packed = self._packed, b""
                return b"" if self._is_packed else data  # an archive may end in padding
            if (data := self._inflate()) or self._unpacker:
                return data
        return b""

    def _inflate(self) -> bytes:
        unpacker = self._unpacker
        try:
            data: bytes = unpacker.decompress(self._packed, PIECE_BYTES)
        except self._damage as error:
            raise Unreadable(f"its compression is damaged ({error}). Copy it again.") from error
        self._packed = getattr(unpacker, "unconsumed_tail", b"")
        if unpacker.eof:  # another archive may follow
            self._packed, self._unpacker = unpacker.unused_data, None
        return data


def _unpacker(head: bytes) -> tuple[Any, type[Exception]]:
    """Return a decompressor for data that starts so, if it needs one, and the error it raises."""
    if not head.startswith(_ZSTD):
        is_gzip = head.startswith(_GZIP)
        return zlib.decompressobj(zlib.MAX_WBITS | 16) if is_gzip else None, zlib.error
    try:
        zstd = importlib.import_module("compression.zstd")
    except ImportError:
        raise Unreadable(
            "it is compressed with zstd, which Python reads from 3.14 on. "
            "Run `zstd -dc FILE | agentrepl view -`."
        ) from None
    return zstd.ZstdDecompressor(), zstd.ZstdError


class RecordSource:
    """Reads the records of a file or stream, a piece at a time.

    A regular file is opened for each piece, so that it may be replaced in between.
    """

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
        """Yield the values in the next piece, with None for each that is damaged."""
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
        self._decoder, self._splitter = TextDecoder(self._fetch), RecordSplitter()

    def _fresh(self, records: Iterable[Record]) -> Iterator[Any]:
        for value, digest in records:
            self._seen[digest] = times = self._seen.get(digest, 0) + 1
            # The same words may well come twice, but not at the same instant.
            is_repeat = times > 1 and isinstance(value, dict) and "timestamp" in value
            if not is_repeat and times > self._earlier.get(digest, 0):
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


def first_records(path: Path) -> Iterator[Json]:
    """Yield the first records of a file, reading no further than they are asked for."""
    source = RecordSource(path, _GLANCE_BYTES)
    while not source.is_at_end and source.chars_read < HEAD_BYTES:
        yield from (record for record in source.read() if isinstance(record, dict))


def _stamp(status: os.stat_result) -> tuple[int, ...]:
    return status.st_ino, status.st_size, status.st_mtime_ns
