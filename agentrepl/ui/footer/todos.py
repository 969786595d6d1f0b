"""The turn's todo list, kept in sight above the prompt."""

from agentrepl.calls import Json, Status
from agentrepl.render.clean import clean_line
from agentrepl.render.fragments import Line
from agentrepl.transcript.items import Row
from agentrepl.ui.input.focus import Scope
from agentrepl.ui.parts import Parts

_MAX_LINES = 4
_SMALL_SCREEN = 20  # lines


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
    """Or the list that is about to replace it is."""
    last = parts.transcript.items[-1]
    is_next = isinstance(last, Row) and last.call.name == "todo_write" and not last.is_settled
    viewport = parts.viewport
    return viewport.is_following and (last is row or is_next or viewport.showed_start_of(row))
