"""Keeps one history with the model, the main one or a subagent's, and emits its events."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from agentrepl.agent.context.changed_files import SeenFileWatch
from agentrepl.agent.event_stream import EventStream, LazyFold
from agentrepl.agent.instructions.subagents import GENERAL, Subagent
from agentrepl.core.blocks import CALL_MCP_TOOL, StopReason, ToolUseBlock, tool_definition
from agentrepl.core.calls import Result
from agentrepl.core.events import (
    CallFinished,
    ContextEdited,
    ConversationStarted,
    Event,
    ModelTold,
    NoteKind,
    PromptSent,
    PromptWithdrawn,
    ResponseFinished,
    UserRan,
)
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.json_data import Json
from agentrepl.model.history import History, HistoryRules
from agentrepl.model.response import UniqueIds
from agentrepl.tools.files.paths import locate
from agentrepl.tools.protocol import ToolSpec
from agentrepl.tools.state import ToolState

_LOST = "[The start of this conversation was lost.]"
_UNUSED = StopReason.UNUSED_SUMMARY, StopReason.REFUSAL


class Toolset:
    """Holds the tools that a conversation and its subagents have."""

    def __init__(self, specs: Iterable[ToolSpec]) -> None:
        self.by_name = {spec.name: spec for spec in specs}
        self.refused: set[str] = set()  # by the API
        self.mcp_listing = ""  # what the model must know of MCP servers, beside the definitions


class Conversation:
    """Emits the events of one history, and tracks its open calls and unanswered prompts.

    A subagent's has the id of the call that runs it as `parent_id`, and that call's description as
    `task`. Its `subagent` limits its tools. The main one goes on from the `stored` events.
    """

    def __init__(
        self,
        stream: EventStream,
        workspace: Workspace,
        state: ToolState,
        toolset: Toolset,
        ids: UniqueIds,
        rules: HistoryRules,
        *,
        stored: Sequence[Event] = (),
        parent_id: str | None = None,
        task: str = "",
        subagent: Subagent = GENERAL,
    ) -> None:
        self.workspace = workspace
        self.state = state
        self.parent_id = parent_id
        self.task = task
        self.subagent = subagent
        self.wanted_model = subagent.model  # or that of the command whose turn it is
        self.wanted_effort = subagent.effort
        self.container = ""  # where the API last ran code
        self.visited: set[Path] = set()  # where its calls have worked, for the instructions there
        self.searched: set[Path] = set()  # for instructions, since a call last did more than read
        self.seen_files = SeenFileWatch(workspace, state)
        self._stream = stream
        self._toolset = toolset
        self._ids = ids
        self._rules = rules
        self._history = LazyFold(History(rules, parent_id), stored, self._replay)
        self._open_calls: dict[str, None] = {}
        self._unanswered: list[PromptSent] = []

    @property
    def history(self) -> History:
        return self._history.get()

    async def load_history(self) -> None:
        """Fold the stored events without holding up the keys, and reserve the ids in them."""
        await self._history.catch_up()

    def emit(self, event: Event) -> None:
        """Stamp an event, apply it to the history, and publish it."""
        event = self._stream.stamped(event, self.parent_id)
        if event.is_durable:
            self._history.apply(event)
            self._track(event)
        self._stream.publish(event)

    async def sync(self) -> None:
        """Put all events so far on the disk."""
        await self._stream.sync()

    def for_subagent(self, call_id: str, task: str, subagent: Subagent) -> "Conversation":
        """Return an empty conversation whose events nest under this call."""
        child = Conversation(
            self._stream,
            self.workspace,
            self.state.child(),
            self._toolset,
            self._ids,
            self._rules,
            parent_id=call_id,
            task=task,
            subagent=subagent,
        )
        if subagent.model in ("", "inherit"):
            child.wanted_model = self.wanted_model
        child.wanted_effort = subagent.effort or self.wanted_effort
        return child

    def start(self, system: str, instructions: Mapping[str, str]) -> None:
        """Set the system prompt and the tools. `instructions` has the versions in `system`."""
        root = str(self.workspace.root)
        self.emit(
            ConversationStarted(root, system, self.tool_definitions(), instructions=instructions)
        )

    @property
    def tools(self) -> Mapping[str, ToolSpec]:
        """Return the tools that this conversation's model is offered."""
        return {
            name: spec
            for name, spec in self._toolset.by_name.items()
            if (spec.is_for_subagents or self.parent_id is None)
            and name not in self._toolset.refused
            and self.subagent.has_tool(name)
        }

    def tool_definitions(self) -> tuple[Json, ...]:
        tools = self.tools
        return tuple(
            spec.server_declaration or tool_definition(spec.name, spec.description, spec.schema)
            for spec in tools.values()
            if not (spec.is_deferred and CALL_MCP_TOOL in tools)
        )

    def list_mcp_servers(self) -> None:
        """Tell the model of the MCP servers, unless its history has the current listing."""
        listing, kind = self._toolset.mcp_listing, NoteKind.MCP_SERVERS
        if listing and listing != self.history.latest_note(kind) and CALL_MCP_TOOL in self.tools:
            self.emit(ModelTold(listing, kind))

    def stop_offering(self, tool: str) -> None:
        """Leave out from now on, for subagents too, a tool that the API has refused."""
        self._toolset.refused.add(tool)

    def settle_context(self) -> None:
        """Put into effect what was left out or put back. Call it only between requests."""
        ledger = self.history.ledger
        if changed := ledger.unsettled:
            self.emit(ContextEdited())
            self.forget_reads(changed & ledger.left_out.keys())

    def forget_reads(self, call_ids: Iterable[str]) -> None:
        """Count the files that these calls read as unread, so that none is overwritten blindly."""
        reads = {call.id: call for call in self.history.ledger.succeeded("read")}
        for call in filter(None, map(reads.get, call_ids)):
            if isinstance(name := call.arguments.get("file_path"), str):
                self.state.seen.pop(locate(self.workspace, name), None)

    def finish_open_calls(self, result: Result) -> None:
        """Give this result to every call that has none yet."""
        for call_id in list(self._open_calls):
            self.emit(CallFinished(call_id, result))

    def withdraw_unanswered(self) -> list[str]:
        """Take out of the history the prompts that no response has followed, and return them."""
        prompts, self._unanswered = self._unanswered, []
        for prompt in prompts:
            self.emit(PromptWithdrawn(prompt.seq))
        return [prompt.text for prompt in prompts]

    def keep_unanswered(self) -> None:
        """Keep the unanswered prompts for good, so that a later failure hands back only its own."""
        self._unanswered = []

    def _replay(self, events: Sequence[Event]) -> Iterator[Event]:
        """Yield stored events for the history, noting the ids and the container that they used."""
        has_words = False
        for event in events:
            if type(event) is ResponseFinished:
                self._ids.claim(event.response_id)
                for block in event.blocks:
                    if type(block) is ToolUseBlock:
                        self._ids.claim(block.id)
                if event.parent_id is None:
                    self.container = event.container or self.container
                if not has_words:  # the API wants the user to speak first
                    yield ModelTold(_LOST)
                    has_words = True
            elif type(event) is PromptSent and event.parent_id is None:
                has_words = True
            yield event

    def _track(self, event: Event) -> None:
        match event:
            case PromptSent():
                self._unanswered.append(event)
            case ResponseFinished() if event.stop_reason not in _UNUSED:
                self._unanswered, self.container = [], event.container or self.container
                self._open_calls.update(dict.fromkeys(call.id for call in event.calls))
            case UserRan():
                self._open_calls[event.call_id] = None
            case CallFinished():
                del self._open_calls[event.call_id]
                self.seen_files.on_result(event.result)
