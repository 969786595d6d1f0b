"""The life of a turn: it starts with a prompt, can be interrupted, and leaves no call open."""

import asyncio
import itertools
import logging
from collections.abc import Coroutine
from functools import cache

from agentrepl.agent import results
from agentrepl.agent.compaction import compact
from agentrepl.agent.conversation import Conversation
from agentrepl.agent.hooks.call_hooks import run_stop_hooks
from agentrepl.agent.instructions import library
from agentrepl.agent.loop import run_loop
from agentrepl.agent.mcp_servers import McpServers
from agentrepl.agent.prompts import PromptQueue
from agentrepl.agent.reminders import Reminders
from agentrepl.agent.system_prompt import build_system_prompt
from agentrepl.core.events import CompactionStarted, ModelTold, Outcome, TurnEnded
from agentrepl.core.runtime.errors import where_traceback_is
from agentrepl.core.runtime.threads import in_background
from agentrepl.model.protocol import ModelError
from agentrepl.policy.policy import warm_up as warm_up_policy

_HEAD_START_SECONDS = 0.05

_log = logging.getLogger(__name__)

INTERRUPTION_NOTE = "[The user interrupted here.]"


class Preparation:
    def __init__(self, conversation: Conversation, servers: McpServers) -> None:
        self._conversation = conversation
        self._setup = conversation.setup
        self._servers = servers
        self._has_request = False
        self._warming: asyncio.Task[None] | None = None

    async def warm_up(self) -> None:
        await asyncio.shield(self._begin_warming())

    async def finish(self) -> None:
        """The first time, this fixes the system prompt and the tools."""
        self._has_request = True
        await self._servers.prepare()
        if self._conversation.history.has_started:
            return
        setup, system = self._setup, self._setup.spec.system
        if system is None:
            self._begin_warming()
            system = await build_system_prompt(setup.workspace)
        await setup.library.load(again=True)
        versions: dict[str, str] = {}
        if setup.spec.system is None:
            instructions, versions = await setup.library.for_system_prompt()
            system += instructions
        if not setup.library.skills():
            setup.tools.pop(library.NAME, None)
        self._conversation.start(system, versions)

    async def aclose(self) -> None:
        if self._warming and self._warming.cancel():
            await asyncio.wait([self._warming])

    def _begin_warming(self) -> asyncio.Task[None]:
        self._warming = self._warming or asyncio.create_task(self._warm())
        return self._warming

    async def _warm(self) -> None:
        await self._setup.library.load()
        await self._setup.model.warm_up()
        self._servers.start()
        if self._has_request:  # it goes out first, as only a call needs the rest
            await asyncio.sleep(_HEAD_START_SECONDS)
        await asyncio.wrap_future(in_background(_load_policy))
        self._setup.tracker.warm_up()


@cache
def _load_policy() -> None:
    warm_up_policy()


class Turns:
    """One turn at a time. Whoever hears its events may call `submit` and `interrupt`."""

    def __init__(
        self,
        conversation: Conversation,
        prompts: PromptQueue,
        news: Reminders,
        preparation: Preparation,
    ) -> None:
        self._conversation = conversation
        self._prompts = prompts
        self._news = news
        self._preparation = preparation
        self._turn: asyncio.Task[Outcome] | None = None
        self._idle = asyncio.Event()
        self._syncs: set[asyncio.Task[None]] = set()

    @property
    def busy(self) -> bool:
        return self._turn is not None

    def submit(self, entry: str) -> None:
        self._prompts.add(entry, waits=self.busy)
        if not self.busy:
            self._start(self._answer())
            self._prompts.send_words(were_queued=len(self._prompts) > 1)

    def compact(self, focus: str) -> None:
        self._start(self._compact(focus))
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
        self._news.catch_up()
        self._idle.clear()
        self._prompts.were_sent = False
        self._turn = asyncio.create_task(turn)
        # A callback, because a task that is cancelled before its first step runs no `finally`.
        self._turn.add_done_callback(self._end)

    async def _answer(self) -> Outcome:
        if not self._prompts.were_sent:
            await self._prompts.send_all()
        if not self._prompts.were_sent:
            return Outcome.DONE
        await self._preparation.finish()
        for times in itertools.count():
            ending = await run_loop(self._conversation, self._prompts.send_all)
            is_done = ending.outcome is Outcome.DONE
            if not (is_done and await run_stop_hooks(self._conversation, ending.answer, times)):
                break
        return ending.outcome

    async def _compact(self, focus: str) -> Outcome:
        await compact(self._conversation, focus)
        return Outcome.DONE

    def _end(self, turn: asyncio.Task[Outcome]) -> None:
        outcome, error = _outcome(turn)
        unsent = self._prompts.hand_back(outcome)
        try:
            unsent = self._settle(outcome) + unsent
        finally:
            self._turn = None
            self._prompts.end_turn()
            self._idle.set()
            sync = asyncio.create_task(self._conversation.setup.stream.sync())  # runs after this
            self._syncs.add(sync)
            sync.add_done_callback(self._syncs.discard)
            self._conversation.emit(TurnEnded(outcome, error, tuple(unsent)))
        if self._prompts and not self.busy:
            self._start(self._answer())
            self._prompts.send_words()

    def _settle(self, outcome: Outcome) -> list[str]:
        """Leave no call open. Returns the prompts that were withdrawn."""
        conversation = self._conversation
        if outcome is Outcome.INTERRUPTED and self._prompts.were_sent:
            conversation.finish_open_calls(results.NOT_STARTED)
            conversation.keep_unanswered()
            conversation.emit(ModelTold(INTERRUPTION_NOTE))
        conversation.finish_open_calls(results.ABANDONED)
        return conversation.withdraw_unanswered()


def _outcome(turn: asyncio.Task[Outcome]) -> tuple[Outcome, str]:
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
