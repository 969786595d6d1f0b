"""Merges three ways: the change from `base` to `theirs` is made to `ours`, the file as it is."""

import stat
from bisect import bisect_left
from collections.abc import Sequence

from agentrepl.core.calls import FileState
from agentrepl.core.fs import diffs, encodings
from agentrepl.undo.objects import BlobStore
from agentrepl.undo.states import is_stamp, resolved

_BYTES = encodings.Encoding("latin-1")  # one character for each byte, whatever they mean

_MAX_MERGED_BYTES = 64 * 1024 * 1024

_Edit = tuple[int, int, list[str]]  # base[a:b] became these lines


class Conflict(Exception):
    """Both sides changed the same thing."""


def merge(
    base: FileState | None, ours: FileState | None, theirs: FileState | None, objects: BlobStore
) -> FileState | None:
    """Make the change from `base` to `theirs` in `ours`.

    Raises `Conflict`, `BlobMissing` and `OSError`.
    """
    base, theirs = resolved(base, objects), resolved(theirs, objects)
    if ours == base:
        return theirs
    if theirs in (base, ours):
        return ours
    if (
        not (base and ours and theirs)
        or len({stat.S_IFMT(s.mode) for s in (base, ours, theirs)}) > 1
    ):
        raise Conflict
    mode = _merged_mode(base, ours, theirs)
    if ours.blob == base.blob:
        return FileState(theirs.blob, mode)
    if theirs.blob in (base.blob, ours.blob):
        return FileState(ours.blob, mode)
    return FileState(_merged_blob((base, ours, theirs), objects, is_lenient=False), mode)


def merge_leniently(
    base: FileState | None, ours: FileState | None, theirs: FileState | None, objects: BlobStore
) -> FileState | None:
    """Merge as `merge` does, but keep what `ours` has wherever the sides conflict."""
    try:
        return merge(base, ours, theirs, objects)
    except Conflict:
        if base is None or ours is None:
            return ours
    try:
        blob = _merged_blob((base, ours, theirs), objects, is_lenient=True)
    except Conflict:
        return ours
    if theirs is None and not objects.get(blob):
        return None
    return FileState(blob, _merged_mode(base, ours, theirs or base))


def decoded(
    states: Sequence[FileState | None], objects: BlobStore
) -> tuple[encodings.Encoding, list[str]] | None:
    """Return the states as text that encodes to the same bytes. None for a link or a binary."""
    for state in filter(None, states):
        if is_stamp(state) or not stat.S_ISREG(state.mode):
            return None
        if objects.size(state.blob) > _MAX_MERGED_BYTES:
            return None
    sides = [objects.get(state.blob) if state else b"" for state in states]
    found = {encodings.detect(data) for data in sides if data}
    if all(each and not each.is_wide for each in found):
        return _BYTES, [_BYTES.decode(data) for data in sides]
    if len(found) > 1 or (wide := found.pop()) is None:
        return None
    try:
        return wide, [wide.decode(data) for data in sides]
    except UnicodeDecodeError:
        return None


def _merged_mode(base: FileState, ours: FileState, theirs: FileState) -> int:
    changed = base.mode ^ theirs.mode
    return ours.mode & ~changed | theirs.mode & changed


def _merged_blob(
    states: Sequence[FileState | None], objects: BlobStore, *, is_lenient: bool
) -> str:
    if (found := decoded(states, objects)) is None:
        raise Conflict
    encoding, texts = found
    return objects.put(encoding.encode(merge_text(*texts, is_lenient=is_lenient)))


def merge_text(base: str, ours: str, theirs: str, *, is_lenient: bool = False) -> str:
    """Merge texts whose edits neither overlap nor insert at one place. Raises `Conflict`."""
    lines = diffs.split_lines(base)
    our_edits = _edits(lines, ours)
    our_ends = [end for _, end, _ in our_edits]
    edits = list(our_edits)
    for edit in _edits(lines, theirs):
        clashes = _clashes(edit, our_edits, bisect_left(our_ends, edit[0]))
        if not clashes:
            edits.append(edit)
        elif is_lenient:
            edits += _around(edit, clashes)
        elif clashes != [edit]:
            raise Conflict
    merged = _applied(lines, sorted(edits, key=lambda edit: edit[:2]), 0, len(lines))
    if not all(line.endswith("\n") for line in merged[:-1]):  # two lines would run together
        if not is_lenient:
            raise Conflict
        merged[:-1] = [line.removesuffix("\n") + "\n" for line in merged[:-1]]
    return "".join(merged)


def merge_with_markers(base: str, ours: str, theirs: str, *, labels: tuple[str, str]) -> str:
    """Merge texts, and put both sides and the base between git's markers wherever they clash."""
    lines = diffs.split_lines(base)
    end_of_line = "\r\n" if "\r\n" in (ours or theirs) else "\n"
    sided = [(*edit, n) for n, text in enumerate((ours, theirs)) for edit in _edits(lines, text)]
    groups: list[tuple[int, int, tuple[list[_Edit], list[_Edit]]]] = []
    for start, end, added, side in sorted(sided, key=lambda edit: edit[:2]):
        if not (groups and (start < groups[-1][1] or groups[-1][:2] == (start, end))):
            groups.append((start, end, ([], [])))
        first, last, edits = groups[-1]
        edits[side].append((start, end, added))
        groups[-1] = first, max(last, end), edits
    merged: list[str] = []
    at = 0
    for start, end, edits in groups:
        own, other = (_applied(lines, each, start, end) for each in edits)
        merged += lines[at:start]
        if all(edits) and own != other:
            merged += [f"<<<<<<< {labels[0]}", *own, "||||||| base", *lines[start:end]]
            merged += ["=======", *other, f">>>>>>> {labels[1]}{end_of_line}"]
        else:
            merged += own if edits[0] else other
        at = end
    merged += lines[at:]
    ended = (line if line.endswith("\n") else line + end_of_line for line in merged[:-1])
    return "".join([*ended, *merged[-1:]])


def _applied(lines: list[str], edits: Sequence[_Edit], at: int, stop: int) -> list[str]:
    """Return `lines[at:stop]` with edits made, which are in order and lie within that."""
    result: list[str] = []
    for start, end, added in edits:
        result += lines[at:start] + added
        at = end
    return result + lines[at:stop]


def _edits(base: list[str], text: str) -> list[_Edit]:
    lines = diffs.split_lines(text)
    edits: list[_Edit] = []
    for a, b, c, d in diffs.changes(base, lines):
        if edits and edits[-1][1] == a:
            edits[-1] = (edits[-1][0], b, edits[-1][2] + lines[c:d])
        elif (a, c) != (b, d):
            edits.append((a, b, lines[c:d]))
    return edits


def _clashes(edit: _Edit, others: list[_Edit], first: int) -> list[_Edit]:
    start, end, _ = edit
    found = []
    for index in range(first, len(others)):
        a, b, _ = others[index]
        if a > end:
            break
        if (a < end and start < b) or a == b == start == end:
            found.append(others[index])
    return found


def _around(edit: _Edit, clashes: list[_Edit]) -> list[_Edit]:
    """Return the edit on those of its lines that our side left alone, if there are any."""
    at, end, added = edit
    parts: list[_Edit] = []
    for a, b, _ in (*clashes, (end, end, [])):
        if at < a:
            parts.append((at, a, [] if parts else added))
        at = b
    return parts
