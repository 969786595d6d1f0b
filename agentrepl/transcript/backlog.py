"""What a screen opens with, most of which may still be on disk."""

from collections.abc import Callable, Iterable, Sequence

from agentrepl.events import Event
from agentrepl.records import frozen


@frozen
class Backlog:
    """`events` gives all of it, which is quick once `reading` has been gone through."""

    events: Callable[[], Iterable[Event]] = tuple
    end: Sequence[Event] = ()  # to show meanwhile; nothing if it is short
    reading: Iterable[float] = ()  # the share that is done, at each step
    length: Callable[[], int] = int  # about how many events there are, once they have been read
