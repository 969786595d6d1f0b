"""A transcript is made of these items. An item changes in place, and its `version` says when."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from attrs import define, evolve, field
from jiter import from_json

from agentrepl.core.calls import Call, Status
from agentrepl.core.events import Level
from agentrepl.core.json_data import Json
from agentrepl.view.text.fragments import Line, plain

_SHORT = 4000  # characters that are as quickly parsed again
# Of a JSON string, whole characters. A surrogate waits for its other half.
_INSIDE_STRING = (
    r'(?:[^"\\\x00-\x1f]++|\\["\\/bfnrt]|\\u(?![dD][89a-fA-F])[0-9a-fA-F]{4}'
    r"|\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})*+"
)
_HALF_AN_ESCAPE = r"(?:\\u[dD][89abAB][0-9a-fA-F]{2})?(?:\\(?:u[0-9a-fA-F]{0,3})?)?"


@define(eq=False)
class Item:
    """Holds what every entry of a transcript has: its place, its time and its version."""

    time: float = field(default=0.0, kw_only=True)
    response_id: str = field(default="", kw_only=True)
    key: str = field(default="", init=False)  # the same in a replay
    version: int = field(default=0, init=False)
    index: int = field(default=0, init=False)  # among its siblings
    siblings: "list[Item]" = field(factory=list, init=False, repr=False)
    parent: "Row | None" = field(default=None, init=False, repr=False)
    stack: "Stack | None" = field(default=None, init=False, repr=False)

    @property
    def is_present(self) -> bool:
        """Return False once the response that the item came from has been discarded."""
        return self.index < len(self.siblings) and self.siblings[self.index] is self

    @property
    def is_settled(self) -> bool:
        return True

    @property
    def text(self) -> str:
        """Return the item's words. A call has none of its own."""
        return ""

    def touch(self) -> None:
        self.version += 1
        if self.stack:
            self.stack.version += 1


@define(eq=False)
class Prompt(Item):
    text: str = field()
    is_withdrawn: bool = False
    attached: tuple[str, ...] = ()  # their labels


@define(eq=False)
class Notice(Item):
    line: str
    level: Level = Level.INFO
    detail: str = ""

    @property
    def text(self) -> str:
        return f"{self.line}\n\n{self.detail}" if self.detail else self.line


@define(eq=False)
class TurnSummary(Notice):
    """Sums up a turn that changed files or ran checks. It is derived, so exports leave it out."""

    notes: Sequence[Line] = field(default=(), kw_only=True)  # what matters most comes first
    has_changes: bool = field(default=False, kw_only=True)
    rows: "Sequence[Row]" = field(default=(), kw_only=True)  # that it sums up, less nested ones

    def rewrite(self, notes: Sequence[Line], *, has_changes: bool) -> None:
        self.line, self.notes, self.has_changes = " · ".join(map(plain, notes)), notes, has_changes
        self.touch()


@define(eq=False)
class Prose(Item):
    """Holds words of the model, which may still be arriving."""

    _pieces: list[str] = field(factory=list, init=False)
    is_streaming: bool = field(default=True, init=False)

    @property
    def text(self) -> str:
        if len(self._pieces) != 1:
            self._pieces = ["".join(self._pieces)]
        return self._pieces[0]

    @property
    def is_settled(self) -> bool:
        return not self.is_streaming

    def extend(self, text: str) -> None:
        self._pieces.append(text)
        self.touch()

    def finish(self, text: str) -> None:
        self._pieces, self.is_streaming = [text], False
        self.touch()


class AnswerText(Prose):
    __slots__ = ()


class Thought(Prose):
    __slots__ = ()


@define(eq=False)
class Row(Item):
    """Holds one call with its result. `children` are the items of the subagent that it runs."""

    _call: Call
    children: list[Item] = field(factory=list, init=False, repr=False)
    number: int = field(default=0, init=False)  # from 1, in the order in which the calls came
    heads: "Stack | None" = field(default=None, init=False, repr=False)
    _streamed: "StreamedArguments | None" = field(default=None, init=False, repr=False)
    _is_stale: bool = field(default=False, init=False, repr=False)

    @property
    def call(self) -> Call:
        # Streamed arguments are parsed when they are looked at, not at each delta.
        if self._is_stale and self._streamed:
            self._is_stale = False
            arguments = self._streamed.so_far() or self._call.arguments
            self._call = evolve(self._call, arguments=arguments)
        return self._call

    @property
    def is_settled(self) -> bool:
        return not self._call.status.is_open

    @property
    def is_users_own(self) -> bool:
        return self._call.is_users_own

    def extend_arguments(self, text: str) -> None:
        self._streamed = self._streamed or StreamedArguments()
        self._streamed.extend(text)
        self._is_stale = True
        self.touch()

    def replace(self, call: Call) -> None:
        if self.stack:
            self.stack.tally(self._call, -1)
            self.stack.tally(call, +1)
        self._call, self._streamed, self._is_stale = call, None, False
        self.touch()


@define(eq=False)
class Stack:
    """Groups neighbouring calls, drawn a line each under a header. It keeps totals as it grows."""

    head: Row = field(repr=False)
    members: list[Item] = field(factory=list, repr=False)
    statuses: Counter[Status] = field(factory=Counter)
    samples: dict[str, Row] = field(factory=dict, repr=False)  # a call of each tool
    milliseconds: int = 0
    version: int = 0

    @property
    def call_count(self) -> int:
        return self.statuses.total()

    def push(self, item: Item) -> None:
        self.members.append(item)
        item.stack = self
        if isinstance(item, Row):
            self.tally(item.call, +1)
            self.samples.setdefault(item.call.name, item)
        item.touch()

    def pop(self) -> None:
        item = self.members.pop()
        if isinstance(item, Row):
            self.tally(item.call, -1)
            self.samples = {name: row for name, row in self.samples.items() if row is not item}
        item.touch()
        item.stack = None

    def tally(self, call: Call, sign: int) -> None:
        self.statuses[call.status] += sign
        self.milliseconds += sign * round((call.duration_seconds or 0) * 1000)


Entry = Item | Stack  # whatever a reader can go to


def item_of(entry: Entry) -> Item:
    return entry.head if isinstance(entry, Stack) else entry


def ancestors(item: Item) -> Iterator[Row]:
    """Yield the calls whose subagents an item belongs to, innermost first."""
    parent = item.parent
    while parent:
        yield parent
        parent = parent.parent


def order(entry: Entry) -> tuple[float, ...]:
    """Return a key that sorts entries as they are read. It starts with the top-level index."""
    if isinstance(entry, Stack):
        *outer, index = order(entry.head)
        return *outer, index - 0.5
    return (*order(entry.parent), entry.index) if entry.parent else (entry.index,)


def top_index(item: Item) -> int:
    """Return the index of the item, or of its outermost task: the first part of its `order`."""
    while item.parent:
        item = item.parent
    return item.index


def with_nested(items: Iterable[Item]) -> Iterator[Item]:
    for item in items:
        yield item
        if isinstance(item, Row) and item.children:
            yield from with_nested(item.children)


def changers(items: Iterable[Item]) -> list[Row]:
    """Return the calls among these items, and their subagents', that changed files."""
    return [row for row in with_nested(items) if isinstance(row, Row) and row.call.facts.changes]


class StreamedArguments:
    """Parses a call's JSON arguments as they arrive.

    While they end inside the last argument's string, only what is new of that is decoded.
    """

    def __init__(self) -> None:
        self._read: list[str] = []
        self._unread: list[str] = []
        self._arguments: Json = {}
        self._open_name: str | None = None

    def extend(self, text: str) -> None:
        self._unread.append(text)

    def so_far(self) -> Json:
        new, name = "".join(self._unread), self._open_name
        inside = re.match(_INSIDE_STRING, new)
        if name is not None and inside and re.fullmatch(_HALF_AN_ESCAPE, new[inside.end() :]):
            self._read.append(inside[0])
            self._unread = [new[inside.end() :]]
            value = self._arguments[name] + json.loads(f'"{inside[0]}"')
            self._arguments = {**self._arguments, name: value}
        else:
            text = "".join([*self._read, new])
            self._read, self._unread = [text], []
            self._arguments = partial_arguments(text)
            self._open_name = _open_name(text) if len(text) > _SHORT and self._arguments else None
        return self._arguments


def _open_name(text: str) -> str | None:
    """Return the argument whose string the text ends in, if it ends between two characters."""
    try:
        whole = from_json(f'{text}"}}'.encode(), catch_duplicate_keys=True)
    except ValueError:
        return None
    return str(next(reversed(whole)))


def partial_arguments(text: str) -> Json:
    """Parse as much of a JSON object as has arrived."""
    try:
        value = from_json(text.encode(errors="replace"), partial_mode="trailing-strings")
    except ValueError:
        return {}
    return value if isinstance(value, dict) else {}
