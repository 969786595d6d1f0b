"""This module decides when the screen is painted. While nothing happens there is no timer."""

import asyncio
import time
from collections.abc import Callable

_FRAME_SECONDS = 0.05
_TYPING_SECONDS = 0.1  # after an echo, for which the next key goes ahead of any timed frame


class FrameScheduler:
    def __init__(self) -> None:
        self.invalidate: Callable[[], None] = lambda: None
        self.is_echo = False  # this frame is for typed text alone, and the rest may stay as it was
        self._timer: asyncio.TimerHandle | None = None
        self._painted_at = self._echoed_at = 0.0
        self._is_key_text = False
        self._has_text = self._has_other = False  # what has changed since the last frame
        self._is_due = False

    def now(self) -> None:
        self._has_other = True
        self.invalidate()

    def soon(self, seconds: float = 0.0) -> None:
        """Ask for a frame for one of many small changes, which share 20 frames a second."""
        self.after(max(seconds, self._painted_at + _FRAME_SECONDS - time.monotonic()))

    def after(self, seconds: float) -> None:
        """Ask for a frame in so many seconds. A frame that comes earlier takes its place."""
        loop = asyncio.get_running_loop()
        due = max(loop.time() + max(0.0, seconds), self._echoed_at + _TYPING_SECONDS)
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

        An echo never pays for waiting deltas. A timed frame that is near comes right behind it,
        when the next key is least likely to arrive and have to wait.
        """
        self.is_echo = self._has_text and not self._has_other
        self._has_text = self._has_other = False
        if not self.is_echo:
            self._painted_at, self._is_due = time.monotonic(), False
            self.cancel()
            return
        self._echoed_at = asyncio.get_running_loop().time()
        is_near = self._timer and self._timer.when() < self._echoed_at + _TYPING_SECONDS
        if self._is_due or is_near:
            self.cancel()
            self._fall_due()

    def cancel(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _fall_due(self) -> None:
        self._is_due = True
        self.invalidate()
