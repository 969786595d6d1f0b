"""The policy in force, which a new rule, a new mode or the sandbox's trial replaces."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from attrs import evolve

from agentrepl.agent.event_stream import WarnOnce
from agentrepl.core.decision import Mode
from agentrepl.core.fs.workspace import Workspace
from agentrepl.policy.audit import AuditEntry, AuditLog
from agentrepl.policy.permissions import Permissions
from agentrepl.policy.policy import Policy
from agentrepl.policy.sandbox import Sandbox
from agentrepl.policy.secrets.registry import SecretRegistry

_P = ParamSpec("_P")
_T = TypeVar("_T")


class LivePolicy:
    def __init__(
        self, mode: Mode, workspace: Workspace, permissions: Permissions, warn: WarnOnce
    ) -> None:
        self.permissions = own = permissions.for_session()
        self.current = Policy(mode, workspace, lambda _: False, own.rules)
        self.sandbox = Sandbox(workspace)
        self.secrets = SecretRegistry()
        self._warn = warn
        self._probe: asyncio.Task[None] | None = None
        self._sandbox_problem = ""
        self._watchers: set[asyncio.Future[None]] = set()
        own.on_change = lambda: self._adopt(evolve(self.current, rules=own.rules))

    def let_read(self, is_ours: Callable[[Path], bool]) -> None:
        """Saved outputs and a skill's files can be read unasked, wherever they lie."""
        self._adopt(evolve(self.current, is_our_file=is_ours))

    def forbids_reading(self, path: Path) -> bool:
        return self.current.forbids_reading(path)

    def set_mode(self, mode: Mode) -> None:
        self._adopt(evolve(self.current, mode=mode))
        self.check_sandbox()

    def check_sandbox(self) -> None:
        """In the mode that needs one, find out whether it works, and say once if it does not."""
        if self.current.mode is not Mode.AUTO:
            return
        if self._probe is None:
            self._probe = asyncio.create_task(self._try_sandbox())
        elif problem := self._sandbox_problem.rstrip("."):
            self._warn("sandbox", f"There is no sandbox, so auto asks about commands: {problem}.")

    async def settled(self) -> Policy:
        """The policy in force, once it knows whether it has a sandbox."""
        self.check_sandbox()
        if self._probe and self.current.mode is Mode.AUTO:
            await asyncio.shield(self._probe)
        return self.current

    async def wait_for_change(self, *, unless: "asyncio.Future[Any]") -> None:
        """Until the policy is replaced, or `unless` is done."""
        change: asyncio.Future[None] = asyncio.Future()
        self._watchers.add(change)
        try:
            await asyncio.wait([change, unless], return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._watchers.discard(change)

    async def aclose(self) -> None:
        if self._probe:
            await self._probe
            await asyncio.to_thread(self.sandbox.close)

    async def _try_sandbox(self) -> None:
        self._sandbox_problem = await asyncio.to_thread(self.sandbox.problem)
        self._adopt(evolve(self.current, has_sandbox=not self._sandbox_problem))
        self.check_sandbox()

    def _adopt(self, policy: Policy) -> None:
        self.current = policy
        while self._watchers:
            self._watchers.pop().set_result(None)


class Auditor:
    def __init__(self, log: AuditLog | None, conversation_id: str, warn: WarnOnce) -> None:
        self._log = log
        self._conversation_id = conversation_id
        self._warn = warn
        self._order = asyncio.Lock()

    async def in_order(self, work: Callable[_P, _T], *a: _P.args, **k: _P.kwargs) -> _T:
        """Off the event loop, one at a time, so that parallel calls ask in their own order."""
        async with self._order:
            return await asyncio.to_thread(work, *a, **k)

    async def record(self, entry: AuditEntry) -> None:
        if self._log is not None:
            await self.decide(lambda: (None, entry))

    async def decide(self, work: Callable[[], tuple[_T, AuditEntry | None]]) -> _T:
        """`in_order`, and the entry that `work` gives is recorded on the same trip to a thread."""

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

    async def trail(self, limit: int) -> list[AuditEntry]:
        if self._log is None:
            return []
        log, conversation = self._log, self._conversation_id
        entries = await asyncio.to_thread(log.recent, limit, conversation=conversation)
        if log.has_met_newer:
            self._warn("newer", "Decisions that a newer agentrepl recorded are not shown.")
        return entries
