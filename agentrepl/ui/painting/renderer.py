"""Paints the alternate screen by lines.

prompt_toolkit's own renderer compares cell by cell, and writes every line again after a scroll.
"""

from typing import Any

from prompt_toolkit.application import Application
from prompt_toolkit.data_structures import Size
from prompt_toolkit.layout import Layout
from prompt_toolkit.layout.screen import WritePosition
from prompt_toolkit.renderer import Renderer

from agentrepl.render.fragments import Line
from agentrepl.ui.painting.canvas import LineScreen
from agentrepl.ui.painting.repaint import repaint
from agentrepl.ui.painting.runs import Encoder, Runs


class LineRenderer(Renderer):
    """Takes the place of an application's `usual` one. The layout must draw with `Canvas`."""

    def __init__(self, usual: Renderer) -> None:
        self.has_screen = False
        self._has_mouse = False
        self._look: object = None
        self._encoder: Encoder | None = None
        self._lines: list[Line] = []
        self._shown: list[Runs] | None = None
        super().__init__(usual.style, usual.output, True, usual.mouse_support)

    def render(self, app: Application[Any], layout: Layout, is_done: bool = False) -> None:
        output, size = self.output, self.output.get_size()
        screen = LineScreen(size.rows)
        whole = WritePosition(0, 0, size.columns, size.rows)
        self._take_screen()
        layout.container.write_to_screen(screen, self.mouse_handlers, whole, "", False, None)
        screen.draw_all_floats()
        runs = self._encoded(app, size, screen.lines)
        old, cursor = self._shown, screen.cursor
        if old is None:
            output.reset_attributes()
            output.disable_autowrap()
            output.write_raw("\x1b[r")
        # Without synchronized output, the cursor would be seen on its way to the other lines.
        if not (old and cursor and old[: cursor.y] == runs[: cursor.y]):
            output.hide_cursor()
        output.write_raw(repaint(old, runs, size.columns, cursor))
        self._lines, self._shown = screen.lines, runs
        if cursor:
            output.show_cursor()
        output.flush()
        if is_done:
            self.reset()

    def erase(self, leave_alternate_screen: bool = True) -> None:
        """A resize stays on the alternate screen, where the next frame covers whatever is left."""
        self._shown = None
        if leave_alternate_screen:
            self.reset()

    def clear(self) -> None:
        """Ctrl-L: the next frame writes every line."""
        self._shown = None

    def reset(self, *arguments: Any, **options: Any) -> None:
        """Gives the terminal back."""
        output = self.output
        if self.has_screen:
            self.has_screen, self._shown = False, None
            output.write_raw("\x1b[H\x1b[J")  # for a terminal that has only the one screen
            output.enable_autowrap()
            output.quit_alternate_screen()
            if self._has_mouse:
                output.disable_mouse_support()
            output.disable_bracketed_paste()
        super().reset(*arguments, **options)

    def _take_screen(self) -> None:
        if not self.has_screen:
            self.has_screen, self._has_mouse = True, self.mouse_support()
            self.output.enter_alternate_screen()
            self.output.enable_bracketed_paste()
            self.output.reset_cursor_key_mode()
            if self._has_mouse:
                self.output.enable_mouse_support()

    def _encoded(self, app: Application[Any], size: Size, lines: list[Line]) -> list[Runs]:
        look = size, self.style.invalidation_hash(), app.color_depth
        if self._encoder is None or look != self._look:
            self._look, self._shown = look, None
            self._encoder = Encoder(size.columns, self.style, app.color_depth)
        encode = self._encoder.runs
        if self._shown is None:
            return [encode(tuple(line)) for line in lines]
        return [
            runs if line is before else encode(tuple(line))
            for line, before, runs in zip(lines, self._lines, self._shown, strict=True)
        ]
