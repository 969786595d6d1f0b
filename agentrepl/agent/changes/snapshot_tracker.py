"""Takes the snapshots around a conversation's commands, one at a time and off the event loop."""

import asyncio
import contextlib
import logging
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Coroutine, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from attrs import evolve

from agentrepl.agent.changes.neighbours import Neighbours
from agentrepl.agent.event_stream import WarnOnce
from agentrepl.core.calls import Facts, FileChange, FileState, Progress, Status
from agentrepl.core.decision import Decision, DiskCheck
from agentrepl.core.effects import Effects, FileImpact
from agentrepl.core.events import CallAmended, CallFinished, Event, FilesRestored, SnapshotSaved
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.humanize import some_of
from agentrepl.core.runtime.tasks import TaskSet
from agentrepl.core.undo_plans import BlobMissing
from agentrepl.tools.shell.job import Job
from agentrepl.tools.state import ToolState
from agentrepl.undo.attribution import ChangeSet, Evidence, OtherChanges
from agentrepl.undo.coverage import Gap
from agentrepl.undo.ledger import Ledger
from agentrepl.undo.objects import BlobStore
from agentrepl.undo.snapshot import Snapshot, compare, load_listing, shown, store_listing
from agentrepl.undo.snapshotter import Exposure, Snapshotter, Stopped

_log = logging.getLogger(__name__)

QUICK_SECONDS = 1.0  # whatever changes during a command that is over sooner is taken as its work
_CLOSING_SECONDS = 6.0  # for an interrupted command to end, and for the snapshot after it
_DIALOG_PATIENCE_SECONDS = 0.15
_SWEEP_PATIENCE_SECONDS = 5.0  # without a snapshot, the dialog cannot name what a sweep deletes
_PROGRESS_SECONDS = 0.25
_MAX_LISTED = 6

_T = TypeVar("_T")


@frozen
class UndoWarnings:
    """Holds what the dialog warns of about undo, and the exposures that a yes accepts."""

    checks: tuple[DiskCheck, ...] = ()
    exposures: frozenset[Exposure] = frozenset()


class SnapshotTracker:
    """Owns the snapshots. With no `objects`, it keeps a store of its own until it is closed."""

    def __init__(
        self,
        state: ToolState,
        workspace: Workspace,
        objects: BlobStore | None,
        past: Sequence[Event],
        warn: WarnOnce,
        is_secret: Callable[[Path], bool] = lambda _: False,
    ) -> None:
        self.ledger: Callable[[], Ledger] = Ledger  # the undo service gives its own
        self._is_temporary = objects is None
        name = f"agentrepl-snapshots-{os.urandom(8).hex()}"
        self.objects = objects or BlobStore(Path(tempfile.gettempdir(), name))
        self.workspace = workspace
        self._snapshots = Snapshotter(workspace, self.objects, _changes_in(past))
        self._state = state
        self._past = past
        self._warn = warn
        self.is_secret = is_secret
        self.neighbours = Neighbours(workspace)
        self._one_snapshot = asyncio.Lock()
        self._jobs: dict[Job, frozenset[str]] = {}
        self._tasks = TaskSet()
        self._endings = TaskSet()
        self._accepted: set[str] = set()  # what the user knows that no snapshot covers
        self._skip: asyncio.Future[None] | None = None
        self._is_warm = False

    def warm_up(self) -> None:
        """Start the first snapshot, which only a command that may write waits for."""
        if not self._is_warm:
            self._is_warm = True
            self.spawn(self._prepare())

    def spawn(self, work: Coroutine[Any, Any, _T]) -> "asyncio.Task[_T]":
        """Start work that an interrupt does not reach, and that `aclose` waits for."""
        return self._tasks.start(work)

    def spawn_ending(self, work: Coroutine[Any, Any, _T]) -> "asyncio.Task[_T]":
        """Start working out what a call changed. Nothing else may write until that is done."""
        return self._endings.start(self.spawn(work))

    async def settle(self) -> None:
        """Wait for an interrupted call's last snapshot, which would count a write as its."""
        await self._endings.wait()

    async def aclose(self) -> None:
        # An interrupted command's changes are worth a short wait; a first snapshot is not.
        if self._endings:
            await asyncio.wait(self._endings, timeout=_CLOSING_SECONDS)
        self._snapshots.stop()
        await self._tasks.wait()
        self._snapshots.close()
        if self._is_temporary:
            await asyncio.to_thread(shutil.rmtree, self.objects.folder, ignore_errors=True)

    async def foresee(
        self, decision: Decision, effects: Effects, found: Sequence[Exposure] = ()
    ) -> UndoWarnings:
        """Say what undo could not restore. `found` is what a snapshot has really missed.

        There is nothing to say of a file tool, whose target is always covered.
        """
        if effects.server is not None:
            return UndoWarnings((DiskCheck("undo cannot restore what this tool changes", True),))
        if effects.runs is None or decision.is_read_only:
            return UndoWarnings()
        impact, snapshots = self.impact_of(decision), self._snapshots
        self.warm_up()
        patience = _SWEEP_PATIENCE_SECONDS if impact.sweeps else _DIALOG_PATIENCE_SECONDS
        await asyncio.wait([self.spawn(self._refresh())], timeout=patience)
        expected = await asyncio.to_thread(snapshots.foresee, impact)
        exposures = found or await self.exposures(expected, impact)
        is_loss = any(each.is_named for each in exposures)
        checks = [DiskCheck(text, True, is_loss=is_loss) for text in warnings_of(exposures)]
        if swept := snapshots.swept(expected, impact):
            text = f"deletes git-ignored files too: {some_of(swept, _MAX_LISTED)}"
            checks.insert(0, DiskCheck(text, True))
        if decision.impact.installs:
            folders = await asyncio.to_thread(snapshots.package_folders, expected)
            where = (
                f"{some_of(folders, _MAX_LISTED)} (git-ignored)" if folders else "ignored folders"
            )
            where += " or outside the workspace" * (not decision.is_sandboxed)
            checks.append(DiskCheck(f"undo cannot restore packages in {where}", True))
        return UndoWarnings(tuple(checks), frozenset(exposures))

    def impact_of(self, decision: Decision) -> FileImpact:
        """Return a command's impact. In the sandbox, it cannot write outside the workspace."""
        impact = decision.impact
        if not decision.is_sandboxed:
            return impact

        def inside(paths: Iterable[Path]) -> tuple[Path, ...]:
            return tuple(filter(self.workspace.contains, paths))

        return evolve(
            impact,
            deletes=inside(impact.deletes),
            overwrites=inside(impact.overwrites),
            alters=inside(impact.alters),
            installs=False,
        )

    async def exposures(self, snapshot: Snapshot, impact: FileImpact) -> list[Exposure]:
        """Return what a command could destroy for good, less what the user has accepted."""
        found = await asyncio.to_thread(self._snapshots.exposures, snapshot, impact)
        return [each for each in found if each.is_named or each.name not in self._accepted]

    def accept(self, exposures: Iterable[Exposure]) -> None:
        """Ask no more about these, until a command is seen to destroy one."""
        self._accepted.update(each.name for each in exposures)

    @property
    def is_holding_a_command(self) -> bool:
        return self._skip is not None and not self._skip.done()

    def go_on_without(self) -> None:
        """Let the command that waits for its snapshot run now, with no undo."""
        if self._skip and not self._skip.done():
            self._skip.set_result(None)

    async def before(
        self, impact: FileImpact, show_progress: Callable[[Progress], None] = lambda _: None
    ) -> tuple[Snapshot, str] | None:
        """Take the snapshot before a command, and return it with the blob of its listing.

        None if the user chose not to wait. A listing that cannot be stored has an empty blob.
        """
        self.warm_up()
        await self.settle()
        self._jobs = {job: paths for job, paths in self._jobs.items() if job.is_running}
        taking, saver = self.spawn(self._take_before(impact)), self._snapshots.saver
        skip = asyncio.get_running_loop().create_future()
        try:
            while not (taking.done() or skip.done()):
                done, _ = await asyncio.wait(
                    [taking, skip], timeout=_PROGRESS_SECONDS, return_when=asyncio.FIRST_COMPLETED
                )
                if not done:
                    self._skip = skip
                    show_progress(Progress(saver.done, saver.total, "files saved for undo"))
        finally:
            self._skip = None
            is_abandoned = taking.cancel()
        self._give_notice()
        return None if is_abandoned else taking.result()

    async def after(
        self,
        change_set: ChangeSet,
        before: Snapshot,
        impact: FileImpact,
        seconds: float,
        *,
        call_id: str = "",
        is_job: bool = False,
    ) -> None:
        """Add to a change set what has changed since `before`, which was so many `seconds` ago.

        What another conversation wrote meanwhile is left out. So is the work of this one's other
        calls, which the caller must do for a job. Raises `Stopped` while closing.
        """
        job_paths = frozenset[str]().union(*self._jobs.values())
        is_alone = seconds < QUICK_SECONDS and not (self._jobs or is_job)
        started_ns = time.time_ns() - int(seconds * 1e9)
        evidence = Evidence.of(
            impact,
            before,
            self.workspace,
            started_ns=started_ns,
            is_alone=is_alone,
            job_paths=job_paths,
        )
        async with self._one_snapshot:
            after = await asyncio.to_thread(self._snapshots.after, before, impact)
            # Only now, as whatever that snapshot has seen was announced before it was written.
            own = [] if is_job else self.neighbours.own_writes(before.time_ns, call_id)
            others = await asyncio.to_thread(self.neighbours.overlap, before.time_ns, own)
            evidence = evolve(
                evidence,
                is_alone=is_alone and not others.has_command,
                job_paths=job_paths | others.paths,
            )
            await asyncio.to_thread(
                self._attribute, self._snapshots, change_set, before, after, impact, evidence
            )
            OtherChanges.of(others.changes).remove_from(change_set)
        self._give_notice()

    async def wait_for_stopping(self) -> None:
        await self._state.wait_for_stopping()

    @property
    def jobs(self) -> frozenset[Job]:
        return frozenset(self._state.unfinished)

    def note_jobs(self, jobs: Iterable[Job], impact: FileImpact) -> None:
        """Remember what a command left running, whose writes are not those of later commands."""
        names = frozenset(map(self.workspace.display, (*impact.writes, *impact.deletes)))
        self._jobs.update(dict.fromkeys(jobs, names))

    async def changes(self, change_set: ChangeSet) -> tuple[FileChange, ...]:
        def is_secret(name: str) -> bool:
            return self.is_secret(self.workspace.root / name)

        return await asyncio.to_thread(change_set.changes, self.objects, is_secret)

    async def state_of(self, path: Path) -> FileState | None:
        try:
            return await asyncio.to_thread(self._snapshots.state_of, path)
        except OSError as error:
            self._snapshots.note_refusal(error)
            self._give_notice()
            raise

    async def origins(self, decision: Decision, effects: Effects) -> dict[Path, set[str]]:
        """Return `Ledger.origins` for each file that a call would write or delete."""
        paths = {*effects.writes, *decision.impact.writes, *decision.impact.deletes}
        if not paths:
            return {}
        ledger, workspace = self.ledger().copy(), self.workspace

        def look() -> dict[Path, set[str]]:
            seen, found = ledger.seen_from(workspace), {}
            changed = {change.path for step in seen.steps for change in step.changes}
            for path in paths:
                if (name := workspace.display(path)) in changed:
                    with contextlib.suppress(OSError):
                        found[path] = seen.origins(name, self._snapshots.state_of(path))
            return found

        return await asyncio.to_thread(look)

    async def recover(self) -> CallAmended | None:
        """Work out what the last command changed, if agentrepl stopped before it could."""
        open_command = await asyncio.to_thread(_open_command, self._past) if self._past else None
        if open_command is None:
            return None
        saved, finished = open_command
        change_set = await asyncio.to_thread(self._recovered_changes, saved)
        facts = evolve(
            finished.result.facts,
            changes=await self.changes(change_set),
            uncovered=change_set.uncovered(),
            awaits_snapshot=False,
        )
        return CallAmended(saved.call_id, evolve(finished.result, facts=facts))

    async def recover_job(self, call_id: str, facts: Facts) -> Facts:
        """Add what a job changed, if agentrepl stopped before it could work that out."""
        for at, saved in reversed(list(enumerate(self._past))):
            if isinstance(saved, SnapshotSaved) and saved.call_id == call_id:
                change_set = await asyncio.to_thread(self._recovered_changes, saved)
                OtherChanges(call_id, self._past[at:]).remove_from(change_set)
                changes = await self.changes(change_set)
                facts = evolve(facts, changes=changes, uncovered=change_set.uncovered())
                break
        return evolve(facts, awaits_snapshot=False)

    def _recovered_changes(self, saved: SnapshotSaved) -> ChangeSet:
        folder = Path(saved.folder) if os.path.isdir(saved.folder) else self.workspace.root
        change_set = ChangeSet()
        # Nobody knows when it ended, so only what it wrote at once is surely its work.
        writes = tuple(folder / name for name in saved.writes)
        deletes = tuple(folder / name for name in saved.deletes)
        impact, started_ns = (
            FileImpact(deletes=deletes, overwrites=writes, early=writes),
            int(saved.time * 1e9),
        )
        try:
            before = load_listing(saved.listing, self.objects)
        except BlobMissing:
            change_set.remarks.append("what it changed (its snapshot is gone)")
            return change_set
        workspace = Workspace(folder, tuple(map(Path, before.added)))
        evidence = Evidence.of(impact, before, workspace, started_ns=started_ns, is_alone=False)
        with contextlib.closing(Snapshotter(workspace, self.objects)) as snapshots:
            after = snapshots.after(before, impact)
            self._attribute(snapshots, change_set, before, after, impact, evidence)
        return change_set

    async def _prepare(self) -> None:
        await self._refresh()
        await asyncio.to_thread(self._snapshots.prune)

    async def _refresh(self) -> None:
        if not self._endings:  # that snapshot must start from the one before its command
            await self._take_before(FileImpact())

    async def _take_before(self, impact: FileImpact) -> tuple[Snapshot, str] | None:
        await self._one_snapshot.acquire()
        taking = self.spawn(asyncio.to_thread(self._save, impact))
        # The thread may outlive a cancellation, and the next snapshot must not start beside it.
        taking.add_done_callback(lambda _: self._one_snapshot.release())
        return await asyncio.shield(taking)

    def _save(self, impact: FileImpact) -> tuple[Snapshot, str] | None:
        try:
            snapshot = self._snapshots.before(impact)
        except Stopped:
            return None
        except Exception as error:  # noqa: BLE001 (the user is asked, as for any gap)
            _log.error("A snapshot crashed", exc_info=error)
            self._snapshots.off_cause = f"an internal error ({type(error).__name__})"
            snapshot = Snapshot(None)
        try:
            return snapshot, store_listing(snapshot, self.objects)
        except OSError as error:
            self._snapshots.note_refusal(error)
            return snapshot, ""

    def _attribute(
        self,
        snapshots: Snapshotter,
        change_set: ChangeSet,
        before: Snapshot,
        after: Snapshot,
        impact: FileImpact,
        evidence: Evidence,
    ) -> None:
        """Add the difference between two snapshots to a change set, with what they missed."""
        change_set.add(compare(before, after), evidence, before)
        if before.tree is None and not impact.is_exact:
            change_set.remarks.append("the files that it does not name (snapshots are off)")
        if impact.installs and Gap.IGNORED not in change_set.gaps.values():
            change_set.remarks.append("any packages that it changed outside the workspace")
        if commits := snapshots.commits_since(before):
            change_set.gaps.pop(".git/", None)
            change_set.commits += commits
        # What a command has just made is not the user's to lose, so it is no cause to ask.
        for name, entry in after.backups.items():
            if entry and not before.at(name) and (evidence.is_alone or evidence.writes(name)):
                self._accepted.add(shown(name, entry))

    def _give_notice(self) -> None:
        for topic, text in self._snapshots.notices.copy().items():
            self._warn(topic, text)


def warnings_of(exposures: Iterable[Exposure]) -> list[str]:
    groups: dict[tuple[bool, str], list[str]] = {}
    for each in exposures:
        groups.setdefault((each.is_named, each.cause), []).append(each.name)
    return [
        f"undo cannot restore {some_of(names, _MAX_LISTED)} ({cause})"
        if is_named
        else f"if it changes {some_of(names, _MAX_LISTED)}, undo cannot restore that ({cause})"
        for (is_named, cause), names in groups.items()
    ]


def _open_command(past: Sequence[Event]) -> tuple[SnapshotSaved, CallFinished] | None:
    """Find the last command, if its changes were never worked out."""
    endings: dict[str, CallFinished | CallAmended] = {}
    for event in reversed(past):
        if isinstance(event, CallFinished | CallAmended):
            endings.setdefault(event.call_id, event)
        elif isinstance(event, SnapshotSaved):
            last = endings.get(event.call_id)
            if not isinstance(last, CallFinished) or last.result.facts.awaits_job:
                return None
            is_open = last.result.facts.awaits_snapshot or last.result.status is Status.INTERRUPTED
            return (event, last) if is_open else None
    return None


def _changes_in(past: Sequence[Event]) -> Iterable[FileChange]:
    for event in past:
        if isinstance(event, CallFinished | CallAmended):
            yield from event.result.facts.changes
        elif isinstance(event, FilesRestored):
            yield from event.changes
