"""Runs a turn, which starts with a prompt, can be interrupted, and leaves no call open."""

import asyncio
import logging
from collections.abc import Coroutine

from agentrepl.agent import results
from agentrepl.agent.conversation import Conversation
from agentrepl.agent.loop import AgentLoop
from agentrepl.agent.prompt_queue import PromptQueue
from agentrepl.agent.reminders import Resumption
from agentrepl.agent.startup import Startup
from agentrepl.core.events import CompactionStarted, ModelTold, Outcome, TurnEnded
from agentrepl.core.runtime.errors import where_traceback_is
from agentrepl.model.errors import ModelError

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
    ) -> None:
        self._conversation = conversation
        self._prompts = prompts
        self._loop = loop
        self._resumption = resumption
        self._startup = startup
        self._turn: asyncio.Task[Outcome] | None = None
        self._idle = asyncio.Event()
        self._syncs: set[asyncio.Task[None]] = set()

    @property
    def busy(self) -> bool:
        return self._turn is not None

    def submit(self, entry: str) -> None:
        """Queue a prompt or a command, and start a turn if none is under way."""
        self._prompts.add(entry, waits=self.busy)
        if not self.busy:
            self._start(self._answer())
            self._prompts.flush_plain(were_queued=len(self._prompts) > 1)

    def compact(self, focus: str) -> None:
        """Start a turn that only compacts. Call it while idle."""
        self._start(self._loop.compact(self._conversation, focus))
        self._conversation.emit(CompactionStarted())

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
        if self._resumption:
            self._resumption.begin_turn()
        self._idle.clear()
        self._prompts.were_sent = False
        self._turn = asyncio.create_task(turn)
        # A callback, because a task that is cancelled before its first step runs no `finally`.
        self._turn.add_done_callback(self._end)

    async def _answer(self) -> Outcome:
        if not self._prompts.were_sent:
            await self._prompts.flush()
        if not self._prompts.were_sent:
            return Outcome.DONE
        await self._startup.before_request()
        return await self._loop.run(self._conversation, self._prompts.flush)

    def _end(self, turn: asyncio.Task[Outcome]) -> None:
        """Close a turn, and start another if prompts are still queued."""
        outcome, error = _outcome(turn)
        unsent = self._prompts.hand_back(outcome)
        try:
            unsent = self._settle(outcome) + unsent
        finally:
            self._turn = None
            self._prompts.end_turn()
            self._idle.set()
            sync = asyncio.create_task(self._conversation.sync())  # runs after this
            self._syncs.add(sync)
            sync.add_done_callback(self._syncs.discard)
            self._conversation.emit(TurnEnded(outcome, error, tuple(unsent)))
        if self._prompts and not self.busy:
            self._start(self._answer())
            self._prompts.flush_plain()

    def _settle(self, outcome: Outcome) -> list[str]:
        """Close every open call, and return the prompts that were withdrawn."""
        conversation = self._conversation
        if outcome is Outcome.INTERRUPTED and self._prompts.were_sent:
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
    if isinstance(error, ModelError):
        return Outcome.FAILED, str(error)
    _log.error("The turn crashed", exc_info=error)
    cause = results.describe_crash(error)
    return Outcome.FAILED, f"Internal error ({cause}). You can carry on.{where_traceback_is()}"
