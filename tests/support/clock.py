"""Clocks that move when they are told to."""

import asyncio

from attrs import define


@define(eq=False)
class _Timer:
    due: float
    callback: object

    def cancel(self):
        self.callback = None

    def fire(self):
        callback, self.callback = self.callback, None
        if callback:
            callback()


class FakeClock:
    def __init__(self):
        self._now = 1000.0
        self._timers = []

    def time(self):
        return self._now

    def call_later(self, delay, callback):
        self._timers.append(_Timer(self._now + delay, callback))
        return self._timers[-1]

    def advance(self, seconds):
        end = self._now + seconds
        while due := [timer for timer in self._timers if timer.callback and timer.due <= end]:
            timer = min(due, key=lambda timer: timer.due)
            self._timers.remove(timer)
            self._now = timer.due
            timer.callback()
        self._now = end


class SkippingClock:
    """It keeps up with the event loop's clock, and can be advanced beyond it."""

    def __init__(self):
        self._timers = []
        self._loop = asyncio.get_running_loop()
        self._skipped = 0.0

    def time(self):
        return self._loop.time() + self._skipped

    def call_later(self, delay, callback):
        self._timers.append(timer := _Timer(self.time() + delay, callback))
        self._loop.call_later(delay, timer.fire)
        return timer

    def advance(self, seconds):
        self._skipped += seconds
        self._timers = [timer for timer in self._timers if timer.callback]
        for timer in self._timers:
            self._loop.call_later(timer.due - self.time(), timer.fire)
