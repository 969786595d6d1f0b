"""The one stream of events that a conversation and its subagents write."""

import itertools
import time
from collections.abc import Callable

from attrs import evolve

from agentrepl.events import Emit, Event, Level, Noticed
from agentrepl.store.log import Log

WarnOnce = Callable[[str, str], None]  # from a topic and a text


class Stream:
    """Each event goes to the log, then to the agent's own `folds`, and last to the `listener`."""

    def __init__(self, log: Log | None, listener: Emit) -> None:
        self.folds: list[Emit] = []
        self._log = log
        self._listener = listener
        self._seqs = itertools.count(log.past.last_seq + 1 if log else 1)
        self._warned_of: set[str] = set()

    def stamped(self, event: Event, parent_id: str | None = None) -> Event:
        return evolve(event, seq=next(self._seqs), time=time.time(), parent_id=parent_id)

    def publish(self, stamped: Event) -> None:
        notice = self._log.append(stamped) if self._log else None
        for fold in self.folds:
            fold(stamped)
        self._listener(stamped)
        if notice:
            self.publish(self.stamped(notice))

    def warn_once(self, topic: str, text: str) -> None:
        if topic not in self._warned_of:
            self._warned_of.add(topic)
            self.publish(self.stamped(Noticed(text, Level.WARNING)))
