"""This module folds a series of changes to files into what they come to, as `git diff` shows it.

It works from the hunks alone, so it needs no snapshot and serves for another agent's log too.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from attrs import Factory, define, evolve

from agentrepl.core.calls import ChangeKind, FileChange, FileState, Hunk

_MAX_LINE = 50_000  # a longer file has no hunks of ours, and a log may name any line


def net_changes(changes: Iterable[FileChange]) -> list[FileChange]:
    """Return one change for each file that ends up different. Give the changes oldest first.

    Where a change does not follow on from the last, as after the user's own edit, the two add up.
    """
    by_path: dict[str, list[FileChange]] = {}
    for change in changes:
        by_path.setdefault(change.path, []).append(change)
    return [_net(series) for series in by_path.values() if not _cancels_out(series)]


class MadeChange(NamedTuple):
    """Holds a call's change with its time, and by index when each of its hunks was reverted."""

    change: FileChange
    time: float
    reverted: Mapping[int, float] | None = None  # empty for a reverted change that has no hunks


def without_reverted(made: Iterable[MadeChange]) -> list[FileChange]:
    """Return changes as they would be, had their reverted hunks never been made, oldest first."""
    kept: list[FileChange] = []
    files: dict[str, _RevertedLines] = {}
    for each in made:
        path = each.change.path
        if each.reverted is not None and path not in files:
            files[path] = _RevertedLines(each.change.before)
        if rest := files[path].take_out(each) if path in files else each.change:
            kept.append(rest)
    return kept


class _Shift(NamedTuple):
    """Says that the lines after one line are further down, until some time."""

    line: int
    by: int
    until: float = 0


@define
class _RevertedLines:
    """Follows how reverted hunks had moved the lines of one file, to move later hunks back."""

    _state: FileState | None  # after the last change that is not wholly reverted
    _shifts: list[_Shift] = Factory(list)

    def take_out(self, made: MadeChange) -> FileChange | None:
        # The context of a hunk that stays may show the lines of one that was reverted.
        change = evolve(made.change, hunks=tuple(map(_without_context, made.change.hunks)))
        reverted = made.reverted or {}
        ended = [each._replace(by=-each.by) for each in self._shifts if each.until <= made.time]
        self._move([each for each in self._shifts if each.until > made.time], ended)
        kept = (hunk for index, hunk in enumerate(change.hunks) if index not in reverted)
        hunks = tuple(map(self._moved_back, kept))
        self._move(
            self._shifts, [_Shift(h.old_start or 0, h.added - h.removed) for h in change.hunks]
        )
        self._shifts += [
            _Shift(hunk.new_start or 0, hunk.added - hunk.removed, reverted[index])
            for index, hunk in enumerate(change.hunks)
            if index in reverted
        ]
        if made.reverted is not None and not hunks:
            return None
        before, self._state = self._state or change.before, change.after
        return evolve(change, hunks=hunks, before=change.before and before)

    def _moved_back(self, hunk: Hunk) -> Hunk:
        start = hunk.old_start
        return evolve(hunk, old_start=start and start - _sum(self._shifts, start))

    def _move(self, shifts: Sequence[_Shift], others: Sequence[_Shift]) -> None:
        self._shifts = [each._replace(line=each.line + _sum(others, each.line)) for each in shifts]


def _without_context(hunk: Hunk) -> Hunk:
    changed = [index for index, line in enumerate(hunk.lines) if line.startswith(("+", "-"))]
    if not (changed and hunk.old_start and hunk.new_start):
        return hunk
    first, stop = changed[0], changed[-1] + 1
    stop += "".join(hunk.lines[stop : stop + 1]).startswith("\\")
    return Hunk(hunk.old_start + first, hunk.new_start + first, hunk.lines[first:stop])


def _sum(shifts: Iterable[_Shift], line: int) -> int:
    return sum(each.by for each in shifts if each.line < line)


def _cancels_out(series: Sequence[FileChange]) -> bool:
    first, last = series[0], series[-1]
    is_scratch = first.kind is ChangeKind.CREATED and last.kind is ChangeKind.DELETED
    return len(series) > 1 and (is_scratch or bool(first.before and first.before == last.after))


def _net(series: Sequence[FileChange]) -> FileChange:
    if len(series) == 1:
        return series[0]
    hunks: list[Hunk] = []
    file, last = _PartialFile(), None
    for change in series:
        follows = last is None or last == change.before
        if not (follows and file.apply(change.hunks)):
            hunks += file.hunks()
            file = _PartialFile()
            if not file.apply(change.hunks):
                hunks += change.hunks
        last = change.after
    return evolve(series[0], hunks=(*hunks, *file.hunks()), after=last)


@define
class _PartialFile:
    """Holds a file as far as hunks have shown it.

    A line that no hunk has shown is the index that it had at the start.
    """

    _lines: list[str | int] = Factory(list)
    _original: dict[int, str] = Factory(dict)  # the lines that have been shown, by that index
    _reached: int = 0  # lines of the original that are accounted for

    def apply(self, hunks: Sequence[Hunk]) -> bool:
        """Apply the hunks of one change, or return False and apply none if they do not fit."""
        steps: list[tuple[int, list[tuple[str | int, str]], list[str]]] = []
        for hunk in reversed(hunks):
            if hunk.old_start is None or hunk.old_start > _MAX_LINE:
                return False
            start, old = max(hunk.old_start - 1, 0), hunk.side("-")
            missing = max(start + len(old) - len(self._lines), 0)
            self._lines += range(self._reached, self._reached + missing)
            self._reached += missing
            found = list(zip(self._lines[start : start + len(old)], old, strict=True))
            overlaps = steps and start + len(old) > steps[-1][0]
            if overlaps or any(type(line) is str and line != text for line, text in found):
                return False
            steps.append((start, found, hunk.side("+")))
        for start, found, new in steps:
            self._original.update((line, text) for line, text in found if type(line) is int)
            self._lines[start : start + len(found)] = new
        return True

    def hunks(self) -> Iterator[Hunk]:
        """Compare each stretch that has been shown with what it was at the start."""
        from agentrepl.core.fs import diffs  # the first frame does without difflib

        old_at = new_at = 0
        for at, line in enumerate([*self._lines, self._reached]):
            if isinstance(line, int):
                if old_at < line or new_at < at:
                    old = "".join(self._original[index] for index in range(old_at, line))
                    for hunk in diffs.hunks(old, "".join(map(str, self._lines[new_at:at]))):
                        starts = old_at + (hunk.old_start or 1), new_at + (hunk.new_start or 1)
                        yield Hunk(*starts, hunk.lines)
                old_at, new_at = line + 1, at + 1
