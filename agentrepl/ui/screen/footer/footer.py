"""This module stacks what every layout ends with: whatever waits, the rule, prompt and status."""

from prompt_toolkit.data_structures import Point

from agentrepl.core.calls import TODO_TOOLS, Status
from agentrepl.ui.screen.dialog.queue import QuestionQueue
from agentrepl.ui.screen.footer.bars import Bars
from agentrepl.ui.screen.input.focus import Scope
from agentrepl.ui.screen.prompt.draft import draw_menu
from agentrepl.ui.screen.tab import Tab
from agentrepl.ui.screen.terminal.canvas import Picture
from agentrepl.view.formatters.tasks import todos_of
from agentrepl.view.text.cells import clip
from agentrepl.view.text.clean import clean_line
from agentrepl.view.text.fragments import Line
from agentrepl.view.transcript.items import Row

_MAX_LINES = 4
_SMALL_SCREEN = 20  # lines

_QUEUED_LINES = 3
_SHORT_SCREEN = 16  # lines; on a shorter one the dialog covers the prompt too


def draw_todos(tab: Tab, height: int, *, is_asking: bool) -> list[Line]:
    """Draw the first open todos of this turn's list, unless its row is in sight."""
    row = _latest(tab)
    if row is None or _is_in_sight(tab, row):
        return []
    todos = [todo for todo in todos_of(row.call) if todo.status != "cancelled"]
    left = sorted((todo for todo in todos if todo.is_open), key=lambda x: x.status != "in_progress")
    is_tight = height < _SMALL_SCREEN or is_asking
    shown = left[: 1 if is_tight else min(_MAX_LINES, height // 8)]
    glyphs, count = tab.pages.look.glyphs, f"{len(todos) - len(left)}/{len(todos)}"
    lines: list[Line] = []
    for todo in shown:
        is_current = todo.status == "in_progress"
        text = todo.doing if is_current else todo.text
        mark = glyphs.statuses[Status.RUNNING] if is_current else glyphs.unchecked
        line = [
            ("class:muted", f"  {'' if lines else count:{len(count)}} "),
            ("class:accent" if is_current else "class:muted", f"{mark} "),
            ("" if is_current else "class:muted", " ".join(text[:300].split())),
        ]
        lines.append(clean_line(line))
    return lines


def _latest(tab: Tab) -> Row | None:
    began = tab.activity.started_at
    row = tab.transcript.todo_list
    if began is None or row is None:
        return None
    return row if (row.call.started_at or began) >= began else None


def _is_in_sight(tab: Tab, row: Row) -> bool:
    """Return whether a todo list's row is on screen, or the list about to replace it is."""
    last = tab.transcript.items[-1]
    is_next = isinstance(last, Row) and last.call.name in TODO_TOOLS and not last.is_settled
    viewport = tab.viewport
    return viewport.is_following and (last is row or is_next or viewport.showed_start_of(row))


class Footer:
    """Draws all that is beneath a tab's transcript, and places its dialog."""

    def __init__(self, tab: Tab, bars: Bars, questions: QuestionQueue) -> None:
        self._tab = tab
        self._focus = tab.focus
        self._dialog = tab.dialog
        self._line = tab.line
        self._questions = questions
        self.bars = bars
        self._waiting_lines: list[Line] = []
        self._drafted = Picture([])
        self._rule: Line = ()
        self._glyphs = tab.pages.look.glyphs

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
        draft = self._drafted
        if not is_kept:
            self._rule = self.bars.rule(width)
        lines = [*above, *self._waiting_lines, self._rule]
        cursor = draft.cursor and Point(draft.cursor.x, len(lines) + draft.cursor.y)
        lines += draft.lines
        if self._focus.current is Scope.LINE:
            line = self._line.draw(width)
            cursor = line.cursor and Point(line.cursor.x, len(lines))
            lines += line.lines
        else:
            lines.append(self.bars.status(width))
        lost = max(0, len(lines) - height)
        return Picture(lines[lost:], cursor and Point(cursor.x, max(0, cursor.y - lost)))

    def dialog(self, width: int, height: int, room: int) -> tuple[list[Line], int]:
        """Return the open dialog's lines, if any, and the screen line that they end above."""
        dialog = self._dialog
        bottom = room if height >= _SHORT_SCREEN else height - 1
        if not (dialog.guard and dialog.box):
            return [], bottom
        position = self._questions.position(self._tab)
        return dialog.box.draw(width, bottom, dialog.guard, position)[:height], bottom

    def _draft(self, width: int, height: int) -> Picture:
        if not self._focus.has_prompt:
            return Picture([])
        is_typing = self._focus.current is Scope.PROMPT
        return self._tab.draft.draw(width, max(1, height // 3), self._glyphs, is_typing)

    def _waiting(self, width: int, height: int) -> list[Line]:
        """Draw the lines above the rule: todos, queued prompts, a parked question and a menu."""
        tab, glyphs = self._tab, self._glyphs
        queued, most = tab.activity.queued, min(_QUEUED_LINES, height // 8)
        lines: list[Line] = [
            clean_line([("class:muted", "  queued: "), ("", " ".join(text[:500].split()))])
            for text in queued[: max(1, most)]
        ]
        if len(queued) > len(lines):
            lines[-1] = [("class:muted", f"  {len(queued) - len(lines) + 1} prompts queued")]
        if queued and self._focus.current is Scope.PROMPT and tab.draft.is_empty:
            hint = f" {glyphs.dot} Up to edit"
            lines[-1] = [
                *clip(lines[-1], width - len(hint), glyphs.ellipsis),
                ("class:muted", hint),
            ]
        if not self._focus.is_open(Scope.PANE):
            lines[:0] = draw_todos(tab, height, is_asking=self._dialog.box is not None)
        lines += [[("", "  "), *line] for line in self._questions.parked_lines(tab, width - 2)]
        if self._focus.current is Scope.PROMPT:
            lines += tab.draft.menu.draw(width, height - 5 - len(lines), glyphs)
        elif self._line.asking and self._line.asking.prefix == ":":
            lines += draw_menu(tab.commands.starting_with(self._line.buffer.text), width, glyphs)
        return [clip(line, width, glyphs.ellipsis) for line in lines[: max(1, height - 5)]]
