"""The pane is a pager in the transcript's place, with vim's motions, search and line selection."""

import sys
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from attrs import field

from agentrepl.core.frozen import frozen
from agentrepl.core.humanize import plural
from agentrepl.ui.screen.browsing.matches import Match, PageSearch, Seen, mark_of, marked, row_of
from agentrepl.ui.screen.input.focus import Focus, Scope
from agentrepl.ui.screen.input.keys import Count, Key
from agentrepl.ui.screen.input.line import InputLine, LineRequest
from agentrepl.ui.screen.slicer import Slicer
from agentrepl.ui.screen.terminal.frame_scheduler import FrameScheduler
from agentrepl.view.rows.page import Page
from agentrepl.view.text.blocks import Location
from agentrepl.view.text.cells import cut, pad, width
from agentrepl.view.text.fragments import Line, plain, restyle
from agentrepl.view.text.glyphs import Glyphs
from agentrepl.view.text.sheet import Sheet
from agentrepl.view.transcript.filters import Query

_MAX_WALKED = 1000  # lines, each of which is laid out; a longer move goes by parts

_SIDEWAYS_CELLS = 8


class Spot(NamedTuple):
    """Names one line of a sheet: a part, and a row within it."""

    part: int
    row: int = 0


class Scroll:
    """Shows as many lines of a sheet as its height allows, from `top` on."""

    def __init__(self, sheet: Sheet, height: int = 1) -> None:
        self.sheet = sheet
        self.height = height
        self.top = Spot(0)

    def window(self) -> list[tuple[Spot, Line]]:
        self._clamp()
        spots = islice(self._down(self.top), self.height)
        return [(spot, self.sheet.lines(spot.part)[spot.row]) for spot in spots]

    def by(self, lines: int) -> None:
        self._clamp()
        self.top = self.moved(self.top, lines)

    def to_start(self) -> None:
        self.top = Spot(0)

    def to_end(self) -> None:
        self.top = Spot(len(self.sheet), sys.maxsize)

    def lines_below(self) -> int:
        """Count the lines below the window, taking each part that is off screen for one line."""
        window = self.window()
        if not window:
            return 0
        part, row = window[-1][0]
        return len(self.sheet.lines(part)) - row - 1 + len(self.sheet) - part - 1

    def moved(self, spot: Spot, lines: int) -> Spot:
        if abs(lines) > _MAX_WALKED and len(self.sheet) > _MAX_WALKED:
            return Spot(max(0, min(spot.part + lines, len(self.sheet) - 1)))
        walk = self._down(spot) if lines > 0 else self._up(spot)
        reached = deque(islice(walk, abs(lines) + 1), maxlen=1)
        return reached[0] if reached else spot

    def _clamp(self) -> None:
        """Leave no empty space that lines could fill, after the sheet or height has changed."""
        if not len(self.sheet):
            self.top = Spot(0)
            return
        part = min(self.top.part, len(self.sheet) - 1)
        top = Spot(part, min(self.top.row, len(self.sheet.lines(part)) - 1))
        filled = sum(1 for _ in islice(self._down(top), self.height))
        self.top = self.moved(top, filled - self.height)

    def _down(self, start: Spot) -> Iterator[Spot]:
        for part in range(start.part, len(self.sheet)):
            first = start.row if part == start.part else 0
            yield from (Spot(part, row) for row in range(first, len(self.sheet.lines(part))))

    def _up(self, start: Spot) -> Iterator[Spot]:
        for part in range(min(start.part, len(self.sheet) - 1), -1, -1):
            last = start.row if part == start.part else len(self.sheet.lines(part)) - 1
            yield from (Spot(part, row) for row in range(last, -1, -1))


@frozen
class Content:
    """Describes what a pane shows.

    `page` is given the width, and whether lines wrap. Its lines start with a gutter.
    """

    badge: str
    page: Callable[[int, bool], Page]
    has_cursor: bool = field(default=True, kw_only=True)
    has_header: bool = field(default=False, kw_only=True)  # its first line, which stays in sight
    is_live: bool = field(default=False, kw_only=True)  # it opens at its end, and follows that
    is_aside: bool = field(default=False, kw_only=True)  # closing it brings back what it covered
    on_close: Callable[[], None] = field(default=lambda: None, kw_only=True)


class Pane:
    """Shows one `Content` in the transcript's place, with a cursor, a search and a selection."""

    def __init__(self, focus: Focus, scheduler: FrameScheduler, glyphs: Glyphs) -> None:
        self.content: Content | None = None
        self.seen: list[Seen] = []
        self._page = Page([])
        self.scroll = Scroll(self._page)
        self._focus = focus
        self._glyphs = glyphs
        self._width = 80
        self._cursor = Spot(0)
        self._is_at_end = False  # since G, so that a running command's output is followed
        self._selected_from: int | None = None
        self._is_wrapped = True
        self._left = 0
        self._search = PageSearch(Slicer(scheduler.soon), self._show)
        self._last_search = ""
        self._covered: tuple[Content, Spot, Spot] | None = None  # with its cursor and its top

    @property
    def is_selecting(self) -> bool:
        return self._selected_from is not None

    @property
    def part(self) -> int:
        return self._cursor.part

    @property
    def location(self) -> Location | None:
        return self._page.location(self._cursor.part)

    def open(self, content: Content, query: Query | None = None) -> None:
        if not (content.is_aside and self.content and self._focus.is_open(Scope.PANE)):
            self._covered = None
        elif not self.content.is_aside:
            self._covered = self.content, self._cursor, self.scroll.top
        self._focus.open(Scope.PANE)
        self._enter(content, Spot(0), Spot(0), is_at_end=content.is_live)
        if query:
            self._last_search = query.text
            self._find(query.text)

    def close(self) -> None:
        if self._covered:
            self._enter(*self._covered)
            self._covered = None
            return
        self._find("")
        self._focus.close(Scope.PANE)
        if self.content:
            self.content.on_close()

    def keys(self, count: Count, line: InputLine) -> list[Key]:
        return [
            Key("down", ("j", "down"), "a line down", lambda: self._move(count())),
            Key("up", ("k", "up"), "a line up", lambda: self._move(-count())),
            Key("start", ("gg", "home"), "to the start", lambda: self._to_line(count.typed)),
            Key("end", ("G", "end"), "to the end; 12G, to line 12", lambda: self._end(count.typed)),
            Key("wrap", ("w",), "wrap long lines, or not", self._toggle_wrap),
            Key("left", ("h", "left"), "left, when unwrapped", lambda: self._shift(-count())),
            Key("right", ("l", "right"), "right, when unwrapped", lambda: self._shift(count())),
            Key("search", ("/",), "search", lambda: self._ask(line)),
            Key("next_match", ("n",), "next match", lambda: self._step(count())),
            Key("previous_match", ("N",), "previous match", lambda: self._step(-count())),
            Key("select", ("v", "V"), "select lines", self._toggle_selection),
            Key("back", ("esc",), "drop the selection or the search; else close", self._back),
            Key("close", ("q",), "close", self.close),
        ]

    def by(self, lines: int, *, carry_cursor: bool) -> None:
        self._lay_out()
        self._is_at_end = False
        self.scroll.by(lines)
        spots = self._in_sight()
        if len(spots) > 2 and spots[0] > (0, 0) and self._has_header:
            del spots[0]  # it is beneath the header
        cursor = self.scroll.moved(self._cursor, lines) if carry_cursor else self._cursor
        self._cursor = min(max(cursor, spots[0]), spots[-1])

    def go_to_part(self, part: int, *, near_top: bool = False) -> None:
        self._lay_out()
        if near_top:
            self.scroll.top = self.scroll.moved(Spot(part), -min(2, self.scroll.height // 3))
        self._go_to(Spot(part))

    def take_parts(self) -> range:
        """End the selection, and return its parts, or else the one at the cursor."""
        parts = self._selection() or range(self.part, self.part + 1)
        self._selected_from = None
        return parts

    def take_selection(self) -> tuple[str, str]:
        """End the selection, and return its source with words for how many lines it has."""
        parts = self._selection()
        self._selected_from = None
        text = "".join(map(self._page.source, parts))
        return text, plural(text.rstrip("\n").count("\n") + 1, "line")

    def status(self) -> Line:
        if self._search.query:
            return self._search.status()
        if self._has_cursor:
            wrap = "" if self._is_wrapped else f"no wrap {self._glyphs.dot} "
            line, lines = self._number(self._cursor.part), self._number(len(self._page) - 1)
            return [("class:muted", f"{wrap}{line:,}/{lines:,}")]
        return [("class:muted", f"{self._glyphs.down} more")] if self.scroll.lines_below() else []

    def draw(self, width: int, height: int) -> list[Line]:
        self._width, self.scroll.height = width, max(1, height)
        self._lay_out()
        self.seen = [Seen(self._page, *spot, line) for spot, line in self.scroll.window()]
        if self._has_header and self.seen[0][1:3] != self._cursor:
            self.seen[0] = Seen(self._page, 0, 0, self._page.lines(0)[0])
        return [self._decorated(seen) for seen in self.seen[:height]]

    @property
    def _has_header(self) -> bool:
        return bool(self.content and self.content.has_header)

    @property
    def _has_cursor(self) -> bool:
        return bool(self.content and self.content.has_cursor)

    def _number(self, part: int) -> int:
        """Return a part's line number. Lines count from 1, and a header is not one of them."""
        return max(1, part if self._has_header else part + 1)

    def _in_sight(self) -> list[Spot]:
        return [spot for spot, _ in self.scroll.window()]

    def _enter(self, content: Content, cursor: Spot, top: Spot, is_at_end: bool = False) -> None:
        self.content, self._cursor, self.scroll.top = content, cursor, top
        self._selected_from, self._left, self._is_at_end = None, 0, is_at_end
        self._find("")
        self._lay_out()

    def _decorated(self, seen: Seen) -> Line:
        query = self._search.query
        line = marked(seen, query, self._search.current) if query else seen.line
        if self._left and (seen.part or not self._has_header):
            line = [*cut(line, 0, 2), *cut(line, 2 + self._left, self._left + self._width)]
        if seen.part in self._selection():
            line = [(f"{style} class:chosen", text) for style, text in pad(line, self._width)]
        if (seen.part, seen.row) == self._cursor and self._has_cursor:
            line = [("class:accent", self._glyphs.cursor), *line[1:]]
            line = restyle(pad(line, self._width), "class:current")
        return line

    def _lay_out(self) -> None:
        if self.content:
            self._page = self.content.page(self._width - 1 + self._left, self._is_wrapped)
            self.scroll.sheet = self._page
        last = len(self._page) - 1
        part = last if self._is_at_end else min(self._cursor.part, last)
        rows = len(self._page.lines(part))
        self._cursor = Spot(part, rows - 1 if self._is_at_end else min(self._cursor.row, rows - 1))
        spots = self._in_sight()
        if self._cursor <= spots[0]:
            above = 1 if self._has_header and len(spots) > 2 else 0  # for the header to cover
            self.scroll.top = self.scroll.moved(self._cursor, -above)
        elif self._cursor > spots[-1]:
            self.scroll.top = self.scroll.moved(self._cursor, 1 - self.scroll.height)

    def _selection(self) -> range:
        if self._selected_from is None:
            return range(0)
        first, last = sorted((min(self._selected_from, len(self._page) - 1), self._cursor.part))
        return range(first, last + 1)

    def _move(self, lines: int) -> None:
        if self._has_cursor:
            self._cursor, self._is_at_end = self.scroll.moved(self._cursor, lines), False
            self._lay_out()
        else:
            self.by(lines, carry_cursor=False)

    def _go_to(self, spot: Spot) -> None:
        self._cursor, self._is_at_end = min(spot, Spot(len(self._page) - 1, spot.row)), False
        if self._cursor not in self._in_sight():
            self.scroll.top = self.scroll.moved(self._cursor, -self.scroll.height // 3)
        self._lay_out()

    def _to_line(self, line: int) -> None:
        self._go_to(Spot(max(0, line if self._has_header else line - 1)))

    def _end(self, line: int) -> None:
        if line:
            self._to_line(line)
        else:
            self._is_at_end = True
            self._lay_out()

    def _toggle_wrap(self) -> None:
        self._is_wrapped, self._left = not self._is_wrapped, 0
        self._lay_out()

    def _shift(self, steps: int) -> None:
        if not self._is_wrapped:
            widest = max((width(plain(seen.line).rstrip()) for seen in self.seen), default=0)
            if steps < 0 or widest >= self._left + self._width - 2:
                self._left = max(0, self._left + steps * _SIDEWAYS_CELLS)

    def _toggle_selection(self) -> None:
        self._selected_from = None if self.is_selecting else self._cursor.part

    def _back(self) -> None:
        if self.is_selecting:
            self._selected_from = None
        elif self._search.query:
            self._find("")
        else:
            self.close()

    def _ask(self, line: InputLine) -> None:
        cursor, top = self._cursor, self.scroll.top

        def search(text: str) -> None:
            self._cursor, self.scroll.top = cursor, top
            self._find(text)

        def accept(text: str) -> None:
            self._last_search = text or self._last_search
            if not text:
                self._step(1)

        line.ask(LineRequest("/", accept, change=search, cancel=lambda: search("")))

    def _find(self, text: str) -> None:
        self._search.find(self._page, text, min(self._cursor.part, len(self._page) - 1))

    def _step(self, count: int) -> None:
        """Go to another match. After Esc, or in another call, search again."""
        if self._search.query:
            self._search.step(self._page, self._cursor.part, count)
        else:
            self._find(self._last_search)

    def _show(self, query: Query, match: Match) -> None:
        if match.part < len(self._page):
            self._go_to(Spot(match.part, row_of(self._page, query, match)))
            if not self._is_wrapped:
                self._shift_to(query, match)

    def _shift_to(self, query: Query, match: Match) -> None:
        shown = mark_of(self._page, query, match)
        if shown and shown.start >= self._left + 2:
            return
        source = self._page.source(match.part)
        for start, _ in query.spans(source)[match.nth : match.nth + 1]:
            self._left = max(0, width(source[:start].expandtabs()) - self._width // 3)
            self._lay_out()
