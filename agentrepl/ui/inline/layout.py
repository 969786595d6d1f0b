"""The inline layout: a REPL on the main screen, which gives way to the full one for browsing."""

from collections.abc import Mapping
from typing import Any

from prompt_toolkit.application import Application
from prompt_toolkit.formatted_text import FormattedText
from prompt_toolkit.layout import Layout
from prompt_toolkit.renderer import Renderer

from agentrepl.drawing.appearance import Appearance
from agentrepl.render.cells import line_width
from agentrepl.render.fragments import Line
from agentrepl.ui.footer.footer import Footer
from agentrepl.ui.inline.live_area import LiveArea, rewraps
from agentrepl.ui.inline.printing import Printer
from agentrepl.ui.input.focus import Scope
from agentrepl.ui.painting.canvas import Picture
from agentrepl.ui.painting.renderer import LineRenderer
from agentrepl.ui.parts import Labels, Parts
from agentrepl.ui.scrollback import as_text
from agentrepl.ui.welcome import heading, invitation

_FULL_SCREEN_SCOPES = (Scope.BROWSE, Scope.PANE, Scope.SIDE)
_SCROLLBAR_CELLS = 2  # left free here too, so that lines break as they do in the browser


class Inline:
    """What to print, and what to show beneath it."""

    def __init__(
        self, parts: Parts, labels: Labels, footer: Footer, appearance: Appearance
    ) -> None:
        self._parts = parts
        self._folder = labels.folder
        self._footer = footer
        self._glyphs = appearance.glyphs
        self._printer = Printer(parts, appearance)
        self._is_headed = False
        self._is_full = False

    def wants_full_screen(self) -> bool:
        """Call it once for each frame."""
        parts, was_full = self._parts, self._is_full
        is_scrolled = not (was_full or parts.viewport.is_following)
        if is_scrolled and parts.focus.current is Scope.PROMPT:  # by Page Up
            parts.browser.begin()
        self._is_full = any(map(parts.focus.is_open, _FULL_SCREEN_SCOPES))
        if was_full and not self._is_full:
            if parts.viewport.cursor and parts.focus.current is Scope.PROMPT:  # left by a paste
                parts.browser.end()
            parts.viewport.follow()
        return self._is_full

    def draw(self, width: int, height: int) -> tuple[list[Line], Picture]:
        cells, room = max(1, width - _SCROLLBAR_CELLS), self._footer.room(width, height)
        printed = [] if self._is_headed else heading(self._folder, width, self._glyphs)
        printed += self._printer.take(cells)
        self._is_headed = True
        # The browser opens on what the viewport holds, so that is kept up to date.
        self._parts.viewport.frame(cells, room)
        box, bottom = self._footer.dialog(width, height, room)
        above = self._live(cells, max(0, (bottom if box else room) - len(box)))
        if box:
            margin = ("", " " * min(2, (width - line_width(box[0])) // 2))
            above += [[margin, *line] for line in box]
        if box and bottom > room:
            status = self._footer.beneath([], width, height).lines[-1]
            return printed, Picture([*above, status][:height])
        return printed, self._footer.beneath(above, width, height)

    def rest(self, width: int) -> FormattedText:
        """All that is still unprinted, for after quitting."""
        return as_text(self._printer.take(max(1, width - _SCROLLBAR_CELLS), is_last=True))

    def _live(self, cells: int, most: int) -> list[Line]:
        if self._parts.transcript.items:
            lines = self._printer.live(most)
        else:
            lines = invitation(cells, self._glyphs)[:most]
        return [*lines, ()] if len(lines) < most else lines


class InlineRenderer(LineRenderer):
    """Paints the live area on the main screen, and the full layout on the alternate one."""

    def __init__(self, full: Renderer, inline: Inline, environment: Mapping[str, str]) -> None:
        super().__init__(full)
        self._inline = inline
        self._area = LiveArea(self.output, rewraps=rewraps(environment))
        self._is_on_main_screen = False

    def render(self, app: Application[Any], layout: Layout, is_done: bool = False) -> None:
        if self._inline.wants_full_screen():
            self._leave_main_screen()
            super().render(app, layout, is_done)
            return
        if not self._is_on_main_screen:
            self._is_on_main_screen = True
            self.reset()
            self.output.enable_bracketed_paste()
            self.output.reset_cursor_key_mode()
        size = self.output.get_size()
        self._area.paint(*self._inline.draw(size.columns, size.rows), self.style, app.color_depth)

    def erase(self, leave_alternate_screen: bool = True) -> None:
        if self.has_screen:
            super().erase(leave_alternate_screen)
        elif leave_alternate_screen:  # else it is a resize, which the next frame sees to
            self._leave_main_screen()
            self.reset()

    def clear(self) -> None:
        if self.has_screen:
            super().clear()
        else:
            Renderer.clear(self)

    def _leave_main_screen(self) -> None:
        if self._is_on_main_screen:
            self._is_on_main_screen = False
            self._area.erase()
            self.output.disable_bracketed_paste()
