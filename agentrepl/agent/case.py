"""A call as one policy saw it at one moment."""

import time
from pathlib import Path
from typing import Self

from attrs import evolve

from agentrepl.calls import Call
from agentrepl.policy.audit import AuditEntry, DecidedBy, Outcome
from agentrepl.policy.decision import Decision, Mode, Verdict
from agentrepl.policy.judge import Policy
from agentrepl.records import frozen
from agentrepl.tools.protocol import Effects


@frozen
class Case:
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
) -> Case:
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
    return Case(policy, effects, cwd, decision, by)


def _fate(decision: Decision) -> Verdict:
    """Whether it runs, asks or is denied."""
    verdict = decision.verdict
    return {Verdict.NOTIFY: Verdict.ALLOW, Verdict.ASK_TWICE: Verdict.ASK}.get(verdict, verdict)
