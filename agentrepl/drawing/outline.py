"""The entries that a reader can go to, in order, and how far each is unfolded."""

from collections.abc import Callable, Iterator

from agentrepl.drawing.drawer import Form
from agentrepl.formatters.view import Fold
from agentrepl.transcript.items import Entry, Item, Prompt, Row, Stack, Thought
from agentrepl.transcript.transcript import Transcript


class Outline:
    """A stack's header comes before its members, and a fully open task before its subagent's items.

    Every step looks at neighbours alone, so it costs the same in a conversation of any length.
    """

    def __init__(self, transcript: Transcript, default_fold: Callable[[str], Fold]) -> None:
        self._transcript = transcript
        self._default_fold = default_fold
        self._chosen: dict[Entry, Fold] = {}

    def fold(self, entry: Entry) -> Fold:
        return self._chosen.get(entry) or self._usual_fold(entry)

    def toggle(self, entry: Entry) -> None:
        """To full; from there back to the usual fold, or to one line if full is usual."""
        if self.fold(entry) is not Fold.FULL:
            self._chosen[entry] = Fold.FULL
        elif self._usual_fold(entry) is Fold.FULL:
            self._chosen[entry] = Fold.LINE
        else:
            del self._chosen[entry]

    def is_expanded(self, entry: Entry) -> bool:
        return self.fold(entry) is Fold.FULL and self._usual_fold(entry) is not Fold.FULL

    def form(self, entry: Entry, width: int) -> Form:
        depth = sum(1 for _ in _ancestors(item_of(entry)))
        is_stacked = isinstance(entry, Item) and entry.stack is not None
        return Form(self.fold(entry), width, is_stacked, depth)

    def has_gap(self, entry: Entry) -> bool:
        """Whether a blank line goes before the entry. One-line calls sit close together."""
        if isinstance(entry, Item) and entry.stack:
            return False
        before = self.before(entry)
        if isinstance(entry, Row) and isinstance(before, Row) and before.stack is None:
            return self.fold(before) is not Fold.LINE
        return before is not None

    def first(self) -> Entry | None:
        items = self._transcript.items
        return _start_of(items[0]) if items else None

    def last(self) -> Entry | None:
        items = self._transcript.items
        return self._end_of(items[-1]) if items else None

    def after(self, entry: Entry) -> Entry | None:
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
        item = item_of(entry)
        if item is entry and (start := _start_of(item)) is not item:
            return start
        return self._end_of(item.siblings[item.index - 1]) if item.index else item.parent

    def nearest(self, entry: Entry) -> Entry | None:
        """The entry itself, or what stands in its place now that it is gone or folded away."""
        item = item_of(entry)
        if not item.is_present:
            if not item.siblings:
                return item.parent and self.nearest(item.parent)
            return self.nearest(item.siblings[min(item.index, len(item.siblings) - 1)])
        shown: Entry = entry if isinstance(entry, Item) or entry.members else item
        for holder in (item, *_ancestors(item)):
            if holder is not item and not self._shown_children(holder):
                shown = holder
            if holder.stack and not self._is_open(holder.stack):
                shown = holder.stack
        return shown

    def _usual_fold(self, entry: Entry) -> Fold:
        if isinstance(entry, Stack):
            return Fold.FULL
        if entry.stack:
            return Fold.LINE
        if isinstance(entry, Row):
            return self._default_fold(entry.call.name)
        return Fold.PREVIEW if isinstance(entry, Thought | Prompt) else Fold.FULL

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


def item_of(entry: Entry) -> Item:
    return entry.head if isinstance(entry, Stack) else entry


def order(entry: Entry) -> tuple[float, ...]:
    """A key that sorts entries as they are read."""
    item = item_of(entry)
    outer = [ancestor.index for ancestor in _ancestors(item)]
    return *reversed(outer), item.index - 0.5 * isinstance(entry, Stack)


def _start_of(item: Item) -> Entry:
    return item.stack if item.stack and item.stack.head is item else item


def _ancestors(item: Item) -> Iterator[Row]:
    parent = item.parent
    while parent:
        yield parent
        parent = parent.parent
