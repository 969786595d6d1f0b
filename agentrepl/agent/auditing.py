"""Takes decisions in the order of their calls, and writes them to the audit log."""

import asyncio
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from agentrepl.agent.stream import WarnOnce
from agentrepl.policy.audit import AuditEntry, AuditLog

_P = ParamSpec("_P")
_T = TypeVar("_T")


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
