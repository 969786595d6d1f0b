"""This module is the screen's `Approver`, which shows the agent's requests in the dialog."""

from collections.abc import Sequence

from agentrepl.core.approval import Answer, Request
from agentrepl.core.frozen import frozen
from agentrepl.ui.questions.edit_batch import interview
from agentrepl.ui.questions.question import one_of
from agentrepl.ui.screen.dialog.dialog import Dialog
from agentrepl.view.text.glyphs import Glyphs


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
