"""Bytes to text, through any compression and in whichever encoding they turn out to have."""

import codecs
import importlib
import json
import zlib
from collections.abc import Callable
from typing import Any

from agentrepl.importers.limits import MAX_BYTES, PIECE_BYTES, TOO_LARGE, WHAT_OPENS, Unreadable

_GZIP, _ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
_SIGNATURE_BYTES = 4


class Decoder:
    """`fetch` gives the next bytes, or none when there are no more for now."""

    def __init__(self, fetch: Callable[[], bytes]) -> None:
        self._fetch = fetch
        self._packed = b""
        self._unpacker: Any = None
        self._is_packed: bool | None = None
        self._head = b""
        self._decoder: codecs.IncrementalDecoder | None = None
        self._size = 0

    def read(self) -> str | None:
        """The next piece of text, or None when there is no more for now."""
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
        """Input too short to have been decoded."""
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
        """What has been fetched already, as far as it is known how to unpack it."""
        while self._unpacker or len(self._packed) >= _SIGNATURE_BYTES:
            self._unpacker = self._unpacker or _unpacker(self._packed)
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
        except Exception as error:  # each library has an error of its own
            raise Unreadable(f"its compression is damaged ({error}). Copy it again.") from error
        self._packed = getattr(unpacker, "unconsumed_tail", b"")
        if unpacker.eof:  # another archive may follow
            self._packed, self._unpacker = unpacker.unused_data, None
        return data


def _unpacker(head: bytes) -> Any:
    if head.startswith(_GZIP):
        return zlib.decompressobj(zlib.MAX_WBITS | 16)
    if not head.startswith(_ZSTD):
        return None
    try:
        return importlib.import_module("compression.zstd").ZstdDecompressor()
    except ImportError:
        raise Unreadable(
            "it is compressed with zstd, which Python reads from 3.14 on. "
            "Run `zstd -dc FILE | agentrepl view -`."
        ) from None
