"""The last lines of the terminal's main screen, which are drawn again while those above stay."""

from collections.abc import Mapping, Sequence

from prompt_toolkit.data_structures import Point
from prompt_toolkit.output import ColorDepth, Output
from prompt_toolkit.styles import Attrs, BaseStyle

from agentrepl.render.cells import cut, line_width
from agentrepl.render.fragments import Line
from agentrepl.ui.painting.canvas import Picture

_HOME = Point(0, 0)
# tmux and others copy the screen to the scrollback when it is erased from its very first cell.
_ERASE_FROM_LINE = "\r\x1b[K\x1b[C\x1b[J\r"


def rewraps(environment: Mapping[str, str]) -> bool:
    """Whether the terminal wraps its lines again when it narrows. Most do; a few cut them."""
    term = environment.get("TERM", "")
    is_xterm = "XTERM_VERSION" in environment and term.startswith("xterm")
    return not (is_xterm or term == "linux" or term.partition("-")[0] == "st")


class LiveArea:
    """Every move is relative to the cursor, so it never has to ask where on the screen it is."""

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
        """`printed` takes the area's first lines for good, and the picture goes beneath."""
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
        """The cursor is left where the area began."""
        if self._lines:
            self._output.cursor_up(self._rows_above_cursor())
            self._output.write_raw(_ERASE_FROM_LINE)
        self._lines, self._cursor = [], _HOME

    def _rows_above_cursor(self) -> int:
        """As the terminal has them now, which may be narrower than when they were drawn."""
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
