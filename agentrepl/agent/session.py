"""The agent as an interface sees it: prompts go in, events come out, and a turn can be stopped."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AsyncExitStack
from itertools import chain
from typing import Self

from agentrepl.agent.conversation import Conversation
from agentrepl.agent.mcp_servers import McpServers
from agentrepl.agent.prompts import PromptQueue, ShellLine
from agentrepl.agent.reminders import Reminders, Sequel
from agentrepl.agent.services import AgentServices, AgentSpec
from agentrepl.agent.turns import Preparation, Turns
from agentrepl.agent.undo_service import UndoService
from agentrepl.core.approval import Approver
from agentrepl.core.blocks import StopReason
from agentrepl.core.decision import Mode
from agentrepl.core.events import (
    Compacted,
    EffortChanged,
    Emit,
    Event,
    ModeChanged,
    ModelChanged,
    Noticed,
    Renamed,
    ResponseFinished,
    ThinkingDropped,
    UnsentDropped,
    ViewChanged,
)
from agentrepl.core.text import scrub
from agentrepl.model.catalog import ModelInfo, describe
from agentrepl.model.history import History
from agentrepl.model.providers.claude.client import ClaudeModel
from agentrepl.policy.audit import AuditEntry
from agentrepl.tools.shell.process import Job

Charge = ResponseFinished | Compacted


class ModelSelector:
    def __init__(self, conversation: Conversation, model: ClaudeModel) -> None:
        self.model = model
        self.has_switched = False
        self._conversation = conversation
        for event in conversation.setup.past.rare:
            if type(event) is EffortChanged:
                model.effort = event.effort
            elif type(event) is ModelChanged and event.model == model.name:
                limits = event.context_window, event.max_tokens, event.adaptive_thinking
                info = ModelInfo(describe(model.name).prices, *limits, event.efforts)
                model.become(model.name, info)
        conversation.setup.window.tokens = model.info.context_window

    def set_model(self, name: str, info: ModelInfo) -> None:
        """Between turns."""
        model, conversation = self.model, self._conversation
        if name != model.name and conversation.history.has_thinking:
            conversation.emit(ThinkingDropped())  # one model does not take another's
        model.become(name, info)
        self.has_switched = True
        conversation.setup.budget.model = model.name
        conversation.setup.window.tokens = model.info.context_window
        limits = model.info.context_window, info.max_tokens, info.adaptive_thinking
        conversation.emit(ModelChanged(model.name, *limits, info.efforts))
        conversation.emit(Noticed(f"The model is now {model.name}."))

    def set_effort(self, effort: str | None) -> None:
        """It holds from the next request on."""
        self.model.effort = effort
        self._conversation.emit(EffortChanged(effort))


class UsageTotals:
    def __init__(self, past: Sequence[Event]) -> None:
        self._past = past
        self._since: list[Event] = []

    def hear(self, event: Event) -> None:
        if isinstance(event, Charge):
            self._since.append(event)

    def charges(self) -> Iterator[tuple[str, Charge]]:
        for event in chain(self._past, self._since):
            if not isinstance(event, Charge):
                continue
            if isinstance(event, Compacted) or event.stop_reason == StopReason.UNUSED_SUMMARY:
                yield "summaries", event
            else:
                yield "subagents" if event.parent_id else "conversation", event


class LocalSession:
    """Use it from the event loop. `emit` may call `submit` and `interrupt`."""

    def __init__(self, spec: AgentSpec, approver: Approver | None, emit: Emit) -> None:
        setup = self._setup = AgentServices(spec, approver, emit)
        conversation = self._conversation = Conversation(setup)
        self.log, self.permissions, self.servers = spec.log, spec.permissions, spec.servers
        self.budget, self.window, self.library = setup.budget, setup.window, setup.library
        self.can_switch = spec.can_switch
        self.sequel: Sequel | None = None

        self.undoing = UndoService(conversation)
        self.spending = UsageTotals(setup.past.events)
        setup.stream.folds += self.undoing.hear, self.spending.hear
        model = spec.model
        self.switching = (
            ModelSelector(conversation, model) if isinstance(model, ClaudeModel) else None
        )

        self._mcp_servers = McpServers(conversation)
        self._preparation = Preparation(conversation, self._mcp_servers)
        self._news = Reminders(conversation, self.undoing)
        self.prompts = PromptQueue(conversation, self._news)
        self._turns = Turns(conversation, self.prompts, self._news, self._preparation)

    async def __aenter__(self) -> Self:
        self._setup.live_policy.check_sandbox()
        await self.undoing.recover()
        return self

    async def __aexit__(self, *_: object) -> None:
        async with AsyncExitStack() as afterwards:
            afterwards.push_async_callback(self._mcp_servers.aclose)
            afterwards.push_async_callback(self._setup.model.aclose)
            afterwards.push_async_callback(self._setup.tracker.aclose)
            afterwards.push_async_callback(self._setup.live_policy.aclose)
            afterwards.push_async_callback(self._setup.state.aclose)
            afterwards.push_async_callback(self._preparation.aclose)
            self.interrupt()
            await self.wait()

    @property
    def busy(self) -> bool:
        return self._turns.busy

    @property
    def history(self) -> History:
        return self._conversation.history

    @property
    def mode(self) -> Mode:
        return self._setup.policy.mode

    @property
    def jobs(self) -> Mapping[str, Job]:
        return self._setup.state.jobs

    def tell_later(self, note: str) -> None:
        """Tell the model something with its next request."""
        self._news.notes.append(note)

    def set_mode(self, mode: Mode) -> None:
        """It holds from the next decision on, and for the questions that are waiting."""
        if mode is not self.mode:
            self._setup.live_policy.set_mode(mode)
            self._conversation.emit(ModeChanged(mode.value))

    def record(self, event: Renamed | UnsentDropped | ViewChanged) -> None:
        """Add to the conversation something that the user did to it."""
        self._conversation.emit(event)

    async def audit_trail(self, limit: int) -> list[AuditEntry]:
        """This conversation's last decisions, oldest first. Raises `OSError`."""
        return await self._setup.auditor.trail(limit)

    async def warm_up(self) -> None:
        await self._preparation.warm_up()

    async def wait(self) -> None:
        await self._turns.wait()

    def submit(self, text: str) -> None:
        """Start a turn, or queue the prompt for the next step of this one. Blanks are ignored."""
        if text.strip():
            self._turns.submit(scrub(text))

    def run_command(self, command: str) -> None:
        """The user's own, so it runs unasked: now, or at the next step. It starts no request."""
        self._turns.submit(ShellLine(scrub(f"!{command}")))

    def compact(self, focus: str = "") -> None:
        """While idle, with a history that `can_compact`. It is a turn, with no prompt."""
        self._turns.compact(focus)

    def interrupt(self) -> None:
        self._turns.interrupt()
