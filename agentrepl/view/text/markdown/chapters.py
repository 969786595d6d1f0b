"""Long markdown that arrives at once, cut into chapters that are parsed when they are looked at."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING

from agentrepl.view.text.blocks import Location, Markdown
from agentrepl.view.text.fragments import Line
from agentrepl.view.text.markdown.sheet import MarkdownSheet
from agentrepl.view.text.sheet import Frame, Sheet

if TYPE_CHECKING:
    from agentrepl.view.text.markdown.long_table import LongTable


CHAPTER_CHARACTERS = 4000
# It stands for the next chapter, so that a gap before that is drawn.
_SEQUEL = "- x"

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


class _Chapter:
    """Its parts are counted without parsing, so never too many, and its rows are shared out."""

    def __init__(
        self, text: str, frame: Frame, parsed: MarkdownSheet | None, count: int | None = None
    ) -> None:
        self._text, self._frame, self._earlier = text, frame, parsed
        self._sheet: MarkdownSheet | None = None
        self._estimate = count
        self.count = len(self._parsed()) - 1 if count is None else count

    def within(self, frame: Frame) -> "_Chapter":
        if frame == self._frame:
            return self
        return _Chapter(self._text, frame, self._sheet or self._earlier, self._estimate)

    def lines(self, part: int) -> list[Line]:
        sheet, parts = self._share(part)
        return [line for each in parts for line in sheet.lines(each)] or [[]]

    def source(self, part: int) -> str:
        sheet, parts = self._share(part)
        return "".join(map(sheet.source, parts))

    def _share(self, part: int) -> tuple[MarkdownSheet, range]:
        sheet = self._parsed()
        total = len(sheet) - 1
        return sheet, range(total * part // self.count, total * (part + 1) // self.count)

    def _parsed(self) -> MarkdownSheet:
        if self._sheet is None:
            self._sheet = MarkdownSheet(self._text + _SEQUEL, self._frame, self._earlier)
        return self._sheet


class ChapteredSheet:
    """Chapters, and an end that is parsed at once. Text that comes bit by bit is all end."""

    def __init__(self, block: Markdown, frame: Frame, previous: Sheet | None = None) -> None:
        source = self._source = block.source
        self._frame = frame
        self._chapters: list[_Chapter | LongTable] = []
        self._end_offset = known = 0
        end: MarkdownSheet | None = None
        if isinstance(previous, ChapteredSheet) and previous._leads_to(source, frame):
            self._chapters = list(previous._chapters)
            if previous._frame != frame:
                self._chapters = [chapter.within(frame) for chapter in self._chapters]
            self._end_offset, known = previous._end_offset, len(previous._source)
            end = previous._end
        elif previous is not None:
            known = len(source)  # it was revised, and a reader holds a place in it by its part
        if len(source) - known > 2 * CHAPTER_CHARACTERS:
            end = self._add_chapters(known, end, is_growing=block.is_growing)
        self._starts = [0, *accumulate([chapter.count for chapter in self._chapters])]
        self._end: MarkdownSheet = MarkdownSheet(
            source[self._end_offset :], frame, end, is_growing=block.is_growing
        )

    def __len__(self) -> int:
        return self._starts[-1] + len(self._end)

    def lines(self, part: int) -> list[Line]:
        if part >= self._starts[-1]:
            return self._end.lines(part - self._starts[-1])
        chapter, within = self._find(part)
        return chapter.lines(within)

    def source(self, part: int) -> str:
        if part >= self._starts[-1]:
            return self._end.source(part - self._starts[-1])
        chapter, within = self._find(part)
        return chapter.source(within)

    def location(self, part: int) -> Location | None:
        return None

    def _add_chapters(
        self, known: int, end: MarkdownSheet | None, *, is_growing: bool
    ) -> MarkdownSheet | None:
        """Gives back `end`, the sheet of what was known, if no chapter has taken that over."""
        from agentrepl.view.text.markdown.long_table import LongTable

        source, frame = self._source, self._frame
        found = spans(source, self._end_offset, known, CHAPTER_CHARACTERS, is_growing=is_growing)
        for start, stop, seems_table in found:
            text = source[start:stop]
            table = LongTable(text, frame, is_last=stop == len(source)) if seems_table else None
            if table and table.is_table:
                self._chapters.append(table)
            elif stop == len(source):
                break
            else:
                # What has been on screen keeps the numbers of its parts.
                count = None if end is not None else least_parts(text)
                self._chapters.append(_Chapter(text, frame, end, count))
            self._end_offset, end = stop, None
        return end

    def _leads_to(self, source: str, frame: Frame) -> bool:
        if 0 < self._end_offset == len(self._source) < len(source):
            return False  # its last chapter is a table that was taken to be complete
        return self._frame.look.glyphs is frame.look.glyphs and source.startswith(self._source)

    def _find(self, part: int) -> "tuple[_Chapter | LongTable, int]":
        part = range(self._starts[-1])[part]
        index = bisect_right(self._starts, part) - 1
        return self._chapters[index], part - self._starts[index]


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
