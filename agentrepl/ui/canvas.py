"""The container that copies finished lines into prompt_toolkit's screen.

The renderer compares the screen with the last one entry by entry, and steps over each entry's
width. So one entry holds a whole run of text, and a line costs a few comparisons instead of one
per cell. That is sound as long as every column of every line is covered by exactly one run.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import groupby

from prompt_toolkit.application import get_app
from prompt_toolkit.data_structures import Point
from prompt_toolkit.layout import Container, Dimension
from prompt_toolkit.layout.mouse_handlers import MouseHandlers
from prompt_toolkit.layout.screen import Char, Screen, WritePosition

from agentrepl.records import frozen
from agentrepl.render.cells import clusters, cut, is_narrow, pad, width
from agentrepl.render.fragments import Fragment, Line
from agentrepl.ui.terminal import Blank, Unsure

_UNSTYLED = " "  # the renderer takes an empty style for an unknown one, and resets each time
_LEAST_BLANK = 12  # cells; erasing takes about as many bytes
# The renderer erases whatever follows the last entry of a line, so one stands past the edge.
_EDGE = Char("|")


@frozen
class Picture:
    lines: Sequence[Line]
    cursor: Point | None = None


class Canvas(Container):
    """Shows what `draw(width, height)` returns. `windows` hold the focus and are never drawn."""

    def __init__(
        self, draw: Callable[[int, int], Picture], windows: Sequence[Container] = ()
    ) -> None:
        self._draw = draw
        self._windows = list(windows)

    def reset(self) -> None:
        pass

    def preferred_width(self, max_available_width: int) -> Dimension:
        return Dimension()

    def preferred_height(self, width: int, max_available_height: int) -> Dimension:
        return Dimension()

    def get_children(self) -> list[Container]:
        return self._windows

    def write_to_screen(
        self,
        screen: Screen,
        mouse_handlers: MouseHandlers,
        write_position: WritePosition,
        parent_style: str,
        erase_bg: bool,
        z_index: int | None,
    ) -> None:
        area = write_position
        picture = self._draw(area.width, area.height)
        for index in range(area.height):
            line = picture.lines[index] if index < len(picture.lines) else ()
            row, columns = screen.data_buffer[area.ypos + index], area.width
            if row:
                line, columns = _laid_over(row, line, area.xpos, area.width)
                row.clear()
            row.update(_runs(tuple(line), columns))
        screen.height = max(screen.height, area.ypos + area.height)
        screen.show_cursor = picture.cursor is not None
        if picture.cursor:
            point = Point(area.xpos + picture.cursor.x, area.ypos + picture.cursor.y)
            screen.set_cursor_position(get_app().layout.current_window, point)


def _laid_over(row: dict[int, Char], line: Line, left: int, cells: int) -> tuple[Line, int]:
    columns = max(row)
    beneath = [(run.style, str(run.char)) for run in row.values() if run is not _EDGE]
    middle = pad(cut(line, 0, cells), cells)
    return [*cut(beneath, 0, left), *middle, *cut(beneath, left + cells, columns)], columns


@lru_cache(maxsize=512)
def _runs(line: tuple[Fragment, ...], columns: int) -> dict[int, Char]:
    runs: dict[int, Char] = {}
    column = 0
    for style, fragments in groupby(pad(cut(line, 0, columns), columns), lambda each: each[0]):
        for text in _pieces("".join(text for _, text in fragments), is_styled=bool(style.strip())):
            run = runs[column] = Char(" ", style or _UNSTYLED)
            run.char, run.width = text, width(text)
            column += run.width
    runs[columns] = _EDGE
    return runs


def _pieces(text: str, is_styled: bool) -> list[str]:
    blank = "" if is_styled else text[len(text.rstrip(" ")) :]
    if len(blank) < _LEAST_BLANK:
        blank = ""
    text = text[: len(text) - len(blank)]
    pieces = [text]
    if not is_narrow(text):
        pieces = [""]
        for cluster, cells in clusters(text):
            if len(cluster) == 1:
                pieces[-1] += cluster
            else:
                unsure = Unsure(cluster)
                unsure.cells = cells
                pieces += [unsure, ""]
    return [piece for piece in [*pieces, Blank(blank)] if piece]
