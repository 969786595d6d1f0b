"""Where on a page a query is found, and how that is marked."""

from collections.abc import Iterator
from typing import NamedTuple

from agentrepl.drawing.page import Page
from agentrepl.render.cells import mark
from agentrepl.render.fragments import Line, plain
from agentrepl.transcript.query import Query


class Seen(NamedTuple):
    """A line of a page."""

    page: Page
    part: int
    row: int
    line: Line


class Match(NamedTuple):
    part: int
    nth: int = 0  # within the part


def matches_by_part(page: Page, query: Query) -> Iterator[list[Match]]:
    for part in range(len(page)):
        yield [Match(part, nth) for nth in range(query.count(page.source(part)))]


def row_of(page: Page, query: Query, match: Match) -> int:
    passed = 0
    for row, line in enumerate(page.lines(match.part)):
        passed += len(query.spans(plain(line)))
        if passed > match.nth:
            return row
    return 0


def marked(seen: Seen, query: Query, current: Match | None) -> Line:
    """The line with its matches marked. The gutter's one cell is never part of a match."""
    gutter, line = seen.line[:1], seen.line[1:]
    spans = query.spans(plain(line))
    here: list[tuple[int, int]] = []
    if spans and current and current.part == seen.part:
        earlier = seen.page.lines(seen.part)[: seen.row]
        nth = current.nth - sum(len(query.spans(plain(each))) for each in earlier)
        here = spans[nth : nth + 1] if nth >= 0 else []
    if not spans:
        return seen.line
    return [*gutter, *mark(mark(line, spans, "class:found"), here, "class:found-here")]


def tally(query: Query, number: int, total: int, is_counting: bool) -> Line:
    """`/text 3/17`, with a plus while there may be more."""
    words = ("class:muted", f"/{query.text[:16]} ")
    if not total:
        return [
            words,
            ("class:muted", "searching") if is_counting else ("class:warning", "no match"),
        ]
    return [words, ("class:accent", f"{number:,}/{total:,}{'+' * is_counting}")]
