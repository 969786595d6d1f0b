"""`Slicer` runs long work on the event loop, in slices short enough that no key waits."""

import asyncio
import time
from collections.abc import Callable, Iterator

_SLICE_SECONDS = 0.003
_FIRST_SECONDS = 0.0015  # the frame of the key that began the work waits for this one


class Slicer:
    """Runs a generator, which yields wherever it may be paused. The first slice runs at once."""

    def __init__(self, after_slice: Callable[[], None]) -> None:
        self._after_slice = after_slice
        self._steps: Iterator[None] | None = None
        self._next: asyncio.Handle | None = None

    @property
    def is_running(self) -> bool:
        return self._steps is not None

    def start(self, steps: Iterator[None]) -> None:
        self.cancel()
        self._steps = steps
        self._run(steps, _FIRST_SECONDS)

    def cancel(self) -> None:
        self._steps = None
        if self._next:
            self._next.cancel()

    def _run(self, steps: Iterator[None], seconds: float = _SLICE_SECONDS) -> None:
        deadline = time.monotonic() + seconds
        for _ in steps:
            if time.monotonic() > deadline:
                # A timer, unlike `call_soon`, lets keys and the frames that they ask for go first.
                self._next = asyncio.get_running_loop().call_later(0.0005, self._run, steps)
                break
        else:
            self._steps = None
        self._after_slice()
