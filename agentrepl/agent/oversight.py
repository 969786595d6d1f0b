"""What every call of a conversation is judged by, and where the decisions are written."""

import asyncio
import os
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from attrs import evolve

from agentrepl.events import Level, Noticed
from agentrepl.policy.audit import AuditEntry, AuditLog
from agentrepl.policy.decision import Mode
from agentrepl.policy.judge import Policy
from agentrepl.policy.permissions import Permissions
from agentrepl.policy.sandbox import Sandbox

_P = ParamSpec("_P")
_T = TypeVar("_T")


class Oversight:
    """`policy` is the one in force: a new rule or mode replaces it."""

    def __init__(
        self,
        policy: Policy,
        permissions: Permissions,
        audit: AuditLog | None,
        confirm_timeout_seconds: float,
        conversation_id: str | None,
        tell: Callable[[Noticed], None],
    ) -> None:
        self.policy = evolve(policy, rules=permissions.rules)
        self.permissions = permissions
        self.sandbox = Sandbox(policy.workspace)
        self.confirm_timeout_seconds = confirm_timeout_seconds
        self.conversation_id = conversation_id or os.urandom(6).hex()
        self._audit = audit
        self._tell = tell
        self._warned_of: set[str] = set()
        self._probe: asyncio.Task[None] | None = None
        self._sandbox_problem = ""
        self._watchers: set[asyncio.Future[None]] = set()
        self._order = asyncio.Lock()
        permissions.on_change = lambda: self._adopt(evolve(self.policy, rules=permissions.rules))

    def set_mode(self, mode: Mode) -> None:
        self._adopt(evolve(self.policy, mode=mode))
        self.check_sandbox()

    def check_sandbox(self) -> None:
        """In the mode that needs one, find out whether it works, and say once if it does not."""
        if self.policy.mode is not Mode.AUTO:
            return
        if self._probe is None:
            self._probe = asyncio.create_task(self._try_sandbox())
        elif problem := self._sandbox_problem.rstrip("."):
            self._warn("sandbox", f"There is no sandbox, so auto asks about commands: {problem}.")

    async def settled_policy(self) -> Policy:
        """The policy in force, once it knows whether it has a sandbox."""
        self.check_sandbox()
        if self._probe and self.policy.mode is Mode.AUTO:
            await asyncio.shield(self._probe)
        return self.policy

    async def wait_for_change(self, *, unless: "asyncio.Future[Any]") -> None:
        """Until the policy is replaced, or `unless` is done."""
        change: asyncio.Future[None] = asyncio.Future()
        self._watchers.add(change)
        try:
            await asyncio.wait([change, unless], return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._watchers.discard(change)

    async def in_order(self, work: Callable[_P, _T], *a: _P.args, **k: _P.kwargs) -> _T:
        """Off the event loop, one at a time, so that parallel calls ask in their own order."""
        async with self._order:
            return await asyncio.to_thread(work, *a, **k)

    async def record(self, entry: AuditEntry) -> None:
        if self._audit is not None:
            await self.decide(lambda: (None, entry))

    async def decide(self, work: Callable[[], tuple[_T, AuditEntry | None]]) -> _T:
        """`in_order`, and the entry that `work` gives is recorded on the same trip to a thread."""

        def run() -> tuple[_T, str]:
            result, entry = work()
            if self._audit and entry:
                try:
                    self._audit.record(entry)
                except OSError as error:
                    return result, f"{self._audit.path} cannot be written: {error.strerror}."
            return result, ""

        result, problem = await self.in_order(run)
        if problem:
            self._warn("audit", f"Decisions are missing from the audit log. {problem}")
        return result

    async def trail(self, limit: int) -> list[AuditEntry]:
        if self._audit is None:
            return []
        audit, conversation = self._audit, self.conversation_id
        entries = await asyncio.to_thread(audit.recent, limit, conversation=conversation)
        if audit.has_met_newer:
            self._warn("newer", "Decisions that a newer agentrepl recorded are not shown.")
        return entries

    async def aclose(self) -> None:
        if self._probe:
            await self._probe
            await asyncio.to_thread(self.sandbox.close)

    async def _try_sandbox(self) -> None:
        self._sandbox_problem = await asyncio.to_thread(self.sandbox.problem)
        self._adopt(evolve(self.policy, has_sandbox=not self._sandbox_problem))
        self.check_sandbox()

    def _adopt(self, policy: Policy) -> None:
        self.policy = policy
        while self._watchers:
            self._watchers.pop().set_result(None)

    def _warn(self, topic: str, text: str) -> None:
        if topic not in self._warned_of:
            self._warned_of.add(topic)
            self._tell(Noticed(text, Level.WARNING))
