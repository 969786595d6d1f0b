"""Brings a resumed conversation's system prompt, tools and model up to date."""

import datetime
import shlex
from collections.abc import Iterable, Sequence

from agentrepl.agent.approval.live_policy import LivePolicy
from agentrepl.agent.context.system_prompt import (
    dropped_folders,
    with_additions,
)
from agentrepl.agent.conversation import Conversation
from agentrepl.core.blocks import is_thinking, schema_of
from agentrepl.core.events import (
    CallFinished,
    ConversationStarted,
    Event,
    Level,
    ModelTold,
    NoteKind,
    Noticed,
    ResponseFinished,
    ThinkingDropped,
)
from agentrepl.core.json_data import Json
from agentrepl.core.text import scrub
from agentrepl.model.protocol import Model
from agentrepl.store.lines import Contents
from agentrepl.store.log import Log

_OTHER_AGENT = (
    "[The conversation so far was held in another agent. Use only the tools that you have now, "
    "and read a file again before you edit it.]"
)

_TOOLS_START_AFRESH = (
    "The shell is back in the workspace, earlier background commands are out of reach, and files "
    "may have changed: read one again before you edit it. Exported variables are gone."
)


class Resumption:
    """Brings a stored conversation up to date, and keeps in its log what resuming will need.

    `system` is a system prompt that replaces the stored one, and `appended` is added to either.
    """

    def __init__(
        self,
        conversation: Conversation,
        log: Log,
        model: Model,
        policy: LivePolicy,
        system: str | None,
        appended: str,
    ) -> None:
        self._conversation = conversation
        self._log = log
        self._model = model
        self._policy = policy
        self._system = system
        self._appended = appended
        self._is_just_resumed = bool(log.past.events)

    def warnings(self) -> list[Noticed]:
        """Return a warning for each folder that the conversation had added, and now lacks."""
        return [
            Noticed(
                f"{name} is no longer part of the workspace. "
                f"To add it again, resume with --add-dir {shlex.quote(name)}",
                Level.WARNING,
            )
            for name in self._dropped_folders()
        ]

    def _dropped_folders(self) -> list[str]:
        start = last_start(self._log.past.control_events)
        return dropped_folders(start.system, self._conversation.workspace) if start else []

    def begin_turn(self) -> None:
        """Tell a resumed model what has changed, and note in the log what this turn runs with.

        This waits for a turn, so that looking at a conversation leaves it as it is.
        """
        if self._is_just_resumed:
            self._is_just_resumed = False
            for event in self._reconcile():
                self._conversation.emit(event)
        root, mode = self._conversation.workspace.root, self._policy.current.mode
        self._log.describe(root, self._model.name, mode.value)

    def _before_first_request(self) -> list[Event]:
        history = self._conversation.history
        events: list[Event] = [ThinkingDropped()] if history.has_thinking else []
        is_adopted = any(
            type(e) is ResponseFinished and e.is_adopted for e in self._log.past.events
        )
        if is_adopted and not history.latest_note(NoteKind.RESUMED):  # a rewind has cut that off
            events.append(ModelTold(_OTHER_AGENT, NoteKind.RESUMED))
        return events

    def _reconcile(self) -> list[Event]:
        """Return what must precede the next request. The stored prefix is kept where it can be."""
        conversation, log = self._conversation, self._log
        start = last_start(log.past.control_events)
        if start is None:
            return self._before_first_request()
        workspace, tools = str(conversation.workspace.root), conversation.tool_definitions()
        system = start.system if self._system is None else scrub(self._system)
        system = with_additions(system, conversation.workspace, self._appended)
        if _names_and_schemas(tools) == _names_and_schemas(start.tools):
            tools = start.tools
        is_same_prefix = (system, tools) == (start.system, start.tools)
        is_same_model = log.metadata.model in ("", self._model.name)
        has_moved = scrub(workspace) != start.workspace
        events: list[Event] = []
        if not (is_same_prefix and is_same_model) or _thinks_after_gap(log.past):
            events.append(ThinkingDropped())
        if has_moved or not is_same_prefix:
            versions = start.instructions if self._system is None or system == start.system else {}
            events.append(ConversationStarted(workspace, system, tools, instructions=versions))
        date = _untold_date(start, log.past.control_events)
        notes = [
            f"The date is now {date}." * bool(date),
            f"The workspace is now {workspace}, and no longer {start.workspace}." * has_moved,
            *(f"{name} is no longer part of the workspace." for name in self._dropped_folders()),
            _TOOLS_START_AFRESH * any(type(each) is CallFinished for each in log.past.events),
        ]
        if text := " ".join(filter(None, notes)):
            text = f"[The conversation was closed, and is resumed here. {text}]"
            events.append(ModelTold(text, NoteKind.RESUMED, date=date))
        return events


def last_start(stored: Sequence[Event]) -> ConversationStarted | None:
    """Return the system prompt and the tools that a stored conversation last had."""
    starts = (each for each in reversed(stored) if type(each) is ConversationStarted)
    return next((each for each in starts if each.parent_id is None), None)


def _names_and_schemas(tools: Iterable[Json]) -> list[tuple[object, object]]:
    """Leave out the descriptions, as rewording one is no cause to give up the thinking so far."""
    return [(tool.get("name"), schema_of(tool)) for tool in tools]


def _thinks_after_gap(past: Contents) -> bool:
    """Say whether there is thinking after a line of the log that was skipped.

    A signature covers all that came before it, which that line may have been part of.
    """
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
