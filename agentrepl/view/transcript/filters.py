"""This module finds items: by a filter of a few words, or by a search for text."""

import math
import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase
from functools import cache

from agentrepl.core.events import Level
from agentrepl.view.transcript.items import (
    Item,
    Notice,
    Prompt,
    Prose,
    Row,
    order,
    top_index,
    with_nested,
)
from agentrepl.view.transcript.transcript import Transcript

FILTER_KINDS: dict[str, Callable[[Item], bool]] = {
    "failed": lambda item: (
        item.call.shows_failure
        if isinstance(item, Row)
        else isinstance(item, Notice) and item.level is Level.ERROR
    ),
    "changed": lambda item: isinstance(item, Row) and bool(item.call.facts.changes),
    "prose": lambda item: isinstance(item, Prompt | Prose),
}
_AT_ONCE = 250  # items, which take about a millisecond
_NAMING_ARGUMENTS = ("file_path", "path", "dir_path", "pattern", "command", "cmd", "url")


class Filter:
    """Keeps the items that match its words: a tool, a path, `failed`, `changed` or `prose`.

    Words of one sort widen it (`read grep`); words of different sorts narrow it (`bash failed`).
    Subagents' items are matched too. It keeps up with the transcript as that grows.
    """

    def __init__(self, text: str, transcript: Transcript, canonical: Callable[[str], str]) -> None:
        self.text = " ".join(text.split())
        self._transcript = transcript

        def is_tool(name: str, word: str) -> bool:
            return fnmatchcase(name.lower(), word) or fnmatchcase(canonical(name), word)

        words, known = self.text.lower().split(), transcript.tool_names
        self._kinds = [FILTER_KINDS[word] for word in words if word in FILTER_KINDS]
        self._tools = [word for word in words if any(is_tool(name, word) for name in known)]
        self._is_wanted = cache(lambda name: any(is_tool(name, word) for word in self._tools))
        self._paths = [
            word for word in words if word not in FILTER_KINDS and word not in self._tools
        ]
        self._globs = [f"*{word}" for word in self._paths if {*"*?["} & {*word}]
        self._matches: list[Item] = []
        self._members: set[Item] = set()
        self._settled = 0  # top-level items that need not be looked at again
        self._version = -1
        self._amendments = transcript.amendments

    @property
    def matches(self) -> list[Item]:
        if self._version != self._transcript.version:
            self._version = self._transcript.version
            self._look_until(len(self._transcript.items))
        return self._matches

    def among(self, items: Iterable[Item]) -> list[Item]:
        return list(filter(self._members.__contains__, items)) if self.matches else []

    def prepare(self) -> Iterator[None]:
        """Do the work of the first `matches` in pieces. A short conversation is a single one."""
        while (stop := self._settled + _AT_ONCE) < len(self._transcript.items):
            self._look_until(stop)
            if self._settled < stop:
                return
            yield

    def _look_until(self, stop: int) -> None:
        transcript, matches = self._transcript, self._matches
        kept = bisect_left(matches, self._settled, key=top_index)
        self._members.difference_update(matches[kept:])
        fresh = transcript.items[self._settled : stop]
        matches[kept:] = filter(self._admits, with_nested(fresh))
        self._members.update(matches[kept:])
        for row in transcript.amended[self._amendments :]:
            if row.is_present and top_index(row) < self._settled:
                self._look_again(row)
        self._amendments = transcript.amendments
        self._settled = next((item.index for item in fresh if not item.is_settled), stop)

    def _look_again(self, row: Row) -> None:
        """Match a row again, with its subagent's items, since a change among those amends it."""
        start = bisect_left(self._matches, order(row), key=order)
        end = bisect_left(self._matches, (*order(row), math.inf), key=order)
        found = list(filter(self._admits, with_nested([row])))
        self._members.difference_update(self._matches[start:end])
        self._members.update(found)
        self._matches[start:end] = found

    def _admits(self, item: Item) -> bool:
        if self._kinds and not any(is_kind(item) for is_kind in self._kinds):
            return False
        if not (self._tools or self._paths):
            return True
        if not isinstance(item, Row):
            return False
        call = item.call
        if self._tools and not self._is_wanted(call.name):
            return False
        if not self._paths:
            return True
        named = [call.arguments.get(key) for key in _NAMING_ARGUMENTS]
        named += [change.path for change in call.facts.changes]
        texts = [text.lower() for text in named if isinstance(text, str)]
        return any(word in text for text in texts for word in self._paths) or any(
            fnmatchcase(text, glob) for text in texts for glob in self._globs
        )


class Query:
    """Searches for text, ignoring case unless the text has a capital."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._ignores_case = text == text.lower()
        wrapped = "\n?".join("[ \n]" if each == " " else re.escape(each) for each in text)
        self._pattern = re.compile(wrapped, re.IGNORECASE if self._ignores_case else 0)

    def count(self, text: str) -> int:
        return (text.lower() if self._ignores_case else text).count(self.text)

    def spans(self, text: str) -> list[tuple[int, int]]:
        """Return the span of each match.

        A newline stands where a line was wrapped, so a match may run across one.
        """
        return [match.span() for match in self._pattern.finditer(text)]

    def count_in_value(self, value: object) -> int:
        """Count the matches in the strings and numbers of some JSON."""
        total, values = 0, [value]
        while values:
            value = values.pop()
            if isinstance(value, str):
                total += self.count(value)
            elif isinstance(value, dict):
                values += value.values()
            elif isinstance(value, list):
                values += value
            else:
                total += self.count(str(value))
        return total

    def is_likely_in(self, item: Item) -> bool:
        """Return whether a quick look at the raw item finds a match.

        It misses words that only a formatter adds.
        """
        if isinstance(item, Row):
            call = item.call
            return bool(
                (call.result and self.count(call.result.shown))
                or self.count_in_value(call.arguments)
            )
        return bool(self.count(item.text))
