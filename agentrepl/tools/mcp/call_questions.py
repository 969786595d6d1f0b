"""Lets a server put questions to the user for as long as one of its calls runs."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from agentrepl.tools.protocol import Context

# Takes a question and its choices. Returns a choice or the user's own words, or None for no answer.
Ask = Callable[[str, Sequence[str]], Awaitable[str | None]]


class CallQuestions:
    """Gives a call's `Ask`, or None if nobody can answer.

    The call's time `limit` starts afresh after each answer. The end of the call withdraws an open
    question, which may belong to the connection's task and so outlive the call.
    """

    def __init__(self, context: Context, limit: asyncio.Timeout, seconds: float) -> None:
        self._context, self._limit, self._seconds = context, limit, seconds
        self._open: set[asyncio.Task[str | None]] = set()
        self._has_ended = False

    def __enter__(self) -> Ask | None:
        return self._ask if self._context.can_ask else None

    def __exit__(self, *_: object) -> None:
        self._has_ended = True
        for question in self._open:
            question.cancel()

    async def _ask(self, text: str, choices: Sequence[str]) -> str | None:
        if self._has_ended or self._limit.expired():
            return None
        self._limit.reschedule(None)
        question = asyncio.create_task(self._context.ask_user(text, choices))
        self._open.add(question)
        try:
            await asyncio.wait([question])
        finally:
            question.cancel()
            self._open.remove(question)
            if not (self._has_ended or self._open):
                self._limit.reschedule(asyncio.get_running_loop().time() + self._seconds)
        return None if question.cancelled() else question.result()
