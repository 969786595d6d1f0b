"""What has happened outside the conversation, and the model must hear with its next request."""

import datetime
from collections.abc import Iterable, Sequence

from agentrepl.agent.conversation import Conversation
from agentrepl.agent.system_prompt import plan_mode_note, was_told_to_plan
from agentrepl.agent.undo_service import UndoService
from agentrepl.core.blocks import is_thinking, schema_of
from agentrepl.core.decision import Mode
from agentrepl.core.events import (
    CallFinished,
    ConversationStarted,
    Event,
    ModelTold,
    NoteKind,
    ResponseFinished,
    ThinkingDropped,
)
from agentrepl.core.json_data import Json
from agentrepl.core.text import scrub
from agentrepl.store.lines import Contents
from agentrepl.store.log import Log

_TOOLS_START_AFRESH = (
    "The shell is back in the workspace, earlier background commands are out of reach, and files "
    "may have changed: read one again before you edit it."
)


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
    is_same_model = log.metadata.model in ("", setup.model.name)
    has_moved = scrub(workspace) != start.workspace
    events: list[Event] = []
    if not (is_same_prefix and is_same_model) or _thinks_after_gap(log.past):
        events.append(ThinkingDropped())
    if has_moved or not is_same_prefix:
        versions = start.instructions if system == start.system else {}
        events.append(ConversationStarted(workspace, system, tools, instructions=versions))
    date = _untold_date(start, log.past.rare)
    notes = [
        f"The date is now {date}." * bool(date),
        f"The workspace is now {workspace}, and no longer {start.workspace}." * has_moved,
        _TOOLS_START_AFRESH * any(type(each) is CallFinished for each in past),
    ]
    if text := " ".join(filter(None, notes)):
        text = f"[The conversation was closed, and is resumed here. {text}]"
        events.append(ModelTold(text, NoteKind.RESUMED, date=date))
    return events


def _shapes(tools: Iterable[Json]) -> list[tuple[object, object]]:
    """A description that has been reworded is no cause to give up the thinking so far."""
    return [(tool.get("name"), schema_of(tool)) for tool in tools]


def _thinks_after_gap(past: Contents) -> bool:
    """A signature covers all that came before it, which a skipped line may have been part of."""
    if past.last_gap is None:
        return False
    later = [each for each in past.events[past.last_gap :] if each.parent_id is None]
    return not any(type(each) is ThinkingDropped for each in later) and any(
        is_thinking(block)
        for each in later
        if type(each) is ResponseFinished
        for block in each.blocks
    )


def _untold_date(start: ConversationStarted, stored: Sequence[Event]) -> str:
    """Return today's date, or nothing if the model knows it already."""
    today = datetime.date.today()
    midnight = datetime.datetime.combine(today, datetime.time()).timestamp()
    is_told = any(type(each) is ModelTold and each.date == today.isoformat() for each in stored)
    return "" if is_told or start.time >= midnight else today.isoformat()


class Reminders:
    def __init__(self, conversation: Conversation, undoing: UndoService) -> None:
        self.notes: list[str] = []
        self._conversation = conversation
        self._setup = conversation.setup
        self._undoing = undoing
        self._model_is_planning = was_told_to_plan(self._setup.past.rare)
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
            self._conversation.emit(plan_mode_note(is_on=is_planning))
        self._undoing.tell_model()
        while self.notes:
            self._conversation.emit(ModelTold(self.notes.pop(0)))
