"""Takes the snapshots around commands, and knows whose each change between two of them is."""

import asyncio
import contextlib
import logging
import os
import shutil
import tempfile
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from agentrepl.agent.stream import WarnOnce
from agentrepl.calls import FileChange, FileState, Result
from agentrepl.changes.attribution import Account, Write
from agentrepl.changes.comparing import compare
from agentrepl.changes.objects import Objects
from agentrepl.changes.snapshots import Snapshots
from agentrepl.events import CallAmended, CallFinished, Event, FilesRestored
from agentrepl.policy.decision import Check, Decision
from agentrepl.tools.jobs import Job
from agentrepl.tools.protocol import Effects
from agentrepl.tools.state import ToolState
from agentrepl.tools.workspace import Workspace

_log = logging.getLogger(__name__)

PATIENCE_SECONDS = 5.0  # for the snapshot before a command, which then runs without one
_DIALOG_PATIENCE_SECONDS = 0.15
IN_BACKGROUND = "what it changes in the background"
_NOT_READY = "the snapshot was not ready"
_OFF = "snapshots are off"

_T = TypeVar("_T")
Run = Callable[[], Awaitable[Result]]
# Checks of the command as a whole, and why each of some paths is beyond undo.
Foresight = tuple[tuple[Check, ...], dict[Path, str] | None]


class Tracker:
    """With no `objects`, it keeps a store of its own until it is closed."""

    def __init__(
        self,
        state: ToolState,
        workspace: Workspace,
        objects: Objects | None,
        past: Sequence[Event],
        warn: WarnOnce,
    ) -> None:
        self._is_temporary = objects is None
        name = f"agentrepl-snapshots-{os.urandom(8).hex()}"
        self.objects = objects or Objects(Path(tempfile.gettempdir(), name))
        self.workspace = workspace
        self._snapshots = Snapshots(workspace, self.objects, _changes_in(past))
        self._state = state
        self._warn = warn
        self._lane = asyncio.Lock()  # one snapshot at a time
        self._starting: Account | None = None
        self._running: Account | None = None  # calls that write take turns
        self._writes: list[Write] = []
        self._jobs: dict[Job, frozenset[str]] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._overdue: asyncio.Task[None] | None = None
        self._is_warm = False

    def warm_up(self) -> None:
        """Start the first snapshot, which only a command that may write waits for."""
        if not self._is_warm:
            self._is_warm = True
            self.spawn(self._prepare())

    def spawn(self, work: Coroutine[Any, Any, _T]) -> "asyncio.Task[_T]":
        """An interrupt does not reach it, and `aclose` waits for it."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def settle(self) -> None:
        """Wait for an interrupted command's last snapshot, which would count a write as its."""
        while self._running and self._tasks:
            await asyncio.wait(self._tasks, return_when=asyncio.FIRST_COMPLETED)

    async def aclose(self) -> None:
        # An interrupted command's changes are worth a short wait; a first snapshot is not.
        if self._running and self._tasks:
            await asyncio.wait(self._tasks, timeout=PATIENCE_SECONDS)
        self._snapshots.stop()
        while self._tasks:
            await asyncio.wait(self._tasks)
        self._snapshots.close()
        if self._is_temporary:
            await asyncio.to_thread(shutil.rmtree, self.objects.folder, ignore_errors=True)

    async def foresee(self, decision: Decision, effects: Effects) -> Foresight:
        """For the dialog. It has nothing to say of a file tool, whose target is always covered."""
        if effects.server is not None:
            return (Check("undo cannot restore what the server changes", is_warning=True),), None
        if effects.runs is None or decision.is_read_only:
            return (), None
        if effects.is_background:
            return (Check(f"undo cannot restore {IN_BACKGROUND}", is_warning=True),), None
        self.warm_up()
        await asyncio.wait([self.spawn(self._advance())], timeout=_DIALOG_PATIENCE_SECONDS)
        if self._snapshots.is_off:
            return (Check(f"{_OFF}: undo cannot restore what it changes", is_warning=True),), None
        return (), await asyncio.to_thread(self._snapshots.beyond_undo, *_named(decision))

    async def begin_command(self, account: Account, decision: Decision) -> bool:
        """Begin to put changes down to a command. False if it must run without a snapshot."""
        self.warm_up()
        account.named = self._inside(decision)
        self._starting = account
        try:
            if self._overdue is None or self._overdue.done():  # one long wait is enough
                taken = self.spawn(self._advance(account))
                if (await asyncio.wait([taken], timeout=PATIENCE_SECONDS))[1]:
                    self._overdue = taken
        except asyncio.CancelledError:
            if self._running is account:
                self._running = None
            raise
        finally:
            self._starting = None
        self._give_notice()
        if self._running is not account:
            account.doubts.add(_OFF if self._snapshots.is_off else _NOT_READY)
        return self._running is account

    async def end_command(self, account: Account, decision: Decision) -> None:
        await self._advance(account)
        account.gaps |= await asyncio.to_thread(self._snapshots.gaps_among, *_named(decision))
        self._give_notice()

    async def watch_jobs(self, run: Run, decision: Decision) -> Result:
        """Note what the command leaves running, whose writes are not those of later commands."""
        earlier = set(self._state.unfinished)
        result = await run()
        for job in self._state.unfinished - earlier:
            self._jobs[job] = self._inside(decision)
        return result

    async def begin_write(self, path: Path) -> Write:
        write = Write(self.workspace.display(path))
        with contextlib.suppress(OSError):
            write.states.append(await self.state_of(path))
        self._writes.append(write)
        if self._running:  # it was interrupted, and its last snapshot is still being taken
            self._running.writes.append(write)
        return write

    async def end_write(self, write: Write) -> None:
        try:
            if write.states:
                write.states.append(await self.state_of(self.workspace.root / write.path))
        except OSError:
            write.states.clear()
        finally:
            self._writes.remove(write)

    async def state_of(self, path: Path) -> FileState | None:
        try:
            return await asyncio.to_thread(self._snapshots.state_of, path)
        except OSError as error:
            self._snapshots.note_refusal(error)
            self._give_notice()
            raise

    async def _prepare(self) -> None:
        await self._advance()
        await asyncio.to_thread(self._snapshots.prune)

    async def _advance(self, account: Account | None = None) -> None:
        """Take a snapshot, at which a command may start or end.

        What differs from the last one goes to the command that ran in between.
        """
        async with self._lane:
            try:
                is_taken = await asyncio.to_thread(self._take, self._running)
            except Exception as error:  # noqa: BLE001 (the command must run all the same)
                _log.error("A snapshot crashed", exc_info=error)
                self._snapshots.turn_off(f"an internal error ({type(error).__name__})")
                is_taken = False
            if account and account is self._running:
                self._running = None
                account.doubts.update(() if is_taken else [_OFF])
            elif account and account is self._starting and is_taken:
                self._begin(account)

    def _begin(self, account: Account) -> None:
        self._jobs = {job: paths for job, paths in self._jobs.items() if job.is_running}
        account.job_paths = frozenset().union(*self._jobs.values()) if self._jobs else None
        account.writes = list(self._writes)
        self._running = account

    def _take(self, running: Account | None) -> bool:
        before = self._snapshots.latest
        after = self._snapshots.take(follows_command=running is not None)
        if before and after and running:
            running.add(compare(before, after))
        return after is not None

    def _inside(self, decision: Decision) -> frozenset[str]:
        paths = (path for group in _named(decision) for path in group)
        return frozenset(map(self.workspace.display, filter(self.workspace.contains, paths)))

    def _give_notice(self) -> None:
        for topic, text in self._snapshots.notices.copy().items():
            self._warn(topic, text)


def _named(decision: Decision) -> tuple[list[Path], list[Path]]:
    writes = [path for finding in decision.findings for path in finding.writes]
    return writes, [path for finding in decision.findings for path in finding.deletes]


def _changes_in(past: Sequence[Event]) -> Iterable[FileChange]:
    for event in past:
        if isinstance(event, CallFinished | CallAmended):
            yield from event.result.facts.changes
        elif isinstance(event, FilesRestored):
            yield from event.changes
