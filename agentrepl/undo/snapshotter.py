"""Takes a workspace's snapshots around commands, and says beforehand what they would miss."""

import contextlib
import os
import threading
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from attrs import evolve

from agentrepl.core.calls import FileChange, FileState
from agentrepl.core.effects import FileImpact
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.folders import data_folder, state_folder
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.humanize import os_cause
from agentrepl.core.runtime.cancellation import Checkpoint
from agentrepl.core.text import valid_text
from agentrepl.undo import retention, states
from agentrepl.undo.backups import Backups, Survey
from agentrepl.undo.coverage import (
    Gap,
    is_cache,
    is_made_by_tools,
    is_python_environment,
    is_regenerable,
)
from agentrepl.undo.git_files import commits_in, head_log
from agentrepl.undo.objects import BlobStore
from agentrepl.undo.outside_files import NOT_FILES, outside_files
from agentrepl.undo.scanner import FileSaver, Scanner, TooBig, TreeEntry
from agentrepl.undo.snapshot import Snapshot, enclosing, gaps_within, outermost, shown

_NOT_WORTH_SAVING = (Gap.SPECIAL, Gap.OURS, Gap.SHARED)
_STANDING = (Gap.IGNORED, Gap.LARGE, Gap.UNSAVED)
_QUICK_TRY_SECONDS = 0.25  # a workspace that takes longer to prove too big is tried less often


class Stopped(Exception):
    """The snapshots were stopped while one was being taken."""


@frozen
class Exposure:
    """Names something that a command could destroy, and undo could not restore."""

    name: str
    cause: str
    is_named: bool  # the command is seen to destroy it


class Snapshotter:
    """Takes snapshots, and stores single files. It blocks, and takes one snapshot at a time.

    `earlier` are the changes of a resumed conversation, whose states must stay in the store.
    """

    def __init__(
        self, workspace: Workspace, objects: BlobStore, earlier: Iterable[FileChange] = ()
    ) -> None:
        ours = (objects.folder, data_folder(), state_folder())
        self.notices: dict[str, str] = {}  # by topic
        self.off_cause = ""  # why the workspace as a whole is not covered now
        self.saver = FileSaver(objects)
        self._workspace = workspace
        self._objects = objects
        self._earlier = earlier
        self._scanner = Scanner(workspace.root, self.saver, ours)
        self._added = {  # one that holds the root leaves that to the root's own scanner
            str(each): Scanner(each, self.saver, (*ours, workspace.root))
            for each in workspace.added
        }
        self._too_big: dict[str, str] = {}  # added folders that are given up, with the cause
        self._backups = Backups(workspace.root, self.saver, ours)
        self._next_try = 0.0
        self._lease: retention.Lease | None = None
        self._lease_lock = threading.Lock()
        self._is_stopped = False

    def before(self, impact: FileImpact) -> Snapshot:
        """Save the workspace, and all that is at stake in a command. Raises `Stopped`."""
        self._take_lease()
        if not os.path.isdir(self._objects.folder):  # the store was emptied
            self._scanner.latest, self._backups.latest = None, {}
            for scanner in self._added.values():
                scanner.latest = None
        self.saver.refusal = None
        began_ns, trees = time.time_ns(), Snapshot(self._tree(), added=dict(self._added_trees()))
        saved = self._backups.save(
            *self._surveys(trees, impact, self._checkpoint), self._checkpoint
        )
        outside = outside_files(impact, self._workspace)
        snapshot = evolve(
            trees,
            backups=saved,
            time_ns=began_ns,
            head_log_bytes=self._head_log_bytes(),
            outside=frozenset(name for name in outside if not enclosing(name, saved)),
        )
        try:
            self._objects.sync(set(self._blobs_at_stake(snapshot, impact)))
        except OSError as error:
            self.note_refusal(error)
        self._note_store_failure()
        return snapshot

    def after(self, before: Snapshot, impact: FileImpact) -> Snapshot:
        """Look again at all that `before` holds, and at what is new. Raises `Stopped`."""
        self._take_lease()

        def rescan(scanner: Scanner, old: TreeEntry) -> TreeEntry:
            scanner.latest = old
            return scanner.snapshot(self._checkpoint, follows_command=True)

        added = {name: rescan(self._added[name], old) for name, old in before.added.items()}
        trees = Snapshot(before.tree and rescan(self._scanner, before.tree), added=added)
        watched, named = dict(before.backups), set(self._names(impact.writes))
        for name, entry in trees.gaps():
            old = before.in_tree(name)
            is_wanted = name in named or self._is_standing(name, entry, trees)
            if is_wanted and not (old and old.gap) and not is_cache(name):
                watched.setdefault(name, old)
        if impact.deletes and not before.tree:
            self._next_try = 0  # the bulk may be gone
        saved = self._backups.follow(watched, self._checkpoint)
        self._note_store_failure()
        outside = frozenset(filter(os.path.lexists, before.outside))
        return evolve(trees, backups=saved, outside=outside)

    def foresee(self, impact: FileImpact) -> Snapshot:
        """Return what `before` would hold, going by the last snapshot. Nothing is copied."""
        added = {name: each.latest for name, each in self._added.items() if each.latest}
        trees = Snapshot(None if self.off_cause else self._scanner.latest, added=added)
        named, standing = self._surveys(trees, impact, lambda: None)
        return evolve(trees, backups=standing.entries | named.entries)

    def exposures(self, snapshot: Snapshot, impact: FileImpact) -> list[Exposure]:
        """Return what a command could destroy that this snapshot does not hold."""
        named = set(self._names((*impact.deletes, *impact.overwrites, *impact.sweeps)))
        found = []
        for name, gap in snapshot.unsaved():
            is_in_root = "." in named and not os.path.isabs(name)
            is_named = is_in_root or enclosing(name.removesuffix("/"), named) is not None
            if is_named or not (impact.is_exact or gap is Gap.UNREADABLE):
                found.append(Exposure(valid_text(name), gap.value, is_named))
        if self.off_cause and not impact.is_exact:
            found.append(Exposure("other files", f"snapshots are off: {self.off_cause}", False))
        if not impact.is_exact:
            found += (Exposure(f"{n}/", why, False) for n, why in self._too_big.copy().items())
        return sorted(found, key=lambda each: (not each.is_named, each.name))

    def swept(self, snapshot: Snapshot, impact: FileImpact) -> list[str]:
        """Return the ignored files and folders that a command such as `git clean -x` deletes."""
        sweeps = set(self._names(impact.sweeps))
        gaps = snapshot.gaps() if sweeps else ()
        return sorted(
            valid_text(shown(name, entry))
            for name, entry in gaps
            if entry.gap is Gap.IGNORED and not is_cache(name)
            if ("." in sweeps and not os.path.isabs(name)) or enclosing(name, sweeps)
        )

    def package_folders(self, snapshot: Snapshot) -> list[str]:
        """Return the ignored folders that hold installed packages, which no snapshot saves."""
        root = self._workspace.root
        return sorted(
            valid_text(shown(name, entry))
            for name, entry in snapshot.gaps()
            if entry.gap is Gap.IGNORED and entry.is_folder
            if os.path.basename(name) == "node_modules" or is_python_environment(str(root / name))
        )

    def commits_since(self, before: Snapshot) -> list[str]:
        log = head_log(self._workspace.root)
        return commits_in(log, before.head_log_bytes) if log else []

    def state_of(self, path: Path) -> FileState | None:
        """Store one file, whether or not the workspace is covered. Raises `OSError`."""
        self._take_lease()
        return states.state_of(path, self._objects)

    def prune(self) -> None:
        if self._lease and self._objects.folder.parent == retention.snapshots_folder():
            with contextlib.suppress(Stopped):
                retention.prune_if_due(self._checkpoint)

    def note_refusal(self, error: OSError) -> None:
        """Have the user told of an error, if it is the store's own."""
        if states.is_store_failure(error, self._objects):
            self.notices["store"] = (
                "Some changes cannot be undone, because no snapshot can be saved in "
                f"{self._objects.folder}: {os_cause(error)}."
            )

    def stop(self) -> None:
        self._is_stopped = True

    def close(self) -> None:
        for scanner in (self._scanner, *self._added.values()):
            scanner.close()
        if lease := self._lease:
            self._lease = None
            lease.release()

    def _tree(self) -> TreeEntry | None:
        if self._workspace.resolve("~").is_relative_to(self._workspace.root):
            self._turn_off("the workspace is, or holds, your home folder", "Start in a project.")
            return None
        if (began := time.monotonic()) < self._next_try:
            return None
        try:
            tree = self._scanner.snapshot(self._checkpoint)
        except TooBig as error:
            self._turn_off(f"the workspace {error}", "Add the bulk to .gitignore, or remove it.")
            took = time.monotonic() - began
            self._next_try = time.monotonic() + 20 * took * (took > _QUICK_TRY_SECONDS)
            return None
        self.off_cause = ""
        return tree

    def _added_trees(self) -> Iterator[tuple[str, TreeEntry]]:
        for name, scanner in self._added.items():
            try:
                if name not in self._too_big:
                    yield name, scanner.snapshot(self._checkpoint)
            except TooBig as error:
                scanner.latest, self._too_big[name] = None, f"that folder {error}"
                self.notices[name] = (
                    f"Snapshots are off for {name}: it {error}. There, undo covers file edits, "
                    "and the files that a command names."
                )

    def _turn_off(self, cause: str, advice: str) -> None:
        self.off_cause = cause
        self.notices["off"] = (
            f"Snapshots are off: {cause}. Undo covers file edits, and the files that a command "
            f"names. {advice}"
        )

    def _surveys(
        self, trees: Snapshot, impact: FileImpact, checkpoint: Checkpoint
    ) -> tuple[Survey, Survey]:
        """List what the tree lacks of the command's paths, and what else is worth saving."""
        named = outermost(
            {
                *self._left_out(trees, (*impact.deletes, *impact.overwrites), has_git=True),
                *self._left_out(trees, impact.sweeps, has_git=False),
            }
        )
        standing: dict[str, TreeEntry | None] = {
            name: entry for name, entry in trees.gaps() if self._is_standing(name, entry, trees)
        }
        mentioned = filter(self._workspace.contains, impact.mentions)
        for given, has_git in ((impact.alters, True), (mentioned, False)):
            files = [path for path in given if not os.path.isdir(path)]
            for name in self._left_out(trees, files, has_git=has_git):
                standing.setdefault(name, None)
        standing = {name: each for name, each in standing.items() if not enclosing(name, named)}
        return (
            self._backups.survey_named(named, checkpoint),
            self._backups.survey_standing(standing, checkpoint),
        )

    def _left_out(self, trees: Snapshot, paths: Iterable[Path], *, has_git: bool) -> Iterator[str]:
        """Yield the names to back up so that these paths are covered, with all beneath them."""
        for name in self._names(paths):
            if not trees.covers(name):
                yield from [name] * (name != "." and not is_cache(name))
                continue
            entry = trees.in_tree(name)
            for inner, left_out in gaps_within(name, entry) if entry else ():
                gap = left_out.gap
                is_wanted = gap not in _NOT_WORTH_SAVING and (has_git or gap is not Gap.GIT)
                if gap and is_wanted and gap.is_worth_telling(inner):
                    yield inner

    def _names(self, paths: Iterable[Path]) -> Iterator[str]:
        files = (path for path in paths if not any(map(path.is_relative_to, NOT_FILES)))
        return map(self._workspace.display, files)

    def _is_standing(self, name: str, entry: TreeEntry, trees: Snapshot) -> bool:
        if entry.gap is not Gap.IGNORED:
            return entry.gap in _STANDING
        path, folder = os.path.join(self._workspace.root, name), os.path.dirname(name)
        # A virtualenv may ignore itself, and then each of its parts is left out in its place.
        rules = trees.in_tree(f"{folder}/.gitignore") if folder else None
        if rules and rules.gap is Gap.IGNORED and is_made_by_tools(os.path.dirname(path), True):
            return False
        return not is_regenerable(path, entry.is_folder)

    def _blobs_at_stake(self, snapshot: Snapshot, impact: FileImpact) -> Iterator[str]:
        waiting = list(map(snapshot.at, self._names((*impact.deletes, *impact.overwrites))))
        while waiting:
            if entry := waiting.pop():
                waiting += entry.entries.values()
                yield from filter(None, [entry.blob])

    def _head_log_bytes(self) -> int:
        log = head_log(self._workspace.root)
        with contextlib.suppress(OSError):
            return log.stat().st_size if log else 0
        return 0

    def _note_store_failure(self) -> None:
        if self.saver.refusal:
            self.note_refusal(self.saver.refusal)

    def _take_lease(self) -> None:
        """Keep retention away from all that this run puts in the store."""
        with self._lease_lock, contextlib.suppress(OSError):  # then nothing can be put there either
            if self._lease is None and not self._is_stopped:
                self._lease = retention.Lease(self._objects)
                for change in self._earlier:
                    for state in filter(None, (change.before, change.after)):
                        self._objects.keep(state.blob)

    def _checkpoint(self) -> None:
        if self._is_stopped:
            raise Stopped
