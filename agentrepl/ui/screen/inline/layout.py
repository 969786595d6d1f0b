"""The inline layout is a REPL on the main screen, which gives way to the full one for browsing."""

from collections.abc import Mapping, Sequence
from typing import Any

from prompt_toolkit.application import Application
from prompt_toolkit.data_structures import Point
from prompt_toolkit.formatted_text import FormattedText
from prompt_toolkit.layout import Layout
from prompt_toolkit.output import ColorDepth, Output
from prompt_toolkit.renderer import Renderer
from prompt_toolkit.styles import Attrs, BaseStyle

from agentrepl.ui.screen.footer.footer import Footer
from agentrepl.ui.screen.inline.printer import Printer
from agentrepl.ui.screen.input.focus import Scope
from agentrepl.ui.screen.layout import heading, invitation
from agentrepl.ui.screen.scrollback import as_text
from agentrepl.ui.screen.tab import Tab
from agentrepl.ui.screen.terminal.canvas import Picture
from agentrepl.ui.screen.terminal.frame_scheduler import FrameScheduler
from agentrepl.ui.screen.terminal.renderer import LineRenderer
from agentrepl.view.rows.appearance import Appearance
from agentrepl.view.text.cells import cut, line_width
from agentrepl.view.text.fragments import Line

_HOME = Point(0, 0)
# tmux and others copy the screen to the scrollback when it is erased from its very first cell.
_ERASE_FROM_LINE = "\r\x1b[K\x1b[C\x1b[J\r"

_FULL_SCREEN_SCOPES = (Scope.BROWSE, Scope.PANE, Scope.SIDE)
_SCROLLBAR_CELLS = 2  # left free here too, so that lines break as they do in the browser


def rewraps(environment: Mapping[str, str]) -> bool:
    """Return whether the terminal wraps its lines again when it narrows.

    Most do; a few cut them.
    """
    term = environment.get("TERM", "")
    is_xterm = "XTERM_VERSION" in environment and term.startswith("xterm")
    return not (is_xterm or term == "linux" or term.partition("-")[0] == "st")


class LiveArea:
    """Repaints the lines beneath what has been printed.

    Every move is relative to the cursor, so it never has to ask where on the screen it is.
    """

    def __init__(self, output: Output, *, rewraps: bool) -> None:
        self._output = output
        self._rewraps = rewraps
        self._lines: list[Line] = []
        self._cursor = _HOME
        self._look: object = None
        self._attrs: dict[str, Attrs] = {}

    def paint(
        self, printed: Sequence[Line], picture: Picture, style: BaseStyle, depth: ColorDepth
    ) -> None:
        """Write `printed` over the area's first lines for good, and the picture beneath."""
        output, size = self._output, self._output.get_size()
        output.hide_cursor()
        if self._look != (look := (size, style.invalidation_hash())):
            self._look, self._attrs = look, {}
            self.erase()
        if not self._lines:
            # This wraps to a fresh line only if something was left on the cursor's.
            output.write(" " * size.columns)
        output.disable_autowrap()
        output.cursor_up(self._cursor.y)
        old, new = self._lines, [cut(line, 0, size.columns) for line in [*printed, *picture.lines]]
        for y, line in enumerate(new):
            output.write("\r\n" if y else "\r")
            if y >= len(old) or line != old[y]:
                self._write(line, style, depth)
        if len(old) > len(new):
            output.write_raw(f"\r\n{_ERASE_FROM_LINE}")
            output.cursor_up(1)
        # A hidden cursor waits at the top, where no rewrapping can put lines above it.
        self._lines, self._cursor = list(new[len(printed) :]), picture.cursor or _HOME
        output.write("\r")
        output.cursor_up(len(self._lines) - 1 - self._cursor.y)
        output.cursor_forward(self._cursor.x)
        output.enable_autowrap()
        if picture.cursor:
            output.show_cursor()

    def erase(self) -> None:
        """Erase the area, and leave the cursor where it began."""
        if self._lines:
            self._output.cursor_up(self._rows_above_cursor())
            self._output.write_raw(_ERASE_FROM_LINE)
        self._lines, self._cursor = [], _HOME

    def _rows_above_cursor(self) -> int:
        """Count the rows above the cursor as the terminal has them now.

        It may be narrower than when they were drawn.
        """
        if not self._rewraps:
            return self._cursor.y
        columns = self._output.get_size().columns
        *above, own = (max(1, line_width(line)) for line in self._lines[: self._cursor.y + 1])
        return (
            sum(-(-cells // columns) for cells in above) + min(self._cursor.x, own - 1) // columns
        )

    def _write(self, line: Line, style: BaseStyle, depth: ColorDepth) -> None:
        output = self._output
        output.erase_end_of_line()
        current = plain = self._attrs_of("", style)
        for name, text in line:
            if (attrs := self._attrs_of(name, style)) != current:
                output.set_attributes(current := attrs, depth)
            output.write(text)
        if current != plain:
            output.reset_attributes()

    def _attrs_of(self, name: str, style: BaseStyle) -> Attrs:
        if name not in self._attrs:
            self._attrs[name] = style.get_attrs_for_style_str(name)
        return self._attrs[name]


class Inline:
    """Decides what to print, and what to show beneath it."""

    def __init__(
        self,
        tab: Tab,
        footer: Footer,
        scheduler: FrameScheduler,
        appearance: Appearance,
        earlier: list[Line],
    ) -> None:
        self._tab = tab
        self._focus = tab.focus
        self._folder = tab.labels.folder
        self._footer = footer
        self._glyphs = appearance.glyphs
        self._printer = Printer(tab, scheduler, appearance)
        self._earlier = earlier  # left unprinted by the conversation before this one
        self._is_headed = False
        self._is_full = False

    def wants_full_screen(self) -> bool:
        """Return whether this frame needs the full layout. Call it once for each frame."""
        if self._focus.modal:
            return True
        tab, was_full = self._tab, self._is_full
        is_scrolled = not (was_full or tab.viewport.is_following)
        if is_scrolled and self._focus.current is Scope.PROMPT:  # by Page Up
            tab.browser.begin()
        self._is_full = any(map(self._focus.is_open, _FULL_SCREEN_SCOPES))
        if was_full and not self._is_full:
            if tab.viewport.cursor and self._focus.current is Scope.PROMPT:  # left by a paste
                tab.browser.end()
            tab.viewport.follow()
        return self._is_full

    def draw(self, width: int, height: int) -> tuple[list[Line], Picture]:
        cells, room = max(1, width - _SCROLLBAR_CELLS), self._footer.room(width, height)
        printed, self._earlier = self._earlier, []
        if not self._is_headed:
            printed += heading(self._folder, width, self._glyphs)
        printed += self._printer.take(cells)
        self._is_headed = True
        # The browser opens on what the viewport holds, so that is kept up to date.
        self._tab.viewport.frame(cells, room)
        box, bottom = self._footer.dialog(width, height, room)
        above = self._live(cells, max(0, (bottom if box else room) - len(box)))
        if box:
            margin = ("", " " * min(2, (width - line_width(box[0])) // 2))
            above += [[margin, *line] for line in box]
        if box and bottom > room:
            status = self._footer.beneath([], width, height).lines[-1]
            return printed, Picture([*above, status][:height])
        return printed, self._footer.beneath(above, width, height)

    def unprinted(self, width: int) -> list[Line]:
        """Return all that is still unprinted, for after quitting."""
        cells = max(1, width - _SCROLLBAR_CELLS)
        return [*self._earlier, *self._printer.take(cells, is_last=True)]

    def _live(self, cells: int, most: int) -> list[Line]:
        if self._tab.transcript.items:
            lines = self._printer.live(most)
        else:
            lines = invitation(cells, self._glyphs)[:most]
        return [*lines, ()] if len(lines) < most else lines


class InlineRenderer(LineRenderer):
    """Paints the live area on the main screen, and the full layout on the alternate one."""

    def __init__(
        self,
        full: Renderer,
        scheduler: FrameScheduler,
        appearance: Appearance,
        environment: Mapping[str, str],
    ) -> None:
        super().__init__(full)
        self._scheduler = scheduler
        self._appearance = appearance
        self._inline: Inline | None = None
        self._area = LiveArea(self.output, rewraps=rewraps(environment))
        self._is_on_main_screen = False

    def show(self, tab: Tab, footer: Footer) -> None:
        """Print this tab from now on, after all that the one before it left unprinted."""
        earlier = [*self._unprinted(self.output.get_size().columns), ()] if self._inline else []
        self._inline = Inline(tab, footer, self._scheduler, self._appearance, earlier)

    def rest(self, width: int) -> FormattedText:
        """Return all that is still unprinted, for after quitting."""
        return as_text(self._unprinted(width))

    def render(self, app: Application[Any], layout: Layout, is_done: bool = False) -> None:
        if self._inline is None or self._inline.wants_full_screen():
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

    def _unprinted(self, width: int) -> list[Line]:
        return self._inline.unprinted(width) if self._inline else []

    def _leave_main_screen(self) -> None:
        if self._is_on_main_screen:
            self._is_on_main_screen = False
            self._area.erase()
            self.output.disable_bracketed_paste()
