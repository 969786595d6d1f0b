"""The room that a block is laid out in, and how a raw line is fitted to it."""

from attrs import evolve, field

from agentrepl.records import frozen
from agentrepl.render.cells import clip, line_width
from agentrepl.render.clean import clean_line
from agentrepl.render.fragments import Line, plain, sliced
from agentrepl.render.glyphs import UNICODE, Glyphs
from agentrepl.render.highlight import Highlighter
from agentrepl.render.parts import PART_LINES
from agentrepl.render.wrap import wrap

# A margin gives way where it would leave less than this for the text.
LEAST_TEXT_CELLS = 8
_SPARE_CELLS = 24  # more than a cluster takes that was cut in two and is spelled out


@frozen
class Look:
    glyphs: Glyphs = UNICODE
    highlighter: Highlighter = field(factory=Highlighter)


@frozen
class Frame:
    cells: int
    look: Look
    wraps: bool
    strict: bool

    @property
    def part_size(self) -> int | None:
        """The most characters in a part. None where a line is one part however long."""
        return self.cells * PART_LINES if self.wraps else None

    @property
    def reach(self) -> int:
        """More characters than one screen line can show, escape sequences included."""
        return self.cells * 32 + 256

    def inset(self, margin: int) -> "Frame":
        return evolve(self, cells=self.cells - margin)

    def fit(self, line: Line, *, words: bool = False, tab_cells: int = 4) -> list[Line]:
        """A raw line, cleaned, and wrapped or clipped."""
        if self.wraps:
            line = clean_line(line, strict=self.strict, tab_cells=tab_cells)
            return wrap(line, self.cells, words=words, keep_spaces=self.strict)
        # Unless many of them have no width, few more characters than cells are enough.
        for reach in (self.cells + 2 * _SPARE_CELLS, self.reach):
            start = clean_line(sliced(line, 0, reach), strict=self.strict, tab_cells=tab_cells)
            if len(plain(line)) <= reach or line_width(start) > self.cells + _SPARE_CELLS:
                break
        return [clip(start, self.cells, self.look.glyphs.ellipsis)]
