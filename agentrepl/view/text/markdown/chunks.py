"""This module cuts long markdown that arrives at once into chunks, each parsed when it is shown."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from heapq import nlargest
from itertools import accumulate, islice, pairwise, zip_longest

from agentrepl.core.regex import lazy_regex
from agentrepl.view.text.blocks import Location, Markdown
from agentrepl.view.text.fragments import Line
from agentrepl.view.text.markdown.document import EMPTY, MarkdownRow, RowKind, extend
from agentrepl.view.text.markdown.sheet import MarkdownSheet
from agentrepl.view.text.markdown.table import Columns, table_lines
from agentrepl.view.text.sheet import LayoutOptions, Sheet

CHUNK_CHARACTERS = 4000
# It stands for the next chunk, so that a gap before that is drawn.
_NEXT_CHUNK = "- x"
_LONG_LINE_CHARACTERS = 1000  # such lines are quick to parse, and too tall to be a part each
_LONG_LIST_CHARACTERS = 4000
_LONG_TABLE_ROWS = 100
# A letter, or a number that is no item's marker.
_WORD = r"(?:[^\W\d_]|(?<!\d)\d++(?![.)](?!\S)))"
_ITEM_TEXT = rf"(?:[^\w\n`~]|[`~](?![`~]{{2}})){{0,12}}+{_WORD}"
_NOT_A_TABLE_HEADER = r"(?![^\n|]*\|[^\n]*\n[\s>]*[-:|][-:| \t\r]*(?:\n|\Z))"
# Outside a fence, a line that is shown and that nothing above it can change.
_SAFE_CUT = lazy_regex(
    rf"\n(?:\r?\n(?=(?:#+ |[-*] |\d{{1,9}}\. |> )?[*`]{{0,2}}{_WORD})|(?=[-*+] {_ITEM_TEXT}))"
    + _NOT_A_TABLE_HEADER
)
# It could be a line of a paragraph, since only an item numbered 1 ends one.
_NUMBERED_ITEM = lazy_regex(rf"\n(?=\d{{1,9}}[.)] {_ITEM_TEXT}){_NOT_A_TABLE_HEADER}")
_TABLE_ROW = lazy_regex(rf"(?:\||[*`]{{0,2}}{_WORD})[^\n]*+(?:\n|\Z)")
# From the end of its headings to that of the blank lines after it.
_LONG_TABLE = lazy_regex(
    rf"\n[-:|][-:| \t]*+\r?\n(?:{_TABLE_ROW.pattern}){{{_LONG_TABLE_ROWS},}}+"
    r"(?P<end>(?:[ \t]*\r?\n)++|\Z)?"  # optional, or each row of dashes would be tried in turn
)
_FENCE = lazy_regex(r"\n( {0,3})(`{3,}+(?![^\n`]*`)|~{3,}+)([^\n]*)")
_VISIBLE_TEXT = rf"[^\n`~]*?(?:(?:`(?!``)|~~(?!~))[^\n`~]*?)?{_WORD}"
_VISIBLE_LINE = lazy_regex(f"(?m)^{_VISIBLE_TEXT}")
_AFTER_TABLE = lazy_regex(rf"---|(?:```[^\n]*\n)?{_VISIBLE_TEXT}")
_MEASURED_CELLS = 5  # of each column
_MARKERS = str.maketrans("", "", "*`~")
_WIDE = lazy_regex("[\u231a-\u23ff\u2600-\u27bf\u2e80-\ud7ff\uff00-\uff60\U0001f000-\U0003ffff]+")


class ChunkedSheet:
    """Lays markdown out as lazy chunks and an end that is parsed at once.

    Text that comes bit by bit is all end.
    """

    def __init__(
        self, block: Markdown, options: LayoutOptions, previous: Sheet | None = None
    ) -> None:
        source = self._source = block.source
        self._options = options
        self._chunks: list[_Chunk | LongTable] = []
        self._end_offset = known = 0
        end: MarkdownSheet | None = None
        if isinstance(previous, ChunkedSheet) and previous._leads_to(source, options):
            self._chunks = list(previous._chunks)
            if previous._options != options:
                self._chunks = [chunk.within(options) for chunk in self._chunks]
            self._end_offset, known = previous._end_offset, len(previous._source)
            end = previous._end
        elif previous is not None:
            known = len(source)  # it was revised, and a reader holds a place in it by its part
        if len(source) - known > 2 * CHUNK_CHARACTERS:
            end = self._add_chunks(known, end, is_growing=block.is_growing)
        self._starts = [0, *accumulate([chunk.count for chunk in self._chunks])]
        self._end: MarkdownSheet = MarkdownSheet(
            source[self._end_offset :], options, end, is_growing=block.is_growing
        )

    def __len__(self) -> int:
        return self._starts[-1] + len(self._end)

    def lines(self, part: int) -> list[Line]:
        if part >= self._starts[-1]:
            return self._end.lines(part - self._starts[-1])
        chunk, within = self._find(part)
        return chunk.lines(within)

    def source(self, part: int) -> str:
        if part >= self._starts[-1]:
            return self._end.source(part - self._starts[-1])
        chunk, within = self._find(part)
        return chunk.source(within)

    def location(self, part: int) -> Location | None:
        return None

    def _add_chunks(
        self, known: int, end: MarkdownSheet | None, *, is_growing: bool
    ) -> MarkdownSheet | None:
        """Cut the new text into chunks, and return `end` unless a chunk has taken it over.

        `end` is the sheet of the text that was known before.
        """

        source, options = self._source, self._options
        found = chunk_spans(
            source, self._end_offset, known, CHUNK_CHARACTERS, is_growing=is_growing
        )
        for start, stop, seems_table in found:
            text = source[start:stop]
            table = LongTable(text, options, is_last=stop == len(source)) if seems_table else None
            if table and table.is_table:
                self._chunks.append(table)
            elif stop == len(source):
                break
            else:
                # What has been on screen keeps the numbers of its parts.
                count = None if end is not None else least_parts(text)
                self._chunks.append(_Chunk(text, options, end, count))
            self._end_offset, end = stop, None
        return end

    def _leads_to(self, source: str, options: LayoutOptions) -> bool:
        if 0 < self._end_offset == len(self._source) < len(source):
            return False  # its last chunk is a table that was taken to be complete
        return self._options.look.glyphs is options.look.glyphs and source.startswith(self._source)

    def _find(self, part: int) -> "tuple[_Chunk | LongTable, int]":
        part = range(self._starts[-1])[part]
        index = bisect_right(self._starts, part) - 1
        return self._chunks[index], part - self._starts[index]


class _Chunk:
    """Holds a stretch of markdown that is parsed on first use.

    Its parts are counted without parsing, so never too many, and its rows are shared out among
    them.
    """

    def __init__(
        self,
        text: str,
        options: LayoutOptions,
        parsed: MarkdownSheet | None,
        count: int | None = None,
    ) -> None:
        self._text, self._options, self._earlier = text, options, parsed
        self._sheet: MarkdownSheet | None = None
        self._estimate = count
        self.count = len(self._parsed()) - 1 if count is None else count

    def within(self, options: LayoutOptions) -> "_Chunk":
        if options == self._options:
            return self
        return _Chunk(self._text, options, self._sheet or self._earlier, self._estimate)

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
            self._sheet = MarkdownSheet(self._text + _NEXT_CHUNK, self._options, self._earlier)
        return self._sheet


class LongTable:
    """Serves as the chunk for a table of many rows, each parsed when it is looked at.

    A cell that is wider than those which look the widest is wrapped.
    """

    def __init__(self, text: str, options: LayoutOptions, *, is_last: bool) -> None:
        self._text, self._options, self._is_last = text, options, is_last
        table = text.strip(" \t\r\n")
        start = text.index(table[0])
        self._rows = table.split("\n")
        self._before, self._after = text[:start], text[start + len(table) :]
        self._columns: Columns = ()
        self.count = len(self._rows) + (not is_last)  # with the gap after it

    @property
    def is_table(self) -> bool:
        """Ask the parser whether the first two lines agree, since nothing else can tell."""
        return bool(self._parsed([]))

    def within(self, options: LayoutOptions) -> "LongTable":
        table = LongTable(self._text, options, is_last=self._is_last)
        table._columns = self._columns
        return table

    def lines(self, part: int) -> list[Line]:
        if part == len(self._rows):
            return [[]]
        self._columns = self._columns or self._parsed(self._widest())[-1].columns
        row = self._parsed(self._rows[part : part + 1] * (part > 1))[min(part, 2)]
        return table_lines(self._columns, row.text.split("\n"), part, self._options)

    def source(self, part: int) -> str:
        if part == len(self._rows):
            return self._after.partition("\n")[2]
        end = "\n"
        if part == len(self._rows) - 1:
            end = self._after if self._is_last else "".join(self._after.partition("\n")[:2])
        return self._before * (part == 0) + self._rows[part] + end

    def _parsed(self, body: list[str]) -> list[MarkdownRow]:
        document = extend(EMPTY, "\n".join([*self._rows[:2], *body, ""]), self._options.look.glyphs)
        rows = (document[index] for index in range(len(document)))
        return [row for row in rows if row.kind is RowKind.TABLE]

    def _widest(self) -> list[str]:
        """Return the rows whose cells look the widest, since parsing all would take too long."""
        rows = self._rows[2:]
        sketch = _WIDE.sub(lambda wide: wide[0] * 2, "\n".join(rows)).translate(_MARKERS)
        cells = [row.removeprefix("|").split("|") for row in sketch.split("\n")]
        chosen: set[int] = set()
        for column in islice(zip_longest(*cells, fillvalue=""), self._rows[1].count("|") + 1):
            lengths = list(map(len, map(str.strip, column)))
            chosen.update(nlargest(_MEASURED_CELLS, range(len(rows)), key=lengths.__getitem__))
        return [rows[index] for index in chosen]


def least_parts(text: str) -> int | None:
    """Return a lower bound on the text's parts, or None if it has to be parsed to be counted."""
    count = len(_VISIBLE_LINE.findall(text))
    return count if count * _LONG_LINE_CHARACTERS > len(text) else None


def chunk_spans(
    source: str, start: int, known: int, characters: int, *, is_growing: bool
) -> Iterator[tuple[int, int, bool]]:
    """Yield the chunks from `start` on that end past `known`, and whether each seems a table."""
    for first, stop in _long_tables(source, start):
        if not source[start:first].strip("\r\n"):
            first = start
        is_whole = _AFTER_TABLE.match(source, stop) or (stop == len(source) and not is_growing)
        is_apart = first == start or _VISIBLE_LINE.search(source, start, first)
        if first >= known and is_whole and is_apart:
            edges = dict.fromkeys([*_cuts(source[:first], start, known, characters), first])
            yield from ((*each, False) for each in pairwise(edges))
            yield first, stop, True
            start = known = stop
    yield from ((*each, False) for each in pairwise(_cuts(source, start, known, characters)))


def _long_tables(source: str, start: int) -> Iterator[tuple[int, int]]:
    """Yield the span of each long table, with the blank lines after it.

    The fences are looked for only if there is such a table.
    """
    if _LONG_TABLE.search(source, start):
        for first, stop in _outside_fences(source, start):
            for table in _LONG_TABLE.finditer(source, first, stop):
                headings = source.rfind("\n", 0, table.start()) + 1
                has_headings = headings >= first and _TABLE_ROW.match(source, headings)
                if has_headings and table["end"] is not None:
                    yield headings, table.end()


def _cuts(source: str, start: int, known: int, characters: int) -> Iterator[int]:
    """Yield `start`, and offsets past `known` from which the rest reads the same by itself."""
    yield start
    # A chunk has to show something, or its source would belong to no part.
    shown = _VISIBLE_LINE.search(source, start)
    earliest = max(known, shown.end() if shown else len(source)) + characters
    latest = source.rfind("\n", 0, max(0, source.rfind("\n")))  # the last lines may yet change
    fresh = _SAFE_CUT.search(source, earliest)
    for first, stop in _outside_fences(source, start):
        while (earliest := max(first - 1, earliest)) < stop:
            if fresh and fresh.start() < earliest:
                fresh = _SAFE_CUT.search(source, earliest)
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
    """Yield the spans that are in no fence, giving up where only the parser could tell."""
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
