"""What a conversation's requests have used, by what they were for."""

from collections.abc import Iterator, Sequence
from itertools import chain

from agentrepl.events import Compacted, Event, ResponseFinished
from agentrepl.model.history import UNUSED_SUMMARY

Charge = ResponseFinished | Compacted


class Spending:
    def __init__(self, past: Sequence[Event]) -> None:
        self._past = past
        self._since: list[Event] = []

    def hear(self, event: Event) -> None:
        if isinstance(event, Charge):
            self._since.append(event)

    def charges(self) -> Iterator[tuple[str, Charge]]:
        for event in chain(self._past, self._since):
            if not isinstance(event, Charge):
                continue
            if isinstance(event, Compacted) or event.stop_reason == UNUSED_SUMMARY:
                yield "summaries", event
            else:
                yield "subagents" if event.parent_id else "conversation", event
