"""The queue of questions: when one is shown, when it is parked, and what answers it."""

import asyncio
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Protocol, TypeVar

from attrs import define
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document

from agentrepl.agent.approval import Answer, Request
from agentrepl.questions.interview import interview
from agentrepl.questions.question import ALLOW, Interview, Question, one_of
from agentrepl.render.frame import Look
from agentrepl.ui.box import Box
from agentrepl.ui.editing import cluster_keys
from agentrepl.ui.focus import Focus, Scope
from agentrepl.ui.guard import QUIET_SECONDS, Clock, Guard
from agentrepl.ui.keys import Key
from agentrepl.ui.prompt import Draft

_Outcome = TypeVar("_Outcome")

_SCROLL_LETTERS = {"j": 1, "k": -1}
_FULL_SCREEN = "o"
_WATCHING_SECONDS = 5.0  # after an answer, in which the next question needs no bell


class Surroundings(Protocol):
    """What the dialog asks of the rest of the screen."""

    def repaint(self) -> None: ...

    def ring(self) -> None: ...

    def show_in_full(self, box: Box, then: Callable[[], None]) -> None: ...

    def edit(self, text: str, file_name: str, then: Callable[[str | None], None]) -> None: ...


@define(eq=False)
class _Waiting:
    steps: Interview[Any]
    box: Box
    outcome: asyncio.Future[Any]
    timeout_seconds: float
    stays_parked: bool  # until Tab
    is_users_own: bool  # so the questions behind it are no part of its queue
    deadline: float | None = None


class Dialog:
    """The agent's `Approver`."""

    def __init__(
        self, focus: Focus, draft: Draft, look: Look, clock: Clock, around: Surroundings
    ) -> None:
        self.guard: Guard | None = None  # there is one while the dialog is open
        self.clock = clock
        self._focus = focus
        self._draft = draft
        self._look = look
        self._around = around
        self._typed = Buffer(multiline=True)
        self._queue: list[_Waiting] = []
        self._answered = 0  # of this queue
        self._is_wary = False  # as the question was first shown
        self._last_key_at = -QUIET_SECONDS
        self._answered_at = -_WATCHING_SECONDS
        self._opening: asyncio.Handle | None = None
        self._ticking: asyncio.Handle | None = None
        focus.edits(Scope.DIALOG, self._typed, when=self._takes_text)

    @property
    def box(self) -> Box | None:
        """The question whose turn it is, open or parked."""
        return self._queue[0].box if self._queue else None

    @property
    def is_parked(self) -> bool:
        return bool(self._queue) and self.guard is None

    @property
    def position(self) -> str:
        """Its place in the queue, and how long it will wait."""
        total = self._answered + len(self._queue)
        words = [f"{self._answered + 1} of {total}"] if total > 1 else []
        if self._queue and (deadline := self._queue[0].deadline) is not None:
            words.insert(0, f"refused in {max(0, math.ceil(deadline - self.clock.time()))}s")
        return f" {self._look.glyphs.dot} ".join(words)

    async def confirm(self, request: Request) -> Answer:
        try:
            steps = interview(request, self._look.glyphs)
            return await self.ask(steps, timeout_seconds=request.timeout_seconds)
        except TimeoutError:
            return Answer(False, timed_out=True)

    async def choose(self, question: str, choices: Sequence[str]) -> str | None:
        return await self.ask(one_of(question, choices))

    async def ask(
        self,
        steps: Interview[_Outcome],
        *,
        timeout_seconds: float = 0,
        parked: bool = False,
        at_once: bool = False,
    ) -> _Outcome:
        """`at_once` is for a question that the user's own key led to: it goes first, and opens."""
        outcome: asyncio.Future[_Outcome] = asyncio.get_running_loop().create_future()
        waiting = _Waiting(steps, self._box(next(steps)), outcome, timeout_seconds, parked, at_once)
        if at_once:
            self._close()
            self._queue.insert(0, waiting)
            # At the prompt, or after a wait, the next key may be meant for something else.
            is_wary = self._focus.current is Scope.PROMPT
            is_late = self.clock.time() > self._last_key_at + QUIET_SECONDS
            self._open(is_wary=is_wary, is_deaf=is_wary or is_late)
        else:
            self._queue.append(waiting)
        if self._queue[0] is waiting:
            self._start_countdown()
            if (
                not (at_once or parked)
                and self.clock.time() > self._answered_at + _WATCHING_SECONDS
            ):
                self._around.ring()
        self._reconsider()
        self._around.repaint()
        try:
            return await outcome
        finally:
            self._remove(waiting)

    def key_pressed(self) -> None:
        """To be called after every key, wherever it went."""
        self._last_key_at = self.clock.time()
        self._reconsider()

    def open_key(self) -> Key:
        does = "open the question that is waiting"
        return Key("open_dialog", ("tab",), does, self._reopen, when=lambda: self.is_parked)

    def keys(self) -> list[Key]:
        def choosing(name: str, press: str, does: str, action: Callable[[], None]) -> Key:
            return Key(name, (press,), does, action, when=lambda: not self._takes_text())

        def letter(name: str, press: str, does: str) -> Key:
            return choosing(name, press, does, partial(self.letter, press))

        def typing(name: str, presses: tuple[str, ...], action: Callable[[], object]) -> Key:
            return Key(name, presses, "", action, when=self._takes_text)

        return [
            letter("allow", "y", "allow once"),
            choosing("allow_now", "ctrl-enter", "allow once", self._allow_now),
            letter("refuse", "n", "refuse, and end the turn"),
            Key("escape", ("esc",), "refuse, and end the turn", self._escape),
            letter("reason", "r", "refuse with a reason; the model goes on"),
            letter("edit", "e", "edit the command or content, which is judged again"),
            letter("hunks", "h", "choose which hunks to apply"),
            letter("always", "a", "allow a rule in this conversation"),
            letter("save", "A", "save a rule for this project"),
            letter("scroll_down", "j", "scroll down"),
            letter("scroll_up", "k", "scroll up"),
            choosing("line_down", "down", "scroll down", lambda: self.scroll(1)),
            choosing("line_up", "up", "scroll up", lambda: self.scroll(-1)),
            letter("open", _FULL_SCREEN, "read it in a full-screen pane"),
            Key("park", ("tab",), "park it, to read the transcript", self._put_aside),
            choosing("enter", "enter", "", lambda: self._tell_guard(Guard.enter)),
            choosing("retract", "backspace", "", lambda: self._tell_guard(Guard.retract)),
            *(typing(key.name, key.presses, key.action) for key in cluster_keys(self._typed)),
            typing("accept", ("enter",), lambda: self._reply(self._typed.text)),
            typing("new_line", ("ctrl-j", "alt-enter"), lambda: self._typed.insert_text("\n")),
        ]

    def letter(self, letter: str) -> None:
        if self.guard and self.box:
            answers = letter in self.box.question.choices or letter == _FULL_SCREEN
            is_known = answers or letter in _SCROLL_LETTERS
            if self.guard.letter(letter, answers=answers, is_known=is_known):
                self.scroll(_SCROLL_LETTERS[letter])

    def paste(self, text: str) -> None:
        if self._takes_text():
            self._typed.insert_text(text.replace("\r\n", "\n").replace("\r", "\n"))
        elif self.guard:
            self.guard.paste(text)

    def scroll(self, lines: int) -> None:
        if self.box:
            self.box.scroll.by(lines)

    def _box(self, question: Question) -> Box:
        return Box(question, self._look, self._typed)

    def _takes_text(self) -> bool:
        return self.box is not None and self.box.question.entry is not None

    def _reconsider(self) -> None:
        if self._opening:
            self._opening.cancel()
        is_free = self._focus.current is Scope.PROMPT and self._draft.is_empty
        if not self.is_parked or self._queue[0].stays_parked or not is_free:
            return
        wait = self._last_key_at + QUIET_SECONDS - self.clock.time()
        if wait > 0.001:
            self._opening = self.clock.call_later(wait, self._reconsider)
        else:
            self._open(is_wary=True, is_deaf=True)

    def _open(self, *, is_wary: bool, is_deaf: bool) -> None:
        self._close()
        self._queue[0].stays_parked = self._takes_text()  # a half-typed text waits for Tab
        self.guard = Guard(
            self.clock,
            is_wary=is_wary,
            is_deaf=is_deaf,
            answer=self._chosen,
            give_back=self._give_back,
            repaint=self._around.repaint,
        )
        if not self._queue[0].box.question.is_follow_up:
            self._is_wary = is_wary
        self._focus.open(Scope.DIALOG)
        self._around.repaint()

    def _reopen(self) -> None:
        self._open(is_wary=False, is_deaf=False)

    def _close(self) -> None:
        if self.guard:
            self.guard.close()
            self.guard = None
            self._focus.close(Scope.DIALOG)

    def _tell_guard(self, what: Callable[[Guard], None]) -> None:
        if self.guard:
            what(self.guard)

    def _put_aside(self) -> None:
        self._close()
        self._queue[0].stays_parked = True

    def _give_back(self, text: str) -> None:
        self._close()
        self._focus.back_to_prompt()
        self._draft.insert(text)

    def _allow_now(self) -> None:
        if (
            self.guard
            and not self.guard.is_deaf
            and self.box
            and ALLOW in self.box.question.choices
        ):
            self._reply(ALLOW)

    def _escape(self) -> None:
        if self.guard and not self.guard.is_deaf:
            self._reply(None)

    def _chosen(self, letter: str) -> None:
        waiting = self._queue[0]
        if letter != _FULL_SCREEN:
            self._reply(letter)
            return

        def come_back() -> None:
            if self._queue[:1] == [waiting]:
                self._reopen()

        self._put_aside()
        self._around.show_in_full(waiting.box, come_back)
        self._around.repaint()  # the guard's timer may have led here, and no key

    def _reply(self, reply: str | None) -> None:
        waiting = self._queue[0]
        try:
            question = waiting.steps.send(reply)
        except StopIteration as end:
            self._answered, self._answered_at = self._answered + 1, self.clock.time()
            if not waiting.outcome.done():
                waiting.outcome.set_result(end.value)
            self._remove(waiting)
            return
        waiting.box = self._box(question)
        self._start_countdown()
        entry = question.entry
        if entry and entry.file_name:
            self._put_aside()
            self._around.edit(entry.initial, entry.file_name, partial(self._edited, waiting))
            return
        self._typed.reset(Document(entry.initial if entry else ""))
        # A slow typist's first letter can lead to more choices, so those are guarded as well.
        self._open(is_wary=self._is_wary and not entry, is_deaf=not question.is_follow_up)

    def _edited(self, waiting: _Waiting, text: str | None) -> None:
        if self._queue[:1] == [waiting]:
            self._reply(text)

    def _start_countdown(self) -> None:
        """It runs for the question whose turn it is, and not while the user is at work on it."""
        for waiting in self._queue:
            waiting.deadline = None
        for first in self._queue[:1]:
            if first.timeout_seconds and not first.box.question.is_follow_up:
                first.deadline = self.clock.time() + first.timeout_seconds
        self._tick()

    def _tick(self) -> None:
        if self._ticking:
            self._ticking.cancel()
        if not self._queue or (waiting := self._queue[0]).deadline is None:
            return
        left = waiting.deadline - self.clock.time()
        if left > 0.001:
            self._ticking = self.clock.call_later(left % 1 if left % 1 > 0.001 else 1, self._tick)
            self._around.repaint()
        else:
            if not waiting.outcome.done():
                waiting.outcome.set_exception(TimeoutError())
            self._remove(waiting)

    def _remove(self, waiting: _Waiting) -> None:
        if waiting not in self._queue:
            return
        was_first = waiting is self._queue[0]
        was_open = was_first and self.guard is not None
        if was_open:
            self._close()
        self._queue.remove(waiting)
        if not self._queue:
            self._answered = 0
        elif was_open and not (self._queue[0].stays_parked or waiting.is_users_own):
            self._open(is_wary=self._is_wary or waiting.outcome.cancelled(), is_deaf=True)
        if was_first:
            self._start_countdown()
        self._around.repaint()
