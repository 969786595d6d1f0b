"""Keeps secrets out of one call's output, and the markers that stand for them out of files."""

import asyncio
from functools import partial

from agentrepl.agent.approval.live_policy import LivePolicy
from agentrepl.agent.approval.proposal import Proposal
from agentrepl.core.calls import Result
from agentrepl.core.decision import Decision
from agentrepl.core.effects import Effects
from agentrepl.core.runtime.cancellation import in_thread
from agentrepl.policy.secrets.redactor import Redactor
from agentrepl.policy.secrets.registry import SecretRegistry
from agentrepl.tools.state import ToolState


class CallSecrets:
    """Masks the secrets that are known so far, and after `find` those that the call may show."""

    def __init__(self, registry: SecretRegistry, policy: LivePolicy, state: ToolState) -> None:
        self._registry = registry
        self._policy = policy
        self._state = state
        self._redactor = registry.known()
        self._is_for_files = False

    async def restore(self, proposal: Proposal, effects: Effects) -> Proposal:
        """Put back the values of the markers in an edit. Raises `ToolError`."""
        self._is_for_files = bool(effects.reads or effects.writes)
        return await proposal.with_secrets_restored(effects, self._registry.masked)

    async def find(
        self, effects: Effects, decision: Decision, *, is_approved: bool
    ) -> Redactor | None:
        """Return a redactor for the call's output, or None if it neither opens nor runs a thing."""
        if not self._is_for_files and effects.runs is None:
            return None
        work = partial(
            self._registry.redactor,
            self._policy.current,
            effects,
            decision,
            self._state.cwd,
            is_approved=is_approved,
            exported=self._state.environment.variables,
        )
        self._redactor = await in_thread(work)
        return self._redactor

    async def find_for_failure(self, effects: Effects) -> None:
        """Prepare to mask a file that is quoted by an edit which failed before it was admitted."""
        if self._is_for_files:
            decision = await asyncio.to_thread(self._policy.current.judge, effects)
            await self.find(effects, decision, is_approved=False)

    def masked(self, result: Result) -> Result:
        return self._redactor.masked_result(result, is_from_files=self._is_for_files)
