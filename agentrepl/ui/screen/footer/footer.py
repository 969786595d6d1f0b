"""This module stacks what every layout ends with: whatever waits, the rule, prompt and status."""

from prompt_toolkit.data_structures import Point

from agentrepl.core.calls import Status
from agentrepl.core.json_data import Json
from agentrepl.ui.screen.footer.bars import Bars
from agentrepl.ui.screen.input.focus import Scope
from agentrepl.ui.screen.parts import Labels, Parts
from agentrepl.ui.screen.prompt.draft import draw_menu
from agentrepl.ui.screen.terminal.canvas import Picture
from agentrepl.view.text.cells import clip
from agentrepl.view.text.clean import clean_line
from agentrepl.view.text.fragments import Line
from agentrepl.view.transcript.items import Row

_MAX_LINES = 4
_SMALL_SCREEN = 20  # lines

_QUEUED_LINES = 3
_SHORT_SCREEN = 16  # lines; on a shorter one the dialog covers the prompt too


def draw_todos(parts: Parts, height: int) -> list[Line]:
    row = _latest(parts)
    if row is None or parts.focus.is_open(Scope.PANE) or _is_in_sight(parts, row):
        return []
    todos: list[Json] = row.call.arguments.get("todos") or []
    # A log may hold anything, so only what has the tool's own shape is counted.
    todos = [todo for todo in todos if isinstance(todo, dict)] if isinstance(todos, list) else []
    left = [todo for todo in todos if todo.get("status") != "completed"]
    left.sort(key=lambda todo: todo.get("status") != "in_progress")
    is_tight = height < _SMALL_SCREEN or parts.dialog.box is not None
    shown = left[: 1 if is_tight else min(_MAX_LINES, height // 8)]
    glyphs, count = parts.drawer.look.glyphs, f"{len(todos) - len(left)}/{len(todos)}"
    lines: list[Line] = []
    for todo in shown:
        is_current = todo.get("status") == "in_progress"
        text = (is_current and todo.get("activeForm")) or todo.get("content", "")
        mark = glyphs.statuses[Status.RUNNING] if is_current else glyphs.unchecked
        line = [
            ("class:muted", f"  {'' if lines else count:{len(count)}} "),
            ("class:accent" if is_current else "class:muted", f"{mark} "),
            ("" if is_current else "class:muted", " ".join(str(text)[:300].split())),
        ]
        lines.append(clean_line(line))
    return lines


def _latest(parts: Parts) -> Row | None:
    began = parts.activity.started_at
    row = parts.transcript.last_succeeded.get("todo_write")
    if began is None or row is None:
        return None
    return row if (row.call.started_at or began) >= began else None


def _is_in_sight(parts: Parts, row: Row) -> bool:
    """Return whether a todo list's row is on screen, or the list about to replace it is."""
    last = parts.transcript.items[-1]
    is_next = isinstance(last, Row) and last.call.name == "todo_write" and not last.is_settled
    viewport = parts.viewport
    return viewport.is_following and (last is row or is_next or viewport.showed_start_of(row))


class Footer:
    def __init__(self, parts: Parts, labels: Labels) -> None:
        self._parts = parts
        self.bars = Bars(parts, labels)
        self._waiting_lines: list[Line] = []
        self._drafted = Picture([])
        self._rule: Line = ()
        self._glyphs = parts.drawer.look.glyphs

    def room(self, width: int, height: int) -> int:
        """Return how many lines are left above the footer. Call it first in each frame."""
        self._waiting_lines = self._waiting(width, height)
        self._drafted = self._draft(width, height)
        return max(0, height - len(self._waiting_lines) - len(self._drafted.lines) - 2)

    def beneath(
        self, above: list[Line], width: int, height: int, *, is_kept: bool = False
    ) -> Picture:
        """Return the picture of `above` with the footer beneath it.

        Call it once `above` is drawn or kept, because the rule tells of what is shown there.
        """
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
        """Return the open dialog's lines, if any, and the screen line that they end above."""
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
        """Draw the lines above the rule: todos, queued prompts, a parked question and a menu."""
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
