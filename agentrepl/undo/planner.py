"""Works out what an undo, a redo or a revert would do. It blocks, and changes no file."""

import contextlib
from collections.abc import Collection, Sequence

from attrs import evolve

from agentrepl.core.calls import CallHunks, FileChange, FileState
from agentrepl.core.fs import diffs
from agentrepl.core.undo_plans import CannotUndo, Direction, Plan, explained
from agentrepl.undo import merge, review
from agentrepl.undo.files import WorkingTree
from agentrepl.undo.ledger import Ledger, LedgerEntry
from agentrepl.undo.states import describe, outline

_MAX_HUNK_CHARS = 1_000_000  # of one plan, which is drawn and then stored


def plan_undo(
    ledger: Ledger, files: WorkingTree, call_ids: Collection[str], included: Collection[str] = ()
) -> Plan:
    """Plan to take calls back. Of their uncertain changes, only those to `included` paths go."""
    asked = [call for call_id, call in ledger.calls.items() if call_id in call_ids]
    standing = {call: changes for call in asked if (changes := ledger.standing(call))}
    if not standing:
        if any(call.call_ids[0] in ledger.undone for call in asked):
            raise CannotUndo("That is undone already.")
        missed = "; ".join(_caveats(asked))
        raise CannotUndo(f"Nothing to undo: {missed or 'no file was changed'}.")
    every = [change for changes in standing.values() for change in changes]
    left = {c.path: c for c in every if c.is_uncertain and c.path not in included}
    # If a move is half included, its result is the last copy.
    unrestored = {c.before.blob for c in left.values() if c.before and not c.after}
    results = {c.path: c for c in every if c.after and not c.before and c.after.blob in unrestored}
    left |= results
    builder = _PlanBuilder(ledger, files, Direction.UNDO, _ids(list(standing)))
    untaken = []
    for call, changes in reversed(standing.items()):
        for change in changes:
            stays = change.path in results or (change.is_uncertain and change.path in left)
            if stays or not builder.take_back(
                change, since=call.place, may_stay=change.path in left
            ):
                untaken.append((call.call_ids[0], change.path))
    return evolve(
        builder.plan(_caveats(asked)),
        uncertain=tuple(left.values()),
        left=tuple(untaken),
        finishes=tuple(each for each in _ids(list(standing)) if each in ledger.undone),
    )


def plan_redo(ledger: Ledger, files: WorkingTree, call_ids: Collection[str]) -> Plan:
    """Plan to put these calls' changes back or, with no calls, those of the last revert."""
    if not call_ids and (revert := ledger.last_revert):
        builder = _PlanBuilder(ledger, files, Direction.REDO, ())
        for change in revert.changes:
            builder.take_back(change, since=revert.place)
        return builder.plan(())
    calls = [
        call for each, call in ledger.calls.items() if each in call_ids and each in ledger.undone
    ]
    if not calls:
        raise CannotUndo("Nothing to redo.")
    builder = _PlanBuilder(ledger, files, Direction.REDO, _ids(calls))
    undos = {ledger.undone[each] for each in _ids(calls)}
    for undo in sorted(undos, key=lambda step: -step.place):
        own = [call for call in calls if ledger.undone[call.call_ids[0]] is undo]
        # Taking back the undo itself is exact, where merging the calls anew might not be.
        is_whole = len(own) == len(undo.call_ids)
        paths = {change.path for change in undo.changes}
        made = [change for call in own for change in call.changes if change.path in paths]
        backwards = [evolve(change, before=change.after, after=change.before) for change in made]
        for change in undo.changes if is_whole else backwards:
            builder.take_back(change, since=undo.place)
    # A call that was undone in two steps is then as the first one left it.
    earlier = ((each, undo) for each in _ids(calls) for undo in ledger.undos_of(each)[-2:-1])
    left = (pair for each, undo in earlier for pair in sorted(undo.left) if pair[0] == each)
    return evolve(builder.plan(()), left=tuple(left))


def plan_revert(
    ledger: Ledger,
    files: WorkingTree,
    changes: Sequence[FileChange],
    hunk: int | None,
    call_ids: Collection[str] | None = None,
) -> Plan:
    """Plan to take back net changes of these calls or of all, or one hunk of a single one."""
    builder = _PlanBuilder(ledger, files, Direction.REVERT, ())
    reverted: list[CallHunks] = []
    for change in changes:
        if hunk is not None and not 0 <= hunk < len(change.hunks):
            raise CannotUndo(f"{change.path} has no such hunk.")
        reverted += review.hunks_behind(ledger, files.objects, change, hunk, call_ids)
        if hunk is not None and change.before and change.after:
            with explained("revert", change.path):
                change = evolve(change, before=_without_hunk(change, change.after, hunk, files))
        builder.take_back(change, since=-1)
    return evolve(builder.plan(()), reverted=tuple(reverted))


def _ids(calls: Sequence[LedgerEntry]) -> tuple[str, ...]:
    return tuple(call.call_ids[0] for call in calls)


def _caveats(calls: Sequence[LedgerEntry]) -> tuple[str, ...]:
    parts = (part for call in calls for part in call.uncovered.split("; "))
    return tuple(dict.fromkeys(filter(None, parts)))


def _without_hunk(
    change: FileChange, after: FileState, hunk: int, files: WorkingTree
) -> FileState | None:
    found = merge.decoded((change.before, after), files.objects)
    if found and len(diffs.hunks(*found[1])) == len(change.hunks):
        encoding, (old, new) = found
        text = diffs.with_hunks(old, new, set(range(len(change.hunks))) - {hunk})
        return evolve(after, blob=files.objects.put(encoding.encode(text)))
    if len(change.hunks) == 1:
        return change.before
    raise CannotUndo(f"The encoding of {change.path} changed too. Revert the whole file.")


class _PlanBuilder:
    """Holds the files as they will be, over the files as they are."""

    def __init__(
        self, ledger: Ledger, files: WorkingTree, direction: Direction, call_ids: tuple[str, ...]
    ) -> None:
        self._ledger = ledger
        self._files = files
        self._direction = direction
        self._call_ids = call_ids
        self._now: dict[str, FileState | None] = {}
        self._next: dict[str, FileState | None] = {}

    def take_back(self, change: FileChange, *, since: int, may_stay: bool = False) -> bool:
        """Merge a change out of its file. With `may_stay`, a conflict gives False and no error."""
        path = change.path
        if not change.is_kept:
            raise CannotUndo(f"Cannot {self._direction} {path}: no snapshot of it was kept.")
        with explained(self._direction, path):
            if path not in self._now:
                self._now[path] = self._next[path] = self._files.state(path)
            ours = self._next[path]
            try:
                merged = merge.merge(change.after, ours, change.before, self._files.objects)
            except merge.Conflict:
                if may_stay:
                    return False
                parent = self._files.false_parent(path)
                if parent and parent not in self._next:
                    raise self._blocked(path, parent) from None
                raise self._refusal(path, self._in_the_way(change, since), "changed it") from None
        self._next[path] = merged
        return True

    def plan(self, caveats: tuple[str, ...]) -> Plan:
        changes, chars = [], 0
        for path, state in sorted(self._next.items()):
            with explained(self._direction, path):
                if obstacle := self._obstacle(path):
                    raise self._blocked(path, obstacle)
                if state == (now := self._now[path]):
                    continue
                if chars > _MAX_HUNK_CHARS:
                    changes.append(outline(path, now, state))
                    continue
                changes.append(describe(path, now, state, self._files.objects))
                chars += sum(len(line) + 1 for hunk in changes[-1].hunks for line in hunk.lines)
        if not changes and self._direction is Direction.REVERT:
            raise CannotUndo("That is reverted already.")
        return Plan(self._direction, self._call_ids, tuple(changes), caveats=caveats)

    def _obstacle(self, path: str) -> str | None:
        """Find what stands where this file needs a folder, or in a folder in its place."""
        parent = self._files.false_parent(path)
        if parent and parent not in self._next and self._files.place(parent).is_symlink():
            return parent  # the file may have moved with its folder
        if self._next[path] is None:
            return None
        planned = (each for each in self._files.parents(path) if self._next.get(each))
        found = [parent] if parent else self._files.inside(path)
        staying = (each for each in found if self._next.get(each, True))
        return next(planned, None) or next(staying, None)

    def _blocked(self, path: str, obstacle: str) -> CannotUndo:
        for step in reversed(self._ledger.steps):
            if change := step.change_of(obstacle):
                is_its_work = change.after and change.after == self._files.state(obstacle)
                return self._refusal(path, step if is_its_work else None, f"put {obstacle} there")
        return self._refusal(path, None, f"put {obstacle} there")

    def _in_the_way(self, change: FileChange, since: int) -> LedgerEntry | None:
        """Find the newest step without which the merge would work. None is an outside edit."""
        objects, ours = self._files.objects, self._next[change.path]
        for step in reversed(self._ledger.steps[since + 1 :]):
            later = step.change_of(change.path)
            if later is None or not set(step.call_ids).isdisjoint(self._call_ids):
                continue
            if not later.is_kept:
                return step
            ours = merge.merge_leniently(later.after, ours, later.before, objects)
            with contextlib.suppress(merge.Conflict):
                merge.merge(change.after, ours, change.before, objects)
                return step
        return None

    def _refusal(self, path: str, step: LedgerEntry | None, did: str) -> CannotUndo:
        start = f"Cannot {self._direction} {path}"
        if step is None:
            return CannotUndo(f"{start}: an outside edit {did}. Take that back, or edit by hand.")
        if step in self._ledger.reverts:
            return CannotUndo(f"{start}: a revert {did}. Redo that first.")
        if not step.call_ids:
            return CannotUndo(f"{start}: a revert {did}. Edit it by hand.")
        if step.direction is Direction.UNDO:
            return CannotUndo(f"{start}: another undo {did}. Redo that first.")
        calls = (self._ledger.calls.get(each) for each in reversed(step.call_ids))
        culprit = next((call for call in calls if call and call.change_of(path)), step)
        return CannotUndo(f"{start}: a later call {did}. Undo that first.", culprit.call_ids[-1])
