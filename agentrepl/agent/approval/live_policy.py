"""Holds the policy in force, which a new rule, a new mode or the sandbox's trial replaces."""

import asyncio
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from attrs import evolve

from agentrepl.agent.event_stream import WarnOnce
from agentrepl.core.decision import Mode
from agentrepl.core.effects import Effects
from agentrepl.core.fs.workspace import Workspace
from agentrepl.policy.permissions import SessionPermissions
from agentrepl.policy.policy import Policy
from agentrepl.policy.sandbox.bubblewrap import Sandbox, sandbox_works


class LivePolicy:
    """Keeps the `current` policy, and wakes the questions that are waiting when it changes."""

    def __init__(
        self,
        mode: Mode,
        workspace: Workspace,
        permissions: SessionPermissions,
        sandbox: Sandbox,
        warn: WarnOnce,
    ) -> None:
        self.current = Policy(
            mode, workspace, lambda _: False, permissions.rules, is_temporary=sandbox.is_temporary
        )
        self._permissions = permissions
        self._sandbox = sandbox
        self._warn = warn
        self._probe: asyncio.Task[None] | None = None
        self._sandbox_problem = ""
        self._has_mentioned_auto = False
        self._watchers: set[asyncio.Future[None]] = set()
        permissions.on_change = lambda: self._adopt(evolve(self.current, rules=permissions.rules))

    def let_read(self, is_ours: Callable[[Path], bool]) -> None:
        """Let saved outputs and a skill's files be read unasked, wherever they lie."""
        self._adopt(evolve(self.current, is_our_file=is_ours))

    def forbids_reading(self, path: Path) -> bool:
        return self.current.forbids_reading(path)

    def set_mode(self, mode: Mode) -> None:
        self._adopt(evolve(self.current, mode=mode))
        self.check_sandbox()

    async def grant(self, rules: Sequence[str], *, saves: bool) -> None:
        """Add allow rules, and perhaps save them. Raises `BadRule` or `RulesNotSaved`."""
        self._permissions.grant(rules)
        if saves:
            await self._permissions.save(rules)

    def rule_out_sandbox(self, cause: str) -> None:
        """Go without a sandbox, even where one would work. Call it before any decision."""
        self._sandbox_problem = cause

    def check_sandbox(self) -> None:
        """In the mode that needs one, find out whether it works, and say once if it does not."""
        if self.current.mode is not Mode.AUTO:
            return
        if self._probe is None:
            self._probe = asyncio.create_task(self._try_sandbox())
        elif problem := self._sandbox_problem.rstrip("."):
            self._warn("sandbox", f"There is no sandbox, so auto asks about commands: {problem}.")

    async def settled(self) -> Policy:
        """Return the policy in force, once it knows whether it has a sandbox."""
        self.check_sandbox()
        if self._probe and self.current.mode is Mode.AUTO:
            await asyncio.shield(self._probe)
        return self.current

    async def should_mention_auto(self, effects: Effects, cwd: Path) -> bool:
        """Say yes once at most: for the first command that `auto` would have run unasked.

        A user who has been in that mode knows of it.
        """
        is_known = self._has_mentioned_auto or self._probe is not None
        if (
            is_known
            or self._sandbox_problem
            or effects.runs is None
            or effects.input_to
            or effects.leaves_sandbox
        ):
            return False
        in_auto = evolve(self.current, mode=Mode.AUTO, has_sandbox=True)
        decision = await asyncio.to_thread(in_auto.judge, effects, tool="bash", cwd=cwd)
        if not decision.verdict.runs_unasked:
            return False
        self._has_mentioned_auto = True
        return await asyncio.to_thread(sandbox_works)

    async def wait_for_change(self, *, unless: "asyncio.Future[Any]") -> None:
        """Wait until the policy is replaced, or `unless` is done."""
        change: asyncio.Future[None] = asyncio.Future()
        self._watchers.add(change)
        try:
            await asyncio.wait([change, unless], return_when=asyncio.FIRST_COMPLETED)
        finally:
            self._watchers.discard(change)

    async def aclose(self) -> None:
        if self._probe:
            await self._probe
            await asyncio.to_thread(self._sandbox.close)

    async def _try_sandbox(self) -> None:
        if not self._sandbox_problem:
            self._sandbox_problem = await asyncio.to_thread(self._sandbox.problem)
        self._adopt(evolve(self.current, has_sandbox=not self._sandbox_problem))
        self.check_sandbox()

    def _adopt(self, policy: Policy) -> None:
        self.current = policy
        while self._watchers:
            self._watchers.pop().set_result(None)
