"""This module finds a query on one page, and marks its matches."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import chain
from typing import NamedTuple

from agentrepl.ui.screen.slicer import Slicer
from agentrepl.view.rows.page import Page
from agentrepl.view.text.cells import mark
from agentrepl.view.text.fragments import Line
from agentrepl.view.transcript.filters import Query

_DIGIT = re.compile(r"\d")


class Seen(NamedTuple):
    """Holds a shown line, with its place on its page."""

    page: Page
    part: int
    row: int
    line: Line


class Match(NamedTuple):
    part: int
    nth: int = 0  # within the part


class Mark(NamedTuple):
    """Holds as much of a match as is on one line, as a span of characters."""

    nth: int
    row: int
    start: int
    stop: int


class PageSearch:
    """Steps through the matches on one page. `show` is given each that is gone to."""

    def __init__(self, slicer: Slicer, show: Callable[[Query, Match], None]) -> None:
        self.query: Query | None = None
        self.current: Match | None = None
        self._slicer = slicer
        self._show = show
        self._matches: list[Match] = []
        self._searched: object = None

    def find(self, page: Page, text: str, start: int) -> None:
        """Go to the first match from a part on. No text ends the search."""
        self._slicer.cancel()
        self.query, self.current, self._matches = Query(text) if text else None, None, []
        if self.query:
            self._slicer.start(self._scan(page, self.query, start, moves=True))

    def step(self, page: Page, part: int, count: int) -> None:
        """Go to a match after or before a part, around the ends."""
        if self.query and not self._slicer.is_running and self._searched != _outline_of(page):
            self._slicer.start(self._scan_and_step(page, self.query, part, count))
        elif self.query:
            self._step(self.query, part, count)

    def status(self) -> Line:
        if self.query is None:
            return []
        number = bisect_left(self._matches, self.current) + 1 if self.current else 0
        return tally(self.query, number, len(self._matches), self._slicer.is_running)

    def _scan(self, page: Page, query: Query, start: int, *, moves: bool) -> Iterator[None]:
        self._matches, self._searched = [], _outline_of(page)
        for part in chain(range(start, len(page)), range(start)):
            if found := matches_in(page, part, query):
                at = bisect_left(self._matches, found[0])
                self._matches[at:at] = found
                if moves and self.current is None:
                    self._go_to(query, found[0])
            yield

    def _scan_and_step(self, page: Page, query: Query, part: int, count: int) -> Iterator[None]:
        yield from self._scan(page, query, 0, moves=False)
        self._step(query, part, count)

    def _step(self, query: Query, part: int, count: int) -> None:
        if self.current and self.current.part == part:
            index = bisect_left(self._matches, self.current) + count
        else:
            index = bisect_left(self._matches, Match(part)) + count - (count > 0)
        if self._matches:
            self._go_to(query, self._matches[index % len(self._matches)])

    def _go_to(self, query: Query, match: Match) -> None:
        self.current = match
        self._show(query, match)


def _outline_of(page: Page) -> object:
    """Return a value that changes when output comes, or the page is cut into other parts."""
    return len(page), [page.source(part) for part in range(max(1, len(page) - 3), len(page))]


def matches_in(page: Page, part: int, query: Query) -> list[Match]:
    return [Match(part, nth) for nth in range(query.count(page.source(part)))]


def mark_of(page: Page, query: Query, match: Match) -> Mark | None:
    """Return where a match begins, or None if it is cut off."""
    return next((each for each in _marks(page, match.part, query) if each.nth == match.nth), None)


def row_of(page: Page, query: Query, match: Match) -> int:
    found = mark_of(page, query, match)
    return found.row if found else 0


def marked(seen: Seen, query: Query, current: Match | None) -> Line:
    marks = [each for each in _marks(seen.page, seen.part, query) if each.row == seen.row]
    if not marks:
        return seen.line
    here = [each[2:] for each in marks if Match(seen.part, each.nth) == current]
    line = mark(seen.line, [each[2:] for each in marks], "class:found")
    return mark(line, here, "class:found_here")


@lru_cache(maxsize=8)
def _marks(page: Page, part: int, query: Query) -> list[Mark]:
    """Find the matches in a part's lines, read as one text without margins or line numbers."""
    margin, lines = page.margin_cells(part), page.lines(part)
    texts, rows, offset = [], [], 0
    for row, line in enumerate(lines):
        words = (_DIGIT.sub(" ", text) if "class:gutter" in s else text for s, text in line)
        whole = "".join(words)[margin:]
        text = whole.lstrip() if row else whole
        indent = margin + len(whole) - len(text)
        texts.append(text.rstrip() if row + 1 < len(lines) else text)
        rows.append((offset, offset + len(texts[-1]), indent - offset))
        offset += len(texts[-1]) + 1
    return [
        Mark(nth, row, max(start, first) + shift, min(stop, last) + shift)
        for nth, (start, stop) in enumerate(query.spans("\n".join(texts)))
        for row, (first, last, shift) in enumerate(rows)
        if start < last and stop > first
    ]


def tally(query: Query, number: int, total: int, is_counting: bool) -> Line:
    """Draw `/text 3/17`, with a plus while there may be more."""
    words = ("class:muted", f"/{query.text[:16]} ")
    if not total:
        return [
            words,
            ("class:muted", "searching") if is_counting else ("class:warning", "no match"),
        ]
    return [words, ("class:accent", f"{number:,}/{total:,}{'+' * is_counting}")]
