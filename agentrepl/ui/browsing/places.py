"""The transcript as lines that can be walked from any place, up or down, without a total."""

from collections.abc import Iterator
from typing import NamedTuple

from agentrepl.drawing.drawer import Drawer
from agentrepl.drawing.outline import Outline
from agentrepl.drawing.page import Page
from agentrepl.render.fragments import Line
from agentrepl.transcript.items import Entry

GAP = -1  # the part that is the blank line above an entry


class Place(NamedTuple):
    entry: Entry
    part: int = 0
    row: int = 0


class Shown(NamedTuple):
    place: Place
    line: Line
    page: Page


class Places:
    def __init__(self, outline: Outline, drawer: Drawer, width: int = 80) -> None:
        self.outline = outline
        self.width = width
        self._drawer = drawer

    def page(self, entry: Entry) -> Page:
        return self._drawer.page(entry, self.outline.form(entry, self.width))

    def end_of(self, entry: Entry) -> Place:
        page = self.page(entry)
        return Place(entry, len(page) - 1, len(page.lines(len(page) - 1)) - 1)

    def repaired(self, place: Place) -> Place | None:
        """The place as near as it still exists, after a fold, a resize or new events."""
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
        """From `start`, which comes first."""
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
        """From `start`, which comes first."""
        place: Place | None = start
        while place is not None:
            entry, page = place.entry, self.page(place.entry)
            for part in range(place.part, GAP, -1):
                lines = page.lines(part)
                for row in range(place.row if part == place.part else len(lines) - 1, -1, -1):
                    yield Shown(Place(entry, part, row), lines[row], page)
            if self.outline.has_gap(entry):
                yield Shown(Place(entry, GAP), (), page)
            before = self.outline.before(entry)
            place = None if before is None else self.end_of(before)
