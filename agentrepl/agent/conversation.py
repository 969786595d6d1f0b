"""One history with the model, the main one or a subagent's, and the events that make it."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from agentrepl.agent.event_stream import LazyFold
from agentrepl.agent.services import AgentServices
from agentrepl.core.blocks import StopReason, tool_definition
from agentrepl.core.calls import Result
from agentrepl.core.events import (
    CallFinished,
    ConversationStarted,
    Event,
    ModelTold,
    PromptSent,
    PromptWithdrawn,
    ResponseFinished,
    UserRan,
)
from agentrepl.core.json_data import Json
from agentrepl.model.history import History
from agentrepl.tools.protocol import ToolSpec

_LOST = "[The start of this conversation was lost.]"


class Conversation:
    """A subagent's has the id of the call that runs it, and that call's description as `task`."""

    def __init__(self, setup: AgentServices, parent_id: str | None = None, task: str = "") -> None:
        self.setup = setup
        self.state = setup.state if parent_id is None else setup.state.child()
        self.parent_id = parent_id
        self.task = task
        self.container = ""  # where the API last ran code
        self.visited: set[Path] = set()  # where its calls have worked, for the instructions there
        self.searched: set[Path] = set()  # for instructions, since a call last did more than read
        stored = setup.past.events if parent_id is None else []
        self._history = LazyFold(History(parent_id), stored, self._replay)
        self._open_calls: dict[str, None] = {}
        self._unanswered: list[PromptSent] = []

    @property
    def history(self) -> History:
        return self._history.get()

    def _replay(self, events: Sequence[Event]) -> Iterator[Event]:
        """Yield stored events for the history, noting the ids and the container that they used."""
        has_words = False
        for event in events:
            if type(event) is ResponseFinished:
                for taken in (event.response_id, *(call.id for call in event.calls)):
                    self.setup.ids.claim(taken)
                if event.parent_id is None:
                    self.container = event.container or self.container
                if not has_words:  # the API wants the user to speak first
                    yield ModelTold(_LOST)
                    has_words = True
            elif type(event) is PromptSent and event.parent_id is None:
                has_words = True
            yield event

    def emit(self, event: Event) -> None:
        event = self.setup.stream.stamped(event, self.parent_id)
        if event.is_durable:
            self._history.apply(event)
            self._track(event)
        self.setup.stream.publish(event)

    def start(self, system: str, instructions: Mapping[str, str]) -> None:
        root = str(self.setup.workspace.root)
        self.emit(
            ConversationStarted(root, system, self.tool_definitions(), instructions=instructions)
        )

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
            spec.server_declaration or tool_definition(spec.name, spec.description, spec.schema)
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
            case ResponseFinished() if event.stop_reason != StopReason.UNUSED_SUMMARY:
                self._unanswered, self.container = [], event.container or self.container
                self._open_calls.update(dict.fromkeys(call.id for call in event.calls))
            case UserRan():
                self._open_calls[event.call_id] = None
            case CallFinished():
                del self._open_calls[event.call_id]
