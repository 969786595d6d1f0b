"""Decides which changes between two snapshots are a command's, and how certain that is.

A change is certain when the command is known to write that path, or was over too quickly for
anything else to have made it. Any other may be the user's editor's, so undo leaves it by default.
What other calls and undos changed meanwhile is known, and `OtherChanges` takes it out.
"""

import contextlib
import time
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from attrs import Factory, define, evolve

from agentrepl.core.calls import FileChange
from agentrepl.core.effects import FileImpact
from agentrepl.core.events import CallAmended, CallFinished, Event, FilesRestored
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.atomic import TEMPORARY_NAME
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.humanize import some_of
from agentrepl.core.text import valid_text
from agentrepl.core.undo_plans import BlobMissing
from agentrepl.undo.coverage import Gap
from agentrepl.undo.objects import BlobStore
from agentrepl.undo.snapshot import Difference, Sides, Snapshot, enclosing
from agentrepl.undo.states import describe, outline

_MAX_HUNK_CHARS = 1_000_000
_MAX_DIFFING_SECONDS = 0.5
EARLY_SECONDS = 1.0  # a file that a command writes at once is someone else's if it changes later


@frozen(kw_only=True)
class Evidence:
    """Holds what is known of one run of a command. A place stands for all beneath it."""

    written: frozenset[str]
    altered: frozenset[str]  # these alone, and nothing beneath them
    early: frozenset[str]  # it has written these by `early_ns`
    early_ns: int
    deleted: frozenset[str]  # it deletes these, or some files in them
    destroyed: frozenset[str]  # none of their content survives
    copies: frozenset[str]  # it makes these from files that it names
    is_alone: bool  # it was quick, and no background command ran beside it
    job_paths: frozenset[str]  # background commands write these
    may_move: bool  # it may bring in files from places that it does not name

    @classmethod
    def of(
        cls,
        impact: FileImpact,
        before: Snapshot,
        workspace: Workspace,
        *,
        started_ns: int,
        is_alone: bool,
        job_paths: frozenset[str] = frozenset(),
    ) -> "Evidence":
        def names(paths: Iterable[Path]) -> frozenset[str]:
            return frozenset(map(workspace.display, paths))

        # `cp -r a/. src` does not account for all that changes in `src`.
        entries = {name: before.at(name) for name in names(impact.overwrites)}
        written = {n for n, entry in entries.items() if not (entry and entry.listing) and n != "."}
        return cls(
            written=frozenset(written),
            altered=names(impact.alters),
            early=names(impact.early),
            early_ns=started_ns + int(EARLY_SECONDS * 1e9),
            deleted=names((*impact.deletes, *impact.sweeps)),
            destroyed=names((*impact.deletes, *impact.overwrites)),
            copies=names(impact.copies),
            is_alone=is_alone,
            job_paths=job_paths,
            may_move=impact.may_move,
        )

    def belongs_to_a_job(self, path: str) -> bool:
        is_own = self.writes(path) or _is_among(path, self.deleted)
        return _is_among(path, self.job_paths) and not is_own

    def writes(self, path: str) -> bool:
        return path in self.altered or _is_among(path, self.written)


@define(eq=False)
class ChangeSet:
    """Gathers all that is put down to one call, which may run more than once."""

    steps: dict[str, Sides] = Factory(dict)
    uncertain: set[str] = Factory(set)
    private: set[str] = Factory(set)
    gaps: dict[str, Gap] = Factory(dict)
    commits: list[str] = Factory(list)
    remarks: list[str] = Factory(list)  # on what else undo cannot take back

    def add(self, difference: Difference, evidence: Evidence, before: Snapshot) -> None:
        """Add what one run changed, but for a job's writes and any file that is a last copy."""
        steps = {
            path: step
            for path, step in difference.steps.items()
            # A temporary file of ours belongs to a write that is under way beside this call.
            if not (
                evidence.belongs_to_a_job(path) or TEMPORARY_NAME.fullmatch(path.rpartition("/")[2])
            )
        }
        gaps = {
            p: g for p, g in difference.gaps.items() if not evidence.belongs_to_a_job(p.rstrip("/"))
        }
        lost = {p: g for p, g in before.unsaved() if _is_among(p.rstrip("/"), evidence.destroyed)}
        # An old file that appears from nowhere may have been moved here, as its last copy.
        moved_in = _moved_in(steps, difference.arrivals, evidence)
        uncertain = _uncertain(steps, difference.changed_ns, evidence) | moved_in
        for path in list(steps) if difference.has_losses else moved_in:
            old, new = steps[path]
            if old is None:
                gaps[path] = Gap.LAST_COPY
                del steps[path]
            elif new and _is_among(path, evidence.destroyed):
                uncertain.add(path)  # it holds the moved file, in place of one that was saved
        self.gaps |= gaps | lost
        self.uncertain |= uncertain
        self.private |= difference.private
        for path, (old, new) in steps.items():
            first, last = self.steps.pop(path, (old, old))
            if last != old:
                self.uncertain.add(path)  # something else changed it between two runs
            if first != new:
                self.steps[path] = first, new

    def changes(
        self, objects: BlobStore, is_secret: Callable[[str], bool]
    ) -> tuple[FileChange, ...]:
        """Return every change with its states, and as many with hunks as the bounds allow.

        Hunks go into the log, so an ignored or secret file gets none. It blocks.
        """
        changes, chars_left = [], _MAX_HUNK_CHARS
        deadline = time.thread_time() + _MAX_DIFFING_SECONDS
        for path, (before, after) in sorted(self.steps.items()):
            if before:
                objects.keep(before.blob)
            change = outline(valid_text(path), before, after)
            if change.path != path:  # a log could not hold the name, so undo would miss the file
                self.gaps[path] = Gap.ODD_NAME
                change = FileChange(change.path, kind=change.kind)
            elif path in self.private or is_secret(path):
                change = evolve(change, is_private=True)
            elif chars_left > 0 and time.thread_time() < deadline:
                with contextlib.suppress(BlobMissing):
                    whole = describe(path, before, after, objects)
                    chars = sum(len(line) + 1 for hunk in whole.hunks for line in hunk.lines)
                    if chars <= chars_left:
                        change, chars_left = whole, chars_left - chars
            changes.append(evolve(change, is_uncertain=True) if path in self.uncertain else change)
        return tuple(changes)

    def uncovered(self) -> str:
        """Word all that undo cannot take back, as parts with semicolons between them."""
        by_gap: dict[Gap, list[str]] = {}
        for path, gap in sorted(self.gaps.items()):
            if gap.is_worth_telling(path):
                by_gap.setdefault(gap, []).append(valid_text(path))
        parts = [f"{some_of(by_gap[gap])} ({gap.value})" for gap in Gap if gap in by_gap]
        if self.commits:
            parts.append(f"commit {some_of(self.commits)} (stays in git)")
        return "; ".join(dict.fromkeys([*parts, *self.remarks]))


def _moved_in(steps: dict[str, Sides], arrivals: set[str], evidence: Evidence) -> set[str]:
    """Return the old files that have appeared from a place which no snapshot covers."""
    known = {old.blob for old, _ in steps.values() if old}
    return {
        path
        for path in (arrivals & steps.keys() if evidence.may_move else ())
        if (new := steps[path][1]) and new.blob not in known
        if not _is_among(path, evidence.copies)
    }


def _uncertain(steps: dict[str, Sides], changed_ns: dict[str, int], evidence: Evidence) -> set[str]:
    def is_certain(path: str) -> bool:
        if steps[path][1] is None and _is_among(path, evidence.deleted):
            return True
        is_late = changed_ns[path] > evidence.early_ns and _is_among(path, evidence.early)
        return evidence.writes(path) and not is_late

    found = {path for path in steps if not (evidence.is_alone or is_certain(path))}
    if any(steps[path][1] is None for path in found):  # a new file may have been made from it
        found.update(path for path, (old, _) in steps.items() if old is None)
    return found


def _is_among(path: str, places: Collection[str]) -> bool:
    return enclosing(path, places) is not None or ("." in places and not path.startswith("/"))


class OtherChanges:
    """Gathers the changes of all but one call, from the events that follow its start."""

    def __init__(self, call_id: str, events: Iterable[Event] = ()) -> None:
        self._call_id = call_id
        self._changes: dict[str | int, tuple[FileChange, ...]] = {}  # by call, or by an undo's seq
        self._may_have_committed = False
        for event in events:
            self.on_event(event)

    @classmethod
    def of(cls, changes: tuple[FileChange, ...]) -> "OtherChanges":
        """Gather changes that are known already, oldest first."""
        others = cls("")
        others._changes[0] = changes
        return others

    def on_event(self, event: Event) -> None:
        if isinstance(event, FilesRestored):
            self._changes[event.seq] = event.changes
        elif isinstance(event, CallFinished | CallAmended) and event.call_id != self._call_id:
            facts = event.result.facts
            if facts.changes:
                self._changes[event.call_id] = facts.changes
            self._may_have_committed |= bool(facts.uncovered)

    def remove_from(self, change_set: ChangeSet) -> None:
        """Take these changes out of a call's own, which keeps only what none of them explains."""
        by_path: dict[str, list[FileChange]] = {}
        for change in (each for changes in self._changes.values() for each in changes):
            by_path.setdefault(change.path, []).append(change)
        tangled = []
        for path, changes in by_path.items():
            change_set.gaps.pop(path, None)
            step = change_set.steps.pop(path, None)
            if step is None or not all(each.is_kept for each in changes):
                continue
            changes = _between(step, changes)
            starts = [step[0], *(change.after for change in changes)]
            ends = [*(change.before for change in changes), step[1]]
            if own := [pair for pair in zip(starts, ends, strict=True) if pair[0] != pair[1]]:
                change_set.steps[path] = own[0]
                change_set.uncertain.update([path] * bool(changes))
                tangled += [path] * (len(own) > 1)
        if self._may_have_committed:  # their commits cannot be told from this call's own
            change_set.commits.clear()
        if tangled:
            change_set.remarks.append(
                f"later changes to {some_of(tangled)} (shared with other calls)"
            )


def _between(step: Sides, changes: list[FileChange]) -> list[FileChange]:
    """Leave out the changes that were made just before the first snapshot, or after the last."""
    if changes[0].before != step[0]:
        ends = [change.after for change in changes]
        changes = changes[ends.index(step[0]) + 1 :] if step[0] in ends else changes
    if changes and changes[-1].after != step[1]:
        starts = [change.before for change in changes]
        changes = changes[: starts.index(step[1])] if step[1] in starts else changes
    return changes
