"""How long a question has left before it is refused."""

import asyncio
import math
from collections.abc import Callable

from agentrepl.ui.dialog.guard import Clock


class Countdown:
    """It repaints as each second passes, and calls `expire` after the last."""

    def __init__(
        self, clock: Clock, seconds: float, repaint: Callable[[], None], expire: Callable[[], None]
    ) -> None:
        self._clock = clock
        self._deadline = clock.time() + seconds
        self._repaint = repaint
        self._expire = expire
        self._ticking = self._schedule(seconds)

    @property
    def seconds_left(self) -> int:
        return max(0, math.ceil(self._deadline - self._clock.time()))

    def cancel(self) -> None:
        self._ticking.cancel()

    def _schedule(self, left: float) -> asyncio.Handle:
        self._repaint()
        return self._clock.call_later(left % 1 if left % 1 > 0.001 else min(1, left), self._tick)

    def _tick(self) -> None:
        if (left := self._deadline - self._clock.time()) > 0.001:
            self._ticking = self._schedule(left)
        else:
            self._expire()
