"""Long markdown that arrives at once, cut into chapters that are parsed when they are looked at."""

import re
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, pairwise

from agentrepl.render.blocks import Location, Markdown
from agentrepl.render.fragments import Line
from agentrepl.render.frame import Frame
from agentrepl.render.markdown.sheet import MarkdownSheet
from agentrepl.render.sheet import Sheet

CHAPTER_CHARACTERS = 4000
_LONG_LINES = 1000  # are quick to parse, and too tall to be a part each
# These patterns are compiled on first use, which keeps them out of the start-up time.
_LETTER = r"[^\W\d_]"
# Outside a fence, a line that is shown and that nothing above it can change.
_FRESH_START = (
    rf"\n(?:\r?\n(?=(?:#+ |[-*] |\d+\. |> )?[*`]{{0,2}}{_LETTER})|(?=[-*] [*`]{{0,2}}{_LETTER}))"
    r"(?![^\n|]*\|[^\n]*\n[\s>]*[-:|][-:| \t\r]*(?:\n|\Z))"
)
_FENCE = r"\n( {0,3})(`{3,}+(?![^\n`]*`)|~{3,}+)([^\n]*)"
_SURELY_SHOWN = rf"(?m)^[^\n`~]*?(?:`(?!``)[^\n`~]*?)?{_LETTER}"
# It stands for the next chapter, so that a gap before that is drawn.
_SEQUEL = "- x"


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

    def share(self, part: int) -> tuple[MarkdownSheet, range]:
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
        self._chapters: list[_Chapter] = []
        self._end_offset = known = 0
        end: MarkdownSheet | None = None
        if isinstance(previous, ChapteredSheet) and previous._leads_to(source, frame):
            self._chapters = list(previous._chapters)
            if previous._frame != frame:
                self._chapters = [chapter.within(frame) for chapter in self._chapters]
            self._end_offset, known, end = (
                previous._end_offset,
                len(previous._source),
                previous._end,
            )
        elif previous is not None:
            known = len(source)  # it was revised, and a reader holds a place in it by its part
        if len(source) - known > 2 * CHAPTER_CHARACTERS:
            for start, stop in pairwise(_cuts(source, self._end_offset, known)):
                text = source[start:stop]
                # What has been on screen keeps the numbers of its parts.
                count = None if end is not None else _least_parts(text)
                self._chapters.append(_Chapter(text, frame, end, count))
                self._end_offset, end = stop, None
        self._starts = [0, *accumulate([chapter.count for chapter in self._chapters])]
        self._end: MarkdownSheet = MarkdownSheet(
            source[self._end_offset :], frame, end, is_growing=block.is_growing
        )

    def __len__(self) -> int:
        return self._starts[-1] + len(self._end)

    def lines(self, part: int) -> list[Line]:
        if part >= self._starts[-1]:
            return self._end.lines(part - self._starts[-1])
        sheet, parts = self._share(part)
        return [line for each in parts for line in sheet.lines(each)] or [[]]

    def source(self, part: int) -> str:
        if part >= self._starts[-1]:
            return self._end.source(part - self._starts[-1])
        sheet, parts = self._share(part)
        return "".join(map(sheet.source, parts))

    def location(self, part: int) -> Location | None:
        return None

    def _leads_to(self, source: str, frame: Frame) -> bool:
        return self._frame.look.glyphs is frame.look.glyphs and source.startswith(self._source)

    def _share(self, part: int) -> tuple[MarkdownSheet, range]:
        part = range(self._starts[-1])[part]
        index = bisect_right(self._starts, part) - 1
        return self._chapters[index].share(part - self._starts[index])


def _least_parts(text: str) -> int | None:
    """None for text that has to be parsed to be counted."""
    count = len(re.findall(_SURELY_SHOWN, text))
    return count if count * _LONG_LINES > len(text) else None


def _cuts(source: str, start: int, known: int) -> Iterator[int]:
    """`start`, and offsets past `known` from which the rest reads the same by itself."""
    yield start
    # A chapter has to show something, or its source would belong to no part.
    shown = re.compile(_SURELY_SHOWN).search(source, start)
    earliest = max(known, shown.end() if shown else len(source)) + CHAPTER_CHARACTERS
    latest = source.rfind("\n", 0, max(0, source.rfind("\n")))  # the last lines may yet change
    for first, stop in _outside_fences(source, start):
        while (earliest := max(first - 1, earliest)) < stop:
            found = re.compile(_FRESH_START).search(source, earliest)
            if found is None or found.end() > latest:
                return
            if found.end() > stop:
                earliest = found.start()
                break
            yield found.end()
            earliest = found.end() + CHAPTER_CHARACTERS


def _outside_fences(source: str, start: int) -> Iterator[tuple[int, int]]:
    """Spans that are in no fence. It gives up where only the parser could tell."""
    text = f"\n{source}"  # so a match of a line starts at that line's offset in the source
    while opening := re.compile(_FENCE).search(text, start):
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
