"""Turns a file's bytes into text, in a way that gives the same bytes back."""

import codecs
import contextlib
import errno
import hashlib
import io
import os
import re
import stat
from pathlib import Path
from typing import BinaryIO

from agentrepl.core.calls import ToolError
from agentrepl.core.frozen import frozen

MAX_WHOLE_BYTES = 16 * 1024 * 1024
SNIFF_BYTES = 8192

_BOMS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
# What files that are not Unicode are found in. Given all that it knows, the library settles a tie
# by the alphabet, and reads "café" as Urdu. Here a tie goes to the most common.
_MOST_COMMON = "cp1252"
_ONE_BYTE_CODECS = (
    *(_MOST_COMMON, "latin_1", "cp1250", "iso8859_2", "cp1254", "cp1257"),
    *("cp1251", "koi8_r", "cp866", "cp1253", "cp1255", "cp1256", "cp874"),
)
_EAST_ASIAN_CODECS = ("cp932", "euc_jp", "gb18030", "cp950", "cp949")
_SAMPLE_BYTES = 64 * 1024
_EVIDENCE_BYTES = 8  # with fewer that are not ASCII, the right codec may not even be a candidate
_TIED, _PLAUSIBLE = 0.05, 0.15  # how far a codec may be behind the best in the library's scores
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
    """Says how a file's text is encoded, and how sure that is."""

    codec: str = "utf-8"
    bom: bytes = b""
    rivals: tuple[str, ...] = ()  # other codecs that the file may well be in
    is_unsure: bool = False  # there was too little to go on, so it may be in any

    @property
    def is_wide(self) -> bool:
        return self.codec.startswith(("utf-16", "utf-32"))

    @property
    def errors(self) -> str:
        return "surrogateescape" if self.codec == "utf-8" else "strict"

    def decode(self, data: bytes) -> str:
        return data[len(self.bom) :].decode(self.codec, self.errors)

    def decode_lossy(self, data: bytes) -> str:
        """Decode for reading only, with a placeholder for whatever is not valid."""
        return data[len(self.bom) :].decode(self.codec, "replace")

    def encode(self, text: str) -> bytes:
        return self.bom + text.encode(self.codec, self.errors)

    def check_addition(self, old: str, new: str, shown: str) -> None:
        """Raise `ToolError` if `new` brings a character whose bytes depend on a doubtful guess."""
        if self.codec.startswith("utf") and not self.is_unsure:
            return
        for character in sorted(set(new) - set(old)):
            if not character.isascii() and not self._is_certain_of(character):
                raise ToolError(
                    f"{shown} is not valid UTF-8, and its encoding is uncertain (it was read as "
                    f"{self.codec}), so adding {character!r} could corrupt it. Use ASCII or an "
                    "escape, or ask the user for the encoding and convert the file with iconv.",
                    "uncertain encoding",
                )

    def _is_certain_of(self, character: str) -> bool:
        forms = {character.encode(codec, "ignore") for codec in (self.codec, *self.rivals)}
        return not self.is_unsure and len(forms) == 1


def detect(data: bytes) -> Encoding | None:
    """Find the encoding of a file that starts with `data`. A binary file has none.

    A byte order mark decides. Without one, a NUL byte near the start means binary, and text that is
    mostly UTF-8 is UTF-8. Otherwise an encoding that the first two lines name is taken, or a guess.
    A guess takes some milliseconds, and the first imports a library, so call this in a thread.
    """
    if marked := from_bom(data):
        return marked if marked.codec == "utf-8" or _decodes(data, marked.codec) else None
    if b"\0" in data[:SNIFF_BYTES] or _known_type(data):
        return None
    if data.isascii():
        return Encoding()
    good = _count_non_ascii(valid := data.decode(errors="ignore"))
    bad = len(data) - len(valid.encode())
    # UTF-8 that is cut or has a stray byte is still UTF-8, though the library would rule it out.
    return Encoding(is_unsure=good < 10 * bad) if good >= bad else _guess(data)


def from_bom(data: bytes) -> Encoding | None:
    """Return the encoding that a byte order mark names, if the data starts with one."""
    return next((Encoding(codec, bom) for bom, codec in _BOMS if data.startswith(bom)), None)


def _guess(data: bytes) -> Encoding:
    from charset_normalizer import from_bytes
    from charset_normalizer.utils import any_specified_encoding

    declared = any_specified_encoding(b"\n".join(data[:SNIFF_BYTES].split(b"\n")[:2]))
    if declared and not declared.startswith("utf") and _decodes(data, declared):
        return Encoding(declared)
    sample = _non_ascii_lines(data)
    has_runs = bool(re.search(rb"[\x80-\xff]{2}", sample))  # or "°C" would pass for Chinese
    is_unsure = _count_non_ascii(sample.decode("latin_1")) < _EVIDENCE_BYTES
    candidates = [*_ONE_BYTE_CODECS, *(_EAST_ASIAN_CODECS if has_runs else ())]
    matches = from_bytes(sample, cp_isolation=candidates, preemptive_behaviour=False)
    if (best := matches.best()) is None or (is_unsure and not has_runs):
        # Latin-1 gives any bytes back.
        return Encoding(_MOST_COMMON if _decodes(data, _MOST_COMMON) else "latin_1", is_unsure=True)
    behind = {
        codec: max(match.chaos - best.chaos, best.coherence - match.coherence)
        for match in matches
        for codec in match.could_be_from_charset
    }
    codec = _MOST_COMMON if behind.get(_MOST_COMMON, 1) <= _TIED else best.encoding
    rivals = tuple(each for each in behind if each != codec and behind[each] <= _PLAUSIBLE)
    return Encoding(codec, rivals=rivals, is_unsure=is_unsure)


def _non_ascii_lines(data: bytes) -> bytes:
    """Collect the lines that tell encodings apart, which in source code are few and far between."""
    sample = bytearray()
    for line in io.BytesIO(data):
        if not line.isascii():
            sample += line
            if len(sample) >= _SAMPLE_BYTES:
                break
    return bytes(sample)


def _count_non_ascii(text: str) -> int:
    return len(text) - len(text.encode("ascii", "ignore"))


def media_type(data: bytes) -> str:
    """Return the media type that a file's first bytes show."""
    return _known_type(data) or "application/octet-stream"


def digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


def open_regular(path: Path | str) -> BinaryIO:
    """Open a file to read. Raises `OSError` for a FIFO or a device, which might never end."""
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


def read_or_empty(path: Path | str, most_bytes: int = -1) -> bytes:
    """Return the start of a regular file, or nothing if it cannot be read."""
    with contextlib.suppress(OSError), open_regular(path) as file:
        return file.read(most_bytes)
    return b""
