"""Runs a turn, which starts with a prompt, can be stopped, and leaves no call open."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine

from agentrepl.agent.calls import results
from agentrepl.agent.calls.jobs import JobSupervisor
from agentrepl.agent.context.resumption import Resumption
from agentrepl.agent.conversation import Conversation
from agentrepl.agent.hooks.lifecycle import PromptBlocked
from agentrepl.agent.loop import AgentLoop
from agentrepl.agent.prompts.queue import PromptQueue
from agentrepl.agent.startup import Startup
from agentrepl.core.events import (
    CompactionStarted,
    ModelTold,
    ModelWoken,
    Noticed,
    Outcome,
    TurnEnded,
)
from agentrepl.core.runtime.errors import where_traceback_is
from agentrepl.core.runtime.tasks import TaskSet
from agentrepl.model.protocol import ModelError

MAX_WAKES = 5  # between two prompts, so that jobs cannot keep the model going unattended

_log = logging.getLogger(__name__)

INTERRUPTION_NOTE = "[The user interrupted here.]"


class TurnRunner:
    """Runs one turn at a time. A listener to its events may call `submit` and `interrupt`."""

    def __init__(
        self,
        conversation: Conversation,
        prompts: PromptQueue,
        loop: AgentLoop,
        startup: Startup,
        resumption: Resumption | None,
        jobs: JobSupervisor,
    ) -> None:
        self.may_wake = True
        self._jobs = jobs
        self._wakes = 0
        self._was_stopped = False  # the model's last turn did not end by its own choice
        self._conversation = conversation
        self._prompts = prompts
        self._loop = loop
        self._begin: Callable[[], None] = resumption.begin_turn if resumption else lambda: None
        self._respond: Callable[[], Awaitable[Outcome]] = self._ask_model
        self._startup = startup
        self._turn: asyncio.Task[Outcome] | None = None
        self._idle = asyncio.Event()
        self._syncs = TaskSet()

    @property
    def busy(self) -> bool:
        return self._turn is not None

    def delegate(
        self, begin: Callable[[], None], respond: Callable[[], Awaitable[Outcome]]
    ) -> None:
        """Have `respond` answer the prompts in place of our loop. `begin` precedes each turn."""
        self._begin, self._respond = begin, respond

    def submit(self, entry: str) -> None:
        """Queue a prompt or a command, and start a turn if none is under way."""
        self._wakes = 0
        self._prompts.add(entry, is_behind_turn=self.busy)
        if not self.busy:
            self._start(self._answer())
            self._prompts.flush_plain(were_queued=len(self._prompts) > 1)

    def wake(self) -> None:
        """Start a turn for the jobs that have ended since the model ended its own, if any have."""
        ended = ", ".join(self._jobs.waking)
        if not (ended and self.may_wake) or self.busy or self._was_stopped:
            return
        self._wakes += 1
        if self._wakes <= MAX_WAKES:
            self._start(self._answer())
            self._prompts.has_sent_prompt = True
            self._conversation.emit(ModelWoken())
            self._conversation.emit(Noticed(f"{ended}, so the model carries on."))
            self._prompts.flush_plain()
        elif self._wakes == MAX_WAKES + 1:
            text = f"{ended}. The model was woken {MAX_WAKES} times, and now waits for you."
            self._conversation.emit(Noticed(text))

    def compact(self, focus: str) -> None:
        """Start a turn that only compacts. Call it while idle."""
        self._start(self._compact(focus))
        self._conversation.emit(CompactionStarted())

    async def run_alone(self, work: Coroutine[None, None, Outcome]) -> None:
        """Run the user's own work as a turn, so that prompts wait for it. Call it while idle."""
        self._start(work)
        assert self._turn
        await asyncio.wait([self._turn])

    def interrupt(self) -> None:
        if self._turn is None:
            return
        if not self._prompts.is_interrupted:  # a second cancel would cut the tools' clean-up short
            self._turn.cancel()
        self._prompts.interrupt()

    async def wait(self) -> None:
        """Return once no turn is under way and the last one is on the disk."""
        while self.busy or self._syncs:
            await (self._idle.wait() if self.busy else asyncio.wait(self._syncs))

    def _start(self, turn: Coroutine[None, None, Outcome]) -> None:
        self._begin()
        self._idle.clear()
        self._prompts.has_sent_prompt = False
        self._turn = asyncio.create_task(turn)
        # A callback, because a task that is cancelled before its first step runs no `finally`.
        self._turn.add_done_callback(self._end)

    async def _answer(self) -> Outcome:
        if not self._prompts.has_sent_prompt:
            await self._prompts.flush()
        if not self._prompts.has_sent_prompt:
            return Outcome.DONE
        return await self._respond()

    async def _ask_model(self) -> Outcome:
        await self._startup.before_request()
        return await self._loop.run(self._conversation, self._prompts.flush)

    async def _compact(self, focus: str) -> Outcome:
        await self._conversation.load_history()
        if not self._conversation.history.has_started:  # it came from another agent's log
            await self._startup.before_request()
        return await self._loop.compact(self._conversation, focus)

    def _end(self, turn: asyncio.Task[Outcome]) -> None:
        """Close a turn, and start another if prompts are still queued."""
        outcome, error = _outcome(turn)
        if self._prompts.has_sent_prompt or outcome is not Outcome.DONE:
            self._was_stopped = outcome is not Outcome.DONE
        unsent = self._prompts.hand_back(outcome)
        try:
            unsent = self._settle(outcome) + unsent
        finally:
            self._turn = None
            self._prompts.end_turn()
            self._idle.set()
            self._syncs.start(self._conversation.sync())  # runs after this
            self._conversation.emit(TurnEnded(outcome, error, tuple(unsent)))
        if self._prompts and not self.busy:
            self._start(self._answer())
            self._prompts.flush_plain()
        self.wake()

    def _settle(self, outcome: Outcome) -> list[str]:
        """Close every open call, and return the prompts that were withdrawn."""
        conversation = self._conversation
        if outcome is Outcome.INTERRUPTED and self._prompts.has_sent_prompt:
            conversation.finish_open_calls(results.NOT_STARTED)
            conversation.keep_unanswered()
            conversation.emit(ModelTold(INTERRUPTION_NOTE))
        conversation.finish_open_calls(results.ABANDONED)
        return conversation.withdraw_unanswered()


def _outcome(turn: asyncio.Task[Outcome]) -> tuple[Outcome, str]:
    """Return how a finished turn ended, and the error to show."""
    if turn.cancelled():
        return Outcome.INTERRUPTED, ""
    error = turn.exception()
    if error is None:
        return turn.result(), ""
    if isinstance(error, ModelError | PromptBlocked):
        return Outcome.FAILED, str(error)
    _log.error("The turn crashed", exc_info=error)
    cause = results.describe_crash(error)
    return Outcome.FAILED, f"Internal error ({cause}). You can carry on.{where_traceback_is()}"
