"""The agent as an interface sees it: prompts go in, events come out, and a turn can be stopped."""

import asyncio
import itertools
import logging
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING, Self

from agentrepl.agent import deferred, results, resuming
from agentrepl.agent.approval import Approver
from agentrepl.agent.briefing import may_offer_skills
from agentrepl.agent.conversation import Conversation, Setup
from agentrepl.agent.mentions import Mentions
from agentrepl.agent.oversight import Oversight
from agentrepl.agent.own_line import OwnCommand
from agentrepl.agent.serving import Serving
from agentrepl.agent.spending import Spending
from agentrepl.agent.switching import Switching
from agentrepl.agent.system_prompt import PLAN_BEGINS, PLAN_ENDS, build_system_prompt
from agentrepl.agent.tracking import Tracker
from agentrepl.agent.undoing import Undoing
from agentrepl.agent.writers import PausingApprover, Writers
from agentrepl.changes.objects import Objects
from agentrepl.config.settings import HookSettings
from agentrepl.events import (
    CompactionStarted,
    Emit,
    Event,
    ModeChanged,
    ModelTold,
    Outcome,
    PromptSent,
    QueueChanged,
    Renamed,
    TurnEnded,
    ViewChanged,
)
from agentrepl.instructions import skill_tool
from agentrepl.instructions.library import Library
from agentrepl.model.claude import ClaudeModel
from agentrepl.model.history import History
from agentrepl.model.protocol import Model, ModelError
from agentrepl.model.scrub import scrub
from agentrepl.policy.audit import AuditEntry, AuditLog
from agentrepl.policy.decision import Mode
from agentrepl.policy.judge import Policy
from agentrepl.policy.judge import warm_up as warm_up_policy
from agentrepl.policy.permissions import Permissions
from agentrepl.servers.server import Server
from agentrepl.store.log import Log
from agentrepl.store.outputs import KeptToolState
from agentrepl.tools.jobs import Job
from agentrepl.tools.protocol import ToolSpec
from agentrepl.tools.state import ToolState
from agentrepl.tools.workspace import Workspace

if TYPE_CHECKING:
    from agentrepl.agent.turn import Ending

_log = logging.getLogger(__name__)

INTERRUPTION_NOTE = "[The user interrupted here.]"


class Agent:
    """Use it from the event loop. `emit` may call `submit` and `interrupt`."""

    def __init__(
        self,
        *,
        model: Model,
        workspace: Workspace,
        tools: Sequence[ToolSpec],
        mode: Mode,
        approver: Approver | None,
        emit: Emit,
        system: str | None = None,
        permissions: Permissions | None = None,
        audit: AuditLog | None = None,
        confirm_timeout_seconds: float = 0,
        snapshots: Objects | None = None,
        log: Log | None = None,
        can_switch: bool = False,
        reads_instructions: bool = False,
        servers: Sequence[Server] = (),
        hooks: Mapping[str, HookSettings] | None = None,
    ) -> None:
        """With a `log`, it goes on from that one's past and adds to it. The caller closes it."""
        self.log = log
        self.can_switch = can_switch  # whoever opened it will open its `sequel`
        self.sequel: resuming.Sequel | None = None
        self._listener = emit
        past = log.past.events if log else []
        seqs = itertools.count(max((event.seq for event in past), default=0) + 1)
        state = KeptToolState(workspace, log.folder) if log else ToolState(workspace)
        self.permissions = permissions or Permissions()
        self.spending = Spending(past)
        self._notes: list[str] = []
        self.library = Library(
            workspace.root,
            lambda path: self._oversight.policy.forbids_reading(path),
            emit,  # what is wrong with a file is not part of the conversation
            is_open=reads_instructions,
        )
        self._oversight = Oversight(
            Policy(mode, workspace, lambda path: state.owns(path) or self.library.bundles(path)),
            self.permissions,
            audit,
            confirm_timeout_seconds,
            log.id if log else None,
            tell=lambda notice: self._conversation.emit(notice),
        )
        by_name = {spec.name: spec for spec in tools}
        if reads_instructions and "read" in by_name and may_offer_skills(past):
            by_name[skill_tool.NAME] = skill_tool.skill_tool(self.library.skills)
        self._tools = by_name
        tracker = Tracker(
            state, workspace, snapshots, past, lambda notice: self._conversation.emit(notice)
        )
        writers = Writers()
        approver = PausingApprover(approver, writers) if approver else None
        self._setup = Setup(
            model,
            workspace,
            by_name,
            self._oversight,
            approver,
            self._hear,
            tracker,
            seqs,
            writers,
            hooks=hooks or {},
            library=self.library,
        )
        self._conversation = Conversation(self._setup, state)
        self.budget, self.window = self._setup.budget, self._setup.window
        self._is_compacting = False
        self._system = system
        self._turn: asyncio.Task[Ending] | None = None
        self._queue: list[str] = []
        self.mentions = Mentions(self._conversation)
        self.was_prompted = False  # in the latest turn, which may be the user's commands alone
        self._queued_at_interrupt: int | None = None  # prompts sent after it are still wanted
        self._idle = asyncio.Event()
        self.undoing = Undoing(self._conversation, past)
        self._conversation.recall(past)
        self.switching = (
            Switching(self._conversation, model, past) if isinstance(model, ClaudeModel) else None
        )
        self.serving = Serving(servers, self._conversation, by_name, past)
        self._model_is_planning = resuming.was_planning(past)
        self._is_news_due = bool(past)

    async def __aenter__(self) -> Self:
        self._oversight.check_sandbox()
        await self.undoing.recover()
        return self

    async def __aexit__(self, *_: object) -> None:
        async with AsyncExitStack() as afterwards:
            afterwards.push_async_callback(self.serving.aclose)
            afterwards.push_async_callback(self._setup.model.aclose)
            afterwards.push_async_callback(self._setup.tracker.aclose)
            afterwards.push_async_callback(self._oversight.aclose)
            afterwards.push_async_callback(self._conversation.state.aclose)
            self.interrupt()
            await self.wait()

    @property
    def busy(self) -> bool:
        return self._turn is not None

    @property
    def history(self) -> History:
        return self._conversation.history

    @property
    def mode(self) -> Mode:
        return self._oversight.policy.mode

    @property
    def jobs(self) -> Mapping[str, Job]:
        return self._conversation.state.jobs

    def tell_later(self, note: str) -> None:
        """Tell the model something with its next request."""
        self._notes.append(note)

    def set_mode(self, mode: Mode) -> None:
        """It holds from the next decision on, and for the questions that are waiting."""
        if mode is not self.mode:
            self._oversight.set_mode(mode)
            self._conversation.emit(ModeChanged(mode.value))

    def record(self, event: Renamed | ViewChanged) -> None:
        """Add to the conversation something that the user did to it."""
        self._conversation.emit(event)

    async def audit_trail(self, limit: int) -> list[AuditEntry]:
        """This conversation's last decisions, oldest first. Raises `OSError`."""
        return await self._oversight.trail(limit)

    async def warm_up(self) -> None:
        await self.library.load()
        await asyncio.to_thread(deferred.load)
        await self._setup.model.warm_up()
        self.serving.start()
        await asyncio.to_thread(warm_up_policy)
        self._setup.tracker.warm_up()

    async def wait(self) -> None:
        while self.busy:
            await self._idle.wait()

    def submit(self, text: str) -> None:
        """Start a turn, or queue the prompt for the next step of this one. Blanks are ignored."""
        if not text.strip():
            return
        self._enqueue(scrub(text))

    def run_command(self, command: str) -> None:
        """The user's own, so it runs unasked: now, or at the next step. It starts no request."""
        self._enqueue(OwnCommand(scrub(f"!{command}")))

    def take_back_newest(self) -> str:
        """Of the queued prompts. Empty if there is none."""
        if not self._queue:
            return ""
        newest = self._queue.pop()
        self._conversation.emit(QueueChanged(tuple(self._queue)))
        return str(newest)

    def _enqueue(self, entry: str) -> None:
        self._queue.append(entry)
        if self.busy:
            self._conversation.emit(QueueChanged(tuple(self._queue)))
        else:
            self._start_turn(was_queued=len(self._queue) > 1)

    def compact(self, focus: str = "") -> None:
        """While idle, with a history that `can_compact`. It is a turn, with no prompt."""

        async def run() -> "Ending":
            from agentrepl.agent.compaction import compact
            from agentrepl.agent.turn import Ending

            await compact(self._conversation, focus)
            return Ending(Outcome.DONE)

        self._catch_up()
        self._idle.clear()
        self._turn, self._is_compacting = asyncio.create_task(run()), True
        self._turn.add_done_callback(self._end_turn)
        self._conversation.emit(CompactionStarted())

    def interrupt(self) -> None:
        if self._turn is None:
            return
        if self._queued_at_interrupt is None:  # a second cancel would cut the tools' clean-up short
            self._turn.cancel()
        self._queued_at_interrupt = len(self._queue)

    def _hear(self, event: Event) -> None:
        notice = self.log.append(event) if self.log else None
        self.undoing.hear(event)
        self.spending.hear(event)
        self._listener(event)
        if notice:
            self._conversation.emit(notice)

    def _catch_up(self) -> None:
        """Before a request, and no sooner, so that looking at a conversation leaves it as it is."""
        if self.log is None:
            return
        is_due, self._is_news_due = self._is_news_due, False
        for event in resuming.news(self._conversation, self.log, self._system) if is_due else ():
            self._conversation.emit(event)
        self.log.describe(self._setup.workspace.root, self._setup.model.name, self.mode.value)

    def _start_turn(self, *, was_queued: bool) -> None:
        self._catch_up()
        self._idle.clear()
        self.was_prompted = False
        self._turn = asyncio.create_task(self._run())
        # A callback, because a task that is cancelled before its first step runs no `finally`.
        self._turn.add_done_callback(self._end_turn)
        self._send_queued(was_queued=was_queued)

    def _send_queued(self, *, was_queued: bool = True) -> None:
        if self._queued_at_interrupt is not None:
            return
        if self._model_is_planning != (self.mode is Mode.PLAN):
            self._model_is_planning = self.mode is Mode.PLAN
            self._conversation.emit(
                ModelTold(PLAN_BEGINS if self._model_is_planning else PLAN_ENDS)
            )
        self.undoing.tell_model()
        while self._notes:
            self._conversation.emit(ModelTold(self._notes.pop(0)))
        prompts = list(itertools.takewhile(self._is_words_alone, self._queue))
        del self._queue[: len(prompts)]
        self.was_prompted |= bool(prompts)
        if prompts and was_queued:
            self._conversation.emit(QueueChanged(tuple(self._queue)))
        for prompt in prompts:
            self._conversation.emit(PromptSent(prompt, self.library.attachments(prompt)))

    def _is_words_alone(self, entry: str) -> bool:
        return not (isinstance(entry, OwnCommand) or self.mentions.names_in(entry))

    async def _work_through_queue(self) -> None:
        """In order, with what takes time: commands, and prompts that attach files."""
        self._send_queued()
        while self._queue and self._queued_at_interrupt is None:
            first = self._queue[0]
            sent: list[Event] = []
            if not isinstance(first, OwnCommand):
                sent = await self.mentions.attach(first, self.library.attachments(first))
            if self._queue and self._queue[0] is first:  # or the user has taken it back
                del self._queue[0]
                self.was_prompted |= bool(sent)
                for event in (QueueChanged(tuple(self._queue)), *sent):
                    self._conversation.emit(event)
                if not sent:
                    from agentrepl.agent.own import run_command

                    await run_command(self._conversation, first[1:])
            self._send_queued()

    async def _run(self) -> "Ending":
        from agentrepl.agent.hooking import sends_back
        from agentrepl.agent.turn import Ending, run_turn

        if not self.was_prompted:
            await self._work_through_queue()
        if not self.was_prompted:
            return Ending(Outcome.DONE)
        await self.serving.prepare()
        if not self._conversation.history.has_started:
            system = self._system
            if system is None:
                system, _ = await asyncio.gather(
                    build_system_prompt(self._setup.workspace), self.warm_up()
                )
            await self.library.load(again=True)
            if self._system is None:
                system += await self.library.opening()
            if not self.library.skills():
                self._tools.pop(skill_tool.NAME, None)
            self._conversation.start(system)
        times = 0
        while True:
            ending = await run_turn(self._conversation, self._work_through_queue)
            is_done = ending.outcome is Outcome.DONE
            if not (is_done and await sends_back(self._conversation, ending.answer, times)):
                return ending
            times += 1

    def _end_turn(self, turn: "asyncio.Task[Ending]") -> None:
        outcome, error = _outcome(turn)
        unsent = self._take_back_queued(outcome)
        try:
            unsent = self._settle(outcome) + unsent
        finally:
            self._turn = self._queued_at_interrupt = None
            self._is_compacting = False
            self._idle.set()
            self._conversation.emit(TurnEnded(outcome, error, tuple(unsent)))
        if self._queue and not self.busy:
            self._start_turn(was_queued=True)

    def _take_back_queued(self, outcome: Outcome) -> list[str]:
        count = self._queued_at_interrupt
        if count is None:
            count = 0 if outcome is Outcome.DONE else len(self._queue)
        taken, self._queue = self._queue[:count], self._queue[count:]
        if taken:
            self._conversation.emit(QueueChanged(tuple(self._queue)))
        return taken

    def _settle(self, outcome: Outcome) -> list[str]:
        """Leave no call open. Returns the prompts that were withdrawn."""
        conversation = self._conversation
        if outcome is Outcome.INTERRUPTED and self.was_prompted and not self._is_compacting:
            conversation.finish_open_calls(results.NOT_STARTED)
            conversation.keep_unanswered()
            conversation.emit(ModelTold(INTERRUPTION_NOTE))
        conversation.finish_open_calls(results.ABANDONED)
        return conversation.withdraw_unanswered()


def _outcome(turn: "asyncio.Task[Ending]") -> tuple[Outcome, str]:
    if turn.cancelled():
        return Outcome.INTERRUPTED, ""
    error = turn.exception()
    if error is None:
        return turn.result().outcome, ""
    if isinstance(error, ModelError):
        return Outcome.FAILED, str(error)
    _log.error("The turn crashed", exc_info=error)
    cause = results.describe_crash(error)
    return Outcome.FAILED, f"Internal error ({cause}). You can carry on; please report it."
