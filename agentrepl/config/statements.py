"""Where a TOML text's statements are, found without parsing it."""

import re

MAX_DEPTH = 20
# Each string may be left open, so that no text is searched twice.
_PIECE = (
    r'"""(?:[^"\\]|\\.|"(?!""))*+"{0,5}'
    r"|'''(?:[^']|'(?!''))*+'{0,5}"
    r'|"(?:[^"\\\n]|\\[^\n])*+"?'
    r"|'[^'\n]*+'?|#[^\n]*+|[][{}.,=\n]"
)


class TooDeep(Exception):
    def __init__(self, line: int) -> None:
        self.line = line


def statement_ends(text: str) -> list[int]:
    """The offset after each, and after each blank line or comment. Raises `TooDeep`.

    tomllib takes time and memory by the square of a dotted key's parts, so they are counted here.
    """
    ends, brackets, dots = [], 0, 0
    for piece in re.finditer(_PIECE, text, re.DOTALL):
        mark = text[piece.start()]
        if mark in "\"'#":
            continue
        dots = dots + 1 if mark == "." else 0
        brackets += (mark in "[{") - (mark in "]}")
        if max(brackets, dots + 1) > MAX_DEPTH:
            raise TooDeep(text.count("\n", 0, piece.start()) + 1)
        if mark == "\n" and not brackets:
            ends.append(piece.end())
    return [*ends, len(text)]
