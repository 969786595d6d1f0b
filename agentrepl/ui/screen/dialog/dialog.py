"""This module queues one tab's questions, and decides when one is shown, parked or answered."""

import asyncio
import math
import time
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, TypeVar

from attrs import Factory, define
from prompt_toolkit.application import get_app
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document

from agentrepl.core.runtime.cancellation import wait_until_done
from agentrepl.ui.questions.question import Interview, Question
from agentrepl.ui.screen.dialog.box import Box
from agentrepl.ui.screen.dialog.guard import DEAF_SECONDS, QUIET_SECONDS, Clock, Guard
from agentrepl.ui.screen.editor import Editor
from agentrepl.ui.screen.input.focus import Focus, Scope
from agentrepl.ui.screen.panes.pane import Content, Pane
from agentrepl.ui.screen.prompt.draft import Draft
from agentrepl.ui.screen.terminal.frame_scheduler import FrameScheduler
from agentrepl.view.text.sheet import Look

_Outcome = TypeVar("_Outcome")

FULL_SCREEN = "o"
_WATCHING_SECONDS = 5.0  # after an answer, in which the next question needs no bell


class Countdown:
    """Repaints as each second passes, and calls `expire` after the last."""

    def __init__(
        self, clock: Clock, seconds: float, repaint: Callable[[], None], expire: Callable[[], None]
    ) -> None:
        self._clock = clock
        self._deadline = clock.time() + seconds
        self._repaint = repaint
        self._expire = expire
        self._ticking = self._schedule(seconds)

    @property
    def seconds_left(self) -> int:
        return max(0, math.ceil(self._deadline - self._clock.time()))

    def cancel(self) -> None:
        self._ticking.cancel()

    def _schedule(self, left: float) -> asyncio.Handle:
        self._repaint()
        return self._clock.call_later(left % 1 if left % 1 > 0.001 else min(1, left), self._tick)

    def _tick(self) -> None:
        if (left := self._deadline - self._clock.time()) > 0.001:
            self._ticking = self._schedule(left)
        else:
            self._expire()


@define(eq=False)
class _Waiting:
    """Holds an interview that has been asked for and has no outcome yet."""

    steps: Interview[Any]
    box: Box
    outcome: asyncio.Future[Any]
    timeout_seconds: float
    stays_parked: bool  # until Tab
    is_users_own: bool  # so the questions behind it are no part of its queue
    asked_at: int = Factory(time.monotonic_ns)
    works: list[asyncio.Task[None]] = Factory(list)  # the last may still run
    work_ended_at: float = -math.inf

    def stop_work(self) -> None:
        for work in self.works[-1:]:
            work.cancel()


class Dialog:
    """Holds a tab's questions in order. The first is open, or parked while the user is busy."""

    def __init__(
        self,
        focus: Focus,
        draft: Draft,
        look: Look,
        clock: Clock,
        scheduler: FrameScheduler,
        pane: Pane,
        editor: Editor,
    ) -> None:
        self.guard: Guard | None = None  # there is one while the dialog is open
        self.clock = clock
        self._focus = focus
        self.draft = draft
        self.label: Callable[[], str] = lambda: ""  # names the tab, if there are several
        self._go_back: Callable[[str], None] | None = None  # to the tab that the user came from
        self._look = look
        self._repaint = scheduler.now
        self._pane = pane
        self._editor = editor
        self.typed = Buffer(multiline=True)
        self._queue: list[_Waiting] = []
        self._answered = 0  # of this queue
        self._is_wary = False  # as the question was first shown
        self._last_key_at = -QUIET_SECONDS
        self._answered_at = -_WATCHING_SECONDS
        self._opening: asyncio.Handle | None = None
        self._countdown: Countdown | None = None
        focus.edits(Scope.DIALOG, self.typed, when=self.takes_text)

    @property
    def box(self) -> Box | None:
        """Return the question whose turn it is, open or parked."""
        return self._queue[0].box if self._queue else None

    @property
    def count(self) -> int:
        return len(self._queue)

    @property
    def asked_at(self) -> int:
        """Return when the first question was asked, in a form that only serves to compare."""
        return self._queue[0].asked_at

    @property
    def is_parked(self) -> bool:
        return bool(self._queue) and self.guard is None

    @property
    def position(self) -> str:
        """Describe the question's place in the queue, and how long it will wait."""
        total = self._answered + len(self._queue)
        words = [f"{self._answered + 1} of {total}"] if total > 1 else []
        if self._countdown:
            words.insert(0, f"refused in {self._countdown.seconds_left}s")
        return f" {self._look.glyphs.dot} ".join(words)

    async def ask(
        self,
        steps: Interview[_Outcome],
        *,
        timeout_seconds: float = 0,
        parked: bool = False,
        at_once: bool = False,
    ) -> _Outcome:
        """Queue an interview and return its outcome, or raise `TimeoutError` if its time runs out.

        `at_once` is for a question that the user's own key led to: it goes first, and opens.
        """
        outcome: asyncio.Future[_Outcome] = asyncio.get_running_loop().create_future()
        box = Box(next(steps), self._look, self.typed)
        box.label = self.label
        waiting = _Waiting(steps, box, outcome, timeout_seconds, parked, at_once)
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
            is_watching = self.clock.time() <= self._answered_at + _WATCHING_SECONDS
            if not (at_once or parked or is_watching):
                get_app().output.bell()
        self._start_work(waiting)
        self._reconsider()
        self._repaint()
        try:
            return await outcome
        finally:
            self._remove(waiting)
            if waiting.works:
                await wait_until_done(asyncio.gather(*waiting.works, return_exceptions=True))

    def key_pressed(self) -> None:
        """Note the time of a key. Call this after every key, wherever it went."""
        self._last_key_at = self.clock.time()
        self._reconsider()

    def scroll(self, lines: int) -> None:
        if self.box:
            self.box.scroll.by(lines)

    def takes_text(self) -> bool:
        return self.box is not None and self.box.question.entry is not None

    def reopen(self) -> None:
        self._open(is_wary=False, is_deaf=False)

    def open_for_visitor(self, go_back: Callable[[str], None]) -> None:
        """Open the question for a user who comes from another tab, perhaps by a stray Tab.

        Letters that turn out to be a word go to `go_back`, and not into this tab's draft.
        """
        self._go_back = go_back
        self._open(is_wary=not self.takes_text(), is_deaf=True)

    def hide(self) -> None:
        self._go_back = None
        self._close()

    def put_aside(self) -> None:
        self.hide()
        self._queue[0].stays_parked = True

    def reply(self, reply: str | None) -> None:
        waiting = self._queue[0]
        if reply is None and self.clock.time() < waiting.work_ended_at + DEAF_SECONDS:
            return  # Esc was meant to stop the work, and not to refuse
        waiting.stop_work()
        try:
            question = waiting.steps.send(reply)
        except StopIteration as end:
            self._answered, self._answered_at = self._answered + 1, self.clock.time()
            if not waiting.outcome.done():
                waiting.outcome.set_result(end.value)
            self._remove(waiting)
            return
        waiting.box.show(question, keeps_place=question.blocks is waiting.box.question.blocks)
        self._start_work(waiting)
        self._start_countdown()
        entry = question.entry
        if entry and entry.file_name:
            self.put_aside()
            self._editor.edit_text(entry.initial, entry.file_name, partial(self._edited, waiting))
            return
        self.typed.reset(Document(entry.initial if entry else ""))
        is_expected = question.is_follow_up or question.work is not None
        # A slow typist's first letter can lead to more choices, so those are guarded as well.
        self._open(is_wary=self._is_wary and not entry, is_deaf=not is_expected)

    def _start_work(self, waiting: _Waiting) -> None:
        """Start the work of the question that is shown, if it has any."""
        if (work := waiting.box.question.work) is None:
            return

        def show(question: Question) -> None:
            if task.cancelling():
                return
            waiting.box.show(question, keeps_place=True)
            if question.work is None and self._queue[:1] == [waiting]:
                waiting.work_ended_at = self.clock.time()
                self._start_countdown()
            self._repaint()

        async def run() -> None:
            try:
                await work.run(show)
            except Exception as error:  # noqa: BLE001 (it is raised to whoever asked)
                if not waiting.outcome.done():
                    waiting.outcome.set_exception(error)

        waiting.works.append(task := asyncio.create_task(run()))

    def _reconsider(self) -> None:
        if self._opening:
            self._opening.cancel()
        is_free = self._focus.current is Scope.PROMPT and self.draft.is_empty
        if not self.is_parked or self._queue[0].stays_parked or not is_free:
            return
        wait = self._last_key_at + QUIET_SECONDS - self.clock.time()
        if wait > 0.001:
            self._opening = self.clock.call_later(wait, self._reconsider)
        else:
            self._open(is_wary=True, is_deaf=True)

    def _open(self, *, is_wary: bool, is_deaf: bool) -> None:
        self._close()
        if not self._focus.is_shown:
            return
        self._queue[0].stays_parked = self.takes_text()  # a half-typed text waits for Tab
        self.guard = Guard(
            self.clock,
            is_wary=is_wary,
            is_deaf=is_deaf,
            answer=self._chosen,
            give_back=self._give_back,
            repaint=self._repaint,
        )
        if not self._queue[0].box.question.is_follow_up:
            self._is_wary = is_wary
        self._focus.open(Scope.DIALOG)
        self._repaint()

    def _close(self) -> None:
        if self.guard:
            self.guard.close()
            self.guard = None
            self._focus.close(Scope.DIALOG)

    def _give_back(self, text: str) -> None:
        self._close()
        if self._go_back:
            self._go_back(text)
        else:
            self._focus.back_to_prompt()
            self.draft.insert(text)

    def _chosen(self, letter: str) -> None:
        waiting = self._queue[0]
        if letter != FULL_SCREEN:
            self.reply(letter)
            return

        def come_back() -> None:
            if self._queue[:1] == [waiting]:
                self.reopen()

        self.put_aside()
        self._pane.open(Content("REQUEST", lru_cache(1)(waiting.box.page), on_close=come_back))
        self._repaint()  # the guard's timer may have led here, and no key

    def _edited(self, waiting: _Waiting, text: str | None) -> None:
        if self._queue[:1] == [waiting]:
            self.reply(text)

    def _start_countdown(self) -> None:
        """Restart the timeout for the question whose turn it is.

        None runs for a follow-up, since the user is then at work on it, nor during a preview.
        """
        if self._countdown:
            self._countdown.cancel()
            self._countdown = None
        for first in self._queue[:1]:
            question = first.box.question
            if (seconds := first.timeout_seconds) and not (question.is_follow_up or question.work):
                self._countdown = Countdown(self.clock, seconds, self._repaint, self._time_out)

    def _time_out(self) -> None:
        waiting = self._queue[0]
        if not waiting.outcome.done():
            waiting.outcome.set_exception(TimeoutError())
        self._remove(waiting)

    def _remove(self, waiting: _Waiting) -> None:
        if waiting not in self._queue:
            return
        waiting.stop_work()
        was_first = waiting is self._queue[0]
        was_open = was_first and self.guard is not None
        if was_open:
            self._close()
        self._queue.remove(waiting)
        if was_first:
            self._go_back = None
        if not self._queue:
            self._answered = 0
        elif was_open and not (self._queue[0].stays_parked or waiting.is_users_own):
            self._open(is_wary=self._is_wary or waiting.outcome.cancelled(), is_deaf=True)
        if was_first:
            self._start_countdown()
        self._repaint()
