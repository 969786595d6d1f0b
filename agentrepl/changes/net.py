"""What calls have changed in all: each file as it is now, against that file without their work."""

from collections.abc import Collection, Sequence

from attrs import evolve

from agentrepl.calls import FileChange, FileState, Hunk
from agentrepl.changes import merging
from agentrepl.changes.files import Files
from agentrepl.changes.ledger import Ledger, Step, is_kept
from agentrepl.changes.objects import Gone, Objects
from agentrepl.changes.states import describe, is_stamp
from agentrepl.records import frozen
from agentrepl.tools import diffing

_History = Sequence[tuple[Step, FileChange]]  # of one file, oldest first


@frozen
class NetChange:
    change: FileChange
    hunk_calls: tuple[str | None, ...]  # for each hunk, the newest call that had a part in it
    is_edited_outside: bool
    last_call: str  # of the whole file, which may have no hunk


def net_changes(ledger: Ledger, files: Files, call_ids: Collection[str] | None) -> list[NetChange]:
    """Blocks. A file whose snapshots cannot be had comes with its calls' own hunks."""
    histories: dict[str, list[tuple[Step, FileChange]]] = {}
    for step in ledger.steps:
        for change in step.changes:
            histories.setdefault(change.path, []).append((step, change))
    chosen = set(ledger.calls if call_ids is None else call_ids)
    standing = chosen.difference(ledger.undone)
    found = []
    for _, history in sorted(histories.items()):
        calls = [(s, c) for s, c in history if not s.direction and s.call_ids[0] in standing]
        if not calls:
            continue
        try:
            is_whole = all(is_kept(change) and not is_stamp(change.after) for _, change in calls)
            found.append(_net(history, calls, chosen, files) if is_whole else _as_recorded(calls))
        except (Gone, OSError):
            found.append(_as_recorded(calls))
    return [net for net in found if net]


def _as_recorded(calls: _History) -> NetChange:
    hunks = [(hunk, step.call_ids[0]) for step, change in calls for hunk in change.hunks]
    change = evolve(calls[0][1], hunks=tuple(h for h, _ in hunks), before=None, after=None)
    makers, last = tuple(call_id for _, call_id in hunks), calls[-1][0].call_ids[0]
    return NetChange(change, makers, is_edited_outside=False, last_call=last)


def _net(history: _History, calls: _History, chosen: set[str], files: Files) -> NetChange | None:
    path, objects = history[0][1].path, files.objects
    now = files.state(path)
    since = [(step, change) for step, change in history if step.place >= calls[0][0].place]
    is_edited_outside = not _is_unbroken(since, now)
    # A revert may have taken back other calls' work, which must not pass for the work of these.
    is_all_theirs = all(chosen.issuperset(step.call_ids) for step, _ in history)
    counted = {step.place for step, _ in calls}
    blame, before = _Blame(now, objects), now
    for step, change in reversed(since):
        if step.place in counted or (is_all_theirs and not step.call_ids):
            before = merging.merge_leniently(change.after, before, change.before, objects)
            blame.step_back(before, step)
    if is_all_theirs and _is_unbroken(history, now):
        before = history[0][1].before  # exact, where merging repeated lines may not be
    if before == now:
        return None
    change = evolve(
        describe(path, before, now, objects),
        is_uncertain=any(each.is_uncertain for _, each in calls),
        is_private=any(each.is_private for _, each in calls),
    )
    makers = tuple(map(blame.call_of, change.hunks))
    return NetChange(change, makers, is_edited_outside, calls[-1][0].call_ids[0])


def _is_unbroken(history: _History, now: FileState | None) -> bool:
    starts = [*(change.before for _, change in history[1:]), now]
    return [change.after for _, change in history] == starts


class _Blame:
    """Follows a file back in time, noting which of today's lines each call had to do with."""

    def __init__(self, now: FileState | None, objects: Objects) -> None:
        self._objects = objects
        self._lines = self._lines_of(now)
        # For each line as it then was, and for the end: the lines that stand for it today.
        self._today = [(line, line + 1) for line in range(len(self._lines) + 1)]
        self._spans: list[tuple[int, int, str]] = []  # newest first

    def step_back(self, state: FileState | None, step: Step) -> None:
        earlier = self._lines_of(state)
        for a, b, c, d in reversed(diffing.changes(self._lines, earlier)):
            span = self._today[a][0], self._today[b - 1][1] if a < b else self._today[a][0]
            self._today[a:b] = [span] * (d - c)
            self._spans += [(*span, call_id) for call_id in step.call_ids]
        self._lines = earlier

    def call_of(self, hunk: Hunk) -> str | None:
        start = (hunk.new_start or 1) - 1
        marks = "".join(line[:1] for line in hunk.lines).replace("\\", "")
        first = start + len(marks) - len(marks.lstrip(" "))
        end = start + len(marks.rstrip(" ").replace("-", ""))
        return next((call for a, b, call in self._spans if a <= end and first <= b), None)

    def _lines_of(self, state: FileState | None) -> list[str]:
        found = merging.decoded([state], self._objects)
        return diffing.split_lines(found[1][0]) if found else [state.blob] if state else []
