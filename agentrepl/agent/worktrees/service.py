"""Offers a front end the merge of a conversation's worktree, and runs its set-up command."""

import asyncio
import contextlib
from collections.abc import Callable, Mapping
from pathlib import Path

from attrs import evolve

from agentrepl.agent.calls import results
from agentrepl.agent.calls.write_lock import WorkspaceWriteLock
from agentrepl.agent.changes.snapshot_tracker import SnapshotTracker
from agentrepl.agent.conversation import Conversation
from agentrepl.agent.prompts.user_calls import new_user_call_id
from agentrepl.agent.turns import TurnRunner
from agentrepl.agent.worktrees.changes import CONFLICT, MERGE, WorktreeChanges
from agentrepl.agent.worktrees.ignored import find_installs
from agentrepl.core.calls import MERGE_CONFLICTS, MERGE_WORKTREE, Facts, FileState, Result, Status
from agentrepl.core.events import (
    CallFinished,
    CallStarted,
    Event,
    FilesRestored,
    Level,
    ModelTold,
    Noticed,
    Outcome,
    SnapshotSaved,
    UserRan,
)
from agentrepl.core.fs.worktrees import SyncPoint, Worktree, find_worktree
from agentrepl.core.humanize import os_cause, plural
from agentrepl.core.runtime.cancellation import wait_until_done
from agentrepl.core.runtime.errors import UsageError
from agentrepl.core.undo_plans import CannotUndo, Direction, MergePlan, Plan
from agentrepl.undo import apply as undo_apply
from agentrepl.undo.attribution import ChangeSet
from agentrepl.undo.files import WorkingTree
from agentrepl.undo.snapshot import Sides
from agentrepl.undo.states import outline

_RESOLVE = (
    "This worktree's changes conflict with the main checkout's, so those have been merged into "
    "these files here, with conflict markers:\n\n{}\n\n"
    "Resolve each conflict so that what both sides meant is kept, remove the markers, and check "
    "the result. Change nothing outside this worktree."
)
_MERGED = "[The user merged this worktree's changes into the main checkout. Go on working here.]"
_SETUP_FAILED = "The worktree's set-up command failed. The model is shown its output."
_UNSAVED = "The worktree's record was not saved: {}. Read the next /merge with care."
_CHANGED = "The files have changed since the review. Type /merge to see them again."


class WorktreeService:
    """Implements the `worktree` capability. It must be given every event."""

    def __init__(
        self,
        worktree: Worktree,
        conversation: Conversation,
        tracker: SnapshotTracker,
        write_lock: WorkspaceWriteLock,
        turns: TurnRunner,
    ) -> None:
        self._worktree = worktree
        self._conversation = conversation
        self._tracker = tracker
        self._write_lock = write_lock
        self._turns = turns
        self._files = WorkingTree(conversation.workspace.adding([worktree.main]), tracker.objects)
        self._setup_call = ""
        self._starts_ns: dict[str, int] = {}  # of the running commands that may write
        self._saving: asyncio.Task[None] | None = None

    @property
    def setup(self) -> str:
        """Return the set-up command, if it has yet to be run."""
        return self._worktree.setup

    async def plan_merge(self) -> MergePlan:
        return (await self._compare())[1]

    async def merge(self, plan: MergePlan) -> None:
        changes = await self._as_reviewed(plan)
        if plan.conflicts or not plan.changes:
            raise UsageError("Nothing can be merged.")
        steps = {each.path: (each.before, each.after) for each in plan.changes}
        shared = {name: sides.own for name, sides in changes.sides.items()}
        await self._write_in_row(MERGE, self._worktree.main, steps, shared, changes)
        self._conversation.emit(ModelTold(_MERGED))

    async def bring_conflicts(self, plan: MergePlan) -> str:
        changes = await self._as_reviewed(plan)
        causes = {each.path: each.cause for each in plan.conflicts if each.is_text}
        steps = await asyncio.to_thread(
            lambda: {name: (changes.stored_own(name), changes.marked(name)) for name in causes}
        )
        shared = {name: changes.sides[name].main for name in causes}
        await self._write_in_row(CONFLICT, self._worktree.path, steps, shared, changes)
        show, top = self._conversation.workspace.display, self._worktree.path
        return _RESOLVE.format("\n".join(f"- {show(top / n)} ({why})" for n, why in causes.items()))

    def on_event(self, event: Event) -> None:
        match event:
            case UserRan(command=command) if command == self.setup and not self._setup_call:
                self._setup_call = event.call_id
            case SnapshotSaved():
                self._starts_ns[event.call_id] = int(event.time * 1e9)
            case CallStarted() if event.call_id in self._starts_ns:  # a question may come between
                self._starts_ns[event.call_id] = int(event.time * 1e9)
            case CallFinished():
                self._on_finished(event)
            case FilesRestored() if any(p.call_id in event.call_ids for p in self._worktree.points):
                self._update(lambda old: _after_restoring(old, event))

    def _on_finished(self, event: CallFinished) -> None:
        end_ns = int(event.time * 1e9)
        if start_ns := self._starts_ns.pop(event.call_id, None):
            self._tracker.spawn_ending(self._note_installs(start_ns, end_ns))
        if event.call_id == self._setup_call:
            self._update(lambda old: evolve(old, setup="", ready_ns=end_ns))
            if event.result.status is Status.FAILED:
                self._tracker.spawn(self._warn(_SETUP_FAILED))

    async def _note_installs(self, start_ns: int, end_ns: int) -> None:
        with contextlib.suppress(OSError, UsageError):  # its packages then keep the worktree
            top = self._worktree.path
            if found := await asyncio.to_thread(find_installs, top, start_ns, end_ns):
                self._update(lambda old: evolve(old, installs=(*old.installs, *found)))

    async def _compare(self) -> tuple[WorktreeChanges, MergePlan]:
        def compare() -> tuple[WorktreeChanges, MergePlan]:
            changes = WorktreeChanges(self._stored(), self._tracker.objects, trusts_merges=True)
            return changes, changes.plan()

        if self._saving:
            await asyncio.wait([self._saving])
        return await asyncio.to_thread(compare)

    async def _as_reviewed(self, plan: MergePlan) -> WorktreeChanges:
        changes, now = await self._compare()
        if now != plan:
            raise UsageError(_CHANGED)
        return changes

    async def _write_in_row(
        self,
        kind: str,
        top: Path,
        steps: Mapping[str, Sides],
        shared: Mapping[str, FileState | None],
        changes: WorktreeChanges,
    ) -> None:
        """Write files as the user's own call, in a turn, and note what both sides then share."""
        conversation, call_id = self._conversation, new_user_call_id()
        tool = MERGE_WORKTREE if kind == MERGE else MERGE_CONFLICTS
        point, result = SyncPoint(kind, shared, changes.commit, call_id), results.ABANDONED
        if self._turns.busy:
            raise UsageError("The agent is working. Wait, or stop it with Ctrl-C first.")

        async def write() -> None:
            nonlocal result
            conversation.emit(UserRan(call_id, self._worktree.branch, tool=tool, folder=str(top)))
            conversation.emit(CallStarted(call_id))
            try:
                async with self._write_lock.for_undo():
                    await conversation.sync()
                    result = await self._write(call_id, top, steps)
                self._update(lambda old: changes.with_point(old, point))
            except CannotUndo as error:
                result = Result.failed(str(error), str(error))
            finally:
                conversation.emit(CallFinished(call_id, result))

        async def turn() -> Outcome:
            await wait_until_done(asyncio.create_task(write()))  # an interrupt must not halve it
            return Outcome.DONE

        await self._turns.run_alone(turn())
        if not result.facts.changes:
            raise UsageError(result.error or "It was interrupted. Nothing was changed.")

    async def _write(self, call_id: str, top: Path, steps: Mapping[str, Sides]) -> Result:
        workspace, change_set, tracker = self._files.workspace, ChangeSet(), self._tracker
        for name, step in steps.items():
            change_set.steps[shown := workspace.display(top / name)] = step
            change_set.private.update([shown] * tracker.is_secret(self._worktree.path / name))
        changes = tuple(outline(path, *step) for path, step in change_set.steps.items())
        await tracker.settle()
        tracker.neighbours.begin(call_id, [top / name for name in steps])
        await asyncio.to_thread(undo_apply.apply, Plan(Direction.MERGE, (), changes), self._files)
        self._conversation.state.mark_changed({top / name for name in steps})
        facts = Facts(changes=await tracker.changes(change_set))
        return Result.succeeded(f"Changed {plural(len(changes), 'file')} in {top}.", facts)

    async def _warn(self, text: str) -> None:
        """Warn the user. As a task, it comes after the event that is being published."""
        self._conversation.emit(Noticed(text, Level.WARNING))

    def _stored(self) -> Worktree:
        """Read the record again, as another conversation in the worktree may have changed it."""
        return find_worktree(self._worktree.path) or self._worktree

    def _update(self, change: Callable[[Worktree], Worktree]) -> None:
        """Change the record now, and its file soon."""
        self._worktree, earlier = change(self._worktree), self._saving
        unsaved = self._worktree

        async def save() -> None:
            if earlier:
                await asyncio.wait([earlier])
            try:
                await asyncio.to_thread(
                    lambda: change(find_worktree(unsaved.path) or unsaved).save()
                )
            except OSError as error:
                await self._warn(_UNSAVED.format(os_cause(error)))

        self._saving = self._tracker.spawn(save())


def _after_restoring(worktree: Worktree, event: FilesRestored) -> Worktree:
    is_undone = event.direction == Direction.UNDO
    points = (
        evolve(point, is_undone=is_undone) if point.call_id in event.call_ids else point
        for point in worktree.points
    )
    return evolve(worktree, points=tuple(points))
