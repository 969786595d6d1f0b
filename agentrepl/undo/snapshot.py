"""Defines one snapshot: what it holds and leaves out, its stored form, and how two differ."""

import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from attrs import Factory, define, field

from agentrepl.core.calls import FileState
from agentrepl.core.frozen import frozen
from agentrepl.core.json_data import is_newer
from agentrepl.core.undo_plans import BlobMissing
from agentrepl.undo.coverage import Gap, is_regenerable
from agentrepl.undo.objects import BlobStore
from agentrepl.undo.scanner import FolderListing, TreeEntry
from agentrepl.undo.states import is_earlier

Sides = tuple[FileState | None, FileState | None]  # before and after
_Pair = tuple[str, TreeEntry | None, TreeEntry | None]

_VERSION = 1
_UNSAVED_GAPS = (Gap.IGNORED, Gap.LARGE, Gap.BULK, Gap.UNSAVED, Gap.UNREADABLE)


@frozen
class Snapshot:
    """Holds the files at one moment. Names start at the workspace's root, or are absolute."""

    tree: TreeEntry | None  # None while the workspace as a whole is not covered
    backups: Mapping[str, TreeEntry | None] = field(factory=dict)  # they take the tree's place
    time_ns: int = 0
    head_log_bytes: int = 0
    added: Mapping[str, TreeEntry] = field(factory=dict)  # the trees of added folders, by name
    outside: frozenset[str] = frozenset()  # files that were there, unsaved. This is not stored

    def covers(self, name: str) -> bool:
        """Tell whether a name lies in one of the trees."""
        return bool(enclosing(name, self.added) if name.startswith("/") else self.tree)

    def in_tree(self, name: str) -> TreeEntry | None:
        """Look a name up as `at` does, but leave the backups aside."""
        if top := enclosing(name, self.added):
            return find(self.added[top], name[len(top) + 1 :])[1]
        return find(self.tree, name)[1] if self.tree else None

    def gaps(self) -> Iterator[tuple[str, TreeEntry]]:
        """Yield what the trees leave out."""
        yield from gaps_within(".", self.tree) if self.tree else ()
        for top, tree in self.added.items():
            yield from gaps_within(top, tree)

    def at(self, name: str) -> TreeEntry | None:
        """Return a name's entry, or that of the folder around it which was left out."""
        root = enclosing(name, self.backups)
        if root is None:
            return self.in_tree(name)
        entry = self.backups[root]
        return entry and find(entry, name[len(root) + 1 :])[1]

    def unsaved(self) -> Iterator[tuple[str, Gap]]:
        """Yield what was meant to be among the backups and could not be saved."""
        for root, top in self.backups.items():
            for name, entry in gaps_within(root, top) if top else ():
                if entry.gap and entry.gap not in (Gap.IGNORED, Gap.SPECIAL, Gap.OURS):
                    yield shown(name, entry), entry.gap


@define
class Difference:
    """Holds what changed between two snapshots. Among the gaps, a folder ends in a slash."""

    steps: dict[str, Sides] = Factory(dict)
    gaps: dict[str, Gap] = Factory(dict)
    private: set[str] = Factory(set)  # the steps that come from backups
    arrivals: set[str] = Factory(set)  # new files that are older than the first snapshot
    changed_ns: dict[str, int] = Factory(dict)  # when each step's file last changed
    has_losses: bool = False  # something that was not saved has gone


def compare(before: Snapshot, after: Snapshot) -> Difference:
    """Return what changed between two snapshots, and what of that undo could not restore."""
    roots = {*before.backups, *after.backups}
    backed = [
        pair
        for root in sorted(roots)
        for pair in _pairs(root, before.at(root), after.at(root), roots)
    ]
    pairs = list(_pairs("", before.tree, after.tree, roots)) if before.tree and after.tree else []
    for top in sorted(before.added.keys() & after.added.keys() - roots):
        pairs += _pairs(top, before.added[top], after.added[top], roots)
    found = Difference(private={path for path, _, _ in backed})
    # Undo would remove such a file from its new place, and not put it back in the old one.
    uncopied = {old.signature[3:] for _, old, _ in (*pairs, *backed) if old and old.gap}
    moved_in: tuple[str, ...] = ()
    for path, old, new in (*pairs, *backed):
        if path.startswith(moved_in):
            continue
        if left_out := next((entry for entry in (old, new) if entry and entry.gap), None):
            if left_out.gap and not (old and new and old.signature == new.signature):
                found.gaps[shown(path, left_out)] = left_out.gap
                found.has_losses |= _is_lost(path, old, new)
        elif new and not _state(old) and new.signature[3:] in uncopied and new.inode:
            found.gaps[shown(path, new)] = Gap.LAST_COPY
            moved_in += (f"{path}/",) * new.is_folder
        elif _state(old) != _state(new):
            found.steps[path] = _state(old), _state(new)
            found.changed_ns[path] = new.signature[0] if new else 0
            if new and new.blob and is_earlier(new.signature[4], before.time_ns):
                found.arrivals.add(path)
    for path in before.outside - after.outside:
        found.gaps[path], found.has_losses = Gap.UNSAVED, True
    for path in found.private:  # a file that was saved explains why its folder looks different
        found.gaps.pop(f"{path.rpartition('/')[0]}/" if path in found.steps else "", None)
    return found


def find(root: TreeEntry, path: str) -> tuple[str, TreeEntry | None]:
    """Look a path up beneath an entry. Where a folder on the way is left out, that is returned."""
    parts = [] if path in ("", ".") else path.split("/")
    for depth, part in enumerate(parts):
        if root.gap:
            return "/".join(parts[:depth]), root
        if (inner := root.entries.get(part)) is None:
            return path, None
        root = inner
    return path, root


def gaps_within(path: str, entry: TreeEntry) -> list[tuple[str, TreeEntry]]:
    """Return what is left out at or beneath an entry. `path` is its name, or `.` for the root."""
    listing = entry.listing
    if entry.gap or listing is None:
        return [(path, entry)] if entry.gap else []
    if listing.gaps is None:
        inner = (each for each in listing.entries.items() if each[1].gap or each[1].listing)
        listing.gaps = [gap for name, each in inner for gap in gaps_within(name, each)]
    return listing.gaps if path == "." else [(f"{path}/{n}", e) for n, e in listing.gaps]


def enclosing(name: str, places: Collection[str]) -> str | None:
    """Return the innermost of the places that is this name or a folder around it."""
    while name and name not in places:
        name = name.rpartition("/")[0]
    return name or None


def outermost(names: Collection[str]) -> dict[str, None]:
    """Return, in order, the names that lie in none of the others."""
    inner = {name for name in names if enclosing(name.rpartition("/")[0], names)}
    return dict.fromkeys(sorted(set(names) - inner))


def shown(path: str, entry: TreeEntry) -> str:
    """Return a path as the user sees it, with a slash after a folder."""
    return f"{path or '.'}/" if entry.is_folder else path


def store_listing(snapshot: Snapshot, objects: BlobStore) -> str:
    """Store a snapshot's names, and return the blob from which `load_listing` reads them.

    Each folder is a blob of its own, so only those that changed are written. An entry is stored as
    `[blob, gap, is_settled, *signature]`, where `gap` says why it was left out. Raises `OSError`.
    """

    def packed(entry: TreeEntry | None) -> list[object] | None:
        if entry is None:
            return None
        if (listing := entry.listing) and not listing.blob:
            listing.blob = put({name: packed(each) for name, each in listing.entries.items()})
        blob = listing.blob if listing else entry.blob
        return [blob, entry.gap and entry.gap.name, entry.is_settled, *entry.signature]

    def put(record: object) -> str:
        return objects.put(json.dumps(record, separators=(",", ":")).encode())

    return put(
        {
            "version": _VERSION,
            "time_ns": snapshot.time_ns,
            "head_log_bytes": snapshot.head_log_bytes,
            "tree": packed(snapshot.tree),
            "backups": {name: packed(entry) for name, entry in snapshot.backups.items()},
            "added": {name: packed(entry) for name, entry in snapshot.added.items()},
        }
    )


def load_listing(blob: str, objects: BlobStore) -> Snapshot:
    """Read back what `store_listing` stored. Raises `BlobMissing`."""

    def unpacked(fields: list[Any]) -> TreeEntry:
        blob, gap, is_settled, *signature = fields
        entry = TreeEntry(tuple(signature), gap and Gap[gap], is_settled)
        if entry.is_folder and blob:
            inner = json.loads(objects.get(blob))
            entry.listing = FolderListing({name: unpacked(each) for name, each in inner.items()})
        else:
            entry.blob = blob
        return entry

    try:
        record = json.loads(objects.get(blob))
        if is_newer(record, _VERSION):
            raise BlobMissing(blob)
        backups = {name: each and unpacked(each) for name, each in record["backups"].items()}
        tree = record["tree"] and unpacked(record["tree"])
        added = {name: unpacked(each) for name, each in record.get("added", {}).items()}
        return Snapshot(tree, backups, record["time_ns"], record["head_log_bytes"], added)
    except (ValueError, LookupError, TypeError) as error:
        raise BlobMissing(blob) from error


def _pairs(
    path: str, old: TreeEntry | None, new: TreeEntry | None, skipped: Collection[str]
) -> Iterator[_Pair]:
    """Yield the entries that may differ, a folder before what is in it, but for the `skipped`."""
    if old is new:
        return
    yield path, old, new
    if (old and old.gap) or (new and new.gap):
        return
    olds, news = old.entries if old else {}, new.entries if new else {}
    for name in sorted(olds.keys() | news.keys()):
        if olds.get(name) is not news.get(name):
            inner = f"{path}/{name}" if path else name
            if inner not in skipped:
                yield from _pairs(inner, olds.get(name), news.get(name), skipped)


def _is_lost(path: str, old: TreeEntry | None, new: TreeEntry | None) -> bool:
    if old is None or old.gap not in _UNSAVED_GAPS or (new and new.inode == old.inode):
        return False
    return old.gap is not Gap.IGNORED or not is_regenerable(path, is_folder=False)


def _state(entry: TreeEntry | None) -> FileState | None:
    return entry.state if entry else None
