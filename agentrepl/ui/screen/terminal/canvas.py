"""The canvas hands finished lines to the renderer, with no work for each cell."""

from collections.abc import Callable, Sequence

from prompt_toolkit.data_structures import Point
from prompt_toolkit.layout import Container, Dimension
from prompt_toolkit.layout.mouse_handlers import MouseHandlers
from prompt_toolkit.layout.screen import Screen, WritePosition

from agentrepl.core.frozen import frozen
from agentrepl.view.text.fragments import Line


@frozen
class Picture:
    """Holds the lines of a frame, or of a part of one, and the cursor's place among them."""

    lines: Sequence[Line]
    cursor: Point | None = None


class LineScreen(Screen):
    """Holds lines where prompt_toolkit's screen holds cells."""

    def __init__(self, height: int) -> None:
        super().__init__()
        self.lines: list[Line] = [()] * height
        self.cursor: Point | None = None


class Canvas(Container):
    """Shows what `draw(width, height)` returns, on whole lines of a `LineScreen`.

    `windows` hold the focus and are never drawn.
    """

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
        if not isinstance(screen, LineScreen):
            raise TypeError("A Canvas needs the LineRenderer.")
        top = write_position.ypos
        height = min(write_position.height, len(screen.lines) - top)
        picture = self._draw(write_position.width, height)
        screen.lines[top : top + height] = [*picture.lines, *[()] * height][:height]
        screen.cursor = picture.cursor and Point(picture.cursor.x, top + picture.cursor.y)
