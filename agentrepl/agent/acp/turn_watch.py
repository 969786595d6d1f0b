"""Finds what an agent changed in a turn through calls that were not held, so it can be undone."""

import time
from collections.abc import Callable
from pathlib import Path

from attrs import evolve

from agentrepl.agent.changes.capture import PUSHED
from agentrepl.agent.changes.snapshot_tracker import SnapshotTracker
from agentrepl.core.calls import Facts, Progress
from agentrepl.core.effects import FileImpact
from agentrepl.core.events import Event
from agentrepl.core.humanize import some_of
from agentrepl.undo.attribution import ChangeSet, OtherChanges
from agentrepl.undo.snapshot import Snapshot


class TurnWatch:
    """Compares the files before and after a turn, less what held calls and undos did.

    A change is certain only if one of the calls is known to make it.
    """

    def __init__(self, tracker: SnapshotTracker) -> None:
        self._tracker = tracker
        self._before: Snapshot | None = None
        self._began = 0.0
        self._others = OtherChanges("")
        self._impacts: list[FileImpact] = []
        self._announced = ""  # the key under which other conversations know of this turn

    async def begin(self, show_progress: Callable[[Progress], None]) -> None:
        self._before, self._others, self._impacts = None, OtherChanges(""), []
        taken = await self._tracker.before(FileImpact(), show_progress)
        self._before, self._began = taken[0] if taken else None, time.monotonic()

    def on_event(self, event: Event) -> None:
        self._others.on_event(event)

    def suspect(self, impact: FileImpact) -> None:
        """Note a call that may have written outside any snapshots of its own."""
        self.announce()
        self._impacts.append(impact)

    def announce(self) -> None:
        """Keep other conversations in the folder from claiming what the rest of the turn writes."""
        if not self._announced:
            self._announced = f"turn {time.time_ns()}"
            self._tracker.neighbours.begin_unheld(self._announced)

    async def end(self) -> Facts | None:
        """Return what those calls changed, or None if there is nothing to tell."""
        facts = None
        try:
            facts = await self._compare()
        finally:
            if key := self._announced:
                self._announced = ""
                self._tracker.neighbours.end(key, facts.changes if facts else ())
        return facts

    async def _compare(self) -> Facts | None:
        impacts, self._impacts = self._impacts, []
        if not impacts:
            return None
        if self._before is None:
            return Facts(uncovered="its changes (the turn began without a snapshot)")
        tracker, change_set = self._tracker, ChangeSet()

        def all_of(part: Callable[[FileImpact], tuple[Path, ...]]) -> tuple[Path, ...]:
            return tuple(path for each in impacts for path in part(each))

        named = all_of(lambda each: (*each.writes, *each.deletes))
        outside = {path for path in named if not tracker.workspace.contains(path)}
        impact = FileImpact(
            deletes=all_of(lambda each: each.deletes),
            overwrites=all_of(lambda each: each.overwrites),
            alters=all_of(lambda each: each.alters),
            copies=all_of(lambda each: each.copies),
            may_move=any(each.may_move for each in impacts),
        )
        await tracker.settle()
        seconds = time.monotonic() - self._began
        await tracker.after(change_set, self._before, impact, seconds, is_job=True)
        self._others.remove_from(change_set)
        if outside:
            change_set.remarks.append(
                f"{some_of(sorted(map(str, outside)))} (outside the workspace)"
            )
        if any(each.pushes for each in impacts):
            change_set.remarks.append(PUSHED)
        facts = Facts(changes=await tracker.changes(change_set))
        facts = evolve(facts, uncovered=change_set.uncovered())
        return facts if facts.changes or facts.uncovered else None
