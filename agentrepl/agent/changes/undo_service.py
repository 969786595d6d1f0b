"""Offers undo, redo and review to a front end, and tells the model what they did."""

import asyncio
import contextlib
from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import TypeVar

from attrs import evolve

from agentrepl.agent.calls.write_lock import WorkspaceWriteLock
from agentrepl.agent.changes.snapshot_tracker import SnapshotTracker
from agentrepl.agent.conversation import Conversation
from agentrepl.agent.event_stream import LazyFold
from agentrepl.core.calls import FileChange
from agentrepl.core.events import Event, FilesRestored, Level, ModelTold, NoteKind, Noticed
from agentrepl.core.humanize import some_of
from agentrepl.core.runtime.cancellation import wait_until_done
from agentrepl.core.undo_plans import CannotUndo, Direction, NetChange, Plan
from agentrepl.store import index, log
from agentrepl.store.lines import Contents
from agentrepl.undo import apply as undo_apply
from agentrepl.undo import planner, review
from agentrepl.undo.files import WorkingTree
from agentrepl.undo.ledger import Ledger
from agentrepl.undo.retention import blobs_in, release

_RESTORED = "[The user changed files by undo or redo."
_READ_AGAIN = (
    "Read them again before you edit them. Do not repeat what was taken back unless asked.]"
)
_FORGOTTEN = (
    "[The user went back to this point of the conversation, but kept what was done to files after "
    "it. These hold changes that you do not remember: {}. Read them before you rely on them.]"
)
_MAX_NAMED = 50

_T = TypeVar("_T")


class UndoService:
    """Plans and applies undos. Use it from the event loop; its coroutines raise `CannotUndo`."""

    def __init__(
        self,
        conversation: Conversation,
        tracker: SnapshotTracker,
        write_lock: WorkspaceWriteLock,
        stored: Contents,
    ) -> None:
        self._conversation = conversation
        self._tracker = tracker
        self._write_lock = write_lock
        self._files = WorkingTree(conversation.workspace, tracker.objects)
        self._lazy_ledger = LazyFold(Ledger(), stored.events)
        tracker.ledger = self._lazy_ledger.get
        self._reminders: list[ModelTold] = []  # of what earlier rewinds left in the files
        self._restored: list[FilesRestored] = []
        self._untold: list[FilesRestored] = []
        for event in stored.control_events:
            self._note(event)

    @property
    def _ledger(self) -> Ledger:
        return self._lazy_ledger.get()

    @property
    def last_undone(self) -> tuple[str, ...]:
        """Return the calls of the latest undo that stands, or none if a revert came later."""
        return () if self._ledger.last_revert else self._ledger.last_undone

    @property
    def can_redo(self) -> bool:
        return bool(self._ledger.undone or self._ledger.reverts)

    @property
    def is_saving(self) -> bool:
        """Say whether a command is waiting for the snapshot before it."""
        return self._tracker.is_holding_a_command

    async def load_ledger(self) -> None:
        """Fold the stored calls' changes without holding up the keys."""
        await self._lazy_ledger.catch_up()

    def go_on_without(self) -> None:
        self._tracker.go_on_without()

    async def plan_undo(self, call_ids: Collection[str], included: Collection[str] = ()) -> Plan:
        """Plan to take calls back, newest first, with their uncertain changes to `included`."""
        return await self._plan_in_thread(planner.plan_undo, set(call_ids), set(included))

    async def plan_redo(self, call_ids: Collection[str]) -> Plan:
        return await self._plan_in_thread(planner.plan_redo, set(call_ids))

    async def plan_revert(
        self, changes: Sequence[FileChange], hunk: int | None, call_ids: Collection[str] | None
    ) -> Plan:
        """Plan to take back net changes of these calls or of all, or one hunk of a single one."""
        return await self._plan_in_thread(planner.plan_revert, changes, hunk, call_ids)

    async def net_changes(self, call_ids: Collection[str] | None = None) -> list[NetChange]:
        """Return what these calls, or all, have changed, in the order of the paths."""
        return await self._plan_in_thread(review.net_changes, call_ids)

    async def _plan_in_thread(self, work: Callable[..., _T], *arguments: object) -> _T:
        ledger, files = self._ledger.copy(), self._files
        return await asyncio.to_thread(
            lambda: work(ledger.seen_from(files.workspace), files, *arguments)
        )

    async def patch(self, changes: Sequence[FileChange]) -> bytes:
        return await asyncio.to_thread(review.patch, changes, self._files.objects)

    async def left_behind(self, seq: int, forgotten: Collection[str]) -> tuple[Event, ...]:
        """Return what a fork that ends before `seq`, without these calls, must know of files."""
        kept = self._ledger.calls.keys() - forgotten
        paths = {change.path for each in kept for change in self._ledger.calls[each].changes}
        events: list[Event] = [each for each in self._reminders if each.seq > seq]
        for event in self._restored:
            ids = tuple(each for each in event.call_ids if each in kept)
            changes = tuple(change for change in event.changes if change.path in paths)
            if event.seq > seq and ids:
                events.append(evolve(event, call_ids=ids, changes=changes))
            elif event.seq > seq and not event.call_ids:
                is_forgotten = event.direction == Direction.REVERT and not changes
                events.append(
                    evolve(event, direction=Direction.REWIND.value) if is_forgotten else event
                )
        # The fork has no row for these undos, and must still be able to put their files back.
        undos = {undo for each in forgotten for undo in self._ledger.undos_of(each)}
        for undo in sorted(undos, key=lambda step: step.place):
            is_shared = not kept.isdisjoint(undo.call_ids)
            changes = tuple(c for c in undo.changes if not (is_shared and c.path in paths))
            if changes:
                events.append(FilesRestored(Direction.REWIND.value, (), changes, undo.folder))
        if standing := await self.net_changes(forgotten):
            text = _FORGOTTEN.format(_names([net.change for net in standing]))
            events.append(ModelTold(text, NoteKind.CHANGES_FORGOTTEN))
        return tuple(events)

    async def apply(self, plan: Plan) -> None:
        """Write a plan. It can be cancelled while it waits for a call, and not once it writes."""
        async with self._write_lock.for_undo():
            await self._tracker.settle()
            await self._roll_back()  # or a later start might roll back over this one
            is_redo = plan.direction is Direction.REDO
            fresh = set(plan.call_ids).difference(plan.finishes)
            if any((call_id in self._ledger.undone) != is_redo for call_id in fresh):
                raise CannotUndo(f"That is {'redone' if is_redo else 'undone'} already.")
            loop = asyncio.get_running_loop()
            write = loop.run_in_executor(None, undo_apply.apply, plan, self._files)
            try:
                await wait_until_done(write)
            finally:
                if write.exception() is None:
                    self._record_applied(plan)
            write.result()

    async def recover(self) -> None:
        """Mend what a crash left: an undo half done, and a command whose changes are not known."""
        await self._roll_back()
        if amended := await self._tracker.recover():
            self._conversation.emit(amended)

    async def _roll_back(self) -> None:
        """Roll back an undo that a crash cut short in this workspace."""
        for notice in await asyncio.to_thread(undo_apply.recover, self._files):
            self._conversation.emit(Noticed(notice, Level.WARNING))

    def on_event(self, event: Event) -> None:
        self._lazy_ledger.apply(event)
        self._note(event)

    def _note(self, event: Event) -> None:
        if isinstance(event, FilesRestored):
            self._restored.append(event)
            if event.changes and event.direction != Direction.REWIND:
                self._untold.append(event)
        elif isinstance(event, ModelTold) and event.kind == NoteKind.FILES_RESTORED:
            self._untold.clear()
        elif isinstance(event, ModelTold) and event.kind == NoteKind.CHANGES_FORGOTTEN:
            self._reminders.append(event)

    def tell_model(self) -> None:
        """Tell the model of undos since it last heard. Call it only between requests."""
        if self._untold:
            lines = [_RESTORED, *map(_describe_restore, self._untold), _READ_AGAIN]
            self._conversation.emit(ModelTold("\n".join(lines), NoteKind.FILES_RESTORED))

    def _record_applied(self, plan: Plan) -> None:
        self._conversation.state.mark_changed(
            {self._files.place(each.path) for each in plan.changes}
        )
        changes = tuple(evolve(each, hunks=()) for each in plan.changes)  # they may show secrets
        folder = str(self._conversation.workspace.root)
        self._conversation.emit(
            FilesRestored(
                plan.direction.value, plan.call_ids, changes, folder, plan.left, plan.reverted
            )
        )


def _names(changes: Sequence[FileChange]) -> str:
    names = [f"{change.path} ({change.kind})" for change in changes[:_MAX_NAMED]]
    if more := len(changes) - len(names):
        names.append(f"and {more} more")
    return ", ".join(names)


def _describe_restore(event: FilesRestored) -> str:
    did = "Put back" if event.direction == Direction.REDO else "Took back"
    what = (
        f"the changes of {', '.join(event.call_ids)}" if event.call_ids else "some of your changes"
    )
    left = some_of(sorted({path for _, path in event.left}), _MAX_NAMED)
    return f"{did} {what}: {_names(event.changes)}." + f" Changes to {left} stay." * bool(left)


def delete_with_snapshots(conversation_id: str) -> None:
    """Delete a conversation, and the snapshots that it alone needs. Raises `StoreError`."""
    folder = index.conversations_folder() / conversation_id
    workspace, blobs = Path(index.read_metadata(folder).folder), set[str]()
    with contextlib.suppress(OSError):
        blobs = blobs_in(folder / index.LOG)
    log.delete(conversation_id)
    # Every folder's conversations count, as the project may have been renamed.
    release(blobs, workspace, (other.path for other in index.listings()))
