"""Text that is being typed, wrapped at words, with the place of its cursor."""

from collections.abc import Callable
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.data_structures import Point
from prompt_toolkit.document import Document

from agentrepl.records import frozen
from agentrepl.render.cells import clip, clusters, width
from agentrepl.render.clean import clean
from agentrepl.render.fragments import Line, plain
from agentrepl.ui.canvas import Picture
from agentrepl.ui.keys import Key

_REACH = 4096  # characters around the cursor that are wrapped, so that a huge paste stays quick
_TAB = "    "


Labels = Callable[[str], str]  # what a character stands for, if it is a chip


class _Cell(NamedTuple):
    offset: int
    text: str
    style: str = ""


class _Row(NamedTuple):
    start: int  # of its source line, from which the cells' offsets count
    cells: tuple[_Cell, ...]


@frozen(kw_only=True)
class Excerpt(Picture):
    has_more_above: bool
    has_more_below: bool


def draw_document(
    document: Document, cells: int, most_lines: int, labels: Labels | None = None
) -> Excerpt:
    """The lines around the cursor."""
    rows, cursor = _rows_around(document, cells, most_lines, labels)
    selected = range(*document.selection_range()) if document.selection else range(0)
    top = max(0, min(cursor.y - most_lines // 2, len(rows) - most_lines))
    lines: list[Line] = [
        [
            ("class:chosen" if start + cell.offset in selected else cell.style, cell.text)
            for cell in row
        ]
        for start, row in rows[top : top + most_lines]
    ]
    return Excerpt(
        lines,
        Point(cursor.x, cursor.y - top),
        has_more_above=top > 0,
        has_more_below=top + most_lines < len(rows),
    )


def step_line(
    document: Document, cells: int, step: int, column: int | None, labels: Labels | None = None
) -> tuple[int, int]:
    """The position one screen line up or down, and the column aimed at: the cursor's, if None."""
    rows, cursor = _rows_around(document, cells, 1, labels)
    column = cursor.x if column is None else column
    if not 0 <= cursor.y + step < len(rows):
        return document.cursor_position, column
    start, row = rows[cursor.y + step]
    ends = accumulate(width(cell.text) for cell in row)
    cell = next((cell for cell, end in zip(row, ends, strict=True) if end > column), row[-1])
    return start + cell.offset, column


def cluster_keys(buffer: Buffer) -> list[Key]:
    """prompt_toolkit's own go by code point, and so into the middle of a joined emoji."""

    def before() -> int:
        text = buffer.document.current_line_before_cursor[-_REACH:]
        return len([*clusters(text)][-1][0]) if text else 1

    def after() -> int:
        text = buffer.document.current_line_after_cursor[:_REACH]
        return len(next(iter(clusters(text)))[0]) if text else 1

    def move(by: int) -> None:
        buffer.cursor_position += by

    def key(name: str, presses: str, action: Callable[[], object]) -> Key:
        return Key(
            name, tuple(presses.split()), "", action, when=lambda: not buffer.selection_state
        )

    return [
        key("cursor_left", "left ctrl-b", lambda: move(-before())),
        key("cursor_right", "right ctrl-f", lambda: move(after())),
        key("delete_left", "backspace", lambda: buffer.delete_before_cursor(before())),
        key("delete_right", "delete", lambda: buffer.delete(after())),
    ]


def _rows_around(
    document: Document, cells: int, lines_after: int, labels: Labels | None
) -> tuple[list[_Row], Point]:
    text, position = document.text, document.cursor_position
    # Starting at a fixed step keeps the wrapping still while the cursor moves.
    start = max(0, (position // _REACH - 1) * _REACH)
    rows: list[_Row] = []
    cursor = Point(0, 0)
    for source in text[start : position + _REACH].split("\n"):
        for row in _wrapped(source, cells, labels):
            if start + row[0].offset <= position:
                before = "".join(cell.text for cell in row if start + cell.offset < position)
                cursor = Point(min(width(before), cells), len(rows))
            rows.append(_Row(start, row))
        start += len(source) + 1
        if start > position and len(rows) - cursor.y > lines_after:
            break
    return rows, cursor


@lru_cache(maxsize=1024)
def _wrapped(source: str, cells: int, labels: Labels | None) -> tuple[tuple[_Cell, ...], ...]:
    rows: list[list[_Cell]] = [[]]
    column = offset = 0
    for cluster, _ in clusters(source):
        text = _TAB if cluster == "\t" else clean(cluster).replace("\t", _TAB)
        if label := labels(cluster[0]) if labels else "":
            text = plain(clip([("", label)], cells, "]"))
        while column + width(text) > cells and rows[-1]:
            row = rows[-1]
            spaces = [index for index, cell in enumerate(row) if cell.text.isspace()]
            kept = spaces[-1] + 1 if spaces and not text.isspace() else len(row)
            rows[-1:] = [row[:kept], row[kept:]]
            column = sum(width(cell.text) for cell in rows[-1])
        rows[-1].append(_Cell(offset, text, "class:accent" if label else ""))
        column += width(text)
        offset += len(cluster)
    rows[-1].append(_Cell(offset, ""))
    return tuple(map(tuple, rows))
