"""Where long markdown can be cut without parsing it."""

import re
from collections.abc import Iterator
from itertools import pairwise

_LONG_LINE_CHARACTERS = 1000  # such lines are quick to parse, and too tall to be a part each
_LONG_LIST_CHARACTERS = 4000
_LONG_TABLE_ROWS = 100
# A letter, or a number that is no item's marker.
_WORD = r"(?:[^\W\d_]|(?<!\d)\d++(?![.)](?!\S)))"
_ITEM_TEXT = rf"(?:[^\w\n`~]|[`~](?![`~]{{2}})){{0,12}}+{_WORD}"
_HEADS_NO_TABLE = r"(?![^\n|]*\|[^\n]*\n[\s>]*[-:|][-:| \t\r]*(?:\n|\Z))"
# Outside a fence, a line that is shown and that nothing above it can change.
_FRESH_START = re.compile(
    rf"\n(?:\r?\n(?=(?:#+ |[-*] |\d{{1,9}}\. |> )?[*`]{{0,2}}{_WORD})|(?=[-*+] {_ITEM_TEXT}))"
    + _HEADS_NO_TABLE
)
# It could be a line of a paragraph, since only an item numbered 1 ends one.
_NUMBERED_ITEM = re.compile(rf"\n(?=\d{{1,9}}[.)] {_ITEM_TEXT}){_HEADS_NO_TABLE}")
_TABLE_ROW = re.compile(rf"(?:\||[*`]{{0,2}}{_WORD})[^\n]*+(?:\n|\Z)")
# From the end of its headings to that of the blank lines after it.
_LONG_TABLE = re.compile(
    rf"\n[-:|][-:| \t]*+\r?\n(?:{_TABLE_ROW.pattern}){{{_LONG_TABLE_ROWS},}}+"
    r"(?P<end>(?:[ \t]*\r?\n)++|\Z)?"  # optional, or each row of dashes would be tried in turn
)
_FENCE = re.compile(r"\n( {0,3})(`{3,}+(?![^\n`]*`)|~{3,}+)([^\n]*)")
_SHOWN_LINE = rf"[^\n`~]*?(?:(?:`(?!``)|~~(?!~))[^\n`~]*?)?{_WORD}"
_SURELY_SHOWN = re.compile(f"(?m)^{_SHOWN_LINE}")
_AFTER_TABLE = re.compile(rf"---|(?:```[^\n]*\n)?{_SHOWN_LINE}")


def least_parts(text: str) -> int | None:
    """None for text that has to be parsed to be counted."""
    count = len(_SURELY_SHOWN.findall(text))
    return count if count * _LONG_LINE_CHARACTERS > len(text) else None


def spans(
    source: str, start: int, known: int, characters: int, *, is_growing: bool
) -> Iterator[tuple[int, int, bool]]:
    """Chapters from `start` on that end past `known`, and whether each seems to be one table."""
    for first, stop in _long_tables(source, start):
        if not source[start:first].strip("\r\n"):
            first = start
        is_whole = _AFTER_TABLE.match(source, stop) or (stop == len(source) and not is_growing)
        is_apart = first == start or _SURELY_SHOWN.search(source, start, first)
        if first >= known and is_whole and is_apart:
            edges = dict.fromkeys([*_cuts(source[:first], start, known, characters), first])
            yield from ((*each, False) for each in pairwise(edges))
            yield first, stop, True
            start = known = stop
    yield from ((*each, False) for each in pairwise(_cuts(source, start, known, characters)))


def _long_tables(source: str, start: int) -> Iterator[tuple[int, int]]:
    """Each with the blank lines after it. The fences are looked for only if there is one."""
    if _LONG_TABLE.search(source, start):
        for first, stop in _outside_fences(source, start):
            for table in _LONG_TABLE.finditer(source, first, stop):
                headings = source.rfind("\n", 0, table.start()) + 1
                has_headings = headings >= first and _TABLE_ROW.match(source, headings)
                if has_headings and table["end"] is not None:
                    yield headings, table.end()


def _cuts(source: str, start: int, known: int, characters: int) -> Iterator[int]:
    """`start`, and offsets past `known` from which the rest reads the same by itself."""
    yield start
    # A chapter has to show something, or its source would belong to no part.
    shown = _SURELY_SHOWN.search(source, start)
    earliest = max(known, shown.end() if shown else len(source)) + characters
    latest = source.rfind("\n", 0, max(0, source.rfind("\n")))  # the last lines may yet change
    fresh = _FRESH_START.search(source, earliest)
    for first, stop in _outside_fences(source, start):
        while (earliest := max(first - 1, earliest)) < stop:
            if fresh and fresh.start() < earliest:
                fresh = _FRESH_START.search(source, earliest)
            found = fresh
            if (
                far := min(stop, fresh.start() if fresh else stop)
            ) - earliest > _LONG_LIST_CHARACTERS:
                found = _NUMBERED_ITEM.search(source, earliest, far) or fresh
            if found is None or found.end() > min(stop, latest):
                break
            yield found.end()
            earliest = found.end() + characters


def _outside_fences(source: str, start: int) -> Iterator[tuple[int, int]]:
    """Spans that are in no fence. It gives up where only the parser could tell."""
    text = f"\n{source}"  # so a match of a line starts at that line's offset in the source
    while opening := _FENCE.search(text, start):
        yield start, opening.start()
        indent, fence, info = opening.groups()
        closer = re.compile(rf"\n( {{0,3}}){fence}{fence[0]}*[ \t]*\r?(?=\n)")
        closing = closer.search(text, opening.end())
        if closing is None or "|" in info:
            return
        start = closing.end()
        # An indented one may be in a list item, which a line that is less indented would end.
        outdented = re.compile(rf"\n(?!{indent}) *+(?!\r?\n)")
        if indent and outdented.search(text, opening.end(), start):
            return
    yield start, len(source)
