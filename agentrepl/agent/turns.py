"""Prepares and runs a turn, which starts with a prompt, can be stopped, and leaves no call open."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine

from agentrepl.agent.calls import results
from agentrepl.agent.calls.jobs import JobSupervisor
from agentrepl.agent.changes.snapshot_tracker import SnapshotTracker
from agentrepl.agent.context.reminders import Resumption
from agentrepl.agent.context.system_prompt import build_system_prompt, with_additions
from agentrepl.agent.conversation import Conversation, Toolset
from agentrepl.agent.hooks.lifecycle import PromptBlocked
from agentrepl.agent.instructions import library
from agentrepl.agent.instructions.library import InstructionLibrary
from agentrepl.agent.loop import AgentLoop
from agentrepl.agent.mcp_servers import McpServers
from agentrepl.agent.prompts.queue import PromptQueue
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
from agentrepl.core.runtime.threads import in_background
from agentrepl.model.protocol import Model, ModelError
from agentrepl.model.provider import HasSdk
from agentrepl.policy.policy import warm_up as warm_up_policy

_HEAD_START_SECONDS = 0.3  # no model makes a call sooner, and a short answer may be whole by then
MAX_WAKES = 5  # between two prompts, so that jobs cannot keep the model going unattended

_log = logging.getLogger(__name__)

INTERRUPTION_NOTE = "[The user interrupted here.]"


class Startup:
    """Warms up the agent in the background, and settles the system prompt and the tools.

    `system`, if given, is sent in place of the built-in system prompt. `appended` follows either.
    """

    def __init__(
        self,
        conversation: Conversation,
        model: Model,
        toolset: Toolset,
        library: InstructionLibrary,
        servers: McpServers,
        tracker: SnapshotTracker,
        system: str | None,
        appended: str,
    ) -> None:
        self._conversation = conversation
        self._model = model
        self._toolset = toolset
        self._library = library
        self._servers = servers
        self._tracker = tracker
        self._system = system
        self._appended = appended
        self._has_request = False
        self._warm_up_task: asyncio.Task[None] | None = None

    async def warm_up(self) -> None:
        """Load what a first turn needs, and then the model's SDK, for which no turn waits.

        The work goes on even if this is cancelled.
        """
        await asyncio.shield(self._start_warm_up())
        if isinstance(self._model, HasSdk):
            await self._servers.wait_until_imported()
            await self._model.load_sdk()

    async def before_request(self) -> None:
        """Prepare a turn's first request. The first time, fix the system prompt and the tools."""
        self._has_request = True
        await self._servers.prepare()
        if self._conversation.history.has_started:
            return
        system = self._system
        if system is None:
            self._start_warm_up()
            system = await build_system_prompt(self._conversation.workspace)
        system = with_additions(system, self._conversation.workspace, self._appended)
        await self._library.load(again=True)
        versions: dict[str, str] = {}
        if self._system is None:
            instructions, versions = await self._library.for_system_prompt()
            system += instructions
        if not self._library.offered_skills():
            self._toolset.by_name.pop(library.SKILL_TOOL, None)
        self._conversation.start(system, versions)

    async def aclose(self) -> None:
        if self._warm_up_task and self._warm_up_task.cancel():
            await asyncio.wait([self._warm_up_task])

    def _start_warm_up(self) -> asyncio.Task[None]:
        self._warm_up_task = self._warm_up_task or asyncio.create_task(self._warm())
        return self._warm_up_task

    async def _warm(self) -> None:
        await self._library.load()
        await self._model.warm_up()
        self._servers.start()
        if self._has_request:  # it goes out first, as only a call needs the rest
            await asyncio.sleep(_HEAD_START_SECONDS)
        await asyncio.wrap_future(in_background(warm_up_policy))
        self._tracker.warm_up()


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
