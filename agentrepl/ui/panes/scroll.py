"""A window onto one sheet, however long."""

import sys
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from agentrepl.render.fragments import Line
from agentrepl.render.sheet import Sheet

_MAX_WALKED = 1000  # lines, each of which is laid out; a longer move goes by parts


class Spot(NamedTuple):
    part: int
    row: int = 0


class Scroll:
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
        """At least this many: a part that is not on screen counts as one line."""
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
        """The sheet or the height may have changed: leave no empty space that lines could fill."""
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
