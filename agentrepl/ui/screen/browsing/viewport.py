"""This module tracks the part of the transcript that is on screen, and the cursor in it."""

from collections import deque
from collections.abc import Iterator
from itertools import islice, takewhile
from typing import NamedTuple

from agentrepl.view.rows.outline import Outline
from agentrepl.view.rows.page import Page
from agentrepl.view.rows.page_cache import PageCache
from agentrepl.view.text.fragments import Line
from agentrepl.view.transcript.items import Entry, item_of, order
from agentrepl.view.transcript.transcript import Transcript

GAP = -1  # the part that is the blank line above an entry


class Place(NamedTuple):
    """Names one line of the transcript: an entry, a part of its page and a row of that part."""

    entry: Entry
    part: int = 0
    row: int = 0


class Shown(NamedTuple):
    place: Place
    line: Line
    page: Page


class LineWalker:
    """Walks the transcript's lines up or down from any place, at one width."""

    def __init__(self, outline: Outline, pages: PageCache, width: int = 80) -> None:
        self.outline = outline
        self.width = width
        self._pages = pages

    def page(self, entry: Entry) -> Page:
        return self._pages.page(entry, self.outline.spec(entry, self.width))

    def end_of(self, entry: Entry) -> Place:
        return _end_of(entry, self.page(entry))

    def repaired(self, place: Place) -> Place | None:
        """Return the nearest place that still exists after a fold, a resize or new events."""
        entry = self.outline.nearest(place.entry)
        if entry is None:
            return None
        if entry is not place.entry:
            return Place(entry)
        if place.part == GAP:
            return place if self.outline.has_gap(entry) else Place(entry)
        page = self.page(entry)
        if place.part >= len(page):
            return self.end_of(entry)
        return Place(entry, place.part, min(place.row, len(page.lines(place.part)) - 1))

    def down(self, start: Place) -> Iterator[Shown]:
        """Yield the lines from `start` downwards, `start` first."""
        entry: Entry | None
        entry, first_part, first_row = start
        while entry is not None:
            page = self.page(entry)
            if first_part == GAP and self.outline.has_gap(entry):
                yield Shown(Place(entry, GAP), (), page)
            for part in range(max(0, first_part), len(page)):
                for row, line in enumerate(page.lines(part)[first_row:], first_row):
                    yield Shown(Place(entry, part, row), line, page)
                first_row = 0
            entry, first_part = self.outline.after(entry), GAP

    def up(self, start: Place) -> Iterator[Shown]:
        """Yield the lines from `start` upwards, `start` first."""
        place, page = start, self.page(start.entry)
        while True:
            entry = place.entry
            for part in range(place.part, GAP, -1):
                lines = page.lines(part)
                for row in range(place.row if part == place.part else len(lines) - 1, -1, -1):
                    yield Shown(Place(entry, part, row), lines[row], page)
            if self.outline.has_gap(entry):
                yield Shown(Place(entry, GAP), (), page)
            if (before := self.outline.before(entry)) is None:
                return
            page = self.page(before)
            place = _end_of(before, page)


def _end_of(entry: Entry, page: Page) -> Place:
    return Place(entry, len(page) - 1, len(page.lines(len(page) - 1)) - 1)


Position = tuple[Entry | None, tuple[Place, int] | None]  # the cursor and the anchor


class Viewport:
    """Follows the end, or else holds one line of the transcript at one line of the screen.

    That line is the cursor's if the cursor is in sight, so nothing moves from under it.
    """

    def __init__(self, transcript: Transcript, places: LineWalker) -> None:
        self.cursor: Entry | None = None
        self.height = 24
        self._transcript = transcript
        self._places = places
        self._outline = places.outline
        self._anchor: tuple[Place, int] | None = None  # None while following
        self._frame: list[Shown | None] = []
        self._was_following = False  # until browsing stopped it, and nothing has scrolled since
        self._is_resized = False
        self._seen = (0, 0)  # the number of items, and the last one's version, when last at the end

    @property
    def is_following(self) -> bool:
        return self._anchor is None

    @property
    def position(self) -> Position:
        return self.cursor, self._anchor

    @position.setter
    def position(self, position: Position) -> None:
        self.cursor, self._anchor = position
        if self.cursor:
            self._outline.peek(item_of(self.cursor))
        self._lay_out()

    @property
    def is_at_end(self) -> bool:
        shown, last = self._shown(), self._outline.last()
        return last is None or (bool(shown) and shown[-1].place == self._places.end_of(last))

    @property
    def new_below(self) -> int:
        """Count the items that came, or grew, out of sight since the end was last on screen."""
        items, (count, version) = self._transcript.items, self._seen
        shown = self._shown()
        if not shown or self.is_at_end or self._outline.filter:
            return 0
        grew = 0 < count <= len(items) and items[count - 1].version != version
        last = shown[-1].place
        in_sight = int(order(last.entry)[0])
        is_whole = last.entry is items[in_sight] and last == self._places.end_of(last.entry)
        return max(0, len(items) - max(count - grew, in_sight + is_whole))

    def frame(self, width: int, height: int) -> list[Shown | None]:
        """Return what each line of the screen shows, top first.

        None, or a short list, is empty space.
        """
        self._places.width, self.height = width, max(1, height)
        self._lay_out()
        if self.cursor and not self._has_in_sight(self.cursor):
            if self._is_resized:
                self._keep_cursor_in_sight()
            else:
                self._reveal(self.cursor)
        self._is_resized = False
        return self._frame[:height]

    def showed_start_of(self, entry: Entry) -> bool:
        """Return whether the last frame showed an entry's first line."""
        return any(shown.place == Place(entry) for shown in self._shown())

    def count_as_seen(self) -> None:
        """Mark everything so far as not new."""
        if items := self._transcript.items:
            self._seen = len(items), items[-1].version

    def resized(self) -> None:
        """Note that the terminal's size has changed. The top line stays; the cursor gives way."""
        self._is_resized = True
        if self._anchor and (shown := self._shown()):
            self._anchor = shown[0].place, 0

    def select(self, entry: Entry | None, *, from_below: bool = False) -> None:
        """Put the cursor on an entry, and scroll no further than it takes to show it."""
        if entry is not None:
            self._hold()
            self.cursor = entry
            self._reveal(entry, from_below=from_below)

    def select_again(self) -> None:
        """Bring the cursor back into sight after folds or the filter have changed around it."""
        self._lay_out()
        self.select(self.cursor)

    def show(self, place: Place) -> None:
        """Select an entry with one of its lines in sight, and its first too if both fit."""
        self.select(place.entry)
        if place not in (shown.place for shown in self._shown()):
            self._place(place, self.height // 2)

    def point_at(self, entry: Entry | None) -> None:
        """Put the cursor on an entry that is in sight, and scroll nothing."""
        self._hold()
        self.cursor = entry
        self._lay_out()

    def begin_browsing(self, entry: Entry | None) -> None:
        was_following = self.is_following
        self._lay_out()
        if not was_following and not (entry and self._has_in_sight(entry)):
            shown = self._shown()
            entry = shown[-1].place.entry if shown else entry
        if entry and self._has_in_sight(entry):
            self.point_at(entry)
        else:
            self.select(entry)
        self._was_following = was_following

    def end_browsing(self) -> None:
        self._lay_out()
        self.cursor = None
        if self._was_following or self.is_at_end:
            self.follow()

    def follow(self) -> None:
        """Go to the end and stay there. A cursor rides on the last entry."""
        self._anchor = None
        self._lay_out()

    def step(self, count: int) -> None:
        """Move by entries. A single step first scrolls through one that overflows the screen."""
        self._lay_out()
        if self.cursor is None:
            return
        if abs(count) == 1 and (unseen := self._unseen_lines(self.cursor, count)):
            self.scroll(count * unseen)
            return
        entry = self.cursor
        for _ in range(abs(count)):
            neighbour = self._outline.after(entry) if count > 0 else self._outline.before(entry)
            if neighbour is None:
                break
            entry = neighbour
        if entry is not self.cursor:
            self.select(entry, from_below=count < 0)

    def scroll(self, lines: int, *, carry_cursor: bool = False) -> None:
        """Scroll by lines.

        With `carry_cursor`, the cursor keeps its line of the screen, or moves to the end reached.
        """
        self._hold()
        shown = self._shown()
        if not shown:
            return
        cursor_y = self._anchor[1] if self._anchor else 0
        walk = self._places.down if lines > 0 else self._places.up
        top = deque(islice(walk(shown[0].place), abs(lines) + 1), maxlen=1)[0].place
        self._place(top, 0)
        before, shown = shown, self._shown()
        if self.cursor is None:
            if self.is_at_end:
                self.follow()
            return
        if carry_cursor and shown[0].place != before[0].place:
            self.cursor = shown[min(cursor_y, len(shown) - 1)].place.entry
        elif carry_cursor:
            self.cursor = shown[-1 if lines > 0 else 0].place.entry
        self._keep_cursor_in_sight()

    def toggle(self) -> None:
        self._hold()
        if self.cursor:
            self._outline.toggle(self.cursor)
            self.select(self.cursor)

    def place_at(self, y: int) -> Place | None:
        shown = self._frame[y] if 0 <= y < len(self._frame) else None
        return shown.place if shown and shown.place.part != GAP else None

    def _shown(self) -> list[Shown]:
        return [shown for shown in self._frame if shown]

    def _has_in_sight(self, entry: Entry) -> bool:
        return any(each.place.entry is entry and each.place.part != GAP for each in self._shown())

    def _keep_cursor_in_sight(self) -> None:
        entries = [each.place.entry for each in self._shown() if each.place.part != GAP]
        if self.cursor and entries and self.cursor not in entries:
            self.cursor = entries[0 if order(self.cursor) < order(entries[0]) else -1]
        self._lay_out()

    def _hold(self) -> None:
        """Stop following, where the view is now."""
        self._lay_out()
        self._was_following = False
        self._anchor = self._anchor_of_frame()

    def _lay_out(self) -> None:
        last = self._outline.last()
        anchor = self._anchor and self._places.repaired(self._anchor[0])
        if self.cursor:
            self.cursor = self._outline.nearest(self.cursor) if anchor else last
        if anchor and self._anchor:
            y = min(self._anchor[1], self.height - 1)
            above = list(islice(self._places.up(anchor), 1, y + 1))
            below = islice(self._places.down(anchor), self.height - y)
            self._frame = [*[None] * (y - len(above)), *reversed(above), *below]
            self._anchor = self._anchor_of_frame()
        else:
            end = self._places.up(self._places.end_of(last)) if last else ()
            self._anchor, self._frame = None, [*reversed(list(islice(end, self.height)))]
        if self.is_at_end:
            self.count_as_seen()

    def _anchor_of_frame(self) -> tuple[Place, int] | None:
        lines = [(shown.place, y) for y, shown in enumerate(self._frame) if shown]
        at_cursor = (each for each in lines if each[0].entry is self.cursor and each[0].part != GAP)
        return next(at_cursor, lines[0] if lines else None)

    def _place(self, place: Place, y: int) -> None:
        """Show a line at about `y`, leaving no empty space that there are lines to fill."""
        below = sum(1 for _ in islice(self._places.down(place), max(0, self.height - y)))
        y = max(y, self.height - below)
        self._anchor = place, sum(1 for _ in islice(self._places.up(place), 1, y + 1))
        self._lay_out()

    def _reveal(self, entry: Entry, *, from_below: bool = False) -> None:
        start, end = Place(entry), self._places.end_of(entry)
        lines = islice(self._places.down(start), self.height + 1)
        size = sum(1 for _ in takewhile(lambda shown: shown.place.entry is entry, lines))
        lowest = max(0, self.height - size)
        ys = {shown.place: y for y, shown in enumerate(self._frame) if shown}
        shown = self._shown()
        if from_below and size > self.height:
            self._place(end, ys.get(end, self.height - 1))
        elif start in ys:
            self._place(start, min(ys[start], lowest))
        elif not shown:
            self._place(start, 0)
        elif shown[-1].place.entry in (entry, self._outline.before(entry)):
            self._place(start, lowest)
        elif shown[0].place.entry in (entry, self._outline.after(entry)):
            self._place(start, 0)
        else:
            self._place(start, min(lowest, self.height // 3))

    def _unseen_lines(self, entry: Entry, direction: int) -> int:
        """Return how far to scroll for more of an entry: a third of a screen at most."""
        shown = self._shown()
        edge = shown[-1 if direction > 0 else 0].place
        if edge.entry is not entry:
            return 0
        walk = self._places.down(edge) if direction > 0 else self._places.up(edge)
        beyond = islice(walk, 1, max(1, self.height // 3) + 1)
        return sum(each.place.entry is entry and each.place.part != GAP for each in beyond)
