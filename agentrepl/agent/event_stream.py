"""Publishes the one stream of events that a conversation and its subagents write."""

import asyncio
import itertools
import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Generic, Protocol, TypeVar

from attrs import evolve

from agentrepl.core.events import Emit, Event, Level, Noticed
from agentrepl.core.humanize import os_cause
from agentrepl.store.log import Log

WarnOnce = Callable[[str, str], None]  # takes a topic and a text

_SLICE_SECONDS = 0.003


class EventStream:
    """Sends each event to the log, then to the agent's own `folds`, and last to the `listener`."""

    def __init__(self, log: Log | None, listener: Emit) -> None:
        self.folds: list[Emit] = []
        self._log = log
        self._listener = listener
        self._seqs = itertools.count(log.past.last_seq + 1 if log else 1)
        self._warned_of: set[str] = set()

    def stamped(self, event: Event, parent_id: str | None = None) -> Event:
        """Return the event with the next `seq`, the time and its `parent_id`."""
        return evolve(event, seq=next(self._seqs), time=time.time(), parent_id=parent_id)

    def publish(self, stamped: Event) -> None:
        notice = self._log.append(stamped) if self._log else None
        for fold in self.folds:
            fold(stamped)
        self._listener(stamped)
        if notice:
            self.publish(self.stamped(notice))

    async def sync(self) -> None:
        """Put all events so far on the disk, so that they outlast a power cut.

        The wait is in a thread. A failure is a warning to the user, and is never raised.
        """
        if self._log is None:
            return
        try:
            await asyncio.to_thread(self._log.sync)
        except OSError as error:
            self.warn_once(
                "sync",
                f"The disk did not confirm that the conversation is saved: {os_cause(error)}. "
                f"Check the disk that holds {self._log.folder}, and /export a copy.",
            )

    def warn_once(self, topic: str, text: str) -> None:
        """Warn the user, unless they have been warned about this topic already."""
        if topic not in self._warned_of:
            self._warned_of.add(topic)
            self.publish(self.stamped(Noticed(text, Level.WARNING)))


class _Fold(Protocol):
    def apply(self, event: Event) -> None: ...


_F = TypeVar("_F", bound=_Fold)


class LazyFold(Generic[_F]):
    """Puts off folding stored events until the result is needed, so that resuming need not wait.

    The stored events pass through `replay` at that moment. From then on, and from the start if
    there are none, each new event is applied at once.
    """

    def __init__(
        self,
        fold: _F,
        stored: Sequence[Event],
        replay: Callable[[Sequence[Event]], Iterable[Event]] = iter,
    ) -> None:
        self._fold = fold
        self._since: list[Event] = []
        self._backlog: Iterator[Event] | None = (
            itertools.chain(replay(stored), self._since) if stored else None
        )

    def get(self) -> _F:
        """Return the fold of all events so far."""
        if self._backlog:
            self._fold_until(math.inf)
        return self._fold

    async def catch_up(self) -> None:
        """Fold the stored events in slices between keys, since a long log takes seconds."""
        while self._backlog:
            self._fold_until(time.monotonic() + _SLICE_SECONDS)
            await asyncio.sleep(0)

    def apply(self, event: Event) -> None:
        """Take a new event. A transient one is passed over."""
        if not event.is_durable:
            return
        if self._backlog:
            self._since.append(event)
        else:
            self._fold.apply(event)

    def _fold_until(self, deadline: float) -> None:
        for event in self._backlog or ():
            self._fold.apply(event)
            if time.monotonic() >= deadline:
                return
        self._backlog, self._since = None, []
