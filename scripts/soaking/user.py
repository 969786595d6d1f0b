"""Someone who presses keys at random, and now and then does what it takes for the work to go on."""

import re
import time
from collections import Counter
from random import Random
from typing import TextIO

from scripts.soaking import agent, keys, servers
from scripts.soaking.keys import CTRL_C, ENTER, ESC, TAB
from scripts.soaking.ledger import Ledger, prompt
from scripts.soaking.model import Model
from tests.support.pty import PtyUser

_LOOK_SECONDS = 0.07
_ESCAPE_SECONDS = 0.05  # after which Esc is a key by itself
_PATIENCE_SECONDS = 2.0  # for a key to have its effect
_INTERRUPT = CTRL_C + "\x05"  # another key follows, or two of these would quit
_READABLE = 60, 16
_TAB_LINE = re.compile(r" ?1 .* 2 ")
_MOST_TABS = 3
_ERASE_LINE = "\x15"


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
        self._saw_preview = False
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

    def sees_prompt(self) -> bool:
        return "❯" in self._terminal.text

    def sees_tabs(self) -> bool:
        """Whether there may be several, which a screen that is too small cannot rule out."""
        return self._is_cramped() or bool(_TAB_LINE.match(self._terminal.lines[0]))

    def quit(self) -> None:
        """One step towards quitting, which asks first if a hidden tab is at work."""
        self.press("y" if "and quit" in self._terminal.text else CTRL_C)
        self.wait(0.1)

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
        self._tally["look at tabs"] += bool(_TAB_LINE.match(lines[0]))
        text, line = "\n".join(lines), lines[min(screen.cursor.y, len(lines) - 1)]
        is_open = self._ledger.is_turn_open
        quiet = now - max(self._grew_at, self._model.asked_at, self._prompted_at)
        if is_open or self._model.asked_at > self._prompted_at:
            self._prompted_at = 0.0  # the prompt was taken
        if self._is_cramped():
            self._resize(100, 30)
        elif (may_prompt or is_open) and quiet > (10 if is_open else 3) and rng.random() < 0.2:
            print(f"Nothing moves:\n{text}", file=self._journal)
            self.press(rng.choice((ENTER, ESC, _INTERRUPT)))  # the screen has been misread
        elif "Tab to answer" in text or "Tab to go there" in text:
            self.press(TAB)
        elif "y allow" in text:
            self._answer(text)
        elif "╰─" in text and "─╯" in text:  # a question that is not about a call
            self.press(rng.choice(("y", "b", "f", ENTER, ESC, ESC)))
        elif " RESUME " in lines[-1]:
            self.press(rng.choice((ENTER, ESC)))
        elif screen.cursor.hidden or line[:2].rstrip() not in ("❯", "↑", "↓", ""):
            self.press(ESC)
        elif self._mind_tabs(line, quiet, may_prompt=may_prompt):
            pass
        elif self._model.is_stuck and now - self._model.stuck_at > 0.6:
            self.press(_INTERRUPT)
            self._model.stuck_at = now
        elif may_prompt and not is_open and now - self._prompted_at > _PATIENCE_SECONDS:
            self._type(has_draft=line != "❯")
        elif may_prompt and is_open and rng.random() < 0.02:
            self._type(has_draft=False)  # it is queued
        self.wait(_LOOK_SECONDS)

    def _is_cramped(self) -> bool:
        screen = self._terminal.screen
        return screen.columns < _READABLE[0] or screen.lines < _READABLE[1]

    def _answer(self, text: str) -> None:
        is_previewed = "preview: exit" in text
        self._tally["preview"] += is_previewed and not self._saw_preview
        self._saw_preview = is_previewed
        if "p preview" in text and not is_previewed and self._work.random() < 0.6:
            self.press("p")
            self.wait(self._work.random())
        else:
            self.press(self._work.choices(("y", "n", "rno\r", "a\r"), (30, 1, 1, 3))[0])

    def _mind_tabs(self, line: str, quiet: float, *, may_prompt: bool) -> bool:
        """Now and then switch to a tab or open one, and close them to rest. Whether it did."""
        rng, has_tabs = self._work, self.sees_tabs()
        has_room = f" {_MOST_TABS} " not in self._terminal.lines[0]
        if has_tabs and rng.random() < (0.3 if quiet > 1 else 0.03):
            self.press(f"{ESC}{rng.randint(1, _MOST_TABS)}")
        elif has_tabs and not may_prompt and (quiet > 2 or not self._ledger.is_turn_open):
            self.press(*(["/close ", ENTER] if line == "❯" else [_INTERRUPT]))
            self.wait(0.3)
        elif may_prompt and has_room and line == "❯" and rng.random() < 0.02:
            models = (f"--model {name} " for name in servers.MODELS.values())
            flags = rng.choice(["", *models, f"--with {agent.NAME} "])
            self.press(f"/new {flags}{self._next_prompt()}", ENTER)
        else:
            return False
        return True

    def _next_prompt(self) -> str:
        self._tally["prompt"] += 1
        return prompt(self._tally["prompt"])

    def _type(self, *, has_draft: bool) -> None:
        if has_draft and self._work.random() < 0.7:
            self.press(_INTERRUPT)
        elif self._commands and not has_draft:
            self.press(f"/{self._commands.pop()} ", ENTER)
        else:
            self.press(self._next_prompt(), ENTER)
            self._prompted_at = time.monotonic()

    def _resize(self, width: int, height: int) -> None:
        print(f"{time.time():.3f} resize to {width}x{height}", file=self._journal)
        self._tally["resize"] += 1
        self._terminal.resize(width, height)


class PlainUser(User):
    """Works in --plain, where all is said and answered in lines."""

    def sees_prompt(self) -> bool:
        return b"/help" in self._terminal.written

    def sees_tabs(self) -> bool:
        return False

    def move_on(self, *, may_prompt: bool = True) -> None:
        rng, now = self._work, time.monotonic()
        written, is_open = self._terminal.written, self._ledger.is_turn_open
        quiet = now - max(self._grew_at, self._model.asked_at, self._prompted_at)
        if b"(y/n)" in written[-300:].rstrip().rpartition(b"\n")[2]:
            self.press(_ERASE_LINE, rng.choices("ynp", (20, 1, 3))[0])
            self.wait(0.1)  # with its line end, it would be taken for a paste
            self.press(ENTER)
        elif is_open and ((self._model.is_stuck and quiet > 0.6) or quiet > 10):
            self.press(_INTERRUPT)
            self._prompted_at = now
        elif may_prompt and not is_open and quiet > 0.5:
            self._tally["plain prompt"] += not self._commands
            self.press(_ERASE_LINE)
            self._type(has_draft=False)
        self.wait(_LOOK_SECONDS)
