"""A passing message for the status line."""

import time

from agentrepl.ui.painting.painter import Painter

FLASH_SECONDS = 3.0


class Flash:
    def __init__(self, painter: Painter) -> None:
        self._painter = painter
        self._message = ("", "")
        self._until = 0.0

    def say(self, text: str, style: str = "class:accent") -> None:
        self._message, self._until = (style, text), time.monotonic() + FLASH_SECONDS
        self._painter.now()

    def warn(self, text: str) -> None:
        self.say(text, "class:warning")

    def clear(self) -> None:
        self._until = 0.0

    def draw(self) -> tuple[str, str] | None:
        remaining = self._until - time.monotonic()
        if remaining <= 0:
            return None
        self._painter.after(remaining)
        return self._message
