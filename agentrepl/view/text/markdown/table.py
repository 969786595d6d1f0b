"""This module draws a table as columns where they fit, else as a labelled line for each cell."""

from collections.abc import Sequence
from functools import lru_cache

from attrs import evolve

from agentrepl.core.frozen import frozen
from agentrepl.view.text.cells import clip, line_width, width
from agentrepl.view.text.clean import clean_line
from agentrepl.view.text.fragments import Fragment, Line, plain, restyle
from agentrepl.view.text.markdown.inline import inline_lines
from agentrepl.view.text.sheet import LayoutOptions

_GAP = 2
# A column may be made narrow enough to break words longer than this.
_LONGEST_WHOLE_WORD = 14


@frozen
class Column:
    heading: str
    alignment: str
    widest: int = 1
    narrowest: int = 1


Columns = tuple[Column, ...]


def widen(columns: Columns, cells: Sequence[str]) -> Columns:
    """Return the columns with room for one more row."""
    widened = []
    for column, cell in zip(columns, cells, strict=True):
        texts = [plain(clean_line(line)) for line in _cell_lines(cell)]
        widest = max(map(width, texts))
        word = min(_LONGEST_WHOLE_WORD, max(map(width, " ".join(texts).split(" "))))
        if widest > column.widest or word > column.narrowest:
            widest, word = max(widest, column.widest), max(word, column.narrowest)
            column = evolve(column, widest=widest, narrowest=word)
        widened.append(column)
    return tuple(widened)


def _cell_lines(cell: str) -> Sequence[Line]:
    return inline_lines(cell, is_cell=True)


def _label(heading: str) -> str:
    return " ".join(map(plain, _cell_lines(heading)))


@lru_cache(maxsize=32)
def _fit_columns(columns: Columns, cells: int) -> Sequence[int] | None:
    """Return each column's width, or None if they cannot fit. The widest give way first."""
    room = cells - _GAP * (len(columns) - 1)
    if sum(column.narrowest for column in columns) > room:
        return None
    widths = [column.narrowest for column in columns]
    for _ in range(room - sum(widths)):
        wanting = [index for index, column in enumerate(columns) if widths[index] < column.widest]
        if not wanting:
            break
        widths[min(wanting, key=widths.__getitem__)] += 1
    return widths


def table_lines(
    columns: Columns, cells: Sequence[str], row: int, options: LayoutOptions
) -> list[Line]:
    """Draw one row of a table. Row 0 is the headings, and row 1 the rule under them."""
    natural = [column.widest for column in columns]
    widths = _fit_columns(columns, options.cells) if options.wraps else natural
    if widths is None:
        return _labelled(columns, cells, row, options)
    if row == 1:
        rules = (options.look.glyphs.rule * min(each, options.cells + 1) for each in widths)
        lines: list[Line] = [[("class:muted", (" " * _GAP).join(rules))]]
    else:
        contents = [
            [line if row else restyle(line, "class:strong") for line in _cell_lines(cell)]
            for cell in cells
        ]
        lines = _side_by_side(columns, widths, contents, options)
    if not options.wraps:
        return [clip(line, options.cells, options.look.glyphs.ellipsis) for line in lines]
    # Rows of several lines would run together.
    return [[], *lines] if row > 2 and widths != natural else lines


def _side_by_side(
    columns: Columns, widths: Sequence[int], contents: Sequence[list[Line]], options: LayoutOptions
) -> list[Line]:
    stacks = [
        [row for line in content for row in evolve(options, cells=cells).fit(line, words=True)]
        for cells, content in zip(widths, contents, strict=True)
    ]
    lines: list[Line] = []
    for index in range(max(map(len, stacks))):
        line: list[Fragment] = []
        owed = 0
        for column, cells, stack in zip(columns, widths, stacks, strict=True):
            content = stack[index] if index < len(stack) else []
            used = line_width(content)
            before = {"right": cells - used, "center": (cells - used) // 2}.get(column.alignment, 0)
            if used:
                line += [("", " " * (owed + before)), *content]
                owed = -before
            owed += cells - used + _GAP
        lines.append(line)
    return lines


def _labelled(
    columns: Columns, cells: Sequence[str], row: int, options: LayoutOptions
) -> list[Line]:
    glyphs = options.look.glyphs
    if row == 0:
        names = (_label(cell) for cell in cells if cell)
        return options.fit([("class:strong", f" {glyphs.dot} ".join(names))], words=True)
    if row == 1:
        return [[("class:muted", glyphs.rule * options.cells)]]
    lines: list[Line] = [[]] if row > 2 else []
    hang = 2 if options.cells > 16 else 0
    for column, cell in zip(columns, cells, strict=True):
        if cell:
            label, (start, *rest) = _label(column.heading), _cell_lines(cell)
            own = [[("class:muted", label and f"{label}: "), *start], *rest]
            first, *others = (r for line in own for r in options.inset(hang).fit(line, words=True))
            lines += [first, *([("", " " * hang), *other] for other in others)]
    return lines or [[]]
