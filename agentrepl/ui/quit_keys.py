"""Decides what Ctrl-C and Ctrl-D do in every layout: interrupt, clear the draft, or quit."""

import math
import time
from collections.abc import Callable

from agentrepl.core.session import Session


class QuitKeys:
    """Decides what a press means, from the session's state and the press before it.

    `clear_draft` says whether there was a draft. To quit, a key must be pressed again at once:
    within `repeat_seconds`, and with no other input between.
    """

    def __init__(
        self,
        session: Session,
        clear_draft: Callable[[], bool],
        flash: Callable[[str], None],
        quit_now: Callable[[], None],
        repeat_seconds: float = math.inf,
    ) -> None:
        self._session = session
        self._clear_draft = clear_draft
        self._flash = flash
        self._quit_now = quit_now
        self._repeat_seconds = repeat_seconds
        self._presses = 0
        self._interrupted_at: int | None = None  # the number of that press
        self._armed: tuple[str, int, float] | None = None  # a key, its press and its deadline

    def key_pressed(self) -> None:
        """Count one input. Call it after every input, Ctrl-C and Ctrl-D included."""
        self._presses += 1

    def control_c(self) -> None:
        if self._interrupted_at == self._presses - 1:
            self._session.kill_stopping()
        if self._session.info.busy:
            self._interrupted_at = self._presses
            self._session.interrupt()
        elif not self._clear_draft():
            self._session.kill_stopping()
            self._quit_if_repeated("Ctrl-C")

    def control_d(self) -> None:
        self._quit_if_repeated("Ctrl-D")

    def _quit_if_repeated(self, key: str) -> None:
        armed, now = self._armed, time.monotonic()
        if armed and armed[:2] == (key, self._presses - 1) and now < armed[2]:
            self._quit_now()
        else:
            self._armed = key, self._presses, now + self._repeat_seconds
            self._flash(f"Press {key} again to quit")
