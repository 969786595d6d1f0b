"""Holds the grammar of escape sequences, and cleans a command's output by it.

Clean output has colours (SGR sequences) and no other control.
"""

import codecs
import re

MAX_STRING_CHARS = 2048  # of a title, a link or another string sequence that `SEQUENCE` matches
_MAX_PENDING_CHARS = 64 * 1024

# The parts of a sequence after its ESC, as ECMA-48 names them.
_PARAMETER, _INTERMEDIATE, _FINAL = "[0-?]", "[ -/]", "[@-~]"
_SGR_PARAMETER = "[0-9;:]"
_STRING_START, _STRING_END = r"[\]PX^_]", r"(?:\x07|\x1b\\)"
_SGR = rf"\[{_SGR_PARAMETER}{{0,64}}+m"

# A whole sequence. Group 1 holds the parameters of a colour. None crosses a line or has unbounded
# length, so an unfinished one hides nothing.
SEQUENCE = re.compile(
    rf"\x1b(?:\[({_SGR_PARAMETER}{{0,128}})m"
    rf"|\[{_PARAMETER}{{0,128}}{_INTERMEDIATE}{{0,4}}{_FINAL}"
    rf"|{_STRING_START}[^\x07\x1b\r\n]{{0,{MAX_STRING_CHARS}}}{_STRING_END}"
    rf"|{_INTERMEDIATE}{{1,4}}[0-~]|[0-OQ-WYZ\\`-~])"
)

# The first frame needs none of these, so `re` compiles them on first use.
_COLOUR = rf"\x1b{_SGR}"
_NOT_A_COLOUR = rf"\x1b(?!{_SGR})"
_TO_FIRST_COLUMN = r"\x1b\[[01]?G"
_OTHER_CONTROL = (  # a sequence goes even if it is unfinished
    rf"{_NOT_A_COLOUR}(?:\[{_PARAMETER}*{_INTERMEDIATE}*{_FINAL}?"
    rf"|{_STRING_START}[^\x07\x1b\n]*{_STRING_END}?|{_INTERMEDIATE}*[0-~]?)"
    r"|[\x00-\x07\x0b\x0c\x0e-\x1a\x1c-\x1f\x7f-\x9f]"
)
_UNFINISHED = (
    rf"\x1b(?:\[{_PARAMETER}{{0,64}}|{_STRING_START}[^\x07\x1b\n]{{0,4096}}|{_INTERMEDIATE}?)\Z"
)
_NOT_C0 = bytes([*range(0x20, 0x7F), *range(0x80, 0x100)]) + b"\t\n"
_C1 = rb"\xc2[\x80-\x9f]"


def drop_sequences(text: str) -> str:
    """Remove every whole escape sequence, colours included."""
    return SEQUENCE.sub("", text) if "\x1b" in text else text


def without_colours(text: str) -> str:
    return re.sub(_COLOUR, "", text) if "\x1b" in text else text


class Cleaner:
    """Cleans a stream of bytes. The last line is held back, since a `\\r` may yet replace it."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._pending = ""

    def feed(self, data: bytes) -> str:
        """Take more bytes, and return the text that they complete."""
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
        """Return the line that is held back, and keep holding it."""
        return _clean(self._pending)

    def flush(self) -> str:
        """Give up the line that was held back, short of half an escape sequence."""
        unfinished = re.search(_UNFINISHED, self._pending)
        cut = unfinished.start() if unfinished else len(self._pending)
        text, self._pending = self._pending[:cut], self._pending[cut:]
        return _clean(text)

    def finish(self) -> None:
        """Mark the end of the stream, which makes half a character a bad one."""
        self._pending += self._decoder.decode(b"", final=True)


def _clean(text: str) -> str:
    if _is_clean(text):
        return text
    text = re.sub(_OTHER_CONTROL, "", re.sub(_TO_FIRST_COLUMN, "\r", text)).replace("\r\n", "\n")
    if "\r" in text or "\b" in text:
        return "\n".join(_overwritten(line) for line in text.split("\n"))
    return text


def _is_clean(text: str) -> bool:
    """Tell whether cleaning can be skipped. This is several times quicker, and most output can."""
    data = text.encode()
    controls = data.translate(None, _NOT_C0)
    if controls and (controls.strip(b"\x1b") or re.search(_NOT_A_COLOUR, text)):
        return False
    return text.isascii() or not re.search(_C1, data)


def _overwritten(line: str) -> str:
    """Apply a line's carriage returns and backspaces."""
    if "\r" in line:
        parts = line.split("\r")
        last = len(parts) - 1
        while last and not without_colours(parts[last]):
            last -= 1
        # Colours that were set before the last `\r` still hold after it.
        colours = re.findall(_COLOUR, "".join(parts[:last]))[-4:]
        line = "".join(colours + parts[last:])
    if "\b" in line:
        kept: list[str] = []
        for piece in re.findall(_COLOUR + "|.", line):
            if piece != "\b":
                kept.append(piece)
            elif kept and len(kept[-1]) == 1:
                kept.pop()
        line = "".join(kept)
    return line
