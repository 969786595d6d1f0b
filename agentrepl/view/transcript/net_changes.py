"""This module folds a series of changes to files into what they come to, as `git diff` shows it.

It works from the hunks alone, so it needs no snapshot and serves for another agent's log too.
"""

from collections.abc import Iterable, Iterator, Sequence

from attrs import Factory, define, evolve

from agentrepl.core.calls import ChangeKind, FileChange, Hunk

_MAX_LINE = 50_000  # a longer file has no hunks of ours, and a log may name any line


def net_changes(changes: Iterable[FileChange]) -> list[FileChange]:
    """Return one change for each file that ends up different. Give the changes oldest first.

    Where a change does not follow on from the last, as after the user's own edit, the two add up.
    """
    by_path: dict[str, list[FileChange]] = {}
    for change in changes:
        by_path.setdefault(change.path, []).append(change)
    return [_net(series) for series in by_path.values() if not _cancels_out(series)]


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
