"""This module decides when the screen is painted. While nothing happens there is no timer."""

import asyncio
import time
from collections.abc import Callable

_FRAME_SECONDS = 0.05


class FrameScheduler:
    def __init__(self) -> None:
        self.invalidate: Callable[[], None] = lambda: None
        self.is_echo = False  # this frame is for typed text alone, and the rest may stay as it was
        self._timer: asyncio.TimerHandle | None = None
        self._painted_at = 0.0
        self._is_key_text = False
        self._has_text = self._has_other = False  # what has changed since the last frame
        self._is_due = False

    def now(self) -> None:
        self._has_other = True
        self.invalidate()

    def soon(self) -> None:
        """Ask for a frame for one of many small changes, which share about 20 frames a second."""
        self.after(self._painted_at + _FRAME_SECONDS - time.monotonic())

    def after(self, seconds: float) -> None:
        """Paint no later than this. A frame that comes earlier takes its place."""
        loop = asyncio.get_running_loop()
        due = loop.time() + max(0.0, seconds)
        if self._timer is None or due < self._timer.when() - 0.001:
            self.cancel()
            self._timer = loop.call_at(due, self._fall_due)

    def key_began(self) -> None:
        self._is_key_text = False

    def typed(self) -> None:
        """Note that the current key has put text into the draft."""
        self._is_key_text = True

    def key_pressed(self) -> None:
        self._has_text |= self._is_key_text
        self._has_other |= not self._is_key_text

    def painting(self) -> None:
        """Note that a frame begins, and work out whether it only echoes typed text.

        An echo goes ahead of a timed frame, so that it never pays for waiting deltas.
        """
        self.is_echo = self._has_text and not self._has_other
        self._has_text = self._has_other = False
        if not self.is_echo:
            self._painted_at, self._is_due = time.monotonic(), False
            self.cancel()
        elif self._is_due:
            self.invalidate()

    def cancel(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _fall_due(self) -> None:
        self._is_due = True
        self.invalidate()
