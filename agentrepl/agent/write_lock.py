"""Keeps calls that write and the user's undo from working on the files at the same time."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Sequence

from attrs import evolve

from agentrepl.core.approval import Answer, Approver, Request
from agentrepl.core.frozen import frozen


class WorkspaceWriteLock:
    """Lets one call write at a time, whichever subagent's. An undo waits for it, and goes next."""

    def __init__(self) -> None:
        self._calls: set[str] = set()
        self._undos = 0
        self._one_undo = asyncio.Lock()
        self._changed = asyncio.Event()

    @contextlib.asynccontextmanager
    async def for_call(self, call_id: str) -> AsyncIterator[None]:
        await self._enter(call_id)
        try:
            yield
        finally:
            self._leave(call_id)

    @contextlib.asynccontextmanager
    async def paused(self, call_id: str) -> AsyncIterator[None]:
        """Release a call's hold for a time in which it writes nothing, and then take it again."""
        was_writing = call_id in self._calls
        self._leave(call_id)
        try:
            yield
        finally:
            if was_writing:
                await self._enter(call_id)

    @contextlib.asynccontextmanager
    async def for_undo(self) -> AsyncIterator[None]:
        self._undos += 1
        try:
            async with self._one_undo:
                await self._until(lambda: not self._calls)
                yield
        finally:
            self._undos -= 1
            self._changed.set()

    async def _enter(self, call_id: str) -> None:
        await self._until(lambda: not self._undos and not self._calls)
        self._calls.add(call_id)

    def _leave(self, call_id: str) -> None:
        self._calls.discard(call_id)
        self._changed.set()

    async def _until(self, holds: Callable[[], bool]) -> None:
        while not holds():
            self._changed.clear()
            await self._changed.wait()


@frozen
class PausingApprover:
    """Asks the user with the configured timeout, and lets their undo run while a call waits."""

    _approver: Approver
    _write_lock: WorkspaceWriteLock
    _timeout_seconds: float

    async def confirm(self, request: Request) -> Answer:
        is_running = bool(request.effects.connects)  # so it may go on writing
        async with self._write_lock.paused("" if is_running else request.call.id):
            return await self._approver.confirm(
                evolve(request, timeout_seconds=self._timeout_seconds)
            )

    async def choose(self, question: str, choices: Sequence[str]) -> str | None:
        return await self._approver.choose(question, choices)
