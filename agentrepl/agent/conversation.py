"""One history with the model, the main one or a subagent's, and the events that make it."""

import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from weakref import WeakSet

from attrs import evolve, field

from agentrepl.agent.approval import Approver
from agentrepl.agent.budget import Budget
from agentrepl.agent.oversight import Oversight
from agentrepl.agent.tracking import Tracker
from agentrepl.agent.writers import Writers
from agentrepl.calls import Json, Result
from agentrepl.config.settings import HookSettings
from agentrepl.events import (
    CallFinished,
    ConversationStarted,
    Emit,
    Event,
    ModelTold,
    PromptSent,
    PromptWithdrawn,
    ResponseFinished,
    UserRan,
)
from agentrepl.instructions.library import Library
from agentrepl.model.accumulator import Ids
from agentrepl.model.catalog import describe
from agentrepl.model.history import UNUSED_SUMMARY, History
from agentrepl.model.protocol import Model
from agentrepl.model.window import Window
from agentrepl.records import frozen
from agentrepl.tools.protocol import ToolSpec
from agentrepl.tools.state import ToolState
from agentrepl.tools.workspace import Workspace

_LOST = "[The start of this conversation was lost.]"


@frozen
class Setup:
    """What a conversation shares with its subagents."""

    model: Model
    workspace: Workspace
    tools: dict[str, ToolSpec]
    oversight: Oversight
    approver: Approver | None
    listener: Emit
    tracker: Tracker
    seqs: Iterator[int]
    writers: Writers
    hooks: Mapping[str, HookSettings] = field(factory=dict, kw_only=True)
    library: Library | None = field(default=None, kw_only=True)
    conversations: "WeakSet[Conversation]" = field(factory=WeakSet, init=False)
    ids: Ids = field(factory=Ids, init=False)
    refused_tools: set[str] = field(factory=set, init=False)  # by the server
    budget: Budget = field(init=False)
    window: Window = field(init=False)

    @budget.default
    def _budget(self) -> Budget:
        return Budget(self.model.name)

    @window.default
    def _window(self) -> Window:
        return Window(describe(self.model.name).context_window)


class Conversation:
    def __init__(self, setup: Setup, state: ToolState, parent_id: str | None = None) -> None:
        setup.conversations.add(self)
        self.setup = setup
        self.state = state
        self.parent_id = parent_id
        self.task = ""  # a subagent's description
        self.container = ""  # where the API last ran code
        self.visited: set[Path] = set()  # where its calls have worked, for the instructions there
        self.searched: set[Path] = set()  # for instructions, since a call last did more than read
        self._history = History(parent_id)
        self._unfolded: list[Event] = []
        self._open_calls: dict[str, None] = {}
        self._unanswered: list[PromptSent] = []

    @property
    def history(self) -> History:
        if self._unfolded:
            self._fold()
        return self._history

    def recall(self, past: Sequence[Event]) -> None:
        """A stored past is folded when it is first needed, so that it is on screen sooner."""
        self._unfolded = list(past)

    def _fold(self) -> None:
        events, self._unfolded = self._unfolded, []
        has_words = False
        for event in events:
            if type(event) is ResponseFinished:
                for taken in (event.response_id, *(call.id for call in event.calls)):
                    self.setup.ids.claim(taken)
                if event.parent_id is None:
                    self.container = event.container or self.container
                if not has_words:  # the API wants the user to speak first
                    self._history.apply(ModelTold(_LOST))
                    has_words = True
            elif type(event) is PromptSent and event.parent_id is None:
                has_words = True
            self._history.apply(event)

    def emit(self, event: Event) -> None:
        event = evolve(event, seq=next(self.setup.seqs), time=time.time(), parent_id=self.parent_id)
        if event.is_durable:
            if self._unfolded:
                self._unfolded.append(event)
            else:
                self._history.apply(event)
            self._track(event)
        self.setup.listener(event)

    def start(self, system: str) -> None:
        root = str(self.setup.workspace.root)
        self.emit(ConversationStarted(root, system, self.tool_definitions()))

    @property
    def tools(self) -> Mapping[str, ToolSpec]:
        return {
            name: spec
            for name, spec in self.setup.tools.items()
            if (spec.is_for_subagents or self.parent_id is None)
            and name not in self.setup.refused_tools
        }

    def tool_definitions(self) -> tuple[Json, ...]:
        return tuple(
            spec.server_declaration
            or {"name": spec.name, "description": spec.description, "input_schema": spec.schema}
            for spec in self.tools.values()
        )

    def finish_open_calls(self, result: Result) -> None:
        for call_id in list(self._open_calls):
            self.emit(CallFinished(call_id, result))

    def withdraw_unanswered(self) -> list[str]:
        """Take out of the history the prompts that no response has followed."""
        prompts, self._unanswered = self._unanswered, []
        for prompt in prompts:
            self.emit(PromptWithdrawn(prompt.seq))
        return [prompt.text for prompt in prompts]

    def keep_unanswered(self) -> None:
        """They stay for good, so that a later failure hands back its own prompt alone."""
        self._unanswered = []

    def _track(self, event: Event) -> None:
        match event:
            case PromptSent():
                self._unanswered.append(event)
            case ResponseFinished() if event.stop_reason != UNUSED_SUMMARY:
                self._unanswered, self.container = [], event.container or self.container
                self._open_calls.update(dict.fromkeys(call.id for call in event.calls))
            case UserRan():
                self._open_calls[event.call_id] = None
            case CallFinished():
                del self._open_calls[event.call_id]
