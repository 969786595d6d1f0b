"""This module orders the entries that a reader can go to, and says how far each is unfolded."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence

from agentrepl.view.formatters.view import Fold
from agentrepl.view.rows.page import PageSpec
from agentrepl.view.transcript.filters import Filter
from agentrepl.view.transcript.items import (
    Entry,
    Item,
    Notice,
    Prompt,
    Row,
    Stack,
    Thought,
    ancestors,
    item_of,
    order,
)
from agentrepl.view.transcript.transcript import Transcript


class Outline:
    """Steps through the visible entries of a transcript, and remembers their folds.

    A stack's header comes before its members, and a fully open task before its subagent's items.

    Under a filter, the items that match are one flat list, with a line for each call. Every step
    looks at neighbours alone, so it costs the same in a conversation of any length.
    """

    def __init__(self, transcript: Transcript, default_fold: Callable[[str], Fold]) -> None:
        self.filter: Filter | None = None
        self._transcript = transcript
        self._default_fold = default_fold
        self.is_numbered = False
        self.every_row: Fold | None = None
        self.chosen: dict[Entry, Fold] = {}
        self._peeked: set[Entry] = set()
        self._showing_arguments: Item | None = None

    def fold(self, entry: Entry) -> Fold:
        if entry in self._peeked:
            return Fold.FULL
        return self.chosen.get(entry) or self._usual_fold(entry)

    def toggle(self, entry: Entry) -> None:
        """Unfold an entry fully, or fold it back: as usual, or to one line if full is usual."""
        was_full = self.fold(entry) is Fold.FULL
        self._peeked.discard(entry)
        if not was_full:
            self.chosen[entry] = Fold.FULL
        elif self._usual_fold(entry) is Fold.FULL:
            self.chosen[entry] = Fold.LINE
        else:
            self.chosen.pop(entry, None)

    def fold_all(self, fold: Fold | None) -> None:
        """Set the fold of every call and thought. None restores each one's default."""
        self.every_row = fold
        self.chosen.clear()
        self._peeked.clear()

    def peek(self, item: Item, *, unfolded: bool = False, arguments: bool = False) -> None:
        """Open what hides an item, and perhaps the item, until the reader leaves."""
        self._peeked = _holders(item) | ({item} if unfolded else set())
        self._showing_arguments = item if arguments else None

    def stop_peeking(self, cursor: Entry | None) -> None:
        """Fold back what was peeked at, except around the cursor."""
        self._peeked &= {cursor, *_holders(item_of(cursor))} if cursor else set()

    def is_expanded(self, entry: Entry) -> bool:
        return self.fold(entry) is Fold.FULL and self._usual_fold(entry) is not Fold.FULL

    def spec(self, entry: Entry, width: int) -> PageSpec:
        return PageSpec(
            self.fold(entry),
            width,
            is_stacked=self._is_stacked(entry),
            depth=0 if self.filter else len(order(entry)) - 1,
            number=entry.number if self.is_numbered and isinstance(entry, Row) else 0,
            shows_arguments=entry is self._showing_arguments and entry in self._peeked,
        )

    def has_gap(self, entry: Entry) -> bool:
        """Return whether a blank line goes before the entry. One-line calls sit close together."""
        if self._is_stacked(entry):
            return False
        before = self.before(entry)
        if isinstance(entry, Row) and isinstance(before, Row) and not self._is_stacked(before):
            return self.fold(before) is not Fold.LINE
        return before is not None

    def first(self) -> Entry | None:
        if self.filter:
            return next(iter(self.filter.matches), None)
        items = self._transcript.items
        return _start_of(items[0]) if items else None

    def last(self) -> Entry | None:
        if self.filter:
            return next(reversed(self.filter.matches), None)
        items = self._transcript.items
        return self._end_of(items[-1]) if items else None

    def after(self, entry: Entry) -> Entry | None:
        if self.filter:
            return step_from(self.filter.matches, entry, +1)
        if isinstance(entry, Stack):
            if self._is_open(entry):
                return entry.members[0]
            item = entry.members[-1]
        elif children := self._shown_children(entry):
            return _start_of(children[0])
        else:
            item = entry
        while item.index + 1 == len(item.siblings):
            if item.parent is None:
                return None
            item = item.parent
        return _start_of(item.siblings[item.index + 1])

    def before(self, entry: Entry) -> Entry | None:
        if self.filter:
            return step_from(self.filter.matches, entry, -1)
        item = item_of(entry)
        if item is entry and (start := _start_of(item)) is not item:
            return start
        return self._end_of(item.siblings[item.index - 1]) if item.index else item.parent

    def nearest(self, entry: Entry) -> Entry | None:
        """Return the entry, or what stands in its place if it is gone or folded away."""
        item = item_of(entry)
        if self.filter:
            matches = self.filter.matches
            index = min(bisect_left(matches, order(item), key=order), len(matches) - 1)
            return matches[index] if matches else None
        if not item.is_present:
            if not item.siblings:
                return item.parent and self.nearest(item.parent)
            return self.nearest(item.siblings[min(item.index, len(item.siblings) - 1)])
        shown: Entry = entry if isinstance(entry, Item) or entry.members else item
        for holder in (item, *ancestors(item)):
            if holder is not item and not self._shown_children(holder):
                shown = holder
            if holder.stack and not self._is_open(holder.stack):
                shown = holder.stack
        return shown

    def _usual_fold(self, entry: Entry) -> Fold:
        if isinstance(entry, Stack):
            return Fold.FULL
        if self.every_row and isinstance(entry, Row | Thought):
            return self.every_row
        if isinstance(entry, Row) and self.filter:
            return Fold.LINE
        if isinstance(entry, Row) and entry.is_users_own:
            return Fold.FULL  # they ran it to see what it prints
        if self._is_stacked(entry):
            return Fold.LINE
        if isinstance(entry, Row):
            fold = self._default_fold(entry.call.name)
            return Fold.PREVIEW if fold is Fold.FULL and entry.call.is_superseded else fold
        if isinstance(entry, Notice) and entry.detail:
            return Fold.LINE
        return Fold.PREVIEW if isinstance(entry, Thought | Prompt) else Fold.FULL

    def _is_stacked(self, entry: Entry) -> bool:
        return isinstance(entry, Item) and entry.stack is not None and self.filter is None

    def _is_open(self, stack: Stack) -> bool:
        return self.fold(stack) is Fold.FULL

    def _shown_children(self, item: Item) -> list[Item]:
        if isinstance(item, Row) and item.children and self.fold(item) is Fold.FULL:
            return item.children
        return []

    def _end_of(self, item: Item) -> Entry:
        if item.stack and not self._is_open(item.stack):
            return item.stack
        children = self._shown_children(item)
        return self._end_of(children[-1]) if children else item


def step_from(items: Sequence[Item], entry: Entry, steps: int) -> Item | None:
    """Return the item so many steps after or before an entry, or as far as the items go.

    `items` must be in reading order.
    """
    if steps > 0:
        first = bisect_right(items, order(entry), key=order)
        return items[min(first + steps, len(items)) - 1] if first < len(items) else None
    end = bisect_left(items, order(entry), key=order)
    return items[max(0, end + steps)] if end else None


def _holders(item: Item) -> set[Entry]:
    """Return the tasks and stacks that must be open for an item to show."""
    tasks = list(ancestors(item))
    return {*tasks, *(each.stack for each in (item, *tasks) if each.stack)}


def _start_of(item: Item) -> Entry:
    return item.stack if item.stack and item.stack.head is item else item
