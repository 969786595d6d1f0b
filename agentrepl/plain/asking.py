"""The approver: it reads a question out and waits for a line, one question at a time."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from attrs import evolve, frozen

from agentrepl.agent.approval import Answer, Request
from agentrepl.plain.narrator import Narrator
from agentrepl.plain.wording import block_lines, indented
from agentrepl.render.clean import reveal
from agentrepl.render.glyphs import ASCII
from agentrepl.ui.questions import ALLOW, REFUSE, Question, about_call, with_choices

_WORDS = {"yes": ALLOW, "no": REFUSE}
_GLYPHS = evolve(ASCII, dot="with")  # "new file with 3 added"


@frozen
class _Open:
    question: Question
    line: str
    answer: asyncio.Future[str]


class Asker:
    """`before_asking` returns once the content is out and all earlier typing has been set aside."""

    def __init__(self, narrator: Narrator, before_asking: Callable[[], Awaitable[None]]) -> None:
        self._narrator = narrator
        self._before_asking = before_asking
        self._queue = asyncio.Lock()
        self._open: _Open | None = None

    @property
    def is_waiting(self) -> bool:
        return self._open is not None and not self._open.answer.done()

    async def confirm(self, request: Request) -> Answer:
        rows, row = self._narrator.rows, self._narrator.transcript.rows[request.call.id]
        question = about_call(request, _GLYPHS)
        heading = f"{rows.name(row)} needs permission: {question.title}"
        return Answer(
            await self._ask(heading, question, f"Allow call {rows.number(row)}?") == ALLOW
        )

    async def choose(self, question: str, choices: Sequence[str]) -> str | None:
        key = await self._ask("question:", with_choices(question, choices), "Which one?")
        return None if key == REFUSE else choices[int(key) - 1]

    def answer(self, line: str) -> bool:
        """Whether the line was one of the open question's choices."""
        key = _WORDS.get(word := line.strip().lower(), line.strip())
        if self._open is None or not self.is_waiting:
            return False
        # Where two choices differ by case alone, the one that was typed wins.
        chosen = next((each for each in (key, word) if each in self._open.question.choices), None)
        if chosen is not None:
            self._open.answer.set_result(chosen)
        return chosen is not None

    def refuse(self, why: str) -> None:
        if self.answer(REFUSE):
            self._narrator.say(f"Refused: {why}.")

    def remind(self) -> None:
        if self._open and self.is_waiting:
            self._narrator.say(self._open.line)

    async def _ask(self, heading: str, question: Question, asking: str) -> str:
        async with self._queue:
            lines = [line for block in question.blocks for line in block_lines(block, strict=True)]
            notes = [f"note: {reveal(note)}" for note in question.notes if note]
            self._narrator.say(heading, *indented(lines), *notes)
            await self._before_asking()
            answer: asyncio.Future[str] = asyncio.get_running_loop().create_future()
            self._open = _Open(question, f"{asking} {_offer(question)}", answer)
            try:
                self.remind()
                return await answer
            finally:
                self._open = None


def _offer(question: Question) -> str:
    keys = f"({'/'.join(question.choices)})"
    if set(question.choices) == {ALLOW, REFUSE}:
        return keys
    return ", ".join([keys, *(f"{key}: {does}" for key, does in question.choices.items() if does)])
