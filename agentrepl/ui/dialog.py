"""The queue of questions: when one is shown, when it is parked, and what answers it."""

import asyncio
from collections.abc import Callable, Sequence

from attrs import define

from agentrepl.agent.approval import Answer, Request
from agentrepl.render.layout import Look
from agentrepl.ui.box import Box
from agentrepl.ui.focus import Focus, Scope
from agentrepl.ui.guard import QUIET_SECONDS, Clock, Guard
from agentrepl.ui.keys import Key
from agentrepl.ui.prompt import Draft
from agentrepl.ui.questions import ALLOW, REFUSE, Question, about_call, with_choices

_SCROLL_LETTERS = {"j": 1, "k": -1}


@define(eq=False)
class _Waiting:
    box: Box
    answer: asyncio.Future[str]


class Dialog:
    """The agent's `Approver`."""

    def __init__(
        self, focus: Focus, draft: Draft, look: Look, clock: Clock, repaint: Callable[[], None]
    ) -> None:
        self.guard: Guard | None = None  # there is one while the dialog is open
        self._focus = focus
        self._draft = draft
        self._look = look
        self.clock = clock
        self._repaint = repaint
        self._queue: list[_Waiting] = []
        self._answered = 0  # of this queue
        self._is_put_aside = False  # by the user, so it stays parked until Tab
        self._last_key_at = -QUIET_SECONDS
        self._opening: asyncio.Handle | None = None

    @property
    def box(self) -> Box | None:
        """The question whose turn it is, open or parked."""
        return self._queue[0].box if self._queue else None

    @property
    def is_parked(self) -> bool:
        return bool(self._queue) and self.guard is None

    @property
    def position(self) -> str:
        total = self._answered + len(self._queue)
        return f"{self._answered + 1} of {total}" if total > 1 else ""

    async def confirm(self, request: Request) -> Answer:
        return Answer(await self._ask(about_call(request, self._look.glyphs)) == ALLOW)

    async def choose(self, question: str, choices: Sequence[str]) -> str | None:
        key = await self._ask(with_choices(question, choices))
        return None if key == REFUSE else choices[int(key) - 1]

    def key_pressed(self) -> None:
        """To be called after every key, wherever it went."""
        self._last_key_at = self.clock.time()
        self._reconsider()

    def open_key(self) -> Key:
        return Key(
            "open_dialog",
            ("tab",),
            "open the question that is waiting",
            lambda: self._open(is_wary=False, is_deaf=False),
            when=lambda: self.is_parked,
        )

    def keys(self) -> list[Key]:
        return [
            Key("allow", ("y",), "allow once", lambda: self.letter("y")),
            Key("allow_now", ("ctrl-enter",), "allow once", lambda: self._decide(ALLOW)),
            Key("refuse", ("n",), "refuse, and end the turn", lambda: self.letter("n")),
            Key("refuse_now", ("esc",), "refuse, and end the turn", lambda: self._decide(REFUSE)),
            Key("scroll_down", ("j",), "scroll down", lambda: self.letter("j")),
            Key("scroll_up", ("k",), "scroll up", lambda: self.letter("k")),
            Key("line_down", ("down",), "scroll down", lambda: self.scroll(1)),
            Key("line_up", ("up",), "scroll up", lambda: self.scroll(-1)),
            Key("park", ("tab",), "park it, to read the transcript", self._put_aside),
            Key("enter", ("enter",), "", lambda: self._tell_guard(Guard.enter)),
            Key("retract", ("backspace",), "", lambda: self._tell_guard(Guard.retract)),
        ]

    def letter(self, letter: str) -> None:
        if self.guard and self.box:
            answers = letter in self.box.question.choices
            is_known = answers or letter in _SCROLL_LETTERS
            if self.guard.letter(letter, answers=answers, is_known=is_known):
                self.scroll(_SCROLL_LETTERS[letter])

    def paste(self, text: str) -> None:
        if self.guard:
            self.guard.paste(text)

    def scroll(self, lines: int) -> None:
        if self.box:
            self.box.scroll.by(lines)

    async def _ask(self, question: Question) -> str:
        waiting = _Waiting(Box(question, self._look), asyncio.get_running_loop().create_future())
        self._queue.append(waiting)
        self._reconsider()
        self._repaint()
        try:
            return await waiting.answer
        finally:
            self._remove(waiting)

    def _reconsider(self) -> None:
        if self._opening:
            self._opening.cancel()
        is_free = self._focus.current is Scope.PROMPT and self._draft.is_empty
        if not self.is_parked or self._is_put_aside or not is_free:
            return
        wait = self._last_key_at + QUIET_SECONDS - self.clock.time()
        if wait > 0.001:
            self._opening = self.clock.call_later(wait, self._reconsider)
        else:
            self._open(is_wary=True, is_deaf=True)

    def _open(self, *, is_wary: bool, is_deaf: bool) -> None:
        self._is_put_aside = False
        self.guard = Guard(
            self.clock,
            is_wary=is_wary,
            is_deaf=is_deaf,
            answer=self._answer,
            give_back=self._give_back,
            repaint=self._repaint,
        )
        self._focus.open(Scope.DIALOG)
        self._repaint()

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
        self._is_put_aside = True

    def _give_back(self, text: str) -> None:
        self._close()
        self._focus.back_to_prompt()
        self._draft.insert(text)

    def _decide(self, key: str) -> None:
        if self.guard and not self.guard.is_deaf and self.box and key in self.box.question.choices:
            self._answer(key)

    def _answer(self, key: str) -> None:
        waiting = self._queue[0]
        self._answered += 1
        if not waiting.answer.done():
            waiting.answer.set_result(key)
        self._remove(waiting)

    def _remove(self, waiting: _Waiting) -> None:
        if waiting not in self._queue:
            return
        shown = self.guard if waiting is self._queue[0] else None
        self._queue.remove(waiting)
        if shown:
            self._close()
            if self._queue:
                self._open(is_wary=shown.is_wary, is_deaf=True)
        if not self._queue:
            self._answered, self._is_put_aside = 0, False
        self._repaint()
