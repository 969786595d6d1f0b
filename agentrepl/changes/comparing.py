"""What differs between two snapshots, and what a snapshot has left out."""

from collections.abc import Iterator

from attrs import Factory, define

from agentrepl.calls import FileState
from agentrepl.changes.coverage import Gap
from agentrepl.changes.scanning import Entry

Sides = tuple[FileState | None, FileState | None]  # before and after


@define
class Difference:
    """By path from the workspace's root. Among the gaps, a folder's ends in a slash."""

    steps: dict[str, Sides] = Factory(dict)
    gaps: dict[str, Gap] = Factory(dict)


def compare(before: Entry, after: Entry) -> Difference:
    found, pairs = Difference(), list(_pairs("", before, after))
    # Undo would remove such a file from its new place, and not put it back in the old one.
    uncopied = {old.signature[3:] for _, old, _ in pairs if old and old.gap}
    moved_in: tuple[str, ...] = ()
    for path, old, new in pairs:
        if path.startswith(moved_in):
            continue
        if left_out := next((entry for entry in (old, new) if entry and entry.gap), None):
            if left_out.gap and not (old and new and old.signature == new.signature):
                found.gaps[_shown(path, left_out)] = left_out.gap
        elif new and new.signature[3:] in uncopied and new.signature[3]:
            found.gaps[_shown(path, new)] = Gap.MOVED_IN
            moved_in += (f"{path}/",) * new.is_folder
        elif _state(old) != _state(new):
            found.steps[path] = _state(old), _state(new)
    return found


def gap_at(root: Entry, path: str) -> tuple[str, Gap] | None:
    """The entry that was left out, if it is the path or a folder around it."""
    parts = path.split("/")
    for depth, part in enumerate(parts, 1):
        if not (entry := root.entries.get(part)):
            return None
        if entry.gap:
            return _shown("/".join(parts[:depth]), entry), entry.gap
        root = entry
    return None


def gaps_within(root: Entry, path: str) -> Iterator[tuple[str, Gap]]:
    """`path` is `.` for the workspace."""
    parts = [] if path == "." else path.split("/")
    for part in parts:
        if part not in root.entries:
            return
        root = root.entries[part]
    for inner, entry, _ in _pairs("/".join(parts), root, None):
        if entry and entry.gap:
            yield _shown(inner, entry), entry.gap


def _pairs(
    path: str, old: Entry | None, new: Entry | None
) -> Iterator[tuple[str, Entry | None, Entry | None]]:
    """Those that may differ, a folder before what is in it."""
    yield path, old, new
    if (old and old.gap) or (new and new.gap):
        return
    olds, news = old.entries if old else {}, new.entries if new else {}
    for name in sorted(olds.keys() | news.keys()):
        if olds.get(name) is not news.get(name):
            yield from _pairs(f"{path}/{name}" if path else name, olds.get(name), news.get(name))


def _state(entry: Entry | None) -> FileState | None:
    return entry.state if entry else None


def _shown(path: str, entry: Entry) -> str:
    return f"{path or '.'}/" if entry.is_folder else path
