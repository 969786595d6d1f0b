"""Taking a stored conversation up again: its history, and what has changed since."""

import datetime
from collections.abc import Iterable, Sequence

from agentrepl.agent.conversation import Conversation
from agentrepl.agent.system_prompt import PLAN_BEGINS, PLAN_ENDS
from agentrepl.calls import Json
from agentrepl.events import (
    CallFinished,
    ConversationStarted,
    Event,
    ModelTold,
    ResponseFinished,
    ThinkingDropped,
)
from agentrepl.model.scrub import scrub
from agentrepl.records import frozen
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
