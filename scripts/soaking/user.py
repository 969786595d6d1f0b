"""Someone who presses keys at random, and now and then does what it takes for the work to go on."""

import time
from collections import Counter
from random import Random
from typing import TextIO

from scripts.soaking import keys
from scripts.soaking.keys import CTRL_C, ENTER, ESC, TAB
from scripts.soaking.ledger import Ledger, prompt
from scripts.soaking.model import Model
from tests.support.pty import PtyUser

_LOOK_SECONDS = 0.07
_ESCAPE_SECONDS = 0.05  # after which Esc is a key by itself
_PATIENCE_SECONDS = 2.0  # for a key to have its effect
_INTERRUPT = CTRL_C + "\x05"  # another key follows, or two of these would quit
_READABLE = 60, 16


class User:
    def __init__(
        self,
        terminal: PtyUser,
        model: Model,
        ledger: Ledger,
        seed: str,
        tally: Counter[str],
        journal: TextIO,
    ) -> None:
        self._terminal, self._model, self._ledger = terminal, model, ledger
        self._tally, self._journal = tally, journal
        self._play, self._work = Random(f"{seed} play"), Random(f"{seed} work")
        self._prompted_at = self._grew_at = 0.0
        self._commands: list[str] = []

    def wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        self._terminal.until(lambda: True)
        while (left := deadline - time.monotonic()) > 0:
            self._terminal.read(left)
        if self._ledger.read():
            self._grew_at = time.monotonic()

    def press(self, *presses: str) -> None:
        print(f"{time.time():.3f}", *map(repr, presses), file=self._journal)
        for press in presses:
            self._terminal.send(press)
            if press == ESC:
                self.wait(_ESCAPE_SECONDS)

    def play(self) -> None:
        rng, screen = self._play, self._terminal.screen
        kind = rng.choices(("keys", "resize", "interrupt", "command"), (12, 4, 1, 3))[0]
        if kind == "keys":
            presses = keys.burst(rng, screen.columns, screen.lines)
            self._tally["key"] += len(presses)
            for press in presses:
                self.press(press)
                self.wait(rng.choice((0, 0, 0.01, 0.03)))
        elif kind == "resize":
            self._resize(*keys.size(rng))
        elif kind == "interrupt":
            self.press(_INTERRUPT)
        else:
            self._commands += rng.choices(list(keys.COMMANDS), list(keys.COMMANDS.values()))
        self.wait(rng.random() * _LOOK_SECONDS)

    def move_on(self, *, may_prompt: bool = True) -> None:
        """One step towards the next call, by what is on the screen."""
        rng, screen, now = self._work, self._terminal.screen, time.monotonic()
        lines = self._terminal.lines
        text, line = "\n".join(lines), lines[min(screen.cursor.y, len(lines) - 1)]
        is_open = self._ledger.is_turn_open
        quiet = now - max(self._grew_at, self._model.asked_at, self._prompted_at)
        if is_open or self._model.asked_at > self._prompted_at:
            self._prompted_at = 0.0  # the prompt was taken
        if screen.columns < _READABLE[0] or screen.lines < _READABLE[1]:
            self._resize(100, 30)
        elif may_prompt and quiet > (10 if is_open else 3) and rng.random() < 0.2:
            print(f"Nothing moves:\n{text}", file=self._journal)
            self.press(rng.choice((ENTER, ESC, _INTERRUPT)))  # the screen has been misread
        elif "Tab to answer" in text:
            self.press(TAB)
        elif "y allow" in text:
            self.press(rng.choices(("y", "n", "rno\r", "a\r"), (30, 1, 1, 3))[0])
        elif "╰─" in text and "─╯" in text:  # a question that is not about a call
            self.press(rng.choice(("y", "b", "f", ENTER, ESC, ESC)))
        elif " RESUME " in lines[-1]:
            self.press(rng.choice((ENTER, ESC)))
        elif screen.cursor.hidden or line[:2].rstrip() not in ("❯", "↑", "↓", ""):
            self.press(ESC)
        elif self._model.is_stuck and now - self._model.stuck_at > 0.6:
            self.press(_INTERRUPT)
            self._model.stuck_at = now
        elif may_prompt and not is_open and now - self._prompted_at > _PATIENCE_SECONDS:
            self._type(has_draft=line != "❯")
        elif may_prompt and is_open and rng.random() < 0.02:
            self._type(has_draft=False)  # it is queued
        self.wait(_LOOK_SECONDS)

    def _type(self, *, has_draft: bool) -> None:
        if has_draft and self._work.random() < 0.7:
            self.press(_INTERRUPT)
        elif self._commands and not has_draft:
            self.press(f"/{self._commands.pop()} ", ENTER)
        else:
            self._tally["prompt"] += 1
            self.press(prompt(self._tally["prompt"]), ENTER)
            self._prompted_at = time.monotonic()

    def _resize(self, width: int, height: int) -> None:
        print(f"{time.time():.3f} resize to {width}x{height}", file=self._journal)
        self._tally["resize"] += 1
        self._terminal.resize(width, height)
