"""Mouse reports, in the one form that is asked of the terminal (SGR)."""

import re
from enum import Enum, auto
from typing import NamedTuple

_REPORT = re.compile(r"\x1b\[<(\d+);(\d+);(\d+)([mM])")
_HELD_KEYS = 4 | 8 | 16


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
    """The left button and the wheel; anything else is None."""
    match = _REPORT.fullmatch(report)
    gesture = match and _GESTURES.get((int(match[1]) & ~_HELD_KEYS, match[4]))
    return Mouse(gesture, int(match[2]) - 1, int(match[3]) - 1) if match and gesture else None
