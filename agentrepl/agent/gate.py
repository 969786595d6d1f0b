"""The way from a call to its start: the policy's decision, the user's answer, and the record."""

import asyncio
import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from attrs import evolve

from agentrepl.agent import results
from agentrepl.agent.conversation import Conversation
from agentrepl.agent.hooks.call_hooks import CallHooks
from agentrepl.agent.proposal import Proposal
from agentrepl.agent.snapshot_tracker import warnings_of
from agentrepl.core.approval import Answer, Approver, Request
from agentrepl.core.calls import Call, Permit, Result, ToolError
from agentrepl.core.decision import Decision, Mode, Verdict
from agentrepl.core.effects import Effects
from agentrepl.core.events import CallConfirming, CallRevised, Level, Noticed
from agentrepl.core.frozen import frozen
from agentrepl.core.rules import BadRule
from agentrepl.core.session import RulesNotSaved
from agentrepl.policy.audit import AuditEntry, DecidedBy, Outcome
from agentrepl.policy.checks import run_checks
from agentrepl.policy.policy import Policy
from agentrepl.tools.protocol import Context
from agentrepl.undo.snapshotter import Exposure


@frozen
class Judgement:
    policy: Policy
    effects: Effects
    cwd: Path
    decision: Decision
    by: DecidedBy

    @property
    def asks(self) -> bool:
        return _fate(self.decision) is Verdict.ASK

    @property
    def places(self) -> object:
        """It differs between two cases if a path has come to lead somewhere else."""
        touched = [(part.reads, part.writes, part.deletes) for part in self.decision.findings]
        return self.effects, self.effects.runs and self.cwd, touched

    def because(self, reason: str) -> Self:
        return evolve(self, decision=evolve(self.decision, reason=reason))

    def audit_entry(
        self, conversation_id: str, call: Call, by: DecidedBy, outcome: Outcome
    ) -> AuditEntry:
        decision = self.decision
        return AuditEntry(
            time=time.time(),
            conversation=conversation_id,
            workspace=str(self.policy.workspace.root),
            call_id=call.id,
            tool=call.name,
            arguments=call.arguments,
            verdict=decision.verdict,
            risk=decision.risk,
            reason=decision.reason,
            rule=decision.rule,
            mode=self.policy.mode,
            decided_by=by,
            outcome=outcome,
            sandboxed=decision.is_sandboxed,
        )


def judge(
    call: Call,
    policy: Policy,
    effects: Effects,
    cwd: Path,
    *,
    is_outside_sandbox: bool,
    question: str,
) -> Judgement:
    """Judge a call. Leaving the sandbox, or a `question`, makes it ask where it would have run."""

    def under(policy: Policy) -> Decision:
        return policy.judge(effects, tool=call.name, cwd=cwd)

    decision = under(evolve(policy, has_sandbox=False) if is_outside_sandbox else policy)
    if is_outside_sandbox:
        asks = decision.verdict.runs_unasked and policy.mode is not Mode.BYPASS
        verdict = Verdict.ASK if asks else decision.verdict
        decision = evolve(decision, verdict=verdict, proposals=())
    if question and decision.verdict is not Verdict.DENY:
        verdict = Verdict.ASK if decision.verdict.runs_unasked else decision.verdict
        decision = evolve(decision, verdict=verdict, reason=question, proposals=())
    by = DecidedBy.RULE if decision.rule else DecidedBy.POLICY
    usual = decision if policy.mode is Mode.ASK else under(policy.in_ask_mode)
    if _fate(usual) is not _fate(decision):
        by = DecidedBy.MODE
    return Judgement(policy, effects, cwd, decision, by)


def _fate(decision: Decision) -> Verdict:
    """Whether it runs, asks or is denied."""
    verdict = decision.verdict
    return {Verdict.NOTIFY: Verdict.ALLOW, Verdict.ASK_TWICE: Verdict.ASK}.get(verdict, verdict)


@frozen
class Admitted:
    permit: Permit
    effects: Effects
    decision: Decision
    is_approved: bool = False  # by the user's own answer


@frozen
class Stopped:
    result: Result
    refusal: Answer | None = None


class Gate:
    """For one passage: of a call, of effects `found` as it runs, or out of the sandbox."""

    def __init__(
        self,
        conversation: Conversation,
        proposal: Proposal,
        *,
        found: Effects | None = None,
        sandbox_stop: str = "",
        hooks: CallHooks | None = None,
    ) -> None:
        self.hooks = hooks
        self.proposal = proposal
        self.has_asked = False
        self._conversation = conversation
        self._setup = conversation.setup
        self._found = found
        self._sandbox_stop = sandbox_stop
        self._exposures: Sequence[Exposure] = ()  # a cause to ask, whatever the policy says
        self._shown: frozenset[Exposure] = frozenset()  # in the last question
        self._accepted: set[Exposure] = set()

    def must_ask_about(self, exposures: Sequence[Exposure]) -> bool:
        """Say whether the call must be admitted again, because undo could not restore these."""
        if self._setup.policy.mode is Mode.BYPASS:
            exposures = ()
        elif self._setup.approver is None:  # or one large file would block every command
            exposures = [each for each in exposures if each.is_named]
        self._exposures = exposures if set(exposures) - self._accepted else ()
        return bool(self._exposures)

    async def admit(self, context: Context) -> Admitted | Stopped:
        """Raises `ToolError` for a call that could not run anyway."""
        approver = self._setup.approver
        while True:
            case = await self._judge_and_record()
            if case.decision.verdict is not Verdict.DENY and self._is_unvetted():
                if stopped := await self._vet(case):
                    return stopped
                continue  # anything may have changed while the hooks ran
            if not case.asks:
                return self._decide(case)
            if approver is None:
                await self._record(case, DecidedBy.NOBODY, Outcome.BLOCKED)
                return Stopped(results.blocked(case.decision.reason))
            answer = await self._ask(approver, case, await self._request(case, context))
            if ending := await self._act(case, answer):
                return ending

    def _is_unvetted(self) -> bool:
        return self.hooks is not None and self.hooks.must_see(self.proposal)

    async def _vet(self, case: Judgement) -> Stopped | None:
        result = await self.hooks.before(self.proposal, case.effects) if self.hooks else None
        if result is None:
            return None
        await self._record(case.because(result.error), DecidedBy.HOOK, Outcome.BLOCKED)
        return Stopped(await self.proposal.keeping_edit(result))

    async def _judge(self, policy: Policy | None = None) -> Judgement:
        policy = policy or await self._setup.live_policy.settled()
        return await self._setup.auditor.in_order(self._case, policy)

    async def _judge_and_record(self) -> Judgement:
        """A decision that waits for neither a hook nor the user is recorded."""
        policy, is_unvetted = await self._setup.live_policy.settled(), self._is_unvetted()

        def judged() -> tuple[Judgement, AuditEntry | None]:
            case = self._case(policy)
            if case.decision.verdict is Verdict.DENY:
                return case, self._entry(case, case.by, Outcome.BLOCKED)
            is_open = case.asks or is_unvetted
            return case, None if is_open else self._entry(case, case.by, Outcome.ALLOWED)

        return await self._setup.auditor.decide(judged)

    def _case(self, policy: Policy) -> Judgement:
        # Paths are resolved afresh each time: anything may have moved during a wait.
        effects = self._found or self.proposal.tool.effects(policy.workspace)
        cwd = Path(os.path.realpath(self._conversation.state.cwd))
        question = self.hooks.question if self.hooks else ""
        if self._exposures and policy.mode is not Mode.BYPASS:
            question = question or warnings_of(self._exposures)[0]
        is_outside = bool(self._sandbox_stop)
        return judge(
            self.proposal.call,
            policy,
            effects,
            cwd,
            is_outside_sandbox=is_outside,
            question=question,
        )

    def _decide(self, case: Judgement) -> Admitted | Stopped:
        decision = case.decision
        cause = {
            DecidedBy.RULE: f"rule {decision.rule}",
            DecidedBy.MODE: f"{case.policy.mode} mode",
        }.get(case.by, decision.reason)
        if decision.verdict is not Verdict.DENY:
            return self._admitted(case, cause)
        is_plan = case.by is DecidedBy.MODE and case.policy.mode is Mode.PLAN
        return Stopped(results.only_planning(decision.reason) if is_plan else results.denied(cause))

    async def _allow(self, case: Judgement, why: str) -> Admitted:
        """On the user's word."""
        self._accepted |= self._shown
        self._setup.tracker.accept(self._shown)
        await self._record(case, DecidedBy.USER, Outcome.ALLOWED)
        return evolve(self._admitted(case, why), is_approved=not self._exposures)

    def _admitted(self, case: Judgement, why: str) -> Admitted:
        is_marked = case.decision.verdict is Verdict.NOTIFY
        permit = Permit(why, is_marked, case.decision.is_sandboxed, bool(self.proposal.revision))
        return Admitted(permit, case.effects, case.decision)

    async def _request(self, case: Judgement, context: Context) -> Request:
        workspace, effects = case.policy.workspace, case.effects
        is_own = self._found is None and not self._sandbox_stop
        if is_own:
            self.proposal = await self.proposal.drafted(context)
        is_elsewhere = effects.runs is not None and case.cwd != workspace.root
        foresight = await self._setup.tracker.foresee(case.decision, effects, self._exposures)
        self._shown = foresight.exposures
        checks = await self._setup.auditor.in_order(run_checks, case.decision, effects, workspace)
        return Request(
            self.proposal.call,
            effects,
            case.decision,
            self.proposal.changes if is_own else (),
            workspace.display(case.cwd) if is_elsewhere else "",
            checks=foresight.checks + checks,
            editable=self.proposal.editable(effects) if is_own else None,
            sandbox_stop=self._sandbox_stop,
            timeout_seconds=self._setup.spec.confirm_timeout_seconds,
            task=self._conversation.task,
        )

    async def _ask(self, approver: Approver, case: Judgement, request: Request) -> Answer | None:
        """None if a new rule or mode has settled the question."""

        async def confirm() -> Answer:
            self.has_asked = True
            self._conversation.emit(CallConfirming(request.call.id))
            return await approver.confirm(request)

        question = asyncio.create_task(confirm())
        try:
            return await self._watch(question, case)
        except asyncio.CancelledError:
            question.cancel()
            await self._record(case, DecidedBy.NOBODY, Outcome.WITHDRAWN)
            raise
        finally:
            if question.cancel():
                await asyncio.wait([question])

    async def _watch(self, question: "asyncio.Task[Answer]", case: Judgement) -> Answer | None:
        while True:
            if case.policy is not self._setup.policy:
                case = await self._judge()
            elif question.done():
                is_overruled = question.result().allowed and case.decision.verdict is Verdict.DENY
                return None if is_overruled else question.result()
            elif not case.asks:
                return None
            else:
                await self._setup.live_policy.wait_for_change(unless=question)

    async def _act(self, case: Judgement, answer: Answer | None) -> Admitted | Stopped | None:
        """None if the call must be judged again."""
        edited = answer.edited if answer else None
        if answer and edited is None and (not answer.allowed or answer.hunks == frozenset()):
            return await self._refuse(case, answer)
        if answer and edited is None and answer.rules:
            await self._grant(answer)
        is_new_command = edited is not None and self.proposal.draft is None
        if not is_new_command and (await self._judge(case.policy)).places != case.places:
            await self._record(case.because(results.MOVED.error), DecidedBy.POLICY, Outcome.BLOCKED)
            return Stopped(await self.proposal.keeping_edit(results.MOVED, edited))
        if edited is not None:
            return await self._edit(case, edited)
        return await self._accept(case, answer) if answer else None

    async def _refuse(self, case: Judgement, answer: Answer) -> Stopped:
        if answer.timed_out:
            await self._record(case, DecidedBy.TIMEOUT, Outcome.REFUSED)
            return Stopped(results.UNANSWERED, answer)
        await self._record(case, DecidedBy.USER, Outcome.REFUSED)
        reason = answer.reason.strip()
        return Stopped(results.refused_because(reason) if reason else results.REFUSED, answer)

    async def _edit(self, case: Judgement, text: str) -> Stopped | None:
        await self._record(case, DecidedBy.USER, Outcome.EDITED)
        before, self._exposures = self.proposal.call, ()
        try:
            self.proposal = await asyncio.to_thread(self.proposal.edited, text)
        except ToolError as error:
            return Stopped(await self.proposal.keeping_edit(error.result, text))
        if self.proposal.call != before:
            self._conversation.emit(CallRevised(before.id, self.proposal.call.arguments))
        return None

    async def _accept(self, case: Judgement, answer: Answer) -> Admitted | Stopped:
        why = "you allowed it outside the sandbox" if self._sandbox_stop else "you allowed it"
        if answer.hunks is not None and self.proposal.changes:
            total = len(self.proposal.changes[0].hunks)
            if len(chosen := answer.hunks.intersection(range(total))) < total:
                await self._record(case, DecidedBy.USER, Outcome.EDITED)
                self.proposal = await asyncio.to_thread(self.proposal.with_hunks, chosen)
                why = f"you allowed {len(chosen)} of {total} hunks"
        if self._is_unvetted() and (stopped := await self._vet(case)):
            return stopped
        return await self._allow(case, why)

    async def _grant(self, answer: Answer) -> None:
        permissions = self._setup.live_policy.permissions
        rules = [rule.strip() for rule in answer.rules]
        try:
            permissions.grant(rules)
            if answer.saves_rules:
                await permissions.save(rules)
        except BadRule as error:
            self._conversation.emit(Noticed(f"No rule was added. {error}", Level.WARNING))
        except RulesNotSaved as error:
            notice = f"Allowed for this conversation, but not saved: {', '.join(rules)}. {error}"
            self._conversation.emit(Noticed(notice, Level.WARNING))

    async def _record(self, case: Judgement, by: DecidedBy, outcome: Outcome) -> None:
        await self._setup.auditor.record(self._entry(case, by, outcome))

    def _entry(self, case: Judgement, by: DecidedBy, outcome: Outcome) -> AuditEntry:
        return case.audit_entry(self._setup.conversation_id, self.proposal.call, by, outcome)
