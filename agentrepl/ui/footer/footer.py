"""What every layout ends with: whatever waits, the rule, the prompt and the status line."""

from prompt_toolkit.data_structures import Point

from agentrepl.render.cells import clip
from agentrepl.render.clean import clean_line
from agentrepl.render.fragments import Line
from agentrepl.ui.drafting.draft import draw_menu
from agentrepl.ui.footer.bars import Bars
from agentrepl.ui.footer.todos import draw_todos
from agentrepl.ui.input.focus import Scope
from agentrepl.ui.painting.canvas import Picture
from agentrepl.ui.parts import Labels, Parts

_QUEUED_LINES = 3
_SHORT_SCREEN = 16  # lines; on a shorter one the dialog covers the prompt too


class Footer:
    def __init__(self, parts: Parts, labels: Labels) -> None:
        self._parts = parts
        self.bars = Bars(parts, labels)
        self._waiting_lines: list[Line] = []
        self._drafted = Picture([])
        self._rule: Line = ()
        self._glyphs = parts.drawer.look.glyphs

    def room(self, width: int, height: int) -> int:
        """The lines of the screen that are left above it. Call it first in each frame."""
        self._waiting_lines = self._waiting(width, height)
        self._drafted = self._draft(width, height)
        return max(0, height - len(self._waiting_lines) - len(self._drafted.lines) - 2)

    def beneath(
        self, above: list[Line], width: int, height: int, *, is_kept: bool = False
    ) -> Picture:
        """Call it once `above` is drawn or kept, because the rule tells of what is shown there."""
        parts, draft = self._parts, self._drafted
        if not is_kept:
            self._rule = self.bars.rule(width)
        lines = [*above, *self._waiting_lines, self._rule]
        cursor = draft.cursor and Point(draft.cursor.x, len(lines) + draft.cursor.y)
        lines += draft.lines
        if parts.focus.current is Scope.LINE:
            line = parts.line.draw(width)
            cursor = line.cursor and Point(line.cursor.x, len(lines))
            lines += line.lines
        else:
            lines.append(self.bars.status(width))
        lost = max(0, len(lines) - height)
        return Picture(lines[lost:], cursor and Point(cursor.x, max(0, cursor.y - lost)))

    def dialog(self, width: int, height: int, room: int) -> tuple[list[Line], int]:
        """The lines of the open dialog, if any, and the line of the screen that they end above."""
        dialog = self._parts.dialog
        bottom = room if height >= _SHORT_SCREEN else height - 1
        if not (dialog.guard and dialog.box):
            return [], bottom
        most = bottom - bottom // 5 if bottom >= 24 else bottom
        return dialog.box.draw(width, most, dialog.guard, dialog.position)[:height], bottom

    def _draft(self, width: int, height: int) -> Picture:
        if not self._parts.focus.has_prompt:
            return Picture([])
        is_typing = self._parts.focus.current is Scope.PROMPT
        return self._parts.draft.draw(width, max(1, height // 3), self._glyphs, is_typing)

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
        if queued and parts.focus.current is Scope.PROMPT and parts.draft.is_empty:
            hint = f" {glyphs.dot} Up to edit"
            lines[-1] = [
                *clip(lines[-1], width - len(hint), glyphs.ellipsis),
                ("class:muted", hint),
            ]
        lines[:0] = draw_todos(parts, height)
        if parts.dialog.is_parked and parts.dialog.box:
            lines.append(
                [("", "  "), *parts.dialog.box.parked_line(width - 2, parts.dialog.position)]
            )
        if parts.focus.current is Scope.PROMPT:
            lines += parts.draft.menu.draw(width, height - 5 - len(lines), glyphs)
        elif parts.line.asking and parts.line.asking.prefix == ":":
            lines += draw_menu(parts.commands.starting_with(parts.line.buffer.text), width, glyphs)
        return [clip(line, width, glyphs.ellipsis) for line in lines[: max(1, height - 5)]]
