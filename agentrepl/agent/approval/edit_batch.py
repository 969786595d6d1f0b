"""Lets the consecutive edits of one response be one question, and keeps the answers for later.

Each edit still passes its own gate when its turn comes. An answer that was given ahead counts only
if the edit then needs the same decision, and changes the same lines, as the user was shown.
"""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from agentrepl.agent.approval.proposal import Proposal
from agentrepl.agent.conversation import Conversation
from agentrepl.core.approval import Answer, Request
from agentrepl.core.calls import Call, ToolError
from agentrepl.core.decision import Decision, Risk, Verdict
from agentrepl.core.frozen import frozen
from agentrepl.tools.files.edit import PendingEdit, PreviewsEdit
from agentrepl.tools.protocol import Context

_MAX_EDITS = 50  # in one question


@frozen
class EarlyAnswer:
    """Holds the answer to an edit whose turn has not come, and the request that was shown."""

    shown: Request
    answer: Answer

    def covers(self, request: Request) -> bool:
        return _substance(request) == _substance(self.shown)


def _substance(request: Request) -> object:
    """Return what the user decides on. Line numbers and context shift with the earlier edits."""
    changed = [
        (change.kind, [line for line in hunk.lines if not line.startswith(" ")])
        for change in request.changes
        for hunk in change.hunks
    ]
    return request.effects, request.decision, changed


class EditBatch:
    """Groups one response's edits. `masked` has the values of the markers of secrets."""

    def __init__(
        self, conversation: Conversation, calls: Sequence[Call], masked: Mapping[str, str]
    ) -> None:
        self.answers: dict[str, EarlyAnswer] = {}  # by the call's id, until its gate takes it
        self._conversation = conversation
        self._calls = calls
        self._masked = masked

    async def later_requests(
        self,
        first: Proposal,
        decision: Decision,
        context: Context,
        judge: Callable[[Proposal], Awaitable[Decision]],
        request_for: Callable[[Proposal], Awaitable[Request]],
    ) -> tuple[Request, ...]:
        """Return the requests that the edits right after `first` will make. Nothing is written."""
        if first.draft is None or not _is_routine(decision):
            return ()
        drafts: dict[Path, PendingEdit] = {first.draft.original.path: first.draft}
        requests = []
        for later in islice(self._edits_after(first.call.id), _MAX_EDITS - 1):
            decision = await judge(later)
            if decision.verdict is Verdict.DENY:
                continue
            if later.call.id in self.answers:
                break
            try:
                drafted = await self._drafted(later, context, drafts)
            except ToolError:
                continue  # it will fail by itself, and ask nothing
            if _is_routine(decision):
                requests.append(await request_for(drafted))
        return tuple(requests)

    def keep(self, requests: Sequence[Request], answers: Sequence[Answer]) -> None:
        """Keep the answers to the later edits, if the approver gave any."""
        for shown, early in zip(requests, answers, strict=False):
            self.answers[shown.call.id] = EarlyAnswer(shown, early)

    def is_decided(self, call_id: str, *, has_turn_ended: bool) -> bool:
        """Tell whether a call goes by its own answer, though an earlier one was refused."""
        early = self.answers.get(call_id)
        return early is not None and not (early.answer.allowed and has_turn_ended)

    def _edits_after(self, call_id: str) -> Iterator[Proposal]:
        ids, tools = [call.id for call in self._calls], self._conversation.tools
        for call in self._calls[ids.index(call_id) + 1 :]:
            try:
                tool = tools[call.name].parse(call.arguments) if call.name in tools else None
            except ToolError:
                return
            if tool is None or not isinstance(tool, PreviewsEdit):
                return
            yield Proposal(call, tools[call.name], tool)

    async def _drafted(
        self, proposal: Proposal, context: Context, drafts: dict[Path, PendingEdit]
    ) -> Proposal:
        """Work out an edit on its file as the earlier `drafts` leave it, and add it to them."""
        effects = proposal.tool.effects(self._conversation.workspace)
        proposal = await proposal.with_secrets_restored(effects, self._masked)
        proposal = await proposal.with_draft(context, after=drafts.get(effects.writes[0]))
        if proposal.draft:
            drafts[effects.writes[0]] = proposal.draft
        return proposal


def _is_routine(decision: Decision) -> bool:
    """Tell whether an edit asks, and is not so risky that it deserves a question of its own."""
    return decision.verdict is Verdict.ASK and decision.risk < Risk.HIGH
