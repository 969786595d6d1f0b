"""Decides whether a call may start, from the policy, the hooks and the user's answer."""

import asyncio
import os
from collections.abc import Sequence
from pathlib import Path

from attrs import evolve

from agentrepl.agent.approval.command_preview import CommandPreview, PreviewService
from agentrepl.agent.approval.edit_batch import EditBatch
from agentrepl.agent.approval.judgement import Auditor, Judgement, judge
from agentrepl.agent.approval.live_policy import LivePolicy
from agentrepl.agent.approval.proposal import Proposal
from agentrepl.agent.calls import results
from agentrepl.agent.changes.snapshot_tracker import SnapshotTracker, warnings_of
from agentrepl.agent.conversation import Conversation
from agentrepl.agent.hooks.calls import CallHooks
from agentrepl.core.approval import Answer, Approver, Request
from agentrepl.core.calls import Permit, Result, ToolError
from agentrepl.core.decision import Decision, Mode, Verdict
from agentrepl.core.effects import Effects
from agentrepl.core.events import CallConfirming, CallRevised, Level, Noticed
from agentrepl.core.frozen import frozen
from agentrepl.core.rules import BadRule, RulesNotSaved
from agentrepl.policy.audit import AuditEntry, AuditOutcome, DecidedBy
from agentrepl.policy.disk_checks import run_checks
from agentrepl.policy.policy import Policy
from agentrepl.policy.tool_limits import is_within
from agentrepl.tools.protocol import Context
from agentrepl.undo.snapshotter import Exposure


@frozen
class Admitted:
    """Says that the action may run, and on what terms."""

    permit: Permit
    effects: Effects
    decision: Decision
    is_approved: bool = False  # by the user's own answer


@frozen
class Rejected:
    """Says that the action may not run. It has a `refusal` if the user was asked."""

    result: Result
    refusal: Answer | None = None


class Gate:
    """Decides whether one action may run, asks the user if needed, and audits the outcome.

    Make one per action: a call, effects `found` while it runs, or a rerun outside the sandbox.
    """

    def __init__(
        self,
        conversation: Conversation,
        proposal: Proposal,
        policy: LivePolicy,
        auditor: Auditor,
        approver: Approver | None,
        tracker: SnapshotTracker,
        *,
        found: Effects | None = None,
        sandbox_stop: str = "",
        hooks: CallHooks | None = None,
        edits: EditBatch | None = None,
        previews: PreviewService | None = None,
    ) -> None:
        self.preview: CommandPreview | None = None  # that the last question offered
        self._edits = edits
        self._previews = previews
        self.hooks = hooks
        self.proposal = proposal
        self.has_asked = False
        self._conversation = conversation
        self._policy = policy
        self._auditor = auditor
        self._approver = approver
        self._tracker = tracker
        self._found = found
        self._sandbox_stop = sandbox_stop
        self._exposures: Sequence[Exposure] = ()  # a cause to ask, whatever the policy says
        self._shown: frozenset[Exposure] = frozenset()  # in the last question
        self._accepted: set[Exposure] = set()
        self._is_off_limits = False  # of a subagent's tool, as last judged

    def further(self, *, found: Effects | None = None, sandbox_stop: str = "") -> "Gate":
        """Return a gate, with no hooks, for a further action of the same call.

        That is either effects `found` as it runs, or a rerun after a `sandbox_stop`.
        """
        return Gate(
            self._conversation,
            self.proposal,
            self._policy,
            self._auditor,
            self._approver,
            self._tracker,
            found=found,
            sandbox_stop=sandbox_stop,
        )

    def must_ask_about(self, exposures: Sequence[Exposure]) -> bool:
        """Say whether the call must be admitted again, because undo could not restore these."""
        if self._policy.current.mode is Mode.BYPASS:
            exposures = ()
        elif self._approver is None:  # or one large file would block every command
            exposures = [each for each in exposures if each.is_named]
        self._exposures = exposures if set(exposures) - self._accepted else ()
        return bool(self._exposures)

    async def admit(self, context: Context) -> Admitted | Rejected:
        """Judge the action, and again after every wait, until it is admitted or rejected.

        Raises `ToolError` for a call that could not run anyway.
        """
        approver = self._approver
        early = self._edits.answers.pop(self.proposal.call.id, None) if self._edits else None
        if early and not early.answer.allowed:
            return await self._refuse(await self._judge(), early.answer)
        while True:
            judged = await self._judge_and_record()
            if judged.decision.verdict is not Verdict.DENY and self._is_unvetted():
                if rejected := await self._vet(judged):
                    return rejected
                continue  # anything may have changed while the hooks ran
            if not judged.asks:
                return self._decide(judged)
            if approver is None:
                await self._record(judged, DecidedBy.NOBODY, AuditOutcome.BLOCKED)
                decision = judged.decision
                return Rejected(results.needs_approval(decision.reason, decision.proposals))
            request = await self._build_request(judged, context)
            if early and early.covers(request):
                answer: Answer | None = early.answer
            else:
                answer = await self._ask_with_later_edits(approver, judged, request, context)
            early = None
            if ending := await self._apply_answer(judged, answer):
                return ending

    def _is_unvetted(self) -> bool:
        return self.hooks is not None and self.hooks.must_vet(self.proposal)

    async def _vet(self, judged: Judgement) -> Rejected | None:
        """Run the `before` hooks, and return the rejection if one blocks the call."""
        result = (
            await self.hooks.run_before_hooks(self.proposal, judged.effects) if self.hooks else None
        )
        if not isinstance(result, Result):
            self.proposal = result or self.proposal  # if a hook changed it, it is unvetted again
            return None
        await self._record(judged.with_reason(result.error), DecidedBy.HOOK, AuditOutcome.BLOCKED)
        return Rejected(await self.proposal.save_user_version(result))

    async def _judge(self, policy: Policy | None = None) -> Judgement:
        policy = policy or await self._policy.settled()
        return await self._auditor.in_order(self._judge_now, policy)

    async def _judge_and_record(self) -> Judgement:
        """Judge the action, and record a decision that waits for neither a hook nor the user."""
        policy, is_unvetted = await self._policy.settled(), self._is_unvetted()

        def judge_with_entry() -> tuple[Judgement, AuditEntry | None]:
            judged = self._judge_now(policy)
            if judged.decision.verdict is Verdict.DENY:
                return judged, self._entry(judged, judged.by, AuditOutcome.BLOCKED)
            is_open = judged.asks or is_unvetted
            return judged, None if is_open else self._entry(judged, judged.by, AuditOutcome.ALLOWED)

        return await self._auditor.decide(judge_with_entry)

    def _judge_now(self, policy: Policy) -> Judgement:
        # Paths are resolved afresh each time: anything may have moved during a wait.
        effects = self._found or self.proposal.tool.effects(policy.workspace)
        state = self._conversation.state
        job = state.jobs.get(effects.input_to)
        cwd = Path(os.path.realpath(job.cwd if job else state.cwd))
        question = self.hooks.question if self.hooks else ""
        if self._exposures and policy.mode is not Mode.BYPASS:
            question = question or warnings_of(self._exposures)[0]
        is_outside = bool(self._sandbox_stop) or (effects.leaves_sandbox and policy.confines)
        is_unconfined = effects.input_to and not (job and job.is_sandboxed)
        judged = judge(
            self.proposal.call,
            evolve(policy, has_sandbox=False) if is_unconfined else policy,
            effects,
            cwd,
            is_outside_sandbox=is_outside,
            question=question,
            exported=state.environment.changes,
            preset=state.environment.given,
        )
        limits = self._conversation.subagent.limits_of(self.proposal.call.name)
        self._is_off_limits = bool(limits) and not (
            effects.connects or is_within(limits, effects, policy.workspace, cwd)
        )
        if self._is_off_limits or self._oversteps(judged.decision):
            decision = evolve(judged.decision, verdict=Verdict.DENY, rule="", proposals=())
            judged = evolve(judged, decision=decision, by=DecidedBy.POLICY)
        return evolve(judged, policy=policy)

    def _oversteps(self, decision: Decision) -> bool:
        """Say whether a subagent that may only read would do more, which no mode or rule allows."""
        return self._conversation.subagent.is_read_only and not decision.is_read_only

    def _decide(self, judged: Judgement) -> Admitted | Rejected:
        decision = judged.decision
        cause = {
            DecidedBy.RULE: f"rule {decision.rule}",
            DecidedBy.MODE: f"{judged.policy.mode} mode",
        }.get(judged.by, decision.reason)
        if decision.verdict is not Verdict.DENY:
            return self._admitted(judged, cause)
        if self._is_off_limits:
            limits = self._conversation.subagent.limits_of(self.proposal.call.name)
            return Rejected(results.denied_by_limits(", ".join(each.text for each in limits)))
        if self._oversteps(decision):
            return Rejected(results.denied_as_read_only(decision.reason))
        is_plan = judged.by is DecidedBy.MODE and judged.policy.mode is Mode.PLAN
        return Rejected(
            results.denied_by_plan_mode(decision.reason) if is_plan else results.denied(cause)
        )

    async def _allow(self, judged: Judgement, why: str) -> Admitted:
        """Admit the action on the user's word."""
        self._accepted |= self._shown
        self._tracker.accept(self._shown)
        await self._record(judged, DecidedBy.USER, AuditOutcome.ALLOWED)
        return evolve(self._admitted(judged, why), is_approved=not self._exposures)

    def _admitted(self, judged: Judgement, why: str) -> Admitted:
        is_marked = judged.decision.verdict is Verdict.NOTIFY
        permit = Permit(why, is_marked, judged.decision.is_sandboxed, bool(self.proposal.revision))
        return Admitted(permit, judged.effects, judged.decision)

    async def _build_request(self, judged: Judgement, context: Context) -> Request:
        workspace, effects = judged.policy.workspace, judged.effects
        is_own = self._found is None and not self._sandbox_stop
        if is_own:
            self.proposal = await self.proposal.with_draft(context)
        is_elsewhere = effects.runs is not None and judged.cwd != workspace.root
        undo_warnings = await self._tracker.foresee(judged.decision, effects, self._exposures)
        self._shown = undo_warnings.exposures
        origins = await self._tracker.origins(judged.decision, effects)
        checks = await self._auditor.in_order(
            run_checks, judged.decision, effects, workspace, origins
        )
        is_usual = is_own and not (self._exposures or (self.hooks and self.hooks.question))
        mentions_auto = is_usual and await self._policy.should_mention_auto(effects, judged.cwd)
        if self._previews and is_own:
            self.preview = await self._previews.offer(judged, self._conversation.state.environment)
        return Request(
            self.proposal.call,
            effects,
            judged.decision,
            self.proposal.changes if is_own else (),
            workspace.display(judged.cwd) if is_elsewhere else "",
            checks=undo_warnings.checks + checks,
            editable=self.proposal.editable(effects) if is_own else None,
            sandbox_stop=self._sandbox_stop,
            leaves_sandbox=judged.leaves_sandbox,
            mentions_auto=mentions_auto,
            task=self._conversation.task,
            previewer=self.preview,
        )

    async def _ask_with_later_edits(
        self, approver: Approver, judged: Judgement, request: Request, context: Context
    ) -> Answer | None:
        """Ask about the action, and about the edits that follow it if it is an edit itself."""
        if self._edits is None:
            return await self._ask(approver, judged, request)

        def gate_for(proposal: Proposal) -> Gate:
            gate = self.further()
            gate.proposal = proposal
            return gate

        async def decide(proposal: Proposal) -> Decision:
            return (await gate_for(proposal)._judge()).decision

        async def request_for(proposal: Proposal) -> Request:
            gate = gate_for(proposal)
            return await gate._build_request(await gate._judge(), context)

        later = await self._edits.later_requests(
            self.proposal, judged.decision, context, decide, request_for
        )
        if answer := await self._ask(approver, judged, evolve(request, later=later)):
            self._edits.keep(later, answer.later)
        return answer

    async def _ask(self, approver: Approver, judged: Judgement, request: Request) -> Answer | None:
        """Ask the user. Return None if a new rule or mode has settled the question."""

        async def confirm() -> Answer:
            self.has_asked = True
            if not request.effects.connects:  # then it runs on, and may be a job by now
                self._conversation.emit(CallConfirming(request.call.id))
            return await approver.confirm(request)

        question = asyncio.create_task(confirm())
        try:
            return await self._wait_for_answer(question, judged)
        except asyncio.CancelledError:
            question.cancel()
            await self._record(judged, DecidedBy.NOBODY, AuditOutcome.WITHDRAWN)
            raise
        finally:
            if question.cancel():
                await asyncio.wait([question])

    async def _wait_for_answer(
        self, question: "asyncio.Task[Answer]", judged: Judgement
    ) -> Answer | None:
        while True:
            if judged.policy is not self._policy.current:
                judged = await self._judge()
            elif question.done():
                is_overruled = question.result().allowed and judged.decision.verdict is Verdict.DENY
                return None if is_overruled else question.result()
            elif not judged.asks:
                return None
            else:
                await self._policy.wait_for_change(unless=question)

    async def _apply_answer(
        self, judged: Judgement, answer: Answer | None
    ) -> Admitted | Rejected | None:
        """Act on the user's answer. Return None if the call must be judged again."""
        edited = answer.edited if answer else None
        if answer and edited is None and (not answer.allowed or answer.hunks == frozenset()):
            return await self._refuse(judged, answer)
        if answer and edited is None and answer.rules:
            await self._grant(answer)
        is_new_command = edited is not None and self.proposal.draft is None
        if not is_new_command and (await self._judge(judged.policy)).places != judged.places:
            await self._record(
                judged.with_reason(results.MOVED.error), DecidedBy.POLICY, AuditOutcome.BLOCKED
            )
            return Rejected(await self.proposal.save_user_version(results.MOVED, edited))
        if edited is not None:
            return await self._edit(judged, edited)
        return await self._accept(judged, answer) if answer else None

    async def _refuse(self, judged: Judgement, answer: Answer) -> Rejected:
        if answer.timed_out:
            await self._record(judged, DecidedBy.TIMEOUT, AuditOutcome.REFUSED)
            return Rejected(results.UNANSWERED, answer)
        await self._record(judged, DecidedBy.USER, AuditOutcome.REFUSED)
        if answer.is_skipped:
            return Rejected(results.LEFT_OUT, answer)
        reason = answer.reason.strip()
        return Rejected(results.refused_because(reason) if reason else results.REFUSED, answer)

    async def _edit(self, judged: Judgement, text: str) -> Rejected | None:
        await self._record(judged, DecidedBy.USER, AuditOutcome.EDITED)
        before, self._exposures = self.proposal.call, ()
        try:
            self.proposal = await asyncio.to_thread(self.proposal.with_edit, text)
        except ToolError as error:
            return Rejected(await self.proposal.save_user_version(error.result, text))
        if self.proposal.call != before:
            self._conversation.emit(CallRevised(before.id, self.proposal.call.arguments))
        return None

    async def _accept(self, judged: Judgement, answer: Answer) -> Admitted | Rejected:
        why = "you allowed it outside the sandbox" if judged.leaves_sandbox else "you allowed it"
        if answer.hunks is not None and self.proposal.changes:
            total = len(self.proposal.changes[0].hunks)
            if len(chosen := answer.hunks.intersection(range(total))) < total:
                await self._record(judged, DecidedBy.USER, AuditOutcome.EDITED)
                self.proposal = await asyncio.to_thread(self.proposal.with_hunks, chosen)
                why = f"you allowed {len(chosen)} of {total} hunks"
        if self._is_unvetted() and (rejected := await self._vet(judged)):
            return rejected
        return await self._allow(judged, why)

    async def _grant(self, answer: Answer) -> None:
        rules = [rule.strip() for rule in answer.rules]
        try:
            await self._policy.grant(rules, saves=answer.saves_rules)
        except BadRule as error:
            self._conversation.emit(Noticed(f"No rule was added. {error}", Level.WARNING))
        except RulesNotSaved as error:
            notice = f"Allowed for this conversation, but not saved: {', '.join(rules)}. {error}"
            self._conversation.emit(Noticed(notice, Level.WARNING))

    async def _record(self, judged: Judgement, by: DecidedBy, outcome: AuditOutcome) -> None:
        await self._auditor.record(self._entry(judged, by, outcome))

    def _entry(self, judged: Judgement, by: DecidedBy, outcome: AuditOutcome) -> AuditEntry:
        return self._auditor.entry(judged, self.proposal.call, by, outcome)


class UserGate(Gate):
    """Admits whatever the user runs themselves."""

    def must_ask_about(self, exposures: Sequence[Exposure]) -> bool:
        return False

    async def admit(self, context: Context) -> Admitted:
        """Admit the call. It is still judged, for the audit log and to learn what it may change."""
        judged = await self._judge()
        decision = evolve(judged.decision, verdict=Verdict.ALLOW, rule="", is_sandboxed=False)
        return await self._allow(evolve(judged, decision=decision), "you ran it")
