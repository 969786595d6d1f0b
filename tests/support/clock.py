"""A clock that moves when it is told to."""

from attrs import define


@define(eq=False)
class _Timer:
    due: float
    callback: object

    def cancel(self):
        self.callback = None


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
