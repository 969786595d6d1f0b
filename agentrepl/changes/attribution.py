"""What is put down to one command, from the stretches of time in which it ran."""

import contextlib
import time
from collections.abc import Collection, Sequence

from attrs import Factory, define, evolve

from agentrepl.calls import MIXED_UP, FileChange, FileState
from agentrepl.changes.comparing import Difference, Sides
from agentrepl.changes.coverage import Gap
from agentrepl.changes.objects import Gone, Objects
from agentrepl.changes.states import describe, outline
from agentrepl.tools.paths import valid_text

_MAX_HUNK_CHARS = 1_000_000
_MAX_DIFFING_SECONDS = 0.5
_MAX_NAMED = 2


@define(eq=False)
class Write:
    """A file tool's work on one path, which a command that runs meanwhile must not be given."""

    path: str
    states: list[FileState | None] = Factory(list)  # before, and then after, if they were kept


@define(eq=False)
class Account:
    named: frozenset[str] = frozenset()  # the paths that it is known to write or delete
    job_paths: frozenset[str] | None = None  # those of background commands, if any is running
    writes: list[Write] = Factory(list)
    steps: dict[str, Sides] = Factory(dict)
    gaps: dict[str, Gap] = Factory(dict)
    doubts: set[str] = Factory(set)

    def add(self, difference: Difference) -> None:
        for path, step in difference.steps.items():
            self._take(path, step)
        for path, gap in difference.gaps.items():
            bare = path.removesuffix("/")
            is_a_write = any(f"{write.path}/".startswith(f"{bare}/") for write in self.writes)
            if _is_among(bare, self.named) or not (
                is_a_write or _is_among(bare, self.job_paths or ())
            ):
                self.gaps[path] = gap

    def _take(self, path: str, step: Sides) -> None:
        is_named = _is_among(path, self.named)
        if writes := [write for write in self.writes if write.path == path]:
            known = {state for write in writes for state in write.states}
            if all(len(write.states) == 2 for write in writes) and not known.issuperset(step):
                self.gaps[path] = Gap.SHARED
            return
        if self.job_paths is not None and not is_named:
            if _is_among(path, self.job_paths):
                return
            self.doubts.add(MIXED_UP)
        first, last = self.steps.pop(path, (step[0], step[0]))
        if last != step[0]:
            self.gaps[path], first = Gap.SHARED, step[0]
        if first != step[1]:
            self.steps[path] = first, step[1]

    def changes(self, objects: Objects) -> tuple[FileChange, ...]:
        """Blocks. Every change has its states, and as many have hunks as the bounds allow."""
        changes, chars_left = [], _MAX_HUNK_CHARS
        deadline = time.thread_time() + _MAX_DIFFING_SECONDS
        for path, (before, after) in sorted(self.steps.items()):
            if before:
                objects.keep(before.blob)
            change = outline(valid_text(path), before, after)
            if change.path != path:  # a log could not hold the name, so undo would miss the file
                self.gaps[path] = Gap.ODD_NAME
                change = FileChange(change.path, kind=change.kind)
            elif chars_left > 0 and time.thread_time() < deadline:
                with contextlib.suppress(Gone):
                    whole = describe(path, before, after, objects)
                    chars = sum(len(line) + 1 for hunk in whole.hunks for line in hunk.lines)
                    if chars <= chars_left:
                        change, chars_left = whole, chars_left - chars
            changes.append(change)
        return tuple(changes)

    def with_states(self, change: FileChange, write: Write | None) -> FileChange:
        """A file tool's own account of a change, with what undo needs."""
        if write and write.states and write.path == change.path:
            return evolve(change, before=write.states[0], after=write.states[1])
        self.gaps[change.path] = Gap.ODD_NAME if write and write.states else Gap.UNSAVED
        return change

    def uncovered(self) -> str:
        by_gap: dict[Gap, list[str]] = {}
        for path, gap in sorted(self.gaps.items()):
            if gap.is_worth_telling(path):
                by_gap.setdefault(gap, []).append(valid_text(path))
        parts = [f"{_some_of(by_gap[gap])} ({gap.value})" for gap in Gap if gap in by_gap]
        return "; ".join(parts + sorted(self.doubts))


def _some_of(paths: Sequence[str]) -> str:
    if len(paths) <= _MAX_NAMED:
        return ", ".join(paths)
    return f"{paths[0]} and {len(paths) - 1:,} more"


def _is_among(path: str, places: Collection[str]) -> bool:
    while path and path not in places:
        path = path.rpartition("/")[0]
    return bool(path) or "." in places
