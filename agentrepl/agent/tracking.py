"""Tells what each call changed on disk, and what it may have changed that undo cannot restore."""

import asyncio
import contextlib
import logging
import os
import shutil
import tempfile
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from attrs import evolve

from agentrepl.calls import Facts, FileChange, FileState, Result
from agentrepl.changes.attribution import Account, Write, share_out
from agentrepl.changes.comparing import compare
from agentrepl.changes.objects import Objects
from agentrepl.changes.snapshots import Snapshots
from agentrepl.changes.states import state_of
from agentrepl.events import CallAmended, CallFinished, Event, FilesRestored, Level, Noticed
from agentrepl.policy.decision import Check, Decision
from agentrepl.tools.jobs import Job
from agentrepl.tools.paths import display
from agentrepl.tools.protocol import Effects, ToolError
from agentrepl.tools.state import ToolState
from agentrepl.tools.workspace import Workspace

_log = logging.getLogger(__name__)

PATIENCE_SECONDS = 5.0  # for the snapshot before a command, which then runs without one
_DIALOG_PATIENCE_SECONDS = 0.15
_IN_BACKGROUND = "what it changes in the background"
_NOT_READY = "the snapshot was not ready"
_OFF = "snapshots are off"

_T = TypeVar("_T")
Run = Callable[[], Awaitable[Result]]
Completion = Callable[[Facts], Facts]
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
        tell: Callable[[Noticed], None],
    ) -> None:
        self._is_temporary = objects is None
        name = f"agentrepl-snapshots-{os.urandom(8).hex()}"
        self.objects = objects or Objects(Path(tempfile.gettempdir(), name))
        self.workspace = workspace
        self._snapshots = Snapshots(workspace, self.objects, _changes_in(past))
        self._state = state
        self._tell = tell
        self._told: set[str] = set()
        self._lane = asyncio.Lock()  # one snapshot at a time
        self._starting: set[Account] = set()
        self._running: list[Account] = []
        self._writes: list[Write] = []
        self._jobs: dict[Job, frozenset[str]] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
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
        if effects.runs is None or decision.is_read_only:
            return (), None
        if effects.is_background:
            return (Check(f"undo cannot restore {_IN_BACKGROUND}", is_warning=True),), None
        self.warm_up()
        await asyncio.wait([self.spawn(self._advance())], timeout=_DIALOG_PATIENCE_SECONDS)
        if self._snapshots.is_off:
            return (Check(f"{_OFF}: undo cannot restore what it changes", is_warning=True),), None
        return (), await asyncio.to_thread(self._snapshots.beyond_undo, *_named(decision))

    async def open(self, account: Account, decision: Decision) -> bool:
        """Begin to put changes down to a command. False if it must run without a snapshot."""
        self.warm_up()
        account.named = self._inside(decision)
        self._starting.add(account)
        try:
            await asyncio.wait([self.spawn(self._advance(account))], timeout=PATIENCE_SECONDS)
        except asyncio.CancelledError:
            self._running = [other for other in self._running if other is not account]
            raise
        finally:
            self._starting.discard(account)
        self._give_notice()
        if account not in self._running:
            account.doubts.add(_OFF if self._snapshots.is_off else _NOT_READY)
        return account in self._running

    async def close(self, account: Account, decision: Decision) -> None:
        await self._advance(account)
        account.gaps |= await asyncio.to_thread(self._snapshots.gaps_among, *_named(decision))
        self._give_notice()

    async def watch_jobs(self, run: Run, decision: Decision) -> Result:
        """Note what the command leaves running, whose writes are not those of later commands."""
        earlier = set(self._state.unfinished)
        result = await run()
        left = self._state.unfinished - earlier if len(self._running) <= 1 else set()
        if job := self._state.jobs.get(result.facts.job_id or ""):
            left = {job}
        for job in (job for job in left if job.is_running):
            self._jobs[job] = named = self._inside(decision)
            for account in self._running if result.facts.job_id else ():
                account.job_paths = named.union(account.job_paths or ())
        return result

    async def begin_write(self, path: Path) -> Write:
        write = Write(self.workspace.display(path))
        with contextlib.suppress(OSError):
            write.states.append(await self._state_of(path))
        for writes in (self._writes, *(account.writes for account in self._running)):
            writes.append(write)
        return write

    async def end_write(self, write: Write) -> None:
        try:
            if write.states:
                write.states.append(await self._state_of(self.workspace.root / write.path))
        except OSError:
            write.states.clear()
        finally:
            self._writes.remove(write)

    async def _state_of(self, path: Path) -> FileState | None:
        await asyncio.to_thread(self._snapshots.hold)
        try:
            return await asyncio.to_thread(state_of, path, self.objects)
        except OSError as error:
            self._snapshots.note_refusal(error)
            self._give_notice()
            raise

    async def _prepare(self) -> None:
        await self._advance()
        await asyncio.to_thread(self._snapshots.prune)

    async def _advance(self, account: Account | None = None) -> None:
        """Take a snapshot, at which a command may start or end.

        What differs from the last one goes to the commands that ran in between.
        """
        async with self._lane:
            running = sorted(self._running, key=lambda other: other is not account)
            try:
                is_taken = await asyncio.to_thread(self._take, running)
            except Exception as error:  # noqa: BLE001 (the command must run all the same)
                _log.error("A snapshot crashed", exc_info=error)
                self._snapshots.turn_off(f"an internal error ({type(error).__name__})")
                is_taken = False
            if account in self._running:
                self._running.remove(account)
                account.doubts.update(() if is_taken else [_OFF])
            elif account in self._starting and is_taken:
                self._begin(account)

    def _begin(self, account: Account) -> None:
        self._jobs = {job: paths for job, paths in self._jobs.items() if job.is_running}
        account.job_paths = frozenset().union(*self._jobs.values()) if self._jobs else None
        account.writes = list(self._writes)
        self._running.append(account)

    def _take(self, running: list[Account]) -> bool:
        before = self._snapshots.latest
        after = self._snapshots.take(follows_command=bool(running))
        if before and after and running:
            share_out(compare(before, after), running)
        return after is not None

    def _inside(self, decision: Decision) -> frozenset[str]:
        paths = (path for group in _named(decision) for path in group)
        return frozenset(map(self.workspace.display, filter(self.workspace.contains, paths)))

    def _give_notice(self) -> None:
        for topic, text in self._snapshots.notices.copy().items():
            if topic not in self._told:
                self._told.add(topic)
                self._tell(Noticed(text, Level.WARNING))


class Watch:
    """Over one call, which may run twice: in the sandbox and then outside it."""

    def __init__(self, tracker: Tracker) -> None:
        self._tracker = tracker
        self._account = Account()
        self._completion: asyncio.Task[Completion] | None = None

    async def run(self, run: Run, decision: Decision, effects: Effects) -> Result:
        """The result still lacks what `completed` adds."""
        tracker = self._tracker
        if effects.runs is None:
            return await self._write(run, effects.writes) if effects.writes else await run()
        if decision.is_read_only:
            return await run()
        if self._completion:
            await asyncio.wait([self._completion])
        if effects.is_background:
            result = await tracker.watch_jobs(run, decision)
            return evolve(result, facts=evolve(result.facts, uncovered=_IN_BACKGROUND))
        is_open = await tracker.open(self._account, decision)
        try:
            return await tracker.watch_jobs(run, decision)
        except ToolError as error:
            return error.result
        finally:
            self._completion = tracker.spawn(self._after_command(decision, is_open))

    async def is_ready(self, timeout_seconds: float | None) -> bool:
        if self._completion:
            await asyncio.wait([self._completion], timeout=timeout_seconds)
        return not self._completion or self._completion.done()

    def completed(self, result: Result) -> Result:
        """Once it `is_ready`."""
        if not self._completion:
            return result
        return evolve(result, facts=self._completion.result()(result.facts))

    async def _after_command(self, decision: Decision, is_open: bool) -> Completion:
        account = self._account
        if is_open:
            await self._tracker.close(account, decision)
        changes = await asyncio.to_thread(account.changes, self._tracker.objects)
        return lambda facts: evolve(facts, changes=changes, uncovered=account.uncovered())

    async def _write(self, run: Run, paths: Iterable[Path]) -> Result:
        writes: list[Write] = []
        try:
            for path in paths:
                writes.append(await self._tracker.begin_write(path))
            return await run()
        finally:
            self._completion = self._tracker.spawn(self._after_writes(writes))

    async def _after_writes(self, writes: list[Write]) -> Completion:
        for write in writes:
            await self._tracker.end_write(write)
        workspace = self._tracker.workspace
        by_name = {display(workspace, workspace.root / write.path): write for write in writes}

        def complete(facts: Facts) -> Facts:
            account = Account()
            changes = [account.with_states(each, by_name.get(each.path)) for each in facts.changes]
            return evolve(facts, changes=tuple(changes), uncovered=account.uncovered())

        return complete


def _named(decision: Decision) -> tuple[list[Path], list[Path]]:
    writes = [path for finding in decision.findings for path in finding.writes]
    return writes, [path for finding in decision.findings for path in finding.deletes]


def _changes_in(past: Sequence[Event]) -> Iterable[FileChange]:
    for event in past:
        if isinstance(event, CallFinished | CallAmended):
            yield from event.result.facts.changes
        elif isinstance(event, FilesRestored):
            yield from event.changes
