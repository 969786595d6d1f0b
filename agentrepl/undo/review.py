"""Works out what calls have changed in all, and writes that as a patch.

Each file as it is now is compared with the same file without the calls' work. A patch is made from
the snapshots, so it is exact to the byte and `git apply` accepts it.
"""

import base64
import contextlib
import os
import stat
import zlib
from collections.abc import Collection, Iterator, Sequence

from attrs import evolve

from agentrepl.core.calls import CallHunks, FileChange, FileState, Hunk
from agentrepl.core.fs import diffs
from agentrepl.core.undo_plans import BlobMissing, CannotUndo, NetChange, explained
from agentrepl.undo import merge
from agentrepl.undo.files import WorkingTree
from agentrepl.undo.ledger import Ledger, LedgerEntry
from agentrepl.undo.objects import BlobStore
from agentrepl.undo.states import describe, is_stamp

_History = Sequence[tuple[LedgerEntry, FileChange]]  # of one file, oldest first

_BINARY_LINE_BYTES = 52
_NO_BLOB = "0" * 40


def net_changes(
    ledger: Ledger, files: WorkingTree, call_ids: Collection[str] | None
) -> list[NetChange]:
    """Return each file's net change. One whose snapshots are gone has its calls' own hunks."""
    histories: dict[str, list[tuple[LedgerEntry, FileChange]]] = {}
    for step in ledger.steps:
        for change in step.changes:
            histories.setdefault(change.path, []).append((step, change))
    chosen = set(ledger.calls if call_ids is None else call_ids) - ledger.merges
    standing = {
        (call.place, change.path)
        for call_id, call in ledger.calls.items()
        for change in (ledger.standing(call) if call_id in chosen else ())
    }
    found = []
    for _, history in sorted(histories.items()):
        calls = [(s, c) for s, c in history if (s.place, c.path) in standing]
        if not calls:
            continue
        try:
            is_whole = all(change.is_kept and not is_stamp(change.after) for _, change in calls)
            found.append(_net(history, calls, chosen, files) if is_whole else _as_recorded(calls))
        except (BlobMissing, OSError):
            found.append(_as_recorded(calls))
    return [net for net in found if net]


def hunks_behind(
    ledger: Ledger,
    objects: BlobStore,
    net: FileChange,
    hunk: int | None,
    call_ids: Collection[str] | None,
) -> list[CallHunks]:
    """Return the calls' own hunks that a net change is made of, or one hunk of it and no other."""
    found: list[CallHunks] = []
    calls = [
        (call, change)
        for call_id, call in reversed(ledger.calls.items())
        if call_id not in ledger.merges and (call_ids is None or call_id in call_ids)
        for change in ledger.standing(call)
        if change.path == net.path
    ]
    if hunk is None or len(net.hunks) == 1:
        return [
            CallHunks(call.call_ids[0], net.path, tuple(range(len(change.hunks))))
            for call, change in calls
        ]
    spans = list(map(_changed_span, net.hunks))
    with contextlib.suppress(BlobMissing, OSError):  # the revert itself needs no older snapshot
        blame = _Blame(net.after, objects)
        for call, change in calls:
            blame.step_back(change.after, call)
            own = tuple(
                index
                for index, (start, end) in enumerate(map(blame.span_today, change.hunks))
                if [n for n, (a, b) in enumerate(spans) if a <= end and start <= b] == [hunk]
            )
            found += [CallHunks(call.call_ids[0], net.path, own)] if own else []
    return found


def _changed_span(hunk: Hunk) -> tuple[int, int]:
    """Return the indexes in the new file from a hunk's first changed line to beyond its last."""
    start = (hunk.new_start or 1) - 1
    marks = "".join(line[:1] for line in hunk.lines).replace("\\", "")
    first = start + len(marks) - len(marks.lstrip(" "))
    return first, start + len(marks.rstrip(" ").replace("-", ""))


def _as_recorded(calls: _History) -> NetChange:
    hunks = [(hunk, step.call_ids[0]) for step, change in calls for hunk in change.hunks]
    change = evolve(calls[0][1], hunks=tuple(h for h, _ in hunks), before=None, after=None)
    makers, last = tuple(call_id for _, call_id in hunks), calls[-1][0].call_ids[0]
    return NetChange(change, makers, is_edited_outside=False, last_call=last)


def _net(
    history: _History, calls: _History, chosen: set[str], files: WorkingTree
) -> NetChange | None:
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
            before = merge.merge_leniently(change.after, before, change.before, objects)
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

    def __init__(self, now: FileState | None, objects: BlobStore) -> None:
        self._objects = objects
        self._lines = self._lines_of(now)
        # For each line as it then was, and for the end: the lines that stand for it today.
        self._today = [(line, line + 1) for line in range(len(self._lines) + 1)]
        self._spans: list[tuple[int, int, str]] = []  # newest first

    def step_back(self, state: FileState | None, step: LedgerEntry) -> None:
        """Go back to the file as it was before a step, and put the difference down to that."""
        earlier = self._lines_of(state)
        for a, b, c, d in reversed(diffs.changes(self._lines, earlier)):
            span = self._as_today(a, b)
            self._today[a:b] = [span] * (d - c)
            self._spans += [(*span, call_id) for call_id in step.call_ids]
        self._lines = earlier

    def span_today(self, hunk: Hunk) -> tuple[int, int]:
        """Return the lines that stand today for a hunk of the state that has been reached."""
        return self._as_today(*(min(each, len(self._lines)) for each in _changed_span(hunk)))

    def call_of(self, hunk: Hunk) -> str | None:
        first, end = _changed_span(hunk)
        return next((call for a, b, call in self._spans if a <= end and first <= b), None)

    def _as_today(self, start: int, end: int) -> tuple[int, int]:
        first = self._today[start][0]
        return first, self._today[end - 1][1] if start < end else first

    def _lines_of(self, state: FileState | None) -> list[str]:
        found = merge.decoded([state], self._objects)
        return diffs.split_lines(found[1][0]) if found else [state.blob] if state else []


def patch(changes: Sequence[FileChange], objects: BlobStore) -> bytes:
    """Return a patch of all but the private changes. It blocks, and raises `CannotUndo`."""
    parts: list[str] = []
    for change in (each for each in changes if not each.is_private):
        path, before, after = change.path, change.before, change.after
        if not change.is_kept:
            raise CannotUndo(f"Cannot make a patch of {path}: no snapshot of it was kept.")
        if os.path.isabs(path):
            raise CannotUndo(f"Cannot make a patch of {path}: it is outside the workspace.")
        with explained("make a patch of", path):
            if before and after and stat.S_IFMT(before.mode) != stat.S_IFMT(after.mode):
                parts += [*_file(path, before, None, objects), *_file(path, None, after, objects)]
            else:
                parts += _file(path, before, after, objects)
    return "".join(parts).encode("latin-1")


def _file(
    path: str, before: FileState | None, after: FileState | None, objects: BlobStore
) -> Iterator[str]:
    old, new = (objects.get(state.blob) if state else b"" for state in (before, after))
    old_mode, new_mode = _mode(before), _mode(after)
    if (old, old_mode) == (new, new_mode):
        return  # git knows no permission but that to run
    old_name, new_name = _quoted(f"a/{path}"), _quoted(f"b/{path}")
    yield f"diff --git {old_name} {new_name}\n"
    if not (before and after):
        yield f"deleted file mode {old_mode}\n" if before else f"new file mode {new_mode}\n"
    elif old_mode != new_mode:
        yield f"old mode {old_mode}\nnew mode {new_mode}\n"
        if old == new:
            return
    blobs = "..".join(state.blob if state else _NO_BLOB for state in (before, after))
    yield f"index {blobs} {old_mode}\n" if old_mode == new_mode else f"index {blobs}\n"
    if b"\0" in old or b"\0" in new:
        yield from ("GIT binary patch\n", *_literal(new), *_literal(old))
    elif old != new:
        yield f"--- {old_name if before else '/dev/null'}\n"
        yield f"+++ {new_name if after else '/dev/null'}\n"
        yield from _hunks(old.decode("latin-1"), new.decode("latin-1"))


def _mode(state: FileState | None) -> str:
    if state is None:
        return ""
    if stat.S_ISLNK(state.mode):
        return "120000"
    return "100755" if state.mode & stat.S_IXUSR else "100644"


def _quoted(name: str) -> str:
    escaped = "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}"
        for byte in os.fsencode(name)
    )
    return name if escaped == name and " " not in name else f'"{escaped}"'


def _literal(data: bytes) -> Iterator[str]:
    yield f"literal {len(data)}\n"
    packed = zlib.compress(data)
    for start in range(0, len(packed), _BINARY_LINE_BYTES):
        part = packed[start : start + _BINARY_LINE_BYTES]
        size = chr(ord("A") + len(part) - 1 if len(part) <= 26 else ord("a") + len(part) - 27)
        yield f"{size}{base64.b85encode(part, pad=True).decode()}\n"
    yield "\n"


def _hunks(before: str, after: str) -> Iterator[str]:
    for start, new_start, parts in diffs.stretches(before, after):
        sides = (side for part in parts for side in zip(" -+", part, strict=True))
        lines = [mark + line for mark, side in sides for line in side]
        yield f"@@ -{_range(start, lines, '+')} +{_range(new_start, lines, '-')} @@\n"
        for line in lines:
            yield line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"


def _range(start: int, lines: list[str], other_mark: str) -> str:
    count = sum(line[0] != other_mark for line in lines)
    return f"{start + bool(count)},{count}"
