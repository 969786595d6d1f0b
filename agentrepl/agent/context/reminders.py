"""Tells the model, with its next request, what has happened outside the conversation."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress

from agentrepl.agent.approval.live_policy import LivePolicy
from agentrepl.agent.calls.jobs import JobSupervisor
from agentrepl.agent.changes.snapshot_tracker import SnapshotTracker
from agentrepl.agent.changes.undo_service import UndoService
from agentrepl.agent.context.system_prompt import (
    plan_mode_note,
    was_told_to_plan,
)
from agentrepl.core.decision import Mode
from agentrepl.core.events import (
    CallFinished,
    Emit,
    Event,
    ModelTold,
    Noticed,
    PromptSent,
)

_NEIGHBOUR_NOTICE = (
    "Another conversation is open in this folder. Each undoes only its own changes; "
    "--worktree keeps them apart."
)
_NEIGHBOUR_NOTE = (
    "[Another conversation is working in this folder too. Files may change under you. Leave "
    "changes that you did not make as they are.]"
)


class Reminders:
    """Tells the model, before the next prompts, of plan mode, undos and jobs that ended."""

    def __init__(
        self,
        emit: Emit,
        policy: LivePolicy,
        undo: UndoService,
        jobs: JobSupervisor,
        stored: Sequence[Event],
    ) -> None:
        self._jobs = jobs
        self._emit = emit
        self._policy = policy
        self._undo = undo
        self._model_is_planning = was_told_to_plan(stored)
        self.notes: list[str] = []  # more to tell

    def flush(self) -> None:
        """Emit all that is due. Call it only between requests."""
        is_planning = self._policy.current.mode is Mode.PLAN
        if self._model_is_planning != is_planning:
            self._model_is_planning = is_planning
            self._emit(plan_mode_note(is_on=is_planning))
        self._undo.tell_model()
        notes, self.notes = self.notes, []
        for note in (*notes, *self._jobs.take_notes()):
            self._emit(ModelTold(note))


class NeighbourNotice:
    """Tells the user and the model, once, that another conversation works in the same folder."""

    def __init__(self, tracker: SnapshotTracker, reminders: Reminders, show: Emit) -> None:
        self._tracker = tracker
        self._reminders = reminders
        self._show = show
        self._has_told = False

    async def open(self) -> None:
        """Make this conversation known, and look for others."""
        with suppress(OSError):  # where nothing can be stored, it works as if alone
            await asyncio.to_thread(self._tracker.neighbours.join)
        await self._look()

    def on_event(self, event: Event) -> None:
        has_written = isinstance(event, CallFinished) and event.result.facts.changes
        if (has_written or isinstance(event, PromptSent)) and not self._has_told:
            self._tracker.spawn(self._look())

    async def aclose(self) -> None:
        await asyncio.to_thread(self._tracker.neighbours.leave)

    async def _look(self) -> None:
        if await asyncio.to_thread(self._tracker.neighbours.is_anyone_here) and not self._has_told:
            self._has_told = True
            self._reminders.notes.append(_NEIGHBOUR_NOTE)
            self._show(Noticed(_NEIGHBOUR_NOTICE))
