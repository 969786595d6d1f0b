"""This module parses mouse reports in SGR, the one form that is asked for, and tracks a drag."""

from collections.abc import Sequence
from enum import Enum, auto
from itertools import groupby
from typing import NamedTuple

from agentrepl.core.regex import lazy_regex
from agentrepl.ui.screen.browsing.matches import Seen
from agentrepl.view.text.cells import cut
from agentrepl.view.text.fragments import Line, plain

_REPORT = lazy_regex(r"\x1b\[<(\d+);(\d+);(\d+)([mM])")
_HELD_KEYS = 4 | 8 | 16

_FAR = 10_000  # columns; beyond any line's end


class Gesture(Enum):
    PRESS = auto()
    DRAG = auto()
    RELEASE = auto()
    WHEEL_UP = auto()
    WHEEL_DOWN = auto()


class Mouse(NamedTuple):
    gesture: Gesture
    x: int
    y: int


_GESTURES = {
    (0, "M"): Gesture.PRESS,
    (32, "M"): Gesture.DRAG,
    (0, "m"): Gesture.RELEASE,
    (64, "M"): Gesture.WHEEL_UP,
    (65, "M"): Gesture.WHEEL_DOWN,
}


def read_mouse(report: str) -> Mouse | None:
    """Parse a report of the left button or the wheel. Anything else gives None."""
    match = _REPORT.fullmatch(report)
    gesture = match and _GESTURES.get((int(match[1]) & ~_HELD_KEYS, match[4]))
    return Mouse(gesture, int(match[2]) - 1, int(match[3]) - 1) if match and gesture else None


class Drag:
    """Tracks a selection with the mouse, over the lines as they were when it began."""

    def __init__(self, seen: Sequence[Seen | None], x: int, y: int) -> None:
        self.has_moved = False
        self._seen = list(seen)
        self._start = self._end = y, x

    def move(self, x: int, y: int) -> None:
        self._end = y, x
        self.has_moved |= self._end != self._start

    def draw(self) -> list[Line]:
        lines: list[Line] = []
        for y, seen in enumerate(self._seen):
            line, (start, stop) = seen.line if seen else (), self._columns(y)
            chosen = [(f"{style} class:chosen", text) for style, text in cut(line, start, stop)]
            lines.append(
                [*cut(line, 0, start), *chosen, *cut(line, stop, _FAR)] if chosen else line
            )
        return lines

    def text(self) -> str:
        """Return the selected text.

        A line that is selected whole gives its source, and any other what shows of it.
        """
        first, last = sorted((self._start[0], self._end[0]))
        selected = list(enumerate(self._seen))[first : last + 1]
        pieces: list[str] = []
        for _, group in groupby(selected, lambda each: each[1] and each[1][:2]):
            rows = [(y, seen) for y, seen in group if seen]
            if not rows:
                pieces.append("\n")
                continue
            page, part = rows[0][1][:2]
            shown = [self._visible(seen, *self._columns(y)) for y, seen in rows]
            whole = [self._visible(seen, 0, _FAR) for _, seen in rows]
            if shown == whole and len(rows) == len(page.lines(part)):
                pieces.append(page.source(part))
            else:
                pieces.append("\n".join(shown) + "\n")
        return "".join(pieces).strip("\n")

    def _columns(self, y: int) -> tuple[int, int]:
        (top, left), (bottom, right) = sorted((self._start, self._end))
        seen = self._seen[y]
        if not (seen and top <= y <= bottom):
            return 0, 0
        margin = seen.page.margin_cells(seen.part)
        return max(margin, left if y == top else 0), right + 1 if y == bottom else _FAR

    @staticmethod
    def _visible(seen: Seen, start: int, stop: int) -> str:
        fragments = cut(seen.line, max(start, seen.page.margin_cells(seen.part)), stop)
        return plain([each for each in fragments if "class:gutter" not in each[0]]).rstrip()
