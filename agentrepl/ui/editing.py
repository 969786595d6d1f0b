"""Text that is being typed, wrapped at words, with the place of its cursor."""

from functools import lru_cache
from typing import NamedTuple

from prompt_toolkit.data_structures import Point
from prompt_toolkit.document import Document

from agentrepl.render.cells import clusters, width
from agentrepl.render.clean import clean
from agentrepl.render.fragments import Line
from agentrepl.ui.canvas import Picture

_REACH = 4096  # characters around the cursor that are wrapped, so that a huge paste stays quick
_TAB = "    "


class _Cell(NamedTuple):
    offset: int
    text: str


def draw_document(document: Document, cells: int, most_lines: int) -> Picture:
    """The lines around the cursor."""
    text, position = document.text, document.cursor_position
    # Starting at a fixed step keeps the wrapping still while the cursor moves.
    start = max(0, (position // _REACH - 1) * _REACH)
    selected = range(*document.selection_range()) if document.selection else range(0)
    rows: list[tuple[int, tuple[_Cell, ...]]] = []
    cursor = Point(0, 0)
    for source in text[start : position + _REACH].split("\n"):
        for row in _wrapped(source, cells):
            if start + row[0].offset <= position:
                before = "".join(cell.text for cell in row if start + cell.offset < position)
                cursor = Point(min(width(before), cells), len(rows))
            rows.append((start, row))
        start += len(source) + 1
        if start > position and len(rows) - cursor.y > most_lines:
            break
    top = max(0, min(cursor.y - most_lines // 2, len(rows) - most_lines))
    lines: list[Line] = [
        [("class:chosen" if start + cell.offset in selected else "", cell.text) for cell in row]
        for start, row in rows[top : top + most_lines]
    ]
    return Picture(lines, Point(cursor.x, cursor.y - top))


@lru_cache(maxsize=1024)
def _wrapped(source: str, cells: int) -> tuple[tuple[_Cell, ...], ...]:
    rows: list[list[_Cell]] = [[]]
    column = offset = 0
    for cluster, _ in clusters(source):
        text = _TAB if cluster == "\t" else clean(cluster).replace("\t", _TAB)
        if column + width(text) > cells and rows[-1]:
            row = rows[-1]
            spaces = [index for index, cell in enumerate(row) if cell.text.isspace()]
            kept = spaces[-1] + 1 if spaces and not text.isspace() else len(row)
            rows[-1:] = [row[:kept], row[kept:]]
            column = sum(width(cell.text) for cell in rows[-1])
        rows[-1].append(_Cell(offset, text))
        column += width(text)
        offset += len(cluster)
    rows[-1].append(_Cell(offset, ""))
    return tuple(map(tuple, rows))
