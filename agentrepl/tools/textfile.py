"""A file's bytes as text, in a way that gives the same bytes back."""

import codecs
import errno
import hashlib
import os
import re
import stat
from pathlib import Path
from typing import BinaryIO

from agentrepl.records import frozen

MAX_WHOLE_BYTES = 16 * 1024 * 1024
SNIFF_BYTES = 8192

_BOMS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_SIGNATURES = {
    rb"\x89PNG\r\n": "image/png",
    rb"\xff\xd8\xff": "image/jpeg",
    rb"GIF8[79]a": "image/gif",
    rb"(?s)RIFF....WEBP": "image/webp",
    rb"%PDF-\d": "application/pdf",
    rb"PK\x03\x04": "application/zip",
    rb"\x1f\x8b\x08": "application/gzip",
}


@frozen
class Encoding:
    codec: str = "utf-8"
    bom: bytes = b""

    @property
    def errors(self) -> str:
        return "surrogateescape" if self.codec == "utf-8" else "strict"

    def decode(self, data: bytes) -> str:
        return data[len(self.bom) :].decode(self.codec, self.errors)

    def encode(self, text: str) -> bytes:
        return self.bom + text.encode(self.codec, self.errors)


def detect(data: bytes) -> Encoding | None:
    """The encoding of a file that starts with `data`; None if it is binary."""
    for bom, codec in _BOMS:
        if data.startswith(bom):
            return Encoding(codec, bom) if codec == "utf-8" or _decodes(data, codec) else None
    if b"\0" in data[:SNIFF_BYTES] or _known_type(data):
        return None
    # UTF-8 with a few bad bytes is still UTF-8.
    if data.isascii() or not data.decode(errors="ignore").isascii():
        return Encoding()
    return Encoding("latin-1")


def media_type(data: bytes) -> str:
    return _known_type(data) or "application/octet-stream"


def digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def open_regular(path: Path | str) -> BinaryIO:
    """Refuses a FIFO or a device, where reading might never end."""
    mode = os.stat(path).st_mode
    if stat.S_ISDIR(mode):
        raise IsADirectoryError(errno.EISDIR, "is a folder")
    if not stat.S_ISREG(mode):
        raise OSError(errno.EINVAL, "not a regular file")
    return open(os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY), "rb")


def _known_type(data: bytes) -> str | None:
    return next((kind for start, kind in _SIGNATURES.items() if re.match(start, data)), None)


def _decodes(data: bytes, codec: str) -> bool:
    try:
        codecs.getincrementaldecoder(codec)().decode(data)
    except UnicodeDecodeError:
        return False
    return True
