"""A pager that takes the transcript's place: vim's motions, search, and lines to select."""

from bisect import bisect_left
from collections.abc import Callable, Iterator

from attrs import field, frozen

from agentrepl.drawing.page import Page
from agentrepl.formatters.words import plural
from agentrepl.render.blocks import Location
from agentrepl.render.cells import cut, line_width, pad
from agentrepl.render.fragments import Line, plain, restyle
from agentrepl.render.glyphs import Glyphs
from agentrepl.transcript.query import Query
from agentrepl.ui.focus import Focus, Scope
from agentrepl.ui.job import Job
from agentrepl.ui.keys import Count, Key
from agentrepl.ui.line import Ask, InputLine
from agentrepl.ui.matches import Match, Seen, marked, matches_by_part, row_of, tally
from agentrepl.ui.painter import Painter
from agentrepl.ui.scroll import Scroll, Spot

_SIDEWAYS_CELLS = 8


@frozen
class Content:
    """`page` is given the width, and whether lines wrap. Its lines start with a gutter."""

    badge: str
    page: Callable[[int, bool], Page]
    has_cursor: bool = field(default=True, kw_only=True)
    has_header: bool = field(default=False, kw_only=True)  # its first line, which stays in sight
    on_close: Callable[[], None] = field(default=lambda: None, kw_only=True)


class Pane:
    def __init__(self, focus: Focus, painter: Painter, glyphs: Glyphs) -> None:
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
        self._query: Query | None = None
        self._matches: list[Match] = []
        self._match: Match | None = None
        self._search = Job(painter.soon)

    @property
    def is_selecting(self) -> bool:
        return self._selected_from is not None

    @property
    def location(self) -> Location | None:
        return self._page.location(self._cursor.part)

    def open(self, content: Content, query: Query | None = None) -> None:
        self.content = content
        self._cursor, self._selected_from, self._left, self._is_at_end = Spot(0), None, 0, False
        self.scroll.to_start()
        self._focus.open(Scope.PANE)
        self._lay_out()
        self._find(query.text if query else "")

    def close(self) -> None:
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
            Key("left", ("h", "left"), "sideways, unwrapped", lambda: self._shift(-count())),
            Key("right", ("l", "right"), "sideways, unwrapped", lambda: self._shift(count())),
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
        spots = [spot for spot, _ in self.scroll.window()]
        if spots[2:] and spots[0] > (0, 0) and not self._first_line:
            del spots[0]  # it is beneath the header
        cursor = self.scroll.moved(self._cursor, lines) if carry_cursor else self._cursor
        self._cursor = min(max(cursor, spots[0]), spots[-1])

    def take_selection(self) -> tuple[str, str]:
        """The selected lines' source, and words for how many they are."""
        parts = self._selection()
        self._selected_from = None
        text = "".join(map(self._page.source, parts))
        return text, plural(text.rstrip("\n").count("\n") + 1, "line")

    def status(self) -> Line:
        if self._query:
            number = bisect_left(self._matches, self._match) + 1 if self._match else 0
            return tally(self._query, number, len(self._matches), self._search.is_running)
        if self.content and self.content.has_cursor:
            wrap = "" if self._is_wrapped else f"no wrap {self._glyphs.dot} "
            line, lines = (
                self._cursor.part + self._first_line,
                len(self._page) + self._first_line - 1,
            )
            return [("class:muted", f"{wrap}{max(1, line):,}/{max(1, lines):,}")]
        return [("class:muted", f"{self._glyphs.down} more")] if self.scroll.lines_below() else []

    def draw(self, width: int, height: int) -> list[Line]:
        self._width, self.scroll.height = width, max(1, height)
        self._lay_out()
        self.seen = [Seen(self._page, *spot, line) for spot, line in self.scroll.window()]
        if not self._first_line and self.seen[0][1:3] != self._cursor:
            self.seen[0] = Seen(self._page, 0, 0, self._page.lines(0)[0])
        return [self._decorated(seen) for seen in self.seen[:height]]

    @property
    def _first_line(self) -> int:
        """The number of the page's first line. A header has none."""
        return 0 if self.content and self.content.has_header else 1

    def _decorated(self, seen: Seen) -> Line:
        line = marked(seen, self._query, self._match) if self._query else seen.line
        if self._left and (seen.part or self._first_line):
            line = [*cut(line, 0, 2), *cut(line, 2 + self._left, self._left + self._width)]
        if seen.part in self._selection():
            line = [(f"{style} class:chosen", text) for style, text in pad(line, self._width)]
        if (seen.part, seen.row) == self._cursor and self.content and self.content.has_cursor:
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
        spots = [spot for spot, _ in self.scroll.window()]
        if self._cursor <= spots[0]:
            self.scroll.top = self.scroll.moved(
                self._cursor, -(len(spots) > 2 and not self._first_line)
            )
        elif self._cursor > spots[-1]:
            self.scroll.top = self.scroll.moved(self._cursor, 1 - self.scroll.height)

    def _selection(self) -> range:
        if self._selected_from is None:
            return range(0)
        first, last = sorted((min(self._selected_from, len(self._page) - 1), self._cursor.part))
        return range(first, last + 1)

    def _move(self, lines: int) -> None:
        if self.content and self.content.has_cursor:
            self._cursor, self._is_at_end = self.scroll.moved(self._cursor, lines), False
            self._lay_out()
        else:
            self.by(lines, carry_cursor=False)

    def _go_to(self, spot: Spot) -> None:
        self._cursor, self._is_at_end = min(spot, Spot(len(self._page) - 1, spot.row)), False
        if self._cursor not in (each for each, _ in self.scroll.window()):
            self.scroll.top = self.scroll.moved(self._cursor, -self.scroll.height // 3)
        self._lay_out()

    def _to_line(self, line: int) -> None:
        self._go_to(Spot(max(0, line - self._first_line)))

    def _end(self, line: int) -> None:
        if line:
            self._to_line(line)
        else:
            self._is_at_end = True
            self._lay_out()

    def _toggle_wrap(self) -> None:
        self._is_wrapped, self._left = not self._is_wrapped, 0
        self._lay_out()
        if self._query:
            self._find(self._query.text, moves=False)

    def _shift(self, steps: int) -> None:
        if not self._is_wrapped:
            widest = max((line_width([("", plain(s.line).rstrip())]) for s in self.seen), default=0)
            if steps < 0 or widest >= self._left + self._width - 2:
                self._left = max(0, self._left + steps * _SIDEWAYS_CELLS)

    def _toggle_selection(self) -> None:
        self._selected_from = None if self.is_selecting else self._cursor.part

    def _back(self) -> None:
        if self.is_selecting:
            self._selected_from = None
        elif self._query:
            self._find("")
        else:
            self.close()

    def _ask(self, line: InputLine) -> None:
        cursor, top = self._cursor, self.scroll.top

        def search(text: str) -> None:
            self._cursor, self.scroll.top = cursor, top
            self._find(text)

        line.ask(Ask("/", lambda _: None, change=search, cancel=lambda: search("")))

    def _find(self, text: str, *, moves: bool = True) -> None:
        self._search.cancel()
        self._query, self._matches, self._match = Query(text) if text else None, [], None
        if self._query:
            self._search.start(self._scan(self._query, moves))

    def _scan(self, query: Query, moves: bool) -> Iterator[None]:
        start = self._cursor.part
        for matches in matches_by_part(self._page, query):
            self._matches += matches
            if moves and matches and matches[0].part >= start:
                moves = False
                self._show(query, matches[0])
            yield
        if moves and self._matches:
            self._show(query, self._matches[0])

    def _step(self, count: int) -> None:
        if self._query and self._matches:
            if self._match and self._match.part == self._cursor.part:
                index = bisect_left(self._matches, self._match) + count
            else:
                index = bisect_left(self._matches, Match(self._cursor.part)) + count - (count > 0)
            self._show(self._query, self._matches[index % len(self._matches)])

    def _show(self, query: Query, match: Match) -> None:
        if match.part < len(self._page):
            self._match = match
            self._go_to(Spot(match.part, row_of(self._page, query, match)))
