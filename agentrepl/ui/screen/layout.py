"""The full-screen layout places a tab's transcript, pins, dialog and footer in each frame."""

import os
import textwrap
from collections.abc import Sequence
from itertools import zip_longest

from prompt_toolkit.data_structures import Point
from prompt_toolkit.layout import Float, FloatContainer

from agentrepl import __version__
from agentrepl.core.text import clean
from agentrepl.ui.screen.browsing.matches import Seen
from agentrepl.ui.screen.browsing.transcript_area import TranscriptArea
from agentrepl.ui.screen.footer.footer import Footer
from agentrepl.ui.screen.footer.status import draw_rule
from agentrepl.ui.screen.input.focus import Scope
from agentrepl.ui.screen.input.mouse import Drag
from agentrepl.ui.screen.tab import Tab
from agentrepl.ui.screen.tab_line import TabLine
from agentrepl.ui.screen.terminal.canvas import Canvas, Picture
from agentrepl.ui.screen.terminal.frame_scheduler import FrameScheduler
from agentrepl.view.text.cells import clip, clip_middle, pad
from agentrepl.view.text.clean import clean_line
from agentrepl.view.text.fragments import Line
from agentrepl.view.text.glyphs import Glyphs

_SIDE_BY_SIDE_CELLS = 100  # on a narrower screen the side pane goes beneath

_NAME_CHARACTERS = 60
_CANNOT_DRAW = "This tab cannot be drawn. Alt-1 to Alt-9 go to the others, and /close closes it."


def heading(folder: str, width: int, glyphs: Glyphs) -> list[Line]:
    """Return the lines that open a conversation: the version and the folder."""
    folder = clip_middle(" ".join(clean(folder).split("\n")), width - 3, glyphs.ellipsis)
    lines: list[Line] = [
        (),
        [("class:heading", "  agentrepl"), ("class:muted", f" {__version__}")],
        clean_line([("class:muted", f"  {folder}")]),
    ]
    return [clip(line, width, glyphs.ellipsis) for line in lines]


def invitation(width: int, glyphs: Glyphs) -> list[Line]:
    """Return the lines that ask for a first prompt."""
    return [(), clip([("", "  Say what you want done.")], width, glyphs.ellipsis)]


class Screen:
    """Draws one tab on the whole terminal, from the status line up to the tab line."""

    def __init__(
        self,
        tab: Tab,
        tab_line: TabLine,
        footer: Footer,
        scheduler: FrameScheduler,
        *,
        animates: bool,
    ) -> None:
        self.drag: Drag | None = None
        self.failure = ""  # an internal error, which the next frame shows in place of the tab
        self._tab = tab
        self._focus = focus = tab.focus
        self._dialog = tab.dialog
        self._pane = tab.pane
        self._tab_line = tab_line
        self._scheduler = scheduler
        self.footer = footer
        self._area = TranscriptArea(tab, focus, scheduler, animates=animates)
        self._side: tuple[range, range] | None = None  # its columns and lines
        self._glyphs = tab.pages.look.glyphs
        self._size = 0, 0
        self._top: list[Line] = []  # the tab line, as last drawn
        self._above: list[Line] = []  # what was last drawn above the footer
        self._shape: object = None  # and for what room
        self._box: list[Line] = []
        self._float = Float(Canvas(lambda _width, _height: Picture(self._box)), left=0, right=0)
        self.container = FloatContainer(Canvas(self._draw, focus.windows), [])

    @property
    def seen(self) -> Sequence[Seen | None]:
        """Return the lines of the transcript or the pane, as last drawn."""
        return self._pane.seen if self._focus.is_open(Scope.PANE) else self._area.seen

    def side_line(self, x: int, y: int) -> int | None:
        """Return the line of the side pane that a cell is in, if any."""
        columns, lines = self._side or (range(0), range(0))
        return y - lines.start if x in columns and y in lines else None

    def _draw(self, width: int, height: int) -> Picture:
        if self.failure:
            return self._draw_failure(width, height)
        tab, top = self._tab, self._tab_line.height
        height -= top
        if self._size != (width, height):
            self._size = width, height
            tab.viewport.resized()
        room = self.footer.room(width, height)
        covered = self._place_dialog(width, height, room)
        shape = width, top, room, covered, self._focus.current
        is_kept = self._scheduler.is_echo and shape == self._shape
        if not is_kept:
            self._top = self._tab_line.draw(width)
            lines = self._main(width, room, covered)
            self._shape, self._above = shape, [*lines, *[()] * (room - len(lines))]
        rest = self.footer.beneath(self._above, width, height, is_kept=is_kept)
        cursor = rest.cursor and Point(rest.cursor.x, rest.cursor.y + top)
        return Picture([*self._top, *rest.lines], cursor)

    def _draw_failure(self, width: int, height: int) -> Picture:
        """Draw the error and nothing else, since any other part may be what failed."""
        self._shape, self.container.floats = None, []
        lines = textwrap.wrap(clean(f"{_CANNOT_DRAW} {self.failure}"), max(1, width))
        said = [clip([("class:error", each)], width, self._glyphs.ellipsis) for each in lines]
        return Picture(said[:height])

    def _main(self, width: int, height: int, covered: int) -> list[Line]:
        tab = self._tab
        self._side = None
        dragged = self.drag.draw() if self.drag and self.drag.has_moved else None
        if self._focus.is_open(Scope.PANE):
            return (dragged or self._pane.draw(width, height))[:height]
        if not (tab.transcript.items or self._focus.has_prompt):
            return [(), [("class:muted", "  Nothing to show.")]][:height]
        if not tab.transcript.items:
            welcome = heading(tab.labels.folder, width, self._glyphs)
            return [*welcome, *invitation(width, self._glyphs)][:height]
        # What led up to a question stays in sight above it.
        if tab.viewport.is_following:
            height -= covered
        left, top = width, height
        if tab.side.items and width >= _SIDE_BY_SIDE_CELLS:
            left = width // 2
            self._side = range(left, width), range(height)
        elif tab.side.items:
            top = height // 2
            self._side = range(width), range(top + 1, height)
        lines = (dragged or self._area.draw(left, top))[:top]
        lines += [()] * (top - len(lines))
        if left < width:
            bar = ("class:rule", self._glyphs.bar)
            side = zip_longest(lines, tab.side.draw(width - left - 1, height), fillvalue=())
            return [[*pad(line, left), bar, *pinned] for line, pinned in side]
        if top < height:
            rule = draw_rule([("class:muted", "pinned")], [], width, self._glyphs)
            return [*lines, rule, *tab.side.draw(width, height - top - 1)][:height]
        return lines

    def _place_dialog(self, width: int, height: int, room: int) -> int:
        """Float the dialog above the footer, and return how many transcript lines it covers."""
        self._box, bottom = self.footer.dialog(width, height, room)
        box = self._dialog.box
        self.container.floats = [self._float] if self._box else []
        if not (self._box and box):
            return 0
        # It takes whole lines, because the stubs of words beside it would be noise.
        margin = ("", " " * ((width - box.width) // 2))
        self._box = [[margin, *line] for line in self._box]
        top = max(0, bottom - len(self._box))
        self._float.top, self._float.height = top + self._tab_line.height, len(self._box)
        return min(room, max(0, room - top + 1))


def title(folder: str, *, is_asking: bool, is_busy: bool) -> str:
    """Return the terminal's title: the folder's name, and what the conversation is doing."""
    state = "working" if is_busy else "waiting"
    if is_asking:
        state = "waiting for an answer"
    name = (os.path.basename(folder) or folder)[:_NAME_CHARACTERS]
    return f"{' '.join(clean(name).split())}: {state} - agentrepl"
