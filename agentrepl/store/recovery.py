"""This module closes a turn whose process died, and finds the prompts that turns left unsent."""

from collections.abc import Sequence

from attrs import evolve

from agentrepl.core.calls import Result, Status
from agentrepl.core.events import (
    CallFinished,
    CallStarted,
    Event,
    ModelTold,
    Outcome,
    PromptSent,
    ResponseFinished,
    TurnEnded,
    UnsentDropped,
    UserRan,
)
from agentrepl.store.lines import Contents

SETTLING = (PromptSent, UnsentDropped)  # what was handed back before one of these stays away

_CUT_SHORT = Result(
    Status.INTERRUPTED,
    "agentrepl stopped while this call ran, and it was not run again. It may have taken effect "
    "in whole or in part, so check before you repeat it.",
    error="agentrepl stopped while it ran",
)
_NEVER_RAN = Result(
    Status.INTERRUPTED,
    "Not run: agentrepl stopped before this call began.",
    error="agentrepl stopped before it began",
)
_NOTE = "[agentrepl stopped here, before your turn was over.]"


def closing_events(contents: Contents, queued: tuple[str, ...]) -> list[Event]:
    """Return the events that close the last turn, if it was left open.

    As after Ctrl-C, a prompt that was sent stays, and those that were queued are handed back.
    """
    past, has_gap = contents.events, contents.last_gap is not None
    turn = past[_start_of_last_turn(past) :]
    has_begun = any(isinstance(each, PromptSent | ResponseFinished | UserRan) for each in turn)
    if not queued and not has_begun:
        return []
    unfinished: dict[str, str | None] = {}
    started = set()
    for event in turn:
        match event:
            case ResponseFinished():
                unfinished.update((call.id, event.parent_id) for call in event.calls)
            case UserRan():
                unfinished[event.call_id] = None
            case CallStarted():
                started.add(event.call_id)
            case CallFinished():
                unfinished.pop(event.call_id, None)
    closing: list[Event] = [
        # A line that was lost may have said that the call began.
        CallFinished(id_, _CUT_SHORT if has_gap or id_ in started else _NEVER_RAN, parent_id=parent)
        for id_, parent in sorted(unfinished.items(), key=lambda each: each[1] is None)
    ]
    closing += [ModelTold(_NOTE), TurnEnded(Outcome.INTERRUPTED, unsent=queued)]
    # At the time of the last event, or a call would seem to have run until now.
    seq, time = contents.last_seq, past[-1].time if past else 0.0
    return [evolve(event, seq=seq + n, time=time) for n, event in enumerate(closing, 1)]


def still_unsent(past: Sequence[Event]) -> list[str]:
    """Return the prompts that were handed back, and are still the user's to send."""
    prompts: list[str] = []
    for event in reversed(past):
        if type(event) in SETTLING:
            break
        if type(event) is TurnEnded:
            prompts[:0] = event.unsent
    return prompts


def _start_of_last_turn(past: Sequence[Event]) -> int:
    for index in reversed(range(len(past))):
        if isinstance(past[index], TurnEnded) and past[index].parent_id is None:
            return index + 1
    return 0
