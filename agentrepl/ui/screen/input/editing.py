"""This module wraps text that is being typed, and finds the place of its cursor."""

from collections.abc import Callable
from functools import lru_cache
from itertools import accumulate
from typing import NamedTuple

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.data_structures import Point
from prompt_toolkit.document import Document

from agentrepl.core.frozen import frozen
from agentrepl.core.text import clean
from agentrepl.ui.screen.input.keys import Key
from agentrepl.ui.screen.terminal.canvas import Picture
from agentrepl.view.text.cells import clip, clusters, is_narrow, width
from agentrepl.view.text.fragments import Line, plain

_REACH = 4096  # characters around the cursor that are wrapped, so that a huge paste stays quick
_TAB = "    "


ChipLabel = Callable[[str], str]  # what a character stands for, if it is a chip


class _Cell(NamedTuple):
    offset: int
    text: str
    style: str = ""


class _Row(NamedTuple):
    start: int  # from which the cells' offsets count
    cells: tuple[_Cell, ...]
    line: Line


@frozen(kw_only=True)
class Excerpt(Picture):
    has_more_above: bool
    has_more_below: bool


def draw_document(
    document: Document, cells: int, most_lines: int, chip_label: ChipLabel | None = None
) -> Excerpt:
    """Draw the lines around the cursor."""
    rows, cursor = _rows_around(document, cells, most_lines, chip_label)
    selected = range(*document.selection_range()) if document.selection else range(0)
    top = max(0, min(cursor.y - most_lines // 2, len(rows) - most_lines))
    lines = [
        _with_selection(row, selected) if selected else row.line
        for row in rows[top : top + most_lines]
    ]
    return Excerpt(
        lines,
        Point(cursor.x, cursor.y - top),
        has_more_above=top > 0,
        has_more_below=top + most_lines < len(rows),
    )


def step_line(
    document: Document,
    cells: int,
    step: int,
    column: int | None,
    chip_label: ChipLabel | None = None,
) -> tuple[int, int]:
    """Return the position one screen line up or down, and the column that was aimed at.

    If `column` is None, that is the cursor's.
    """
    rows, cursor = _rows_around(document, cells, 1, chip_label)
    column = cursor.x if column is None else column
    if not 0 <= cursor.y + step < len(rows):
        return document.cursor_position, column
    start, row, _ = rows[cursor.y + step]
    ends = accumulate(width(cell.text) for cell in row)
    cell = next((cell for cell, end in zip(row, ends, strict=True) if end > column), row[-1])
    return start + cell.offset, column


def cluster_keys(buffer: Buffer) -> list[Key]:
    """Return keys that move and delete by whole clusters.

    prompt_toolkit's own go by code point, and so into the middle of a joined emoji.
    """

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


def _with_selection(row: _Row, selected: range) -> Line:
    return [
        ("class:chosen" if row.start + cell.offset in selected else cell.style, cell.text)
        for cell in row.cells
    ]


def _rows_around(
    document: Document, cells: int, lines_after: int, chip_label: ChipLabel | None
) -> tuple[list[_Row], Point]:
    text, position = document.text, document.cursor_position
    # Starting at a fixed step keeps the wrapping still while the cursor moves.
    start = max(0, (position // _REACH - 1) * _REACH)
    rows: list[_Row] = []
    y = 0
    for source in text[start : position + _REACH].split("\n"):
        for row in _wrapped(source, cells, chip_label):
            if start + row.start + row.cells[0].offset <= position:
                y = len(rows)
            rows.append(_Row(start + row.start, row.cells, row.line))
        start += len(source) + 1
        if start > position and len(rows) - y > lines_after:
            break
    start, own, _ = rows[y]
    before = "".join([cell.text for cell in own if start + cell.offset < position])
    return rows, Point(min(width(before), cells), y)


@lru_cache(maxsize=1024)
def _wrapped(source: str, cells: int, chip_label: ChipLabel | None) -> list[_Row]:
    if source.isprintable() and is_narrow(source):
        return _wrapped_plainly(source, cells)
    return _wrapped_by_cluster(source, cells, chip_label)


def _wrapped_plainly(source: str, cells: int) -> list[_Row]:
    """Wrap text in which each character is a cell.

    Typing on a long line then makes just its last row again.
    """
    rows, start = [], 0
    while len(source) - start > cells:
        stop = start + cells
        if source[stop] != " ":
            stop = source.rfind(" ", start, stop) + 1 or stop
        rows.append(_Row(start, _cells_of(source[start:stop]), [("", source[start:stop])]))
        start = stop
    rest = source[start:]
    return [*rows, _Row(start, (*_cells_of(rest), _Cell(len(rest), "")), [("", rest)])]


@lru_cache(maxsize=128)
def _cells_of(text: str) -> tuple[_Cell, ...]:
    return tuple(map(_Cell, range(len(text)), text))


def _wrapped_by_cluster(source: str, cells: int, chip_label: ChipLabel | None) -> list[_Row]:
    rows: list[list[_Cell]] = [[]]
    column = offset = 0
    for cluster, _ in clusters(source):
        text = _TAB if cluster == "\t" else clean(cluster).replace("\t", _TAB)
        if label := chip_label(cluster[0]) if chip_label else "":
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
    return [_Row(0, tuple(row), [(cell.style, cell.text) for cell in row]) for row in rows]


def with_line_feeds(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")
