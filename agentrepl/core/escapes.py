"""A command's bytes as text that has colours (SGR sequences) and no other control."""

import codecs
import re

_MAX_PENDING_CHARS = 64 * 1024
_NOT_C0 = bytes([*range(0x20, 0x7F), *range(0x80, 0x100)]) + b"\t\n"
_C1 = re.compile(rb"\xc2[\x80-\x9f]")
_NOT_A_COLOUR = re.compile(r"\x1b(?!\[[0-9;:]{0,64}+m)")
_COLOUR = re.compile(r"\x1b\[[0-9;:]{0,64}m")
_TO_FIRST_COLUMN = re.compile(r"\x1b\[[01]?G")
_OTHER_CONTROL = re.compile(
    r"""\x1b(?!\[[0-9;:]{0,64}m)
        (?: \[[0-?]*[ -/]*[@-~]?
          | [\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?
          | [ -/]*[0-~]? )
      | [\x00-\x07\x0b\x0c\x0e-\x1a\x1c-\x1f\x7f-\x9f]""",
    re.VERBOSE,
)
_UNFINISHED = re.compile(r"\x1b(?:\[[0-?]{0,64}|[\]PX^_][^\x07\x1b\n]{0,4096}|[ -/]?)\Z")


def without_colours(text: str) -> str:
    return _COLOUR.sub("", text) if "\x1b" in text else text


class Cleaner:
    """Cleans a stream. The last line is held back, since a `\\r` may yet replace it."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._pending = ""

    def feed(self, data: bytes) -> str:
        lines, newline, self._pending = (self._pending + self._decoder.decode(data)).rpartition(
            "\n"
        )
        done = _clean(lines + newline)
        if len(self._pending) > _MAX_PENDING_CHARS:
            if self._pending.rfind("\r", 0, -1) < _MAX_PENDING_CHARS // 2:
                return done + self.flush()
            overwritten, _, rest = self._pending.rpartition("\r")
            self._pending = _clean(overwritten) + "\r" + rest
        return done

    def peek(self) -> str:
        return _clean(self._pending)

    def flush(self) -> str:
        """The line that was held back, short of half an escape sequence."""
        unfinished = _UNFINISHED.search(self._pending)
        cut = unfinished.start() if unfinished else len(self._pending)
        text, self._pending = self._pending[:cut], self._pending[cut:]
        return _clean(text)

    def finish(self) -> None:
        """The stream has ended, so half a character is a bad one."""
        self._pending += self._decoder.decode(b"", final=True)


def _clean(text: str) -> str:
    if _is_clean(text):
        return text
    text = _OTHER_CONTROL.sub("", _TO_FIRST_COLUMN.sub("\r", text)).replace("\r\n", "\n")
    if "\r" in text or "\b" in text:
        return "\n".join(_overwritten(line) for line in text.split("\n"))
    return text


def _is_clean(text: str) -> bool:
    """Several times quicker than cleaning, and true of most output."""
    data = text.encode()
    controls = data.translate(None, _NOT_C0)
    if controls and (controls.strip(b"\x1b") or _NOT_A_COLOUR.search(text)):
        return False
    return text.isascii() or not _C1.search(data)


def _overwritten(line: str) -> str:
    if "\r" in line:
        parts = line.split("\r")
        last = len(parts) - 1
        while last and not without_colours(parts[last]):
            last -= 1
        # Colours that were set before the last `\r` still hold after it.
        colours = _COLOUR.findall("".join(parts[:last]))[-4:]
        line = "".join(colours + parts[last:])
    if "\b" in line:
        kept: list[str] = []
        for piece in re.findall(_COLOUR.pattern + "|.", line):
            if piece != "\b":
                kept.append(piece)
            elif kept and len(kept[-1]) == 1:
                kept.pop()
        line = "".join(kept)
    return line
