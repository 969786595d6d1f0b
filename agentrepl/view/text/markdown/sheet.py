"""This module draws markdown's rows, in a sheet that grows at a cost independent of its length."""

from bisect import bisect_right

from agentrepl.view.text.blocks import Location
from agentrepl.view.text.cells import cut, line_width
from agentrepl.view.text.fragments import Line, restyle
from agentrepl.view.text.highlight import HighlightedCode
from agentrepl.view.text.markdown.document import (
    EMPTY,
    MarkdownDocument,
    MarkdownRow,
    RowKind,
    extend,
)
from agentrepl.view.text.markdown.inline import close_open_markup, inline, inline_lines
from agentrepl.view.text.markdown.table import table_lines
from agentrepl.view.text.sheet import LEAST_TEXT_CELLS, LayoutOptions, PartIndex, piece_count

_KEPT_ROWS = 400  # several screens


class MarkdownSheet:
    """Lays out markdown that is parsed at once.

    `previous` is a sheet with the same glyphs, whose source this one's starts with. Its work is
    reused.
    """

    def __init__(
        self,
        source: str,
        options: LayoutOptions,
        previous: "MarkdownSheet | None" = None,
        *,
        is_growing: bool = False,
    ) -> None:
        self._options = options
        earlier = previous._rows if previous is not None else EMPTY
        rows = extend(earlier, source, options.look.glyphs)
        self._rows: MarkdownDocument = rows
        self._long: list[tuple[int, int]] = []
        # Rows as they were last drawn, each with all that its lines depend on.
        self._drawn: dict[int, tuple[object, list[Line]]] = {}
        measured = 0
        if previous is not None and previous._options == options:
            measured, self._drawn = earlier.checkpoint.rows, previous._drawn
            self._long = previous._long[: bisect_right(previous._long, (measured, 0))]
        indexes = range(len(rows))
        if size := options.part_size:
            lengths = ((index, len(rows[index].text)) for index in indexes[measured:])
            self._long += [(row, piece_count(each, size)) for row, each in lengths if each > size]
        self._first = next((index for index in indexes if not rows[index].is_blank), 0)
        self._stop = next((index + 1 for index in indexes[::-1] if not rows[index].is_blank), 0)
        shown = range(self._first, self._stop)
        long = [(row - self._first, count) for row, count in self._long if row in shown]
        self._part_index = PartIndex(len(shown), long)
        self._ends: dict[int, int] = {}
        self._fences: dict[int, HighlightedCode] = {}
        is_open = is_growing and self._stop == len(rows) > 0 and not source.endswith("\n\n")
        self._open_row = rows[len(rows) - 1] if is_open else None

    def __len__(self) -> int:
        return len(self._part_index)

    def lines(self, part: int) -> list[Line]:
        row, piece, count = self._part_index.locate(part)
        # A long row is wrapped whole and shared out, so that no seam shows.
        lines = self._row_lines(self._first + row)
        return lines[len(lines) * piece // count : len(lines) * (piece + 1) // count] or [[]]

    def source(self, part: int) -> str:
        row, piece, count = self._part_index.locate(part)
        index, source = self._first + row, self._rows.source
        start = self._rows[index].start if row else 0
        stop = self._rows[index + 1].start if index + 1 < self._stop else len(source)
        length = stop - start
        return source[start + length * piece // count : start + length * (piece + 1) // count]

    def location(self, part: int) -> Location | None:
        return None

    def _row_lines(self, index: int) -> list[Line]:
        row = self._rows[index]
        within, line = index - row.block, None
        if self._open_row and self._open_row.block == row.block:
            row = _with_markup_closed(row, is_last=row is self._open_row)
        if row.kind is RowKind.CODE:
            line = self._fence(row).line(within, row.text)
        elif row.kind is RowKind.TABLE:
            row = row._replace(columns=self._rows[self._block_end(row) - 1].columns)
        inputs, lines = self._drawn.get(index, (None, []))
        if inputs != (row, line):
            if len(self._drawn) >= _KEPT_ROWS:
                self._drawn.clear()
            lines = self._draw(row, within, line or ())
            self._drawn[index] = (row, line), lines
        return lines

    def _draw(self, row: MarkdownRow, within: int, code: Line) -> list[Line]:
        cells = self._options.cells
        margin, hang = row.margin, row.hang
        wanted = line_width(hang)
        allowed = min(wanted, max(0, cells - max(LEAST_TEXT_CELLS, cells // 3)))
        if allowed < wanted:
            margin, hang = (cut(each, wanted - allowed, wanted) for each in (margin, hang))
        options = self._options.inset(allowed) if allowed else self._options
        first, *others = self._content(row, within, code, options)
        return [[*margin, *first], *([*hang, *other] for other in others)]

    def _content(
        self, row: MarkdownRow, within: int, code: Line, options: LayoutOptions
    ) -> list[Line]:
        match row.kind:
            case RowKind.GAP:
                return [[]]
            case RowKind.RULE:
                return [[("class:muted", options.look.glyphs.rule * options.cells)]]
            case RowKind.CODE:
                return options.fit(code)
            case RowKind.TABLE:
                return table_lines(row.columns, row.text.split("\n"), within, options)
            case RowKind.PROSE:
                together = inline_lines(row.context) if row.context else ()
                is_aligned = len(together) == row.context.count("\n") + 1
                line = together[within] if is_aligned else inline(row.text)
                return options.fit(restyle(line, row.style) if row.style else line, words=True)

    def _block_end(self, row: MarkdownRow) -> int:
        """Return the index just past the last row of the row's block."""
        if row.block not in self._ends:
            rows = self._rows
            end = bisect_right(rows, row.block, row.block, key=lambda each: each.block)
            self._ends[row.block] = end
        return self._ends[row.block]

    def _fence(self, row: MarkdownRow) -> HighlightedCode:
        if row.block not in self._fences:
            rows, first, end = self._rows, row.block, self._block_end(row)

            def read(start: int, stop: int) -> list[str]:
                return [rows[each].text for each in range(first + start, min(first + stop, end))]

            self._fences[first] = HighlightedCode(self._options.look.highlighter, read, row.context)
        return self._fences[row.block]


def _with_markup_closed(row: MarkdownRow, *, is_last: bool) -> MarkdownRow:
    """Close the open markup in a row of the block that is still arriving."""
    if row.kind is RowKind.PROSE:
        text = close_open_markup(row.text) if is_last else row.text
        return row._replace(text=text, context=close_open_markup(row.context))
    if row.kind is RowKind.TABLE and is_last:
        return row._replace(text="\n".join(map(close_open_markup, row.text.split("\n"))))
    return row
