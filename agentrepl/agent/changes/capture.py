"""Finds what one call changed on disk, and what it may have changed that undo cannot restore."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from pathlib import Path

from attrs import evolve

from agentrepl.agent.changes.snapshot_tracker import SnapshotTracker
from agentrepl.core.calls import Facts, FileChange, FileState, Progress, Result, ToolError
from agentrepl.core.decision import Decision
from agentrepl.core.effects import Effects, FileImpact
from agentrepl.core.events import CallProgressed, CallStarted, Emit, SnapshotSaved
from agentrepl.core.fs.workspace import display
from agentrepl.undo.attribution import ChangeSet, OtherChanges
from agentrepl.undo.coverage import Gap
from agentrepl.undo.snapshot import Snapshot
from agentrepl.undo.snapshotter import Exposure, Stopped

_STALE_SECONDS = 0.5
PUSHED = "what it pushed (stays on the remote)"
_NOT_AWAITED = "its changes (it ran without a snapshot)"

Run = Callable[[], Awaitable[Result]]
Completion = Callable[[Facts], Facts]


class ChangeCapture:
    """Captures the changes of one call, which may run twice: in the sandbox and then outside it.

    Call `prepare`, then `run`. Once it `is_ready`, `completed` adds the changes to the result. A
    call that leaves a job running gets them later, from `job_changes`.
    """

    def __init__(
        self,
        tracker: SnapshotTracker,
        call_id: str,
        emit: Emit,
        sync: Callable[[], Awaitable[None]],
    ) -> None:
        self._tracker = tracker
        self._call_id = call_id
        self._emit = emit
        self._sync = sync
        self._change_set = ChangeSet()
        self._before: Snapshot | None = None
        self._taken_at = 0.0
        self._has_waited = False
        self._completion: asyncio.Task[Completion] | None = None
        self._job_start: tuple[Snapshot | None, float, FileImpact] | None = None

    async def prepare(self, decision: Decision, effects: Effects) -> list[Exposure]:
        """Save the files that a command may change, and return those that could not be saved."""
        tracker, impact = self._tracker, self._tracker.impact_of(decision)
        if effects.runs is None or decision.is_read_only:
            return []
        if listing := await self._snapshot(impact):
            folder, name = str(tracker.workspace.root), tracker.workspace.display
            writes, deletes = tuple(map(name, impact.writes)), tuple(map(name, impact.deletes))
            self._emit(SnapshotSaved(self._call_id, folder, listing, writes, deletes))
        return await tracker.exposures(self._before, impact) if self._before else []

    async def run(self, run: Run, decision: Decision, effects: Effects) -> Result:
        """Run the call. Its result still lacks what `completed` adds."""
        if effects.spares_files or (effects.runs is not None and decision.is_read_only):
            return await run()
        tracker, impact = self._tracker, self._tracker.impact_of(decision)
        await tracker.settle()
        await self._sync()  # after a crash, the log must know of all that may have written
        named = (*effects.writes, *impact.writes, *impact.deletes)
        is_open_ended = not (effects.writes or impact.is_exact)
        tracker.neighbours.begin(self._call_id, named, is_command=is_open_ended)
        if effects.runs is None:
            return await self._write(run, effects.writes)
        jobs = tracker.jobs

        async def complete() -> Completion:
            change_set = self._change_set
            await self._add_changes(change_set, impact)
            tracker.note_jobs(tracker.jobs - jobs, impact)
            change_set.remarks += [PUSHED] * impact.pushes
            changes = await tracker.changes(change_set)
            return lambda facts: evolve(facts, changes=changes, uncovered=change_set.uncovered())

        try:
            result = await run()
            if not result.facts.awaits_job:
                return result
            tracker.note_jobs(tracker.jobs - jobs, impact)
            self._job_start, self._completion = (self._before, self._taken_at, impact), None
            return evolve(result, facts=evolve(result.facts, awaits_snapshot=True))
        except ToolError as error:
            return error.result
        finally:
            if self._job_start is None:
                self._end(complete())

    async def job_changes(self, facts: Facts, others: OtherChanges) -> Facts:
        """Add what the call's job changed, now that it has ended. Nothing else may write meanwhile.

        Raises `Stopped` while closing.
        """
        if self._job_start is None:
            return facts
        (before, taken_at, impact), tracker, change_set = (
            self._job_start,
            self._tracker,
            self._change_set,
        )
        await tracker.settle()
        if before is None:
            change_set.remarks.append(_NOT_AWAITED)
        else:
            await tracker.after(
                change_set, before, impact, time.monotonic() - taken_at, is_job=True
            )
        others.remove_from(change_set)
        change_set.remarks += [PUSHED] * impact.pushes
        changes = await tracker.changes(change_set)
        return evolve(
            facts, changes=changes, uncovered=change_set.uncovered(), awaits_snapshot=False
        )

    async def follow(
        self, work: Callable[[], Awaitable[None]], own: Facts
    ) -> tuple[FileChange, ...]:
        """Run work that follows the call, count its changes as the call's too, and return them.

        The capture must be ready, and is again when this returns.
        """
        tracker, change_set = self._tracker, ChangeSet()
        kept = {each.path: each for each in own.changes if each.before or each.after}
        impact = FileImpact(alters=tuple(tracker.workspace.root / path for path in kept))
        await self._snapshot(impact)
        tracker.neighbours.begin(self._call_id, impact.alters, is_command=True)
        later: list[FileChange] = []

        async def complete() -> Completion:
            await self._add_changes(change_set, impact)
            change_set.private -= {path for path, each in kept.items() if not each.is_private}
            later.extend(await tracker.changes(change_set))
            for path in kept.keys() & change_set.steps.keys():
                change_set.steps[path] = kept[path].before, change_set.steps[path][1]
                change_set.uncertain.update([path] * kept[path].is_uncertain)
            for path in {each.path for each in own.changes} - kept.keys():
                change_set.steps.pop(path, None)  # with no first state, it is beyond undo as it was
            whole = await tracker.changes(change_set)
            changes = tuple({each.path: each for each in (*own.changes, *whole)}.values())
            uncovered = "; ".join(
                filter(None, dict.fromkeys((own.uncovered, change_set.uncovered())))
            )
            return lambda facts: evolve(facts, changes=changes, uncovered=uncovered)

        try:
            await work()
        finally:
            self._end(complete())
        await self.is_ready(None)
        return tuple(later)

    async def is_ready(self, timeout_seconds: float | None) -> bool:
        """Wait for the call's changes to be worked out, and say whether they are."""
        if self._completion:
            await asyncio.wait([self._completion], timeout=timeout_seconds)
        return not self._completion or self._completion.done()

    def when_ready(self, callback: Callable[[], None]) -> None:
        """Call back once the changes are worked out, even if the conversation is closing."""

        async def wait() -> None:
            await self.is_ready(None)
            callback()

        self._tracker.spawn(wait())

    def completed(self, result: Result) -> Result:
        """Add the call's changes to its result, or else a mark that they are still to come."""
        if not self._completion:
            return result
        if not self._completion.done() or isinstance(self._completion.exception(), Stopped):
            return evolve(result, facts=evolve(result.facts, awaits_snapshot=True))
        facts = evolve(result.facts, awaits_snapshot=self._job_start is not None)
        return evolve(result, facts=self._completion.result()(facts))

    async def _snapshot(self, impact: FileImpact) -> str:
        """Take the snapshot that the next changes are measured from, and return its listing."""
        for _ in range(2):  # what the user saved during a long one must not count as a change
            began = time.monotonic()
            taken = await self._tracker.before(impact, self._show_progress)
            self._before, listing = taken or (None, "")
            self._taken_at = time.monotonic()
            if taken is None or self._taken_at - began < _STALE_SECONDS:
                break
        if self._has_waited:
            self._emit(CallProgressed(self._call_id, None))
        return listing

    def _show_progress(self, progress: Progress) -> None:
        if not self._has_waited:
            self._has_waited = True
            self._emit(CallStarted(self._call_id))
        self._emit(CallProgressed(self._call_id, progress))

    def _end(self, completion: Coroutine[None, None, Completion]) -> None:
        self._completion = self._tracker.spawn_ending(completion)

    async def _add_changes(self, change_set: ChangeSet, impact: FileImpact) -> None:
        await self._tracker.wait_for_stopping()
        if self._before is None:
            change_set.remarks.append(_NOT_AWAITED)
            return
        seconds = time.monotonic() - self._taken_at
        await self._tracker.after(change_set, self._before, impact, seconds, call_id=self._call_id)

    async def _write(self, run: Run, paths: Sequence[Path]) -> Result:
        befores: dict[Path, FileState | None] = {}
        try:
            for path in paths:
                with contextlib.suppress(OSError):
                    befores[path] = await self._tracker.state_of(path)
            return await run()
        finally:
            self._end(self._after_writes(befores))

    async def _after_writes(self, befores: dict[Path, FileState | None]) -> Completion:
        """Return what adds the states that undo needs to a file tool's own report of a change."""
        workspace, change_set = self._tracker.workspace, ChangeSet()
        for path, before in befores.items():
            with contextlib.suppress(OSError):
                after = await self._tracker.state_of(path)
                if (name := display(workspace, path)) == workspace.display(path):
                    change_set.steps[name] = before, after
                else:
                    change_set.gaps[name] = Gap.ODD_NAME

        def with_states(change: FileChange) -> FileChange:
            if change.path not in change_set.steps:
                change_set.gaps.setdefault(change.path, Gap.UNSAVED)
                return change
            before, after = change_set.steps[change.path]
            return evolve(change, before=before, after=after)

        def complete(facts: Facts) -> Facts:
            changes = tuple(map(with_states, facts.changes))
            return evolve(
                facts, changes=changes, uncovered=change_set.uncovered() if changes else ""
            )

        return complete
