"""Works out all that a worktree has changed, committed or not, and what merging that would do.

Each file has three sides: its base, the main checkout's file and the worktree's. Everything here
blocks, changes no file of either, and raises `UsageError`.
"""

import contextlib
import os
import re
import stat
import tempfile
from collections.abc import Collection, Iterator
from pathlib import Path

from attrs import evolve

from agentrepl.agent.worktrees.git import Checkout
from agentrepl.core.calls import FileChange, FileState
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.fs.worktrees import SyncPoint, Worktree
from agentrepl.core.humanize import os_cause
from agentrepl.core.runtime.errors import UsageError
from agentrepl.core.text import valid_text
from agentrepl.core.undo_plans import BlobMissing, MergeConflict, MergePlan
from agentrepl.undo import merge
from agentrepl.undo.files import WorkingTree
from agentrepl.undo.objects import BlobStore
from agentrepl.undo.states import describe, outline, state_of

COPY, MERGE, CONFLICT = "copy", "merge", "conflict"  # the kinds of `SyncPoint`

_LABELS = "worktree", "main checkout"
_MARKER = re.compile(f"(?m)^(<{{7}} {_LABELS[0]}|>{{7}} {_LABELS[1]})\\r?$")
_UNRESOLVED = "it still has conflict markers"
_SUBMODULE_MODE = "160000"
_MAX_HUNK_CHARS = 1_000_000


@frozen
class Sides:
    base: FileState | None
    main: FileState | None
    own: FileState | None  # the worktree's


class WorktreeChanges:
    """Compares a worktree with its base and with the main checkout, as they are now.

    With `trusts_merges`, a file is measured from its last merge, so that what the user has done to
    it in the main checkout since is no conflict.
    """

    def __init__(self, worktree: Worktree, objects: BlobStore, *, trusts_merges: bool) -> None:
        if not os.path.isdir(worktree.main):
            raise UsageError(f"The main checkout, {worktree.main}, is gone.")
        self._worktree = worktree
        self._objects = objects
        self._trusts_merges = trusts_merges
        self._own, self._main = Checkout(worktree.path), Checkout(worktree.main)
        self._own_files = WorkingTree(Workspace(worktree.path), objects)
        self._main_files = WorkingTree(Workspace(worktree.main), objects)
        self.commit = self._base_commit()
        self.left_out: list[str] = []  # what no merge of files can carry
        self.sides: dict[str, Sides] = {}
        self._discarded: set[tuple[str, str]] = set()  # by call and file
        names = sorted(self._candidates())
        with _explained("the base commit"):
            committed = self._committed(names)
        for name in names:
            with _explained(name):
                sides = self._sides_of(name, committed.get(name))
            if sides.base != sides.own:
                self.sides[name] = sides

    def plan(self) -> MergePlan:
        """Plan the merge. A file that the main checkout has that way already is not in it."""
        merged: dict[str, FileState | None] = {}
        clashing = []
        for name, sides in self.sides.items():
            with _explained(name):
                try:
                    state = merge.merge(sides.base, sides.main, sides.own, self._objects)
                except merge.Conflict:
                    clashing.append(name)
                    continue
            if state != sides.main:
                merged[name] = state
        blocked = {name: why for name in merged if (why := self._obstacle(name, merged))}
        blocked |= {name: _UNRESOLVED for name in merged if self._has_markers(name)}
        conflicts = [self._conflict(name, blocked.get(name, "")) for name in (*clashing, *blocked)]
        steps = {name: (self.sides[name].main, state) for name, state in merged.items()}
        for conflict in conflicts:
            name, sides = conflict.path, self.sides[conflict.path]
            shown = (sides.main, self.marked(name)) if conflict.is_text else (sides.base, sides.own)
            steps[name] = shown[0], _with_permissions(shown[1], shown[0])
        return MergePlan(
            str(self._worktree.path),
            tuple(self._described(steps)),
            tuple(sorted(conflicts, key=lambda each: each.path)),
            tuple(map(valid_text, self.left_out)),
        )

    def with_point(self, worktree: Worktree, new: SyncPoint) -> Worktree:
        """Add a point to a record, and drop from the earlier ones what has been thrown away."""

        def pruned(point: SyncPoint) -> SyncPoint:
            kept = (name for name in point.files if (point.call_id, name) not in self._discarded)
            return evolve(point, files={name: point.files[name] for name in kept})

        return evolve(worktree, points=(*map(pruned, worktree.points), new))

    def stored_own(self, name: str) -> FileState | None:
        """Return the worktree's file with its own permissions, which `sides` has aligned."""
        with _explained(name):
            return self._own_files.state(name)

    def marked(self, name: str) -> FileState | None:
        """Return a file with both sides' changes and conflict markers, or None if it is no text."""
        sides = self.sides[name]
        with _explained(name):
            found = merge.decoded((sides.base, sides.own, sides.main), self._objects)
            if found is None or not (state := self.stored_own(name) or sides.main):
                return None
            text = merge.merge_with_markers(*found[1], labels=_LABELS)
            return evolve(state, blob=self._objects.put(found[0].encode(text)))

    def _base_commit(self) -> str:
        """Return the start, or a later commit of the main checkout's that the worktree took in."""
        start, head = self._worktree.start, self._main.head
        shared = head and self._own.answer("merge-base", "HEAD", head)
        if shared and self._own.answer("merge-base", "--is-ancestor", start, shared) is not None:
            return shared
        return start

    def _candidates(self) -> set[str]:
        """Name each file that may differ from its base, and note what must be left out."""
        own, names = self._own, set[str]()
        options = ("-z", "--raw", "--no-renames", "--ignore-submodules=dirty")
        entries = own.listed("diff-index", *options, self.commit, "--")
        for header, name in zip(entries[::2], entries[1::2], strict=True):
            is_submodule = _SUBMODULE_MODE in header[1:].split()[:2]
            names.add(name + "/" * is_submodule)
        names.update(own.untracked())
        for line in own.listed("ls-files", "-z", "-v"):
            # Git does not look at a file marked assume-unchanged or skip-worktree.
            if line[0] != "H" and os.path.lexists(own.top / line[2:]):
                names.add(line[2:] + "/" * self._own_files.is_folder(line[2:]))
        names.update(name for point in self._worktree.points for name in point.files)
        self.left_out = sorted(n for n in names if n.endswith("/") or valid_text(n) != n)
        return names.difference(self.left_out)

    def _committed(self, names: Collection[str]) -> dict[str, FileState | None]:
        """Return the base commit's files as a checkout has them, with its line ends and filters."""
        if not names:
            return {}
        with tempfile.TemporaryDirectory(prefix="agentrepl-base-") as temporary:
            main, index, out = self._main, Path(temporary, "index"), Path(temporary, "files")
            whole = ("-c", "core.sparseCheckout=false", "-c", "core.splitIndex=false")
            main.run(*whole, "read-tree", self.commit, index=index)
            held = set(main.run("ls-files", "-z", index=index).split("\0"))
            found = [name for name in names if name in held]
            command = ("checkout-index", "-z", "--stdin", f"--prefix={out}/")
            main.run(*whole, *command, names=found, index=index)
            return {name: state_of(out / name, self._objects) for name in found}

    def _sides_of(self, name: str, committed: FileState | None) -> Sides:
        main = self._main_files.state(name)
        own = _with_permissions(self._own_files.state(name), main)
        base = _with_permissions(committed, main)
        for point in self._worktree.points:
            is_current = point.commit == self.commit and not point.is_undone
            if not (is_current and name in point.files):
                continue
            shared = _with_permissions(point.files[name], main)
            if shared and not self._objects.keep(shared.blob):
                continue
            if point.kind == MERGE:
                stands = self._trusts_merges and self._stands(base, main, shared)
            else:  # a file that was checked out afresh no longer has what it was given
                stands = own != base
            if stands:
                base = shared
            else:
                self._discarded.add((point.call_id, name))
        return Sides(base, main, own)

    def _stands(
        self, base: FileState | None, main: FileState | None, merged: FileState | None
    ) -> bool:
        """Say whether the main checkout has kept or built on a merge, and not thrown it away."""
        with contextlib.suppress(merge.Conflict):
            return merge.merge(base, main, merged, self._objects) == main
        return True

    def _obstacle(self, name: str, merged: dict[str, FileState | None]) -> str:
        """Say what stands where the main checkout would need this file, or a folder above it."""
        files = self._main_files
        if merged[name] is None:
            return ""
        with _explained(name):
            parent = files.false_parent(name)
            found = [parent] if parent else files.inside(name)
            staying = next((each for each in found if merged.get(each, True)), None)
        return f"{valid_text(staying)} is in its way in the main checkout" if staying else ""

    def _has_markers(self, name: str) -> bool:
        """Say whether a file that was given conflict markers still has some."""
        points = self._worktree.points
        if not any(each.kind == CONFLICT and name in each.files for each in points):
            return False
        with _explained(name):
            found = merge.decoded([self.sides[name].own], self._objects)
        return bool(found and _MARKER.search(found[1][0]))

    def _conflict(self, name: str, obstacle: str) -> MergeConflict:
        sides = self.sides[name]
        if obstacle:
            return MergeConflict(name, obstacle, is_text=False)
        if not (sides.own and sides.main):
            cause = f"{'deleted' if sides.own else 'changed'} in the main checkout"
        else:
            cause = f"{'changed' if sides.base else 'created'} on both sides"
        return MergeConflict(name, cause, is_text=self.marked(name) is not None)

    def _described(
        self, steps: dict[str, tuple[FileState | None, FileState | None]]
    ) -> Iterator[FileChange]:
        chars = 0
        for name, (before, after) in sorted(steps.items()):
            change = outline(name, before, after)
            if chars < _MAX_HUNK_CHARS:
                with _explained(name):
                    change = describe(name, before, after, self._objects)
                chars += sum(len(line) + 1 for hunk in change.hunks for line in hunk.lines)
            yield change


def _with_permissions(state: FileState | None, other: FileState | None) -> FileState | None:
    """Give a file another's permissions, unless they differ in the one that git knows: to run."""
    if not (state and other) or stat.S_IFMT(state.mode) != stat.S_IFMT(other.mode):
        return state
    return state if (state.mode ^ other.mode) & stat.S_IXUSR else evolve(state, mode=other.mode)


@contextlib.contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except BlobMissing as error:
        raise UsageError(f"Cannot compare {name}: its snapshot is gone. Try again.") from error
    except OSError as error:
        raise UsageError(f"Cannot compare {name}: {os_cause(error)}.") from error
