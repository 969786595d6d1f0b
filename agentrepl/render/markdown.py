"""The sheet for markdown, which can grow at a cost that does not depend on its length."""

from bisect import bisect_right

from agentrepl.render.blocks import Code, Location
from agentrepl.render.cells import cut, line_width
from agentrepl.render.fragments import Line, restyle
from agentrepl.render.frame import LEAST_TEXT_CELLS, Frame
from agentrepl.render.highlight import Highlighted
from agentrepl.render.markdown_inline import inline, inline_lines
from agentrepl.render.markdown_rows import (
    EMPTY,
    Document,
    Kind,
    Row,
    block_tokens,
    extend,
    fence_language,
)
from agentrepl.render.markdown_table import table_lines
from agentrepl.render.parts import Spread, piece_count
from agentrepl.render.sheet import Sheet


def code_blocks(source: str) -> list[Code]:
    """The fenced and indented code of a message, nested blocks included."""
    return [
        Code(token.content.removesuffix("\n"), fence_language(token))
        for token in block_tokens(source)
        if token.type in ("fence", "code_block")
    ]


class MarkdownSheet:
    def __init__(self, source: str, frame: Frame, previous: Sheet | None = None) -> None:
        self._frame = frame
        earlier = EMPTY
        self._long: list[tuple[int, int]] = []
        measured = 0
        if isinstance(previous, MarkdownSheet) and previous._leads_to(source, frame):
            earlier = previous._document
            if previous._frame.part_size == frame.part_size:
                measured = earlier.checkpoint.rows
                self._long = [entry for entry in previous._long if entry[0] < measured]
        self._document: Document = extend(earlier, source, frame.look.glyphs)
        self._rows = rows = self._document.rows
        if size := frame.part_size:
            self._long += [
                (index, piece_count(len(row.text), size))
                for index, row in enumerate(rows[measured:], measured)
                if len(row.text) > size
            ]
        indexes = range(len(rows))
        self._first = next((index for index in indexes if not rows[index].is_blank), 0)
        self._stop = next((index + 1 for index in indexes[::-1] if not rows[index].is_blank), 0)
        shown = range(self._first, self._stop)
        long = [(row - self._first, count) for row, count in self._long if row in shown]
        self._spread = Spread(len(shown), long)
        self._fences: dict[int, Highlighted] = {}
        self._last_drawn: tuple[int, list[Line]] = (-1, [])

    def _leads_to(self, source: str, frame: Frame) -> bool:
        same_glyphs = self._frame.look.glyphs is frame.look.glyphs
        return same_glyphs and source.startswith(self._document.source)

    def __len__(self) -> int:
        return len(self._spread)

    def lines(self, part: int) -> list[Line]:
        row, piece, count = self._spread.locate(part)
        # A long row is wrapped whole and shared out, so that no seam shows.
        if self._last_drawn[0] != row:
            self._last_drawn = row, self._draw(self._first + row)
        lines = self._last_drawn[1]
        return lines[len(lines) * piece // count : len(lines) * (piece + 1) // count] or [[]]

    def source(self, part: int) -> str:
        row, piece, count = self._spread.locate(part)
        index, source = self._first + row, self._document.source
        start = self._rows[index].start if row else 0
        stop = self._rows[index + 1].start if index + 1 < self._stop else len(source)
        length = stop - start
        return source[start + length * piece // count : start + length * (piece + 1) // count]

    def location(self, part: int) -> Location | None:
        return None

    def _draw(self, index: int) -> list[Line]:
        row, cells = self._rows[index], self._frame.cells
        margin, hang = row.margin, row.hang
        wanted = line_width(hang)
        allowed = min(wanted, max(0, cells - max(LEAST_TEXT_CELLS, cells // 3)))
        if allowed < wanted:
            margin, hang = (cut(each, wanted - allowed, wanted) for each in (margin, hang))
        first, *others = self._content(index, row, self._frame.inset(allowed))
        return [[*margin, *first], *([*hang, *other] for other in others)]

    def _content(self, index: int, row: Row, frame: Frame) -> list[Line]:
        within = index - row.block
        match row.kind:
            case Kind.GAP:
                return [[]]
            case Kind.RULE:
                return [[("class:muted", frame.look.glyphs.rule * frame.cells)]]
            case Kind.CODE:
                return frame.fit(self._fence(row).line(within, row.text))
            case Kind.TABLE:
                columns = self._rows[self._block_end(row) - 1].columns
                return table_lines(columns, row.text.split("\n"), within, frame)
            case Kind.PROSE:
                together = inline_lines(row.context) if row.context else ()
                is_aligned = len(together) == row.context.count("\n") + 1
                line = together[within] if is_aligned else inline(row.text)
                return frame.fit(restyle(line, row.style) if row.style else line, words=True)

    def _block_end(self, row: Row) -> int:
        return bisect_right(self._rows, row.block, key=lambda each: each.block)

    def _fence(self, row: Row) -> Highlighted:
        if row.block not in self._fences:
            rows, first, end = self._rows, row.block, self._block_end(row)

            def read(start: int, stop: int) -> list[str]:
                return [each.text for each in rows[first + start : min(first + stop, end)]]

            self._fences[first] = Highlighted(self._frame.look.highlighter, read, row.context)
        return self._fences[row.block]
