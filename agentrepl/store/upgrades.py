"""Reads what released logs say only in words, and gives it the field that it has now.

The wordings here are frozen: they are what is stored, whatever agentrepl says today.
"""

import json
import re

from attrs import evolve

from agentrepl.core.calls import Result, Status
from agentrepl.core.events import (
    CallAmended,
    CallFinished,
    ConversationStarted,
    Event,
    ModelTold,
    NoteKind,
)

_MIXED_UP = "its changes may be mixed up with a background command's"
_NEEDS_APPROVAL = "needs approval: "
_INSTRUCTIONS = "[Standing instructions from the user and the project. Follow them."
_NOTE_OPENINGS = {
    "[The user has turned plan mode on.": NoteKind.PLAN_MODE_ON,
    "[The user has turned plan mode off.": NoteKind.PLAN_MODE_OFF,
    "[The user changed files by undo or redo.": NoteKind.FILES_RESTORED,
    "[The user went back to this point of the conversation,": NoteKind.CHANGES_FORGOTTEN,
    "[The conversation was closed, and is resumed here.": NoteKind.RESUMED,
    _INSTRUCTIONS: NoteKind.INSTRUCTIONS,
}
_DATE = r"The date is now (\d{4}-\d\d-\d\d)\."
_SOURCE = r'(?m)^<instructions from=("(?:[^"\\\x00-\x1f]|\\["\\])*") version="(\w+)">$'


def upgraded(event: Event) -> Event:
    """Return a stored event as this version would have written it."""
    if type(event) is CallFinished or type(event) is CallAmended:
        result = _upgraded_result(event.result)
        return event if result is event.result else evolve(event, result=result)
    if type(event) is ModelTold and not event.kind:
        return _upgraded_note(event)
    if type(event) is ConversationStarted and not event.instructions:
        return evolve(event, instructions=_versions(event.system.partition(_INSTRUCTIONS)[2]))
    return event


def _upgraded_result(result: Result) -> Result:
    facts = result.facts
    if _MIXED_UP in facts.uncovered:
        facts = evolve(
            facts,
            changes=tuple(evolve(change, is_uncertain=True) for change in facts.changes),
            uncovered="; ".join(gap for gap in facts.uncovered.split("; ") if gap != _MIXED_UP),
        )
    if result.error.startswith(_NEEDS_APPROVAL) and result.status is Status.BLOCKED:
        facts = evolve(facts, needs_approval=True)
    return result if facts is result.facts else evolve(result, facts=facts)


def _upgraded_note(note: ModelTold) -> ModelTold:
    kinds = (kind for opening, kind in _NOTE_OPENINGS.items() if note.text.startswith(opening))
    if (kind := next(kinds, None)) is None:
        return note
    if kind is NoteKind.INSTRUCTIONS:
        return evolve(note, kind=kind, instructions=_versions(note.text))
    if kind is NoteKind.RESUMED and (date := re.search(_DATE, note.text)):
        return evolve(note, kind=kind, date=date[1])
    return evolve(note, kind=kind)


def _versions(text: str) -> dict[str, str]:
    """Return the version of each source of instructions in a text, by its heading."""
    return {json.loads(source): version for source, version in re.findall(_SOURCE, text)}
