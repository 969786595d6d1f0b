"""Where the last few screens of a long conversation begin."""

from collections.abc import Sequence

from agentrepl.events import Event, PromptSent, ResponseFinished

_LAST_EVENTS = 120


def start_of_end(past: Sequence[Event]) -> int:
    """At a prompt if one is near, and else at a response, so that no result loses its call."""
    earliest = len(past) - _LAST_EVENTS
    if earliest <= 0:
        return 0
    for kind in (PromptSent, ResponseFinished):
        for index in range(earliest, len(past)):
            if type(past[index]) is kind and past[index].parent_id is None:
                return index
    own = (i for i in reversed(range(earliest)) if past[i].parent_id is None)
    return next((i for i in own if type(past[i]) is ResponseFinished), 0)
