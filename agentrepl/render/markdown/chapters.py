"""Long markdown that arrives at once, cut into chapters that are parsed when they are looked at."""

from bisect import bisect_right
from itertools import accumulate
from typing import TYPE_CHECKING

from agentrepl.render.blocks import Location, Markdown
from agentrepl.render.fragments import Line
from agentrepl.render.frame import Frame
from agentrepl.render.markdown.sheet import MarkdownSheet
from agentrepl.render.sheet import Sheet

if TYPE_CHECKING:
    from agentrepl.render.markdown.long_table import LongTable

CHAPTER_CHARACTERS = 4000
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
        from agentrepl.render.markdown.cuts import least_parts, spans
        from agentrepl.render.markdown.long_table import LongTable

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
