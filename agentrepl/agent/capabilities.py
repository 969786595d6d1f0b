"""Implements the protocols of `core.capabilities` for a `LocalSession`."""

import asyncio
import shlex
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence

from agentrepl.agent.approval.judgement import Auditor
from agentrepl.agent.approval.live_policy import LivePolicy
from agentrepl.agent.budget import RequestBudget
from agentrepl.agent.changes.undo_service import delete_with_snapshots
from agentrepl.agent.context.cache_misses import CacheMisses
from agentrepl.agent.context.system_prompt import PLAN_EDITED
from agentrepl.agent.conversation import Conversation
from agentrepl.agent.event_stream import LazyFold
from agentrepl.agent.instructions.library import InstructionLibrary, shadowed_warning
from agentrepl.agent.turns import TurnRunner
from agentrepl.core.blocks import (
    CallBlock,
    ContentBlock,
    RedactedThinkingBlock,
    TextBlock,
    ToolResultBlock,
    ToolUseBlock,
    UserOutputBlock,
)
from agentrepl.core.capabilities import (
    ContextReport,
    CustomCommand,
    McpError,
    McpServerInfo,
    ModelOption,
    RuleInfo,
)
from agentrepl.core.decision import Mode
from agentrepl.core.events import (
    ContextEdited,
    ContextResized,
    EffortChanged,
    Emit,
    Event,
    ModeChanged,
    ModelChanged,
    ModelTold,
    NoteKind,
    Noticed,
    ResultsLeftOut,
    ResultsPutBack,
    ThinkingDropped,
)
from agentrepl.core.text import scrub
from agentrepl.core.usage import CacheMiss, UsageBreakdown
from agentrepl.model.catalog import BYTES_PER_TOKEN, ContextWindow, ModelInfo, describe
from agentrepl.model.history import History
from agentrepl.model.protocol import ModelChoice
from agentrepl.model.request import Message, json_bytes
from agentrepl.policy import audit
from agentrepl.policy.permissions import RuleEntry, SessionPermissions
from agentrepl.store.log import Log
from agentrepl.tools.mcp.declarations import ServerError
from agentrepl.tools.mcp.server import Server, ServerState

_KINDS = {
    ToolUseBlock: "calls",
    ToolResultBlock: "results",
    UserOutputBlock: "your commands",
    RedactedThinkingBlock: "thinking",
}


class LocalModes:
    def __init__(self, policy: LivePolicy, emit: Emit) -> None:
        self._policy = policy
        self._emit = emit

    def set_mode(self, mode: Mode) -> None:
        if mode is not self._policy.current.mode:
            self._policy.set_mode(mode)
            self._emit(ModeChanged(mode.value))


class ModelSelector:
    """Changes the model and its effort, starting from the choices among the `stored` events."""

    def __init__(
        self,
        conversation: Conversation,
        model: ModelChoice,
        budget: RequestBudget,
        window: ContextWindow,
        stored: Sequence[Event],
        log: Log | None,
    ) -> None:
        self.model = model
        self._log = log
        self._listed: Mapping[str, Mapping[str, ModelInfo]] = {}  # by provider
        self._conversation = conversation
        self._budget = budget
        self._window = window
        for event in stored:
            if type(event) is EffortChanged:
                model.effort = event.effort
            elif type(event) is ModelChanged and event.model == model.name:
                limits = event.context_window, event.max_tokens, event.adaptive_thinking
                info = ModelInfo(describe(model.name).prices, *limits, event.efforts)
                model.select(model.name, info)
        self._window.tokens = model.info.context_window

    @property
    def efforts(self) -> Sequence[str]:
        return self.model.info.efforts

    @property
    def effort(self) -> str | None:
        return self.model.effort

    async def list_models(self) -> tuple[list[ModelOption], Sequence[str]]:
        self._listed, problems = await self.model.list_models()
        options = [
            ModelOption(
                name,
                each.context_window,
                (each.prices.input, each.prices.output) if each.prices else None,
                provider,
            )
            for provider, models in self._listed.items()
            for name, each in models.items()
        ]
        return options, problems

    def names_provider(self, name: str) -> bool:
        return any(name.startswith(f"{provider}:") for provider in self._listed)

    def set_model(self, name: str, info: ModelInfo | None = None) -> None:
        """Change the model between turns. Its limits default to those that were last listed."""
        listed = (models[name] for models in self._listed.values() if name in models)
        info = info or next(listed, None) or describe(name)
        model, conversation = self.model, self._conversation
        # After a resume with another model, only the log knows whose the thinking is.
        before = self._log.metadata.model if self._log else model.name
        has_thinking = conversation.history.has_thinking  # by the rules of the provider so far
        model.select(name, info)
        if model.name != before and has_thinking:
            conversation.emit(ThinkingDropped())  # one model does not take another's
        self._budget.model = model.name
        self._window.tokens = model.info.context_window
        limits = model.info.context_window, info.max_tokens, info.adaptive_thinking
        conversation.emit(ModelChanged(model.name, *limits, info.efforts))
        conversation.emit(Noticed(f"The model is now {model.name}."))

    def set_effort(self, effort: str | None) -> None:
        self.model.effort = effort
        self._conversation.emit(EffortChanged(effort))


class LocalRules:
    def __init__(self, permissions: SessionPermissions) -> None:
        self._permissions = permissions

    def entries(self) -> list[RuleInfo]:
        return [self._describe(entry) for entry in self._permissions.entries()]

    async def remove(self, rule: RuleInfo) -> None:
        for entry in self._permissions.entries():
            if self._describe(entry) == rule:
                await self._permissions.remove(entry)
                return

    def _describe(self, entry: RuleEntry) -> RuleInfo:
        return RuleInfo(entry.kind, entry.text, self._permissions.source_of(entry))


class LocalAudit:
    def __init__(self, auditor: Auditor) -> None:
        self._auditor = auditor

    async def entries(self, limit: int) -> list[audit.AuditEntry]:
        """Return the conversation's last decisions, oldest first. Raises `OSError`."""
        return await self._auditor.recent(limit)

    async def lines(self, limit: int) -> list[str]:
        return audit.describe(await self.entries(limit))


class LocalContext:
    def __init__(
        self,
        conversation: Conversation,
        window: ContextWindow,
        library: InstructionLibrary,
        turns: TurnRunner,
    ) -> None:
        self._conversation = conversation
        self._window = window
        self._library = library
        self._turns = turns

    @property
    def can_compact(self) -> bool:
        return not self._conversation.history.is_fresh

    def compact(self, focus: str = "") -> None:
        self._turns.compact(focus)

    def holds(self, call_id: str) -> bool:
        return call_id in self._conversation.history.ledger.held

    def leave_out(self, call_ids: Sequence[str]) -> None:
        self._conversation.emit(ResultsLeftOut(tuple(call_ids)))
        self.announce_size()

    def put_back(self, call_ids: Sequence[str]) -> None:
        self._conversation.emit(ResultsPutBack(tuple(call_ids)))
        self.announce_size()

    def announce_size(self) -> None:
        """Say how large the next request is, with the user's choices in effect."""
        history = self._conversation.history.after(ContextEdited())
        self._conversation.emit(ContextResized(history.tokens))

    def replace_plan(self, plan: str) -> None:
        note = scrub(f"{PLAN_EDITED}\n\n{plan}")
        if self._turns.busy:  # a job has woken the model, and nothing is added during a request
            self._turns.submit(note)
        else:
            self._conversation.emit(ModelTold(note, NoteKind.PLAN_EDITED))
            self._conversation.emit(Noticed("You edited the plan.", detail=scrub(plan)))

    def report(self) -> ContextReport | None:
        history, window = self._conversation.history.after(ContextEdited()), self._window
        if not (history.has_started or history.can_compact):
            return None
        by_kind, by_call = Counter[str](), Counter[str]()
        for kind, size_bytes, call_id in _pieces(history):
            by_kind[kind] += size_bytes
            if call_id:
                by_call[call_id] += size_bytes
        sizes = history.ledger.sizes()
        return ContextReport(
            history.tokens,
            history.is_counted,
            window.tokens,
            window.compacts_at,
            by_kind,
            by_call,
            sizes,
        )

    def instruction_tokens(self) -> dict[str, int]:
        files = self._library.files
        return {name: len(text) // BYTES_PER_TOKEN for name, text in files.items()}


def _pieces(history: History) -> Iterator[tuple[str, int, str]]:
    """Yield each piece of the next request: its kind, its size in bytes, and any call's id."""
    request, is_summary = history.request(), history.starts_with_summary
    yield "system prompt", len(request.system.encode()), ""
    yield "tool definitions", sum(len(json_bytes(tool)) for tool in request.tools), ""
    for message in request.messages:
        for block in message.blocks:
            call_id = block.id if isinstance(block, CallBlock) else block.answered_id
            yield _kind(block, message, is_summary), Message("", (block,)).size, call_id
            is_summary = False


def _kind(block: ContentBlock, message: Message, is_summary: bool) -> str:
    if type(block) is not TextBlock:
        return _KINDS.get(type(block), block.label)
    if message.role != "user":
        return "answers"
    return "summary" if is_summary else "prompts and notes"


class LocalMcp:
    def __init__(self, servers: Sequence[Server]) -> None:
        self._servers = {server.name: server for server in servers}

    def servers(self) -> list[McpServerInfo]:
        return [_describe_server(server) for server in self._servers.values()]

    def reconnect(self, name: str) -> None:
        """Start a server afresh, with the settings that were read at launch."""
        self._servers[name].reconnect()

    async def wait(self, name: str) -> McpServerInfo:
        await self._servers[name].wait(None)
        return _describe_server(self._servers[name])

    async def sign_in(self, name: str, show_url: Callable[[str], None]) -> None:
        try:
            await self._servers[name].sign_in(show_url)
        except ServerError as error:
            raise McpError(f"Not signed in to {name}: {error}.") from None

    async def sign_out(self, name: str) -> None:
        try:
            await self._servers[name].sign_out()
        except ServerError as error:
            raise McpError(f"Not signed out of {name}: {error}.") from None


def _describe_server(server: Server) -> McpServerInfo:
    settings = server.declared.settings
    command = shlex.join([settings.command, *settings.args]) if settings.command else ""
    return McpServerInfo(
        name=server.name,
        state=server.state,
        is_connected=server.state is ServerState.CONNECTED,
        has_failed=server.state is ServerState.FAILED,
        needs_sign_in=server.needs_sign_in,
        target=settings.url or command,
        origin=str(server.declared.origin),
        log_path=server.log_path,
        error=server.error,
        tools=tuple(tool["name"] for tool in server.definitions),
        prompts=server.prompts,
        resources=server.resources,
    )


class LocalCommands:
    def __init__(self, library: InstructionLibrary, servers: Sequence[Server]) -> None:
        self._library = library
        self._servers = servers

    def entries(self) -> list[CustomCommand]:
        prompts = [CustomCommand(*prompt) for server in self._servers for prompt in server.prompts]
        return [
            CustomCommand(
                each.name,
                each.description,
                each.hint,
                each.source,
                is_skill=bool(each.folder),
                is_for_user=each.is_for_user,
                alias=each.folder_name or "",
            )
            for each in self._library.templates.values()
        ] + [prompt for prompt in prompts if prompt.name not in self._library.templates]

    async def load(self, *, again: bool = False) -> None:
        await self._library.load(again=again)

    def watch(self, on_load: Callable[[], None]) -> None:
        self._library.on_load = on_load

    def warn_shadowed(self, name: str) -> None:
        self._library.warn(shadowed_warning(self._library.templates[name]))


class LocalUsage:
    def __init__(self, stored: Sequence[Event]) -> None:
        self._breakdown = LazyFold(UsageBreakdown(), stored)
        self._cache = LazyFold(CacheMisses(), stored)

    def on_event(self, event: Event) -> None:
        self._breakdown.apply(event)
        self._cache.apply(event)

    def cache_misses(self) -> list[CacheMiss]:
        return self._cache.get().misses

    def breakdown(self) -> UsageBreakdown:
        return self._breakdown.get()


class LocalStorage:
    def __init__(self, log: Log) -> None:
        self._log = log

    @property
    def is_stored(self) -> bool:
        return self._log.is_stored

    @property
    def title(self) -> str:
        return self._log.metadata.title

    @property
    def past(self) -> Sequence[Event]:
        return self._log.past.events

    async def delete_other(self, conversation_id: str) -> None:
        await asyncio.to_thread(delete_with_snapshots, conversation_id)
