"""This module searches the whole transcript as the user types, folded content and arguments too."""

from bisect import bisect_left
from collections import deque
from collections.abc import Iterator
from itertools import chain, islice

from agentrepl.ui.screen.browsing.matches import Match, matches_in, row_of, tally
from agentrepl.ui.screen.browsing.viewport import LineWalker, Place, Viewport
from agentrepl.ui.screen.input.line import InputLine, LineRequest
from agentrepl.ui.screen.slicer import Slicer
from agentrepl.ui.screen.terminal.frame_scheduler import FrameScheduler
from agentrepl.view.formatters.registry import Registry
from agentrepl.view.rows.outline import step_from
from agentrepl.view.rows.source_text import searched_texts
from agentrepl.view.text.fragments import Line, plain
from agentrepl.view.transcript.filters import Query
from agentrepl.view.transcript.items import Item, Row, item_of, order, with_nested
from agentrepl.view.transcript.transcript import Transcript

_SKIMMED_AT_ONCE = 32  # a look at the clock costs a good part of a skim
_COPIED_AT_ONCE = 1000
_QUICK_CHARACTERS = 4000
_NEAR_ITEMS = 100  # from the cursor, that are searched in full before any is skimmed


class Finder:
    """Counts a query's matches in the transcript between keys, and steps through them."""

    def __init__(
        self,
        transcript: Transcript,
        registry: Registry,
        places: LineWalker,
        viewport: Viewport,
        scheduler: FrameScheduler,
    ) -> None:
        self.query: Query | None = None
        self.found: list[Item] = []  # in reading order
        self.current: Item | None = None
        self.match: Match | None = None  # on the current item's page
        self._transcript = transcript
        self._registry = registry
        self._places = places
        self._outline = places.outline
        self._viewport = viewport
        self._scheduler = scheduler
        self._counts: dict[Item, int] = {}
        self._tallies: list[int] = []  # the counts of `found`, which are quicker to add up
        self._total = 0
        self._only_in_arguments: set[Item] = set()
        self._nth = 0  # among the current item's matches
        self._settled = 0
        self._last_text = ""
        self._scan = Slicer(scheduler.soon)
        self._showing = Slicer(scheduler.now)

    @property
    def is_counting(self) -> bool:
        return self._scan.is_running

    def ask(self, line: InputLine) -> None:
        start = self._viewport.position

        def search(text: str) -> None:
            self.clear()
            self._viewport.position = start
            self._search(text)

        def accept(text: str) -> None:
            self._last_text = text or self._last_text
            if not text:
                self.step(1)

        line.ask(LineRequest("/", accept, change=search, cancel=lambda: search("")))

    def clear(self) -> None:
        self._scan.cancel()
        self._showing.cancel()
        self.query = self.current = self.match = None
        self.found, self._counts, self._only_in_arguments = [], {}, set()
        self._tallies, self._total = [], 0

    def step(self, count: int) -> None:
        """Go to a later or earlier match, around the ends. After Esc, search again."""
        query, cursor = self.query, self._viewport.cursor
        if query is None:
            self._search(self._last_text)
            return
        if not self._scan.is_running:
            self._catch_up(query)
        if not self.found or cursor is None:
            return
        item, nth = self.current, self._nth + count
        if item is not cursor or item not in self._counts:
            item = item_of(cursor)
            nth = count - (count > 0)
        while not 0 <= nth < self._counts.get(item, 0):
            if nth < 0:
                item = step_from(self.found, item, -1) or self.found[-1]
                nth += self._counts[item]
            else:
                nth -= self._counts.get(item, 0)
                item = step_from(self.found, item, +1) or self.found[0]
        self._go_to(query, item, nth)

    def status(self) -> Line:
        if self.query is None:
            return []
        end = bisect_left(self.found, order(self.current), key=order) if self.current else 0
        number = sum(islice(self._tallies, end)) + self._nth + 1
        return tally(self.query, number, self._total, self._scan.is_running)

    def _search(self, text: str) -> None:
        if text:
            self.query = Query(text)
            self._scan.start(self._scan_all(self.query))

    def _scan_all(self, query: Query) -> Iterator[None]:
        """Count the matches in every item, pausing often.

        Formatting every call takes a while, so those that a skim finds are counted first.
        """
        self._settled = self._first_unsettled()
        unlikely: list[Item] = []
        for distance, item in enumerate(self._from_cursor()):
            if distance < _NEAR_ITEMS or query.is_likely_in(item):
                yield from self._examine(query, item)
            elif isinstance(item, Row):
                unlikely.append(item)
                if distance % _SKIMMED_AT_ONCE:
                    continue
            yield
        for item in unlikely:
            yield from self._examine(query, item)
            yield

    def _from_cursor(self) -> Iterator[Item]:
        """Return all that can be searched, from the cursor to the end and round again."""
        cursor, chosen = self._viewport.cursor, self._outline.filter
        start = order(item_of(cursor)) if cursor else (0,)
        items = chosen.matches if chosen else self._transcript.items
        at = bisect_left(items, start, key=order) if chosen else int(start[0])
        rotated = chain(_stretch(items, at, len(items)), _stretch(items, 0, at))
        return rotated if chosen else with_nested(rotated)

    def _catch_up(self, query: Query) -> None:
        fresh, self._settled = self._transcript.items[self._settled :], self._first_unsettled()
        for item in with_nested(fresh):
            if self._outline.filter is None or self._outline.nearest(item) is item:
                deque(self._examine(query, item), maxlen=0)

    def _first_unsettled(self) -> int:
        """Return the index of the first item that may still change.

        A prompt is sent between responses, so all before the last one has settled.
        """
        prompts = self._transcript.prompts
        items = self._transcript.items
        recent = items[max(prompts[-1].index if prompts else 0, len(items) - 500) :]
        return next((item.index for item in recent if not item.is_settled), len(items))

    def _examine(self, query: Query, item: Item) -> Iterator[None]:
        if not isinstance(item, Row):
            self._note(query, item, query.count(item.text))
            return
        count = 0
        for text in searched_texts(item.call, self._registry.view(item.call)):
            count += query.count(text)
            if len(text) > _QUICK_CHARACTERS:
                yield
        if not count and (count := query.count_in_value(item.call.arguments)):
            self._only_in_arguments.add(item)
        self._note(query, item, count)

    def _note(self, query: Query, item: Item, count: int) -> None:
        before = self._counts.pop(item, 0)
        if not (count or before):
            return
        self._total += count - before
        at = self.found.index(item) if before else bisect_left(self.found, order(item), key=order)
        place = slice(at, at + bool(before))
        self.found[place], self._tallies[place] = ([item], [count]) if count else ([], [])
        if count:
            self._counts[item] = count
            if self.current is None:
                self._go_to(query, item, 0)

    def _go_to(self, query: Query, item: Item, nth: int) -> None:
        self.current, self._nth, self.match = item, nth, None
        self._outline.peek(item)
        header = plain(self._places.page(item).lines(0)[0])
        if isinstance(item, Row) and nth < query.count(header):
            self.match = Match(0, nth)
            self._viewport.show(Place(item))
            self._scheduler.now()
            return
        self._outline.peek(item, unfolded=True, arguments=item in self._only_in_arguments)
        self._viewport.select(item)
        self._showing.start(self._locate(query, item, nth))

    def _locate(self, query: Query, item: Item, nth: int) -> Iterator[None]:
        page, found = self._places.page(item), list[Match]()
        for part in range(len(page)):
            found += matches_in(page, part, query)
            if len(found) > nth:
                break
            yield
        if found and self._viewport.cursor is item:
            self.match = found[min(nth, len(found) - 1)]
            self._viewport.show(Place(item, self.match.part, row_of(page, query, self.match)))


def _stretch(items: list[Item], start: int, stop: int) -> Iterator[Item]:
    """Yield a slice of the items, copying a little at a time.

    All at once takes milliseconds, and the list may change.
    """
    for first in range(start, stop, _COPIED_AT_ONCE):
        yield from items[first : min(stop, first + _COPIED_AT_ONCE)]
