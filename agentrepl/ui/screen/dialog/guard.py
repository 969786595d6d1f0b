"""This module keeps a key that was meant for something else from answering the dialog."""

import asyncio
from collections.abc import Callable
from typing import Protocol

QUIET_SECONDS = 0.5  # without a key, before a dialog opens by itself
DEAF_SECONDS = 0.3  # after it appears, in which no key answers
SETTLE_SECONDS = 0.25  # in which a different key shows that a letter began a word
_WORD_SECONDS = 1.0  # after which a letter that did not answer is forgotten


class Clock(Protocol):
    """Describes the part of an event loop that the dialog needs."""

    def time(self) -> float: ...

    def call_later(self, delay: float, callback: Callable[[], object], /) -> asyncio.Handle: ...


class Guard:
    """Decides whether a letter answers, for one showing of one question.

    `is_wary` is for a dialog that the user did not open: there a letter may be the start of a
    prompt, in which case `give_back` gets all the letters.
    """

    def __init__(
        self,
        clock: Clock,
        *,
        is_wary: bool,
        is_deaf: bool,
        answer: Callable[[str], None],
        give_back: Callable[[str], None],
        repaint: Callable[[], None],
    ) -> None:
        self._is_wary = is_wary
        self.is_deaf = is_deaf
        self.pending = ""  # the letter that is about to answer
        self._clock = clock
        self._answer = answer
        self._give_back = give_back
        self._repaint = repaint
        self._typed = ""
        self._typed_at = 0.0
        self._settling: asyncio.Handle | None = None
        self._waking = clock.call_later(DEAF_SECONDS, self._wake) if is_deaf else None

    def letter(self, letter: str, text: str, *, answers: bool, is_known: bool) -> bool:
        """Take a printable key. Return True if the dialog may act on one that does not answer.

        `text` is what the key types, which in another script is not its `letter`.
        """
        if not self._is_wary:
            if answers and not self.is_deaf:
                self._answer(letter)
            return is_known and not answers
        now = self._clock.time()
        since = now - self._typed_at
        typed = self._word()
        if not is_known or (typed and text != typed[-1] and since < SETTLE_SECONDS):
            self._give_back(typed + text)
            return False
        self._typed, self._typed_at = typed + text, now
        if answers and not self.is_deaf and letter != self.pending:
            self._stop_settling()
            self.pending = letter
            self._settling = self._clock.call_later(SETTLE_SECONDS, self.enter)
        return not answers

    def paste(self, text: str) -> None:
        self._give_back(self._word() + text)

    def enter(self) -> None:
        if self.pending:
            self._answer(self.pending)

    def retract(self) -> None:
        self._typed = self._typed[:-1]
        self._stop_settling()

    def close(self) -> None:
        self._stop_settling()
        if self._waking:
            self._waking.cancel()

    def _word(self) -> str:
        return self._typed if self._clock.time() - self._typed_at < _WORD_SECONDS else ""

    def _stop_settling(self) -> None:
        self.pending = ""
        if self._settling:
            self._settling.cancel()

    def _wake(self) -> None:
        self.is_deaf = False
        self._repaint()
