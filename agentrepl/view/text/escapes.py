"""This module reads what a program printed, keeping its colours and no other escape sequence."""

import re
from functools import lru_cache

from attrs import evolve, frozen

from agentrepl.core.escapes import MAX_STRING_CHARS, SEQUENCE, drop_sequences
from agentrepl.view.text.fragments import ANSI_COLOURS, Fragment

# Searched for from the start of a line, so that its cost is linear.
_LINE_WITH_RETURN = re.compile(r"^[^\r\n]*+\r[^\n]*", re.MULTILINE)
_COLOUR_REACH = 4096

_ATTRIBUTES = {1: "bold", 2: "dim", 3: "italic", 4: "underline", 7: "reverse", 9: "strike"}
_ATTRIBUTES_OFF = {22: {1, 2}, 23: {3}, 24: {4}, 27: {7}, 29: {9}}


@frozen(cache_hash=True)
class Pen:
    foreground: str = ""
    background: str = ""
    attributes: frozenset[int] = frozenset()


def strip_escapes(text: str) -> str:
    """Return the text as a terminal would leave it, without its colours."""
    if "\r" in text:
        text = _LINE_WITH_RETURN.sub(_last_version, text.replace("\r\n", "\n"))
    return drop_sequences(text)


def _last_version(line: re.Match[str]) -> str:
    return line.string[slice(*last_written(line.string, *line.span()))]


def last_written(text: str, start: int, end: int) -> tuple[int, int]:
    """Return the span that carriage returns leave of a line: the last that prints something."""
    while (index := text.rfind("\r", start, end)) >= 0:
        if end - index > MAX_STRING_CHARS or drop_sequences(text[index + 1 : end]):
            return index + 1, end
        end = index
    return start, end


def sequence_end(text: str, offset: int) -> int:
    """Move `offset` on to the end of the escape sequence that it is in."""
    start = text.rfind("\x1b", max(0, offset - MAX_STRING_CHARS - 2), offset)
    match = SEQUENCE.match(text, start) if start >= 0 else None
    return max(offset, match.end()) if match else offset


def coloured(text: str, start: int, stop: int) -> list[Fragment]:
    """Return a span as raw fragments, in the colours that were set in it or shortly before."""
    floor = max(0, start - _COLOUR_REACH)
    reset = max(floor, text.rfind("\x1b[0m", floor, start), text.rfind("\x1b[m", floor, start))
    pen = Pen()
    for match in SEQUENCE.finditer(text, reset, start):
        if match[1] is not None:
            pen = _select(pen, match[1])
    fragments: list[Fragment] = []
    for match in SEQUENCE.finditer(text, start, stop):
        fragments.append((_style(pen), text[start : match.start()]))
        start = match.end()
        if match[1] is not None:
            pen = _select(pen, match[1])
    fragments.append((_style(pen), text[start:stop]))
    return [fragment for fragment in fragments if fragment[1]]


@lru_cache(maxsize=1024)
def _style(pen: Pen) -> str:
    words = [_ATTRIBUTES[code] for code in sorted(pen.attributes)]
    colours = [pen.foreground and f"fg:{pen.foreground}", pen.background and f"bg:{pen.background}"]
    return " ".join(filter(None, colours + words))


@lru_cache(maxsize=1024)
def _select(pen: Pen, parameters: str) -> Pen:
    """Return the pen after one SGR sequence."""
    groups = [[int(each or 0) for each in group.split(":")] for group in parameters.split(";")]
    while groups:
        code, *details = groups.pop(0)
        if code in (38, 48, 58):
            if not details and groups:
                count = 4 if groups[0] == [2] else 2
                details, groups = [group[0] for group in groups[:count]], groups[count:]
            if code != 58:
                pen = _with_colour(pen, code, _extended_colour(details))
        elif code == 0:
            pen = Pen()
        elif code in _ATTRIBUTES and details != [0]:
            pen = evolve(pen, attributes=pen.attributes | {code})
        elif code in _ATTRIBUTES or code in _ATTRIBUTES_OFF:
            pen = evolve(pen, attributes=pen.attributes - _ATTRIBUTES_OFF.get(code, {code}))
        elif code in (39, 49):
            pen = _with_colour(pen, code, "")
        elif code // 10 in (3, 4, 9, 10) and code % 10 < 8:
            pen = _with_colour(pen, code, ANSI_COLOURS[code % 10 + 8 * (code >= 90)])
    return pen


def _with_colour(pen: Pen, code: int, colour: str) -> Pen:
    if code // 10 in (3, 9):
        return evolve(pen, foreground=colour)
    return evolve(pen, background=colour)


def _extended_colour(details: list[int]) -> str:
    match details:
        case [5, number] if number < 16:
            return ANSI_COLOURS[number]
        case [5, number] if number < 232:
            steps = ((number - 16) // 36, (number - 16) // 6 % 6, (number - 16) % 6)
            channels = [step and 55 + 40 * step for step in steps]
        case [5, number] if number < 256:
            channels = [8 + 10 * (number - 232)] * 3
        case [2, *_, red, green, blue] if max(red, green, blue) < 256:
            channels = [red, green, blue]
        case _:
            return ""
    return f"#{bytes(channels).hex()}"
