"""A backlog is the stored events that a screen opens with, most of which may still be on disk."""

from collections.abc import Callable, Iterable, Sequence

from agentrepl.core.events import Event, PromptSent, ResponseFinished
from agentrepl.core.frozen import frozen

_LAST_EVENTS = 120


@frozen
class Backlog:
    """Gives a conversation's past: its `end` at once, and the rest in steps.

    `events` returns all of it, which is quick once `reading` has been gone through.
    """

    events: Callable[[], Iterable[Event]] = tuple
    end: Sequence[Event] = ()  # to show meanwhile; nothing if it is short
    reading: Iterable[float] = ()  # the share that is done, at each step
    length: Callable[[], int] = int  # about how many events there are, once they have been read


def start_of_end(past: Sequence[Event]) -> int:
    """Return the index from which to show the end of a long past.

    That is at a prompt if one is near, and else at a response, so that no result loses its call.
    """
    earliest = len(past) - _LAST_EVENTS
    if earliest <= 0:
        return 0
    for kind in (PromptSent, ResponseFinished):
        for index in range(earliest, len(past)):
            if type(past[index]) is kind and past[index].parent_id is None:
                return index
    own = (i for i in reversed(range(earliest)) if past[i].parent_id is None)
    return next((i for i in own if type(past[i]) is ResponseFinished), 0)
