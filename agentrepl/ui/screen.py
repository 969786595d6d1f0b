"""Puts the parts on the screen, from the status line up."""

from collections.abc import Sequence
from itertools import zip_longest

from prompt_toolkit.data_structures import Point
from prompt_toolkit.layout import Float, FloatContainer

from agentrepl import __version__
from agentrepl.render.cells import clip, clip_middle, pad
from agentrepl.render.clean import clean, clean_line
from agentrepl.render.fragments import Line
from agentrepl.ui.bars import Bars
from agentrepl.ui.canvas import Canvas, Picture
from agentrepl.ui.drag import Drag
from agentrepl.ui.focus import Scope
from agentrepl.ui.keys import Table
from agentrepl.ui.matches import Seen
from agentrepl.ui.parts import Labels, Parts
from agentrepl.ui.prompt import draw_menu
from agentrepl.ui.status import draw_rule
from agentrepl.ui.transcript_area import TranscriptArea

_QUEUED_LINES = 3
_SHORT_SCREEN = 16  # lines; on a shorter one the dialog covers the prompt too
_SIDE_BY_SIDE_CELLS = 100  # on a narrower screen the side pane goes beneath


class Screen:
    def __init__(self, parts: Parts, labels: Labels, table: Table, *, animates: bool) -> None:
        self.drag: Drag | None = None
        self._parts = parts
        self._labels = labels
        self._bars = Bars(parts, labels, table)
        self._area = TranscriptArea(parts, animates=animates)
        self._side: tuple[range, range] | None = None  # its columns and lines
        self._glyphs = parts.drawer.look.glyphs
        self._size = 0, 0
        self._box: list[Line] = []
        self._float = Float(Canvas(lambda _width, _height: Picture(self._box)))
        self.container = FloatContainer(Canvas(self._draw, parts.focus.windows), [self._float])

    @property
    def seen(self) -> Sequence[Seen | None]:
        """The lines of the transcript or the pane, as last drawn."""
        return self._parts.pane.seen if self._parts.focus.is_open(Scope.PANE) else self._area.seen

    def side_line(self, x: int, y: int) -> int | None:
        """Which line of the side pane a cell is in, if any."""
        columns, lines = self._side or (range(0), range(0))
        return y - lines.start if x in columns and y in lines else None

    def _draw(self, width: int, height: int) -> Picture:
        parts = self._parts
        if self._size != (width, height):
            self._size = width, height
            parts.viewport.resized()
        is_typing = parts.focus.current is Scope.PROMPT
        draft = parts.draft.draw(width, max(1, height // 3), self._glyphs, is_typing)
        waiting = self._waiting(width, height)
        room = max(0, height - len(waiting) - len(draft.lines) - 2)
        covered = self._place_dialog(width, height, room)
        lines = self._main(width, room, covered)
        lines += [*[()] * (room - len(lines)), *waiting, self._bars.rule(width)]
        cursor = draft.cursor and Point(draft.cursor.x, len(lines) + draft.cursor.y)
        lines += draft.lines
        if parts.focus.current is Scope.LINE:
            line = parts.line.draw(width)
            cursor = line.cursor and Point(line.cursor.x, len(lines))
            lines += line.lines
        else:
            lines.append(self._bars.status(width))
        lost = max(0, len(lines) - height)
        return Picture(lines[lost:], cursor and Point(cursor.x, max(0, cursor.y - lost)))

    def _main(self, width: int, height: int, covered: int) -> list[Line]:
        parts = self._parts
        self._side = None
        dragged = self.drag.draw() if self.drag and self.drag.has_moved else None
        if parts.focus.is_open(Scope.PANE):
            return (dragged or parts.pane.draw(width, height))[:height]
        if not parts.transcript.items:
            return self._welcome(width)[:height]
        # What led up to a question stays in sight above it.
        if parts.viewport.is_following:
            height -= covered
        left, top = width, height
        if parts.side.items and width >= _SIDE_BY_SIDE_CELLS:
            left = width // 2
            self._side = range(left, width), range(height)
        elif parts.side.items:
            top = height // 2
            self._side = range(width), range(top + 1, height)
        lines = (dragged or self._area.draw(left, top))[:top]
        lines += [()] * (top - len(lines))
        if left < width:
            bar = ("class:rule", self._glyphs.bar)
            side = zip_longest(lines, parts.side.draw(width - left - 1, height), fillvalue=())
            return [[*pad(line, left), bar, *pinned] for line, pinned in side]
        if top < height:
            rule = draw_rule([("class:muted", "pinned")], [], width, self._glyphs)
            return [*lines, rule, *parts.side.draw(width, height - top - 1)][:height]
        return lines

    def _place_dialog(self, width: int, height: int, room: int) -> int:
        """Returns how many of the transcript's lines it covers."""
        dialog = self._parts.dialog
        self._box = []
        bottom = room if height >= _SHORT_SCREEN else height - 1
        if dialog.guard and dialog.box:
            most = bottom - bottom // 5 if bottom >= 24 else bottom
            self._box = dialog.box.draw(width, most, dialog.guard, dialog.position)[:height]
            self._float.width = min(width, dialog.box.width)
            self._float.left = (width - self._float.width) // 2
        self._float.top, self._float.height = max(0, bottom - len(self._box)), len(self._box)
        if not self._box:
            self._float.bottom = height
            return 0
        return min(room, max(0, room - self._float.top + 1))

    def _waiting(self, width: int, height: int) -> list[Line]:
        """The lines above the prompt: queued prompts, a parked question, the menu of commands."""
        parts, glyphs = self._parts, self._glyphs
        queued, most = parts.activity.queued, min(_QUEUED_LINES, height // 8)
        lines: list[Line] = [
            clean_line([("class:muted", "  queued: "), ("", " ".join(text[:500].split()))])
            for text in queued[: max(1, most)]
        ]
        if len(queued) > len(lines):
            lines[-1] = [("class:muted", f"  {len(queued) - len(lines) + 1} prompts queued")]
        if parts.dialog.is_parked and parts.dialog.box:
            lines.append(
                [("", "  "), *parts.dialog.box.parked_line(width - 2, parts.dialog.position)]
            )
        if parts.focus.current is Scope.PROMPT:
            lines += draw_menu(parts.draft.menu(), width, glyphs)
        elif parts.line.asking and parts.line.asking.prefix == ":":
            lines += draw_menu(parts.commands.starting_with(parts.line.buffer.text), width, glyphs)
        return [clip(line, width, glyphs.ellipsis) for line in lines[: max(1, height - 5)]]

    def _welcome(self, width: int) -> list[Line]:
        ellipsis = self._glyphs.ellipsis
        folder = clip_middle(" ".join(clean(self._labels.folder).split("\n")), width - 3, ellipsis)
        lines: list[Line] = [
            (),
            [("class:heading", "  agentrepl"), ("class:muted", f" {__version__}")],
            clean_line([("class:muted", f"  {folder}")]),
            (),
            [("", "  Say what you want done.")],
        ]
        return [clip(line, width, ellipsis) for line in lines]
