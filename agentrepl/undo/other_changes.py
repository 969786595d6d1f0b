"""Separates what a job or a command changed from what calls and undos changed while it ran."""

from collections.abc import Iterable

from agentrepl.core.calls import FileChange
from agentrepl.core.events import CallAmended, CallFinished, Event, FilesRestored
from agentrepl.core.humanize import some_of
from agentrepl.undo.attribution import ChangeSet
from agentrepl.undo.snapshot import Sides


class OtherChanges:
    """Gathers the changes of all but one call, from the events that follow its start."""

    def __init__(self, call_id: str, events: Iterable[Event] = ()) -> None:
        self._call_id = call_id
        self._changes: dict[str | int, tuple[FileChange, ...]] = {}  # by call, or by an undo's seq
        self._remarks: list[str] = []
        for event in events:
            self.on_event(event)

    @classmethod
    def of(cls, changes: tuple[FileChange, ...]) -> "OtherChanges":
        """Gather changes that are known already, oldest first."""
        others = cls("")
        others._changes[0] = changes
        return others

    def on_event(self, event: Event) -> None:
        if isinstance(event, FilesRestored):
            self._changes[event.seq] = event.changes
        elif isinstance(event, CallFinished | CallAmended) and event.call_id != self._call_id:
            facts = event.result.facts
            if facts.changes:
                self._changes[event.call_id] = facts.changes
            self._remarks += [facts.uncovered] * bool(facts.uncovered)

    def remove_from(self, account: ChangeSet) -> None:
        """Leave the job, of a file that others changed too, only a step that none of them made."""
        by_path: dict[str, list[FileChange]] = {}
        for change in (each for changes in self._changes.values() for each in changes):
            by_path.setdefault(change.path, []).append(change)
        tangled = []
        for path, changes in by_path.items():
            account.gaps.pop(path, None)
            step = account.steps.pop(path, None)
            if step is None or not all(each.is_kept for each in changes):
                continue
            changes = _between(step, changes)
            starts = [step[0], *(change.after for change in changes)]
            ends = [*(change.before for change in changes), step[1]]
            if own := [pair for pair in zip(starts, ends, strict=True) if pair[0] != pair[1]]:
                account.steps[path] = own[0]
                account.uncertain.update([path] * bool(changes))
                tangled += [path] * (len(own) > 1)
        if self._remarks:  # a commit among them cannot be told from the job's own
            account.commits.clear()
        if tangled:
            account.remarks.append(f"later changes to {some_of(tangled)} (shared with other calls)")


def _between(step: Sides, changes: list[FileChange]) -> list[FileChange]:
    """Leave out the changes that were made just before the first snapshot, or after the last."""
    if changes[0].before != step[0]:
        ends = [change.after for change in changes]
        changes = changes[ends.index(step[0]) + 1 :] if step[0] in ends else changes
    if changes and changes[-1].after != step[1]:
        starts = [change.before for change in changes]
        changes = changes[: starts.index(step[1])] if step[1] in starts else changes
    return changes
