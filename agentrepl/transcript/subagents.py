"""What a task's row says of the calls nested under it."""

from attrs import evolve

from agentrepl.calls import Call, FileChange
from agentrepl.transcript.items import Row


def with_nested_changes(task: Row) -> Call:
    """They stay the nested calls' own, which is where undo and the review look for them."""
    calls = [row.call for row in task.children if isinstance(row, Row) and row.call.facts.changes]
    by_path: dict[str, FileChange] = {}
    for change in (change for call in calls for change in call.facts.changes):
        earlier = by_path.get(change.path)
        by_path[change.path] = (
            evolve(earlier, hunks=earlier.hunks + change.hunks) if earlier else change
        )
    is_undone = bool(calls) and all(call.is_undone for call in calls)
    return evolve(task.call, nested_changes=tuple(by_path.values()), is_undone=is_undone)
