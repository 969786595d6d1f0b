"""What has happened outside the conversation, and the model must hear with its next request."""

import datetime
from collections.abc import Iterable, Sequence

from agentrepl.agent.conversation import Conversation
from agentrepl.agent.system_prompt import PLAN_BEGINS, PLAN_ENDS
from agentrepl.agent.undo_service import UndoService
from agentrepl.core.decision import Mode
from agentrepl.core.events import (
    CallFinished,
    ConversationStarted,
    Event,
    ModelTold,
    ResponseFinished,
    ThinkingDropped,
)
from agentrepl.core.frozen import frozen
from agentrepl.core.json_data import Json
from agentrepl.core.text import scrub
from agentrepl.store.lines import Contents
from agentrepl.store.log import Log

_TOOLS_START_AFRESH = (
    "The shell is back in the workspace, earlier background commands are out of reach, and files "
    "may have changed: read one again before you edit it."
)


@frozen(kw_only=True)
class Sequel:
    """What to open once this conversation's interface has quit."""

    resumes: str | None = None  # an id, or "" to choose one; None starts a new conversation
    before_seq: int | None = None  # fork it, up to this prompt
    carried: tuple[Event, ...] = ()  # from after that prompt, into the fork
    draft: str = ""
    deletes: bool = False  # the one that has just closed


def was_planning(past: Sequence[Event]) -> bool:
    told = (each.text for each in reversed(past) if type(each) is ModelTold)
    return next((text == PLAN_BEGINS for text in told if text in (PLAN_BEGINS, PLAN_ENDS)), False)


def news(conversation: Conversation, log: Log) -> list[Event]:
    """What must go before the next request. The stored prefix is kept wherever it can be."""
    past, setup = log.past.events, conversation.setup
    start = setup.stored_start
    if start is None:
        return [ThinkingDropped()] if conversation.history.has_thinking else []
    workspace, tools = str(setup.workspace.root), conversation.tool_definitions()
    system = start.system if setup.spec.system is None else scrub(setup.spec.system)
    if _shapes(tools) == _shapes(start.tools):
        tools = start.tools
    is_same_prefix = (system, tools) == (start.system, start.tools)
    is_same_model = log.about.model in ("", setup.model.name)
    has_moved = scrub(workspace) != start.workspace
    events: list[Event] = []
    if not (is_same_prefix and is_same_model) or _thinks_after_gap(log.past):
        events.append(ThinkingDropped())
    if has_moved or not is_same_prefix:
        events.append(ConversationStarted(workspace, system, tools))
    notes = [
        _new_date(start, log.past.rare),
        f"The workspace is now {workspace}, and no longer {start.workspace}." * has_moved,
        _TOOLS_START_AFRESH * any(type(each) is CallFinished for each in past),
    ]
    if text := " ".join(filter(None, notes)):
        events.append(ModelTold(f"[The conversation was closed, and is resumed here. {text}]"))
    return events


def _shapes(tools: Iterable[Json]) -> list[tuple[object, object]]:
    """A description that has been reworded is no cause to give up the thinking so far."""
    return [(tool.get("name"), tool.get("input_schema")) for tool in tools]


def _thinks_after_gap(past: Contents) -> bool:
    """A signature covers all that came before it, which a skipped line may have been part of."""
    if past.last_gap is None:
        return False
    later = [each for each in past.events[past.last_gap :] if each.parent_id is None]
    return not any(type(each) is ThinkingDropped for each in later) and any(
        "thinking" in block["type"]
        for each in later
        if type(each) is ResponseFinished
        for block in each.blocks
    )


def _new_date(start: ConversationStarted, past: Sequence[Event]) -> str:
    today = datetime.date.today()
    note = f"The date is now {today.isoformat()}."
    midnight = datetime.datetime.combine(today, datetime.time()).timestamp()
    is_told = any(type(each) is ModelTold and note in each.text for each in past)
    return "" if is_told or start.time >= midnight else note


class Reminders:
    def __init__(self, conversation: Conversation, undoing: UndoService) -> None:
        self.notes: list[str] = []
        self._conversation = conversation
        self._setup = conversation.setup
        self._undoing = undoing
        self._model_is_planning = was_planning(self._setup.past.rare)
        self._is_just_resumed = bool(self._setup.past.events)

    def catch_up(self) -> None:
        """As a turn starts, and no sooner, so that looking at a conversation leaves it as it is."""
        setup, log = self._setup, self._setup.spec.log
        if log is None:
            return
        if self._is_just_resumed:
            self._is_just_resumed = False
            for event in news(self._conversation, log):
                self._conversation.emit(event)
        log.describe(setup.workspace.root, setup.model.name, setup.policy.mode.value)

    def tell(self) -> None:
        is_planning = self._setup.policy.mode is Mode.PLAN
        if self._model_is_planning != is_planning:
            self._model_is_planning = is_planning
            self._conversation.emit(ModelTold(PLAN_BEGINS if is_planning else PLAN_ENDS))
        self._undoing.tell_model()
        while self.notes:
            self._conversation.emit(ModelTold(self.notes.pop(0)))
