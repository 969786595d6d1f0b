"""What a terminal showed, and for how long."""

import time
from collections.abc import Callable

from attrs import define
from pyte.screens import Char

from tests.support.pty import PtyUser

Cells = tuple[Char, ...]

_SAMPLE_SECONDS = 0.09


@define
class Frame:
    rows: tuple[Cells, ...]
    cursor: tuple[int, int] | None
    caption: tuple[str, str]  # a key, and what it does
    seconds: float = 0.0


class Camera:
    def __init__(self, user: PtyUser) -> None:
        self.frames: list[Frame] = []
        self._user = user
        self._caption = ("", "")

    def roll(self, text: str) -> None:
        """Film in real time until this is on the screen."""
        self.roll_until(lambda: text in self._user.text, repr(text))

    def roll_until(self, condition: Callable[[], bool], what: str) -> None:
        shot_at = time.monotonic()

        def watch() -> bool:
            nonlocal shot_at
            if time.monotonic() - shot_at >= _SAMPLE_SECONDS:
                shot_at = time.monotonic()
                self._shoot(_SAMPLE_SECONDS)
            return condition()

        self._user.until(watch, what)

    def hold(self, seconds: float) -> Frame:
        """Let the screen settle, and stay on it."""
        settled_at = time.monotonic() + 0.25
        self._user.until(lambda: time.monotonic() > settled_at)
        return self._shoot(seconds)

    def press(self, keys: str, name: str = "", does: str = "") -> None:
        self.say(name or keys, does)
        self._user.send(keys)

    def say(self, key: str = "", does: str = "") -> None:
        self._caption = key, does

    def _shoot(self, seconds: float) -> Frame:
        screen = self._user.screen
        rows = tuple(
            tuple(screen.buffer[y][x] for x in range(screen.columns)) for y in range(screen.lines)
        )
        cursor = None if screen.cursor.hidden else (screen.cursor.x, screen.cursor.y)
        last = self.frames[-1] if self.frames else None
        if not last or (last.rows, last.cursor, last.caption) != (rows, cursor, self._caption):
            self.frames.append(Frame(rows, cursor, self._caption))
        self.frames[-1].seconds += seconds
        return self.frames[-1]
