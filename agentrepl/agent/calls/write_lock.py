"""Keeps calls that write and the user's undo from working on the same files at the same time."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path

from attrs import define, evolve

from agentrepl.core.approval import Answer, Approver, Request
from agentrepl.core.effects import Effects, FileImpact
from agentrepl.core.frozen import frozen

_SILENT_SECONDS = 0.2  # a shorter wait is not worth a word on the row
_COMMAND_CHARACTERS = 200


@define
class _Holder:
    label: str  # what another call is said to wait for
    edits: tuple[Path, ...]  # all that it writes, if it is a file tool
    on_wait: Callable[[str], None]
    names: tuple[Path, ...] | None = None  # the places that its command names, once that runs

    def admits(self, other: "_Holder") -> bool:
        """Say whether the other is an edit that this running command has nothing to do with."""
        if self.names is None or not other.edits:
            return False
        return not any(path.is_relative_to(place) for path in other.edits for place in self.names)


class WorkspaceWriteLock:
    """Lets one call write at a time, whichever subagent's. An undo waits for it, and goes next.

    A running command lets edits pass that are to files which it does not name.
    """

    def __init__(self) -> None:
        self._calls: dict[str, _Holder] = {}
        self._undos = 0
        self._one_undo = asyncio.Lock()
        self._changed = asyncio.Event()

    @contextlib.asynccontextmanager
    async def for_call(
        self,
        call_id: str,
        effects: Effects | None = None,
        on_wait: Callable[[str], None] = lambda _: None,
    ) -> AsyncIterator[None]:
        """Hold the lock. `on_wait` is told what a long wait is for, and "" once it is over."""
        effects = effects or Effects()
        is_edit = effects.runs is None and effects.server is None
        await self._enter(call_id, _Holder(_label(effects), effects.writes * is_edit, on_wait))
        try:
            yield
        finally:
            self._leave(call_id)

    def command_started(self, call_id: str, impact: FileImpact) -> None:
        """Let unrelated edits pass a call from now on, as its snapshot has been taken."""
        if holder := self._calls.get(call_id):
            holder.names = (*impact.writes, *impact.deletes, *impact.mentions, *impact.sweeps)
            self._changed.set()

    @contextlib.asynccontextmanager
    async def paused(self, call_id: str) -> AsyncIterator[None]:
        """Release a call's hold for a time in which it writes nothing, and then take it again."""
        holder = self._calls.get(call_id)
        self._leave(call_id)
        try:
            yield
        finally:
            if holder:
                await self._enter(call_id, evolve(holder, names=None))

    @contextlib.asynccontextmanager
    async def for_undo(self) -> AsyncIterator[None]:
        self._undos += 1
        try:
            async with self._one_undo:
                while self._calls:
                    await self._next_change()
                yield
        finally:
            self._undos -= 1
            self._changed.set()

    async def _enter(self, call_id: str, holder: _Holder) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_SILENT_SECONDS):
                while self._obstacle(holder):
                    await self._next_change()
        said = ""
        while obstacle := self._obstacle(holder):
            if obstacle != said:
                holder.on_wait(said := obstacle)
            await self._next_change()
        self._calls[call_id] = holder
        if said:
            holder.on_wait("")

    def _obstacle(self, holder: _Holder) -> str:
        labels = (each.label for each in self._calls.values() if not each.admits(holder))
        return next(labels, "your undo" * bool(self._undos))

    def _leave(self, call_id: str) -> None:
        self._calls.pop(call_id, None)
        self._changed.set()

    async def _next_change(self) -> None:
        self._changed.clear()
        await self._changed.wait()


def _label(effects: Effects) -> str:
    if effects.runs:
        return " ".join(["$", *effects.runs[:_COMMAND_CHARACTERS].split()])
    if effects.server:
        return f"a call to {effects.server}"
    return f"an edit of {effects.writes[0].name}" if effects.writes else "another call"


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
