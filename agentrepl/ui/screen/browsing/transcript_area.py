"""This module draws the transcript's lines with the cursor, selection, matches and scrollbar."""

import time
from bisect import bisect_left
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from agentrepl.core.calls import Status
from agentrepl.ui.screen.browsing.matches import Seen, marked
from agentrepl.ui.screen.browsing.viewport import GAP, Place, Shown
from agentrepl.ui.screen.input.focus import Focus, Scope
from agentrepl.ui.screen.tab import Tab
from agentrepl.ui.screen.terminal.frame_scheduler import FrameScheduler
from agentrepl.view.text.cells import pad
from agentrepl.view.text.fragments import Fragment, Line, restyle
from agentrepl.view.text.glyphs import Glyphs
from agentrepl.view.transcript.items import Item, Row, Stack, order, top_index

_FEW_MARKS = 6  # which never crowd a scrollbar
_UNFOLD_SECONDS = 0.07
_UNFOLD_FRAME_SECONDS = 0.016


class Marks(NamedTuple):
    """Holds one kind of the scrollbar's marks, for items that are in reading order."""

    style: str
    glyph: str
    items: Sequence[Item]
    crowded: str = ""  # the glyph once there are many; with none, they are left out


def scrollbar(
    total: int, in_sight: range, height: int, marks: Sequence[Marks], glyphs: Glyphs
) -> list[Fragment]:
    """Draw the scrollbar's column. Where marks fall on one line, the earlier in `marks` shows.

    A kind that would fill over a third of the column is drawn quietly, and gives way to the thumb.
    """
    first = in_sight.start * height // total
    last = max(first, (in_sight.stop * height - 1) // total)
    column = [("class:rule", glyphs.thumb if first <= y <= last else " ") for y in range(height)]
    for style, glyph, items, crowded in reversed(marks):
        lines = _marked_lines(items, total, height)
        for y in lines:
            is_on_thumb = first <= y <= last
            if len(items) <= _FEW_MARKS or len(lines) <= height // 3:
                column[y] = (f"class:chosen {style}" if is_on_thumb else style, glyph)
            elif crowded and not is_on_thumb:
                column[y] = (style, crowded)
    return column


def _marked_lines(items: Sequence[Item], total: int, height: int) -> list[int]:
    """Return the scrollbar's lines that have any of the items, without looking at them all."""
    lines, index = [], 0
    while index < len(items):
        lines.append(min(height - 1, top_index(items[index]) * height // total))
        next_line = -(-(lines[-1] + 1) * total // height)
        index = bisect_left(items, next_line, index + 1, key=top_index)
    return lines


class TranscriptArea:
    """Draws what the viewport has in sight, and remembers those lines for the mouse."""

    def __init__(
        self, tab: Tab, focus: Focus, scheduler: FrameScheduler, *, animates: bool
    ) -> None:
        self.seen: list[Seen | None] = []
        self._tab = tab
        self._focus = focus
        self._scheduler = scheduler
        self._animates = animates
        self._glyphs = tab.pages.look.glyphs

    def draw(self, width: int, height: int) -> list[Line]:
        tab = self._tab
        if not self._focus.is_open(Scope.BROWSE) and tab.viewport.cursor:
            tab.browser.end()
        tab.outline.is_numbered = self._focus.is_open(Scope.BROWSE)
        tab.outline.stop_peeking(tab.viewport.cursor)
        cells = max(1, width - 2)
        frame = tab.viewport.frame(cells, height)
        self.seen = [
            Seen(shown.page, shown.place.part, shown.place.row, shown.line)
            if shown and shown.place.part != GAP
            else None
            for shown in frame
        ]
        pinned = tab.side.items
        lines = [
            self._decorated(shown, seen, cells, shown.place.entry in pinned)
            if shown and seen
            else ()
            for shown, seen in zip(frame, self.seen, strict=True)
        ]
        self._animate(frame, lines)
        self._keep_header_in_sight(frame, lines, cells)
        bar = self._scrollbar([shown for shown in frame if shown], height)
        lines += [()] * (len(bar) - len(lines))
        for y, mark in enumerate(bar):
            if mark[1] != " ":
                lines[y] = _with_mark(tuple(lines[y]), width, mark)
        return lines

    def _decorated(self, shown: Shown, seen: Seen, cells: int, is_pinned: bool) -> Line:
        tab, entry, line = self._tab, shown.place.entry, shown.line
        finder, is_first = tab.finder, shown.place[1:] == (0, 0)
        if finder.query:
            line = marked(seen, finder.query, finder.match if entry is finder.current else None)
        if entry is tab.viewport.cursor:
            line = [("class:accent", self._glyphs.cursor), *line[1:]]
        elif is_pinned and is_first:
            line = [("class:accent", self._glyphs.pin), *line[1:]]
        if tab.browser.is_selected(entry):
            return restyle(pad(line, cells), "class:chosen")
        if entry is tab.viewport.cursor and is_first and isinstance(entry, Row | Stack):
            return restyle(pad(line, cells), "class:current")
        return line

    def _keep_header_in_sight(
        self, frame: list[Shown | None], lines: list[Line], cells: int
    ) -> None:
        """Put a call's header on the top line while the view is deep inside its row."""
        top, below = (frame[0], frame[2]) if len(frame) > 2 else (None, None)
        cursor = self._tab.viewport.cursor
        if top and below and top.place.part > 0 and isinstance(cursor, Row):
            is_match = self._tab.finder.match and self._tab.finder.match.part == top.place.part
            if top.place.entry is below.place.entry is cursor and not is_match:
                header = Shown(Place(cursor), top.page.lines(0)[0], top.page)
                seen = self.seen[0] = Seen(top.page, 0, 0, header.line)
                lines[0] = self._decorated(header, seen, cells, is_pinned=False)

    def _animate(self, frame: list[Shown | None], lines: list[Line]) -> None:
        """Reveal a row that has just opened from the top down. It has its room at once."""
        tab = self._tab
        progress = max(0.0, time.monotonic() - tab.browser.unfolded_at) / _UNFOLD_SECONDS
        if self._animates and progress < 1:
            cursor = tab.viewport.cursor
            ys = [y for y, seen in enumerate(frame) if seen and seen.place.entry is cursor]
            for y in ys[max(3, round(len(ys) * (0.25 + 0.75 * progress))) :]:
                lines[y] = lines[y][:1]
            self._scheduler.after(min(_UNFOLD_FRAME_SECONDS, (1 - progress) * _UNFOLD_SECONDS))

    def _scrollbar(self, shown: list[Shown], height: int) -> list[Fragment]:
        tab, glyphs = self._tab, self._glyphs
        if not shown or height < 2:
            return []
        top, bottom = shown[0].place, shown[-1].place
        if top == (tab.outline.first(), 0, 0) and tab.viewport.is_at_end:
            return []
        total = len(tab.transcript.items)
        first, last = (int(order(place.entry)[0] + 0.5) for place in (top, bottom))
        marks = [
            Marks("class:accent", glyphs.tick, tab.finder.found, glyphs.dot),
            Marks(
                "class:error", glyphs.statuses[Status.FAILED], tab.transcript.failures, glyphs.dot
            ),
            Marks("class:success", "+", tab.transcript.changers),
        ]
        return scrollbar(total, range(first, last + 1), height, marks, glyphs)


@lru_cache(maxsize=256)
def _with_mark(line: tuple[Fragment, ...], width: int, mark: Fragment) -> Line:
    return (*pad(line, width - 1), mark)
