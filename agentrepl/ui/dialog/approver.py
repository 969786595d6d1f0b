"""The agent's `Approver`: its requests as questions in the dialog."""

from collections.abc import Sequence

from agentrepl.agent.approval import Answer, Request
from agentrepl.questions.interview import interview
from agentrepl.questions.question import one_of
from agentrepl.records import frozen
from agentrepl.render.glyphs import Glyphs
from agentrepl.ui.dialog.dialog import Dialog


@frozen
class DialogApprover:
    _dialog: Dialog
    _glyphs: Glyphs

    async def confirm(self, request: Request) -> Answer:
        try:
            steps = interview(request, self._glyphs)
            return await self._dialog.ask(steps, timeout_seconds=request.timeout_seconds)
        except TimeoutError:
            return Answer(False, timed_out=True)

    async def choose(self, question: str, choices: Sequence[str]) -> str | None:
        return await self._dialog.ask(one_of(question, choices))
