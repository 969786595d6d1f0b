"""This module handles Ctrl-C and Ctrl-D, which interrupt, clear the draft or, twice, quit."""

import time
from collections.abc import Callable

from agentrepl.core.session import Session
from agentrepl.ui.screen.footer.status import FLASH_SECONDS, Flash
from agentrepl.ui.screen.prompt.draft import Draft


class QuitKeys:
    def __init__(
        self, session: Session, draft: Draft, flash: Flash, quit_now: Callable[[], None]
    ) -> None:
        self._session = session
        self._draft = draft
        self._flash = flash
        self._quit_now = quit_now
        self._presses = 0
        self._interrupted_at: int | None = None  # the number of that press
        self._armed: tuple[str, int, float] | None = None

    def key_pressed(self) -> None:
        self._presses += 1

    def control_c(self) -> None:
        if self._interrupted_at == self._presses - 1:
            self._session.kill_stopping()
        if self._session.info.busy:
            self._interrupted_at = self._presses
            self._session.interrupt()
        elif not self._draft.is_empty:
            self._draft.clear()
        else:
            self._session.kill_stopping()
            self._twice("Ctrl-C")

    def control_d(self) -> None:
        self._twice("Ctrl-D")

    def _twice(self, key: str) -> None:
        armed, now = self._armed, time.monotonic()
        if armed and armed[:2] == (key, self._presses - 1) and now < armed[2]:
            self._quit_now()
        else:
            self._armed = key, self._presses, now + FLASH_SECONDS
            self._flash.say(f"Press {key} again to quit")
