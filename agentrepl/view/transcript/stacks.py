"""This module groups calls into stacks, by the items alone and never by when they came."""

from collections import defaultdict
from collections.abc import Callable

from agentrepl.view.transcript.items import AnswerText, Item, Row, Stack, Thought


class Stacker:
    """Makes a stack of each run of more than `over` calls, with any thinking between them.

    A call can be in one if it folds to a line, or if its response has more than `over` calls.
    """

    def __init__(self, over: int, folds_to_line: Callable[[str], bool]) -> None:
        self._over = over
        self._folds_to_line = folds_to_line
        self._responses: defaultdict[str, list[Row]] = defaultdict(list)

    def placed(self, row: Row) -> None:
        """Restack after a call has taken its place among its siblings."""
        start = row.index
        if row.response_id:
            calls = self._responses[row.response_id]
            calls.append(row)
            if len(calls) == self._over + 1:
                start = min(call.index for call in calls)
        before = row.siblings[start - 1] if start else None
        if start < row.index or row is not row.siblings[-1]:
            self.restack(row.siblings, start)
        elif not self._joins(row):
            return
        elif before and before.stack and not self._is_loose(before):  # as most calls of a log
            before.stack.push(row)
        else:
            self.restack(row.siblings, start)

    def release(self, items: list[Item], start: int) -> None:
        """Take everything from `start` on out of its stack."""
        for item in reversed(items[start:]):
            if item.stack:
                item.stack.pop()

    def forget(self, row: Row) -> None:
        if row.response_id:
            self._responses[row.response_id].remove(row)

    def restack(self, items: list[Item], start: int) -> None:
        """Work the stacks out again from `start`, and from as far before it as they can change."""
        self.release(items, start)
        while start and self._is_loose(items[start - 1]):
            start -= 1
            if stack := items[start].stack:
                stack.pop()
        stack = items[start - 1].stack if start else None
        waiting: list[Item] = []
        calls: list[Row] = []
        for item in items[start:]:
            if not self._joins(item):
                stack, waiting, calls = None, [], []
            elif isinstance(item, Row):
                waiting.append(item)
                calls.append(item)
                if stack or len(calls) > self._over:
                    stack = stack or _stack_headed_by(calls[0])
                    for member in waiting:
                        stack.push(member)
                    waiting, calls = [], []
            elif stack or waiting:
                waiting.append(item)

    def _is_loose(self, item: Item) -> bool:
        """Return whether what follows could change the stack of an item that is last so far."""
        if item.stack:
            return not isinstance(item, Row) or item.stack.call_count <= self._over
        return self._joins(item)

    def _joins(self, item: Item) -> bool:
        calls = self._responses.get(item.response_id, [])
        is_batch = len(calls) > self._over
        if isinstance(item, Row):
            return is_batch or self._folds_to_line(item.call.name)
        if isinstance(item, AnswerText):
            return is_batch and calls[0].index < item.index < calls[-1].index
        return isinstance(item, Thought)


def _stack_headed_by(row: Row) -> Stack:
    # The same object each time, so that a cursor or a fold on the header outlives a restack.
    row.heads = row.heads or Stack(row)
    return row.heads
