"""Puts the parts on the screen, from the status line up."""

import time

from prompt_toolkit.data_structures import Point
from prompt_toolkit.layout import Float, FloatContainer

from agentrepl import __version__
from agentrepl.drawing.headers import SPINS_PER_SECOND
from agentrepl.render.cells import clip, clip_middle
from agentrepl.render.clean import clean, clean_line
from agentrepl.render.fragments import Line
from agentrepl.ui.canvas import Canvas, Picture
from agentrepl.ui.focus import Scope
from agentrepl.ui.keys import Table, label
from agentrepl.ui.parts import Labels, Parts
from agentrepl.ui.prompt import draw_menu
from agentrepl.ui.status import Hint, describe, draw_rule, draw_status, figures

_QUEUED_LINES = 3
_SHORT_SCREEN = 16  # lines; on a shorter one the dialog covers the prompt too
# The names of keys, so that a hint follows a key that was bound anew.
_HINTS = {
    Scope.PROMPT: (("browse", "browse"), ("new_line", "new line")),
    Scope.BROWSE: (
        ("help", "keys"),
        ("next_item previous_item", "move"),
        ("toggle", "open"),
        ("prompt", "prompt"),
    ),
    Scope.PANE: (("close", "close"), ("down up", "scroll")),
}


class Screen:
    def __init__(self, parts: Parts, labels: Labels, table: Table) -> None:
        self._parts = parts
        self._labels = labels
        self._table = table
        self._glyphs = parts.drawer.look.glyphs
        self._size = 0, 0
        self._box: list[Line] = []
        self._float = Float(Canvas(lambda _width, _height: Picture(self._box)))
        self.container = FloatContainer(Canvas(self._draw, parts.focus.windows), [self._float])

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
        lines += [*[()] * (room - len(lines)), *waiting, self._rule(width)]
        cursor = draft.cursor and Point(draft.cursor.x, len(lines) + draft.cursor.y)
        lines += draft.lines
        if parts.focus.current is Scope.LINE:
            line = parts.line.draw(width)
            cursor = line.cursor and Point(line.cursor.x, len(lines))
            lines += line.lines
        else:
            lines.append(self._status(width))
        lost = max(0, len(lines) - height)
        return Picture(lines[lost:], cursor and Point(cursor.x, max(0, cursor.y - lost)))

    def _main(self, width: int, height: int, covered: int) -> list[Line]:
        parts = self._parts
        if parts.focus.is_open(Scope.PANE):
            return parts.pane.draw(width, height)
        if not parts.transcript.items:
            return self._welcome(width)[:height]
        # What led up to a question stays in sight above it.
        if parts.viewport.is_following:
            height -= covered
        return parts.browser.draw(width, height, self._glyphs)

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

    def _rule(self, width: int) -> Line:
        parts, glyphs = self._parts, self._glyphs
        doing: Line = []
        if parts.activity.is_busy and parts.dialog.box is None:
            now = time.time()
            doing = describe(parts.activity, now, glyphs)
            parts.painter.after((1 - now * SPINS_PER_SECOND % 1) / SPINS_PER_SECOND)
        below: Line = []
        if parts.focus.is_open(Scope.PANE):
            if parts.pane.scroll.lines_below():
                below = [("class:muted", f"{glyphs.down} more")]
        elif new := parts.viewport.new_below:
            below = [("class:accent", f"{glyphs.down} {new:,} new")]
        elif not (parts.viewport.is_following or parts.viewport.is_at_end):
            below = [("class:muted", f"{glyphs.down} more")]
        return draw_rule(doing, below, width, glyphs)

    def _status(self, width: int) -> Line:
        parts, labels = self._parts, self._labels
        scope = parts.focus.current
        badge = "BROWSE" if scope is Scope.BROWSE else ""
        if scope is Scope.PANE and parts.pane.content:
            badge = parts.pane.content.badge
        hints = self._hints(scope)
        if parts.activity.is_busy:
            hints.insert(0, ("Ctrl-C", "interrupt"))
        if parts.count.typed:
            hints = [(str(parts.count.typed), "")]
        ranked = figures(labels.model, labels.mode, parts.activity)
        return draw_status(badge, hints, parts.flash.draw(), ranked, width, self._glyphs)

    def _hints(self, scope: Scope) -> list[Hint]:
        first = {key.name: label(key.presses[0]) for key in self._table[scope] if key.presses}
        hints = [
            ("/".join(first[name] for name in names.split()), does)
            for names, does in _HINTS.get(scope, ())
            if all(name in first for name in names.split())
        ]
        return [*hints, ("/help", "for keys")] if scope is Scope.PROMPT else hints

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
