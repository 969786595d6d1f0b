"""Judges one action under the policy, and records the decision in the audit log."""

import asyncio
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import ParamSpec, Self, TypeVar

from attrs import evolve

from agentrepl.agent.event_stream import WarnOnce
from agentrepl.core.calls import Call
from agentrepl.core.decision import Decision, Mode, Verdict
from agentrepl.core.effects import Effects
from agentrepl.core.frozen import frozen
from agentrepl.policy.audit import AuditEntry, AuditLog, AuditOutcome, DecidedBy
from agentrepl.policy.policy import NO_SANDBOX, Policy

_P = ParamSpec("_P")
_T = TypeVar("_T")


@frozen
class Judgement:
    """Holds a decision, with what it was made from and what settled it."""

    policy: Policy
    effects: Effects
    cwd: Path
    decision: Decision
    by: DecidedBy
    leaves_sandbox: bool = False

    @property
    def asks(self) -> bool:
        return _broad_verdict(self.decision) is Verdict.ASK

    @property
    def places(self) -> object:
        """Return a value that differs between two judgements if a path now leads elsewhere."""
        touched = [(part.reads, part.writes, part.deletes) for part in self.decision.findings]
        return self.effects, self.effects.runs and self.cwd, touched

    def with_reason(self, reason: str) -> Self:
        return evolve(self, decision=evolve(self.decision, reason=reason))


def judge(
    call: Call,
    policy: Policy,
    effects: Effects,
    cwd: Path,
    *,
    is_outside_sandbox: bool,
    question: str,
    exported: Mapping[str, str | None],
    preset: Mapping[str, str],
) -> Judgement:
    """Judge a call. Leaving the sandbox, or a `question`, makes it ask where it would have run.

    A command that the sandbox is sure to stop is judged as leaving it, so that one yes is enough.
    """

    def under(policy: Policy) -> Decision:
        return policy.judge(effects, tool=call.name, cwd=cwd, exported=exported, preset=preset)

    if not is_outside_sandbox:
        decision = under(policy)
        is_open = _broad_verdict(decision) is Verdict.ASK and not effects.input_to
        is_outside_sandbox = is_open and policy.would_stop(decision)
    if is_outside_sandbox:
        decision = under(evolve(policy, has_sandbox=False))
        asks = decision.verdict.runs_unasked and policy.mode is not Mode.BYPASS
        verdict = Verdict.ASK if asks else decision.verdict
        reason = decision.reason.removesuffix(NO_SANDBOX)
        decision = evolve(decision, verdict=verdict, reason=reason, proposals=())
    if question and decision.verdict is not Verdict.DENY:
        verdict = Verdict.ASK if decision.verdict.runs_unasked else decision.verdict
        decision = evolve(decision, verdict=verdict, reason=question, proposals=())
    by = DecidedBy.RULE if decision.rule else DecidedBy.POLICY
    usual = decision if policy.mode is Mode.ASK else under(policy.in_ask_mode)
    if _broad_verdict(usual) is not _broad_verdict(decision):
        by = DecidedBy.MODE
    return Judgement(policy, effects, cwd, decision, by, is_outside_sandbox)


def _broad_verdict(decision: Decision) -> Verdict:
    """Reduce a verdict to whether the call runs, asks or is denied."""
    verdict = decision.verdict
    return {Verdict.NOTIFY: Verdict.ALLOW, Verdict.ASK_TWICE: Verdict.ASK}.get(verdict, verdict)


class Auditor:
    """Puts one conversation's decisions in order, and writes them to the audit log."""

    def __init__(self, log: AuditLog | None, conversation_id: str, warn: WarnOnce) -> None:
        self._log = log
        self._conversation_id = conversation_id
        self._warn = warn
        self._order = asyncio.Lock()

    async def in_order(self, work: Callable[_P, _T], *a: _P.args, **k: _P.kwargs) -> _T:
        """Run work in a thread, one at a time, so that parallel calls ask in their own order."""
        async with self._order:
            return await asyncio.to_thread(work, *a, **k)

    def entry(
        self, judgement: Judgement, call: Call, by: DecidedBy, outcome: AuditOutcome
    ) -> AuditEntry:
        decision = judgement.decision
        return AuditEntry(
            time=time.time(),
            conversation=self._conversation_id,
            workspace=str(judgement.policy.workspace.root),
            call_id=call.id,
            tool=call.name,
            arguments=call.arguments,
            verdict=decision.verdict,
            risk=decision.risk,
            reason=decision.reason,
            rule=decision.rule,
            mode=judgement.policy.mode,
            decided_by=by,
            outcome=outcome,
            sandboxed=decision.is_sandboxed,
        )

    async def record(self, entry: AuditEntry) -> None:
        if self._log is not None:
            await self.decide(lambda: (None, entry))

    async def decide(self, work: Callable[[], tuple[_T, AuditEntry | None]]) -> _T:
        """Run work `in_order`, and record the entry that it gives on the same trip to a thread."""

        def run() -> tuple[_T, str]:
            result, entry = work()
            if self._log and entry:
                try:
                    self._log.record(entry)
                except OSError as error:
                    return result, f"{self._log.path} cannot be written: {error.strerror}."
            return result, ""

        result, problem = await self.in_order(run)
        if problem:
            self._warn("audit", f"Decisions are missing from the audit log. {problem}")
        return result

    async def recent(self, limit: int) -> list[AuditEntry]:
        """Return the conversation's last decisions, oldest first. Raises `OSError`."""
        if self._log is None:
            return []
        log, conversation = self._log, self._conversation_id
        entries = await asyncio.to_thread(log.recent, limit, conversation=conversation)
        if log.has_met_newer:
            self._warn("newer", "Decisions that a newer agentrepl recorded are not shown.")
        return entries
