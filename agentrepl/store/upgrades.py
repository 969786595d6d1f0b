"""Reads what released logs say only in words, and gives it the field that it has now.

The wordings here are frozen: they are what is stored, whatever agentrepl says today.
"""

from attrs import evolve

from agentrepl.core.events import CallAmended, CallFinished, Event

_MIXED_UP = "its changes may be mixed up with a background command's"


def upgraded(event: Event) -> Event:
    """Return a stored event as this version would have written it."""
    if isinstance(event, CallFinished | CallAmended) and _MIXED_UP in event.result.facts.uncovered:
        facts = event.result.facts
        facts = evolve(
            facts,
            changes=tuple(evolve(change, is_uncertain=True) for change in facts.changes),
            uncovered="; ".join(gap for gap in facts.uncovered.split("; ") if gap != _MIXED_UP),
        )
        return evolve(event, result=evolve(event.result, facts=facts))
    return event
