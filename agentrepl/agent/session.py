"""The agent as an interface sees it: prompts go in, events come out, and a turn can be stopped."""

from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack

from agentrepl.agent.budget import Budget
from agentrepl.agent.capabilities import (
    LocalAudit,
    LocalCommands,
    LocalContext,
    LocalJobs,
    LocalMcp,
    LocalModes,
    LocalRules,
    LocalStorage,
    LocalUsage,
)
from agentrepl.agent.conversation import Conversation
from agentrepl.agent.mcp_servers import McpServers
from agentrepl.agent.prompt_queue import PromptQueue, ShellLine
from agentrepl.agent.reminders import Reminders, Resumption
from agentrepl.agent.services import AgentServices, AgentSpec
from agentrepl.agent.startup import Startup
from agentrepl.agent.turns import TurnRunner
from agentrepl.agent.undo_service import UndoService
from agentrepl.agent.user_calls import Mentions, UserCalls
from agentrepl.core.approval import Approver
from agentrepl.core.events import (
    EffortChanged,
    Emit,
    Event,
    ModelChanged,
    Noticed,
    ThinkingDropped,
)
from agentrepl.core.session import (
    ModelOption,
    Session,
    SessionInfo,
    ShellCommand,
    UserEvent,
)
from agentrepl.core.text import scrub
from agentrepl.model.catalog import KNOWN, ContextWindow, ModelInfo, describe
from agentrepl.model.history import History
from agentrepl.model.protocol import ModelError
from agentrepl.model.providers.claude.client import ClaudeModel
from agentrepl.tools.shell.process import is_any_stopping, kill_stopping


class ModelSelector:
    def __init__(
        self,
        conversation: Conversation,
        model: ClaudeModel,
        budget: Budget,
        window: ContextWindow,
        stored: Sequence[Event],
    ) -> None:
        self.model = model
        self.has_switched = False
        self._listed: Mapping[str, ModelInfo] = {}
        self._conversation = conversation
        self._budget = budget
        self._window = window
        for event in stored:
            if type(event) is EffortChanged:
                model.effort = event.effort
            elif type(event) is ModelChanged and event.model == model.name:
                limits = event.context_window, event.max_tokens, event.adaptive_thinking
                info = ModelInfo(describe(model.name).prices, *limits, event.efforts)
                model.replace_with(model.name, info)
        self._window.tokens = model.info.context_window

    @property
    def efforts(self) -> Sequence[str]:
        return self.model.info.efforts

    @property
    def effort(self) -> str | None:
        return self.model.effort

    async def list_models(self) -> tuple[list[ModelOption], str]:
        problem = ""
        try:
            self._listed = await self.model.list_models()
        except ModelError as error:
            self._listed, problem = KNOWN, f"{error.cause}, so this is the built-in list."
        options = [
            ModelOption(
                name,
                each.context_window,
                (each.prices.input, each.prices.output) if each.prices else None,
            )
            for name, each in self._listed.items()
        ]
        return options, problem

    def set_model(self, name: str, info: ModelInfo | None = None) -> None:
        """Change the model between turns. Its limits default to those that were last listed."""
        info = info or self._listed.get(name) or describe(name)
        model, conversation = self.model, self._conversation
        if name != model.name and conversation.history.has_thinking:
            conversation.emit(ThinkingDropped())  # one model does not take another's
        model.replace_with(name, info)
        self.has_switched = True
        self._budget.model = model.name
        self._window.tokens = model.info.context_window
        limits = model.info.context_window, info.max_tokens, info.adaptive_thinking
        conversation.emit(ModelChanged(model.name, *limits, info.efforts))
        conversation.emit(Noticed(f"The model is now {model.name}."))

    def set_effort(self, effort: str | None) -> None:
        self.model.effort = effort
        self._conversation.emit(EffortChanged(effort))


class LocalSession(Session):
    """Runs our own agent in this process. `listener`, if given, is its first subscriber."""

    undo: UndoService
    modes: LocalModes
    models: ModelSelector | None
    audit: LocalAudit
    context: LocalContext
    commands: LocalCommands
    queue: PromptQueue
    mentions: Mentions
    usage: LocalUsage

    def __init__(
        self, spec: AgentSpec, approver: Approver | None, listener: Emit | None = None
    ) -> None:
        self._listeners = [listener] if listener else []
        services = self._services = AgentServices(spec, approver, self._publish)
        conversation = self._conversation = Conversation(
            services.stream,
            spec.workspace,
            services.state,
            services.toolset,
            services.ids,
            stored=services.stored.events,
        )
        control_events = services.stored.control_events
        self.log, self.permissions = spec.log, services.permissions
        self.budget, self.window = services.budget, services.window
        self.can_switch = spec.can_switch

        self.undo = UndoService(
            conversation, services.tracker, services.write_lock, services.stored
        )
        self.usage = LocalUsage(services.stored.events)
        services.stream.folds += self.undo.on_event, self.usage.on_event
        model = spec.model
        self.models = (
            ModelSelector(conversation, model, self.budget, self.window, control_events)
            if isinstance(model, ClaudeModel)
            else None
        )

        self._mcp_servers = McpServers(
            conversation,
            spec.servers,
            services.toolset,
            model,
            services.stored_start,
            services.check_guards,
        )
        self._startup = Startup(
            conversation,
            model,
            services.toolset,
            services.library,
            self._mcp_servers,
            services.tracker,
            spec.system,
        )
        reminders = Reminders(conversation.emit, services.live_policy, self.undo, control_events)
        user_calls = UserCalls(conversation, services.calls, services.write_lock)
        self.mentions = Mentions(spec.workspace, services.live_policy.forbids_reading, user_calls)
        self.queue = PromptQueue(
            conversation.emit, reminders, services.library, self.mentions, user_calls
        )
        resumption = (
            Resumption(conversation, spec.log, model, services.live_policy, spec.system)
            if spec.log
            else None
        )
        self._turns = TurnRunner(conversation, self.queue, services.loop, self._startup, resumption)

        self.modes = LocalModes(services.live_policy, conversation.emit)
        self.jobs = LocalJobs(services.state.jobs, reminders.notes.append)
        self.rules = LocalRules(self.permissions)
        self.audit = LocalAudit(services.auditor)
        self.context = LocalContext(
            conversation, self.window, services.library, self._turns.compact
        )
        self.mcp = LocalMcp(spec.servers)
        self.commands = LocalCommands(services.library)
        self.storage = LocalStorage(spec.log) if spec.log else None

    @property
    def info(self) -> SessionInfo:
        services = self._services
        return SessionInfo(
            id=services.conversation_id,
            workspace=services.workspace.root,
            model=services.model.name,
            mode=services.live_policy.current.mode,
            busy=self._turns.busy,
            is_interrupted=self.queue.is_interrupted,
            is_stopping=is_any_stopping(),
        )

    @property
    def history(self) -> History:
        return self._conversation.history

    def subscribe(self, listener: Emit) -> None:
        self._listeners.append(listener)

    def submit(self, prompt: str | ShellCommand) -> None:
        if isinstance(prompt, ShellCommand):
            self._turns.submit(ShellLine(scrub(f"!{prompt.command}")))
        elif prompt.strip():
            self._turns.submit(scrub(prompt))

    def interrupt(self) -> None:
        self._turns.interrupt()

    def kill_stopping(self) -> None:
        kill_stopping()

    def record(self, event: UserEvent) -> None:
        self._conversation.emit(event)

    async def open(self) -> None:
        self._services.live_policy.check_sandbox()
        await self.undo.recover()

    async def warm_up(self) -> None:
        await self._startup.warm_up()

    async def wait(self) -> None:
        """Return once no turn is under way and the last one is on the disk."""
        await self._turns.wait()

    async def aclose(self) -> None:
        async with AsyncExitStack() as afterwards:
            afterwards.push_async_callback(self._mcp_servers.aclose)
            afterwards.push_async_callback(self._services.model.aclose)
            afterwards.push_async_callback(self._services.tracker.aclose)
            afterwards.push_async_callback(self._services.live_policy.aclose)
            afterwards.push_async_callback(self._services.state.aclose)
            afterwards.push_async_callback(self._startup.aclose)
            self.interrupt()
            await self.wait()

    def _publish(self, event: Event) -> None:
        for listener in self._listeners:
            listener(event)
