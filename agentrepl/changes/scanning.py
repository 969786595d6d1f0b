"""Snapshots of a workspace. Each shares with the last whatever has not changed.

Files are read as they are and git is never run, so no filter, attribute or hook has a say.
"""

import os
import stat
import time
from collections.abc import Callable, Collection
from operator import attrgetter
from pathlib import Path

from attrs import Factory, define, evolve

from agentrepl.calls import FileState
from agentrepl.cancelling import Checkpoint
from agentrepl.changes import states
from agentrepl.changes.coverage import MAX_FILE_BYTES, Gap, Rules, history_stamp, rule_stamps
from agentrepl.changes.objects import Objects
from agentrepl.changes.watching import Watcher
from agentrepl.records import frozen

MAX_ENTRIES = 200_000
MAX_BYTES = 500 * 1024 * 1024
MAX_WRITTEN_FILES = 20_000  # by one command, which waits while they are copied
_MAX_DEPTH = 100
_MAX_WALK_SECONDS = 20
# A second write within one tick of a file system's clock leaves the same times.
_TICK_NS, _COARSE_TICK_NS = 30_000_000, 2_100_000_000
_PLACEHOLDERS = (stat.S_IFREG | 0o1600, stat.S_IFDIR | 0o1700)  # the sandbox's

Signature = tuple[int, int, int, int, int]  # change time, size, mode, inode, modification time
_signature: Callable[[os.stat_result], Signature] = attrgetter(
    "st_ctime_ns", "st_size", "st_mode", "st_ino", "st_mtime_ns"
)


class TooBig(Exception):
    """The message completes "the workspace ..."."""


@define(eq=False, weakref_slot=False)
class Entry:
    """A file or link with its `blob`, a folder with its `listing`, or something with a `gap`."""

    signature: Signature
    gap: Gap | None = None
    is_settled: bool = False  # any later change will show in the signature
    blob: str = ""
    listing: "Listing | None" = None

    @property
    def state(self) -> FileState | None:
        return FileState(self.blob, self.signature[2]) if self.blob else None

    @property
    def entries(self) -> dict[str, "Entry"]:
        return self.listing.entries if self.listing else {}

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.signature[2])


@define(eq=False)
class Listing:
    inherited: Rules
    stamps: list[int]
    rules: Rules
    entries: dict[str, Entry] = Factory(dict)
    is_held: bool = False  # some entries keep a verdict that older rules gave
    has_hard_links: bool = False  # whose files can change with no word about this folder
    roll: "_Roll | None" = None


@frozen
class _Roll:
    """A folder and its files, laid out so that one loop in C can find them all unchanged."""

    paths: list[bytes]
    signatures: list[Signature]
    size_bytes: int
    folders: list[tuple[str, str, Rules]]  # the name, the path, and what it inherits

    def holds(self, count: int | None) -> bool:
        """Whether its first `count` paths, or all, are as they were. The first is the folder."""
        try:
            now = list(map(_signature, map(os.lstat, self.paths[:count])))
        except OSError:
            return False
        return now == self.signatures[:count]


class Scanner:
    """It blocks, and is for one thread at a time. `ours` are folders to stay out of."""

    def __init__(self, root: Path, objects: Objects, ours: Collection[Path] = ()) -> None:
        self.latest: Entry | None = None
        self.refusal: OSError | None = None  # why the store last refused a file
        self._root = root
        self._objects = objects
        self._ours = (objects.folder, *ours)
        self._above: tuple[object, Rules] | None = None
        self._watcher = Watcher(root)

    def close(self) -> None:
        self._watcher.close()

    def snapshot(self, checkpoint: Checkpoint, *, follows_command: bool = False) -> Entry:
        """Raises `TooBig`, before anything is copied.

        After a command, what was covered stays so and what was ignored does too, whatever the
        command did to the rules: otherwise it would seem to have made or removed those files.
        """
        if not (follows_command or os.path.isdir(self._objects.folder)):
            self.latest = None  # the store was emptied
        self._watcher.catch_up()
        ours = {os.path.realpath(path) for path in self._ours}
        walk = _Walk(ours, checkpoint, follows_command, self._watcher)
        root = walk.folder(str(self._root), self.latest, self._rules_above(), depth=0)
        can_copy = not follows_command or len(walk.unread) <= MAX_WRITTEN_FILES
        for path, entry in walk.unread:
            checkpoint()
            can_copy = can_copy and self._copy(path, entry, is_exact=follows_command)
            if not can_copy:
                entry.gap = Gap.UNSAVED
        self.latest = root
        return root

    def _rules_above(self) -> Rules:
        stamps = [rule_stamps(str(folder)) for folder in self._root.parents]
        if self._above is None or self._above[0] != stamps:
            self._above = stamps, Rules.above(self._root)
        return self._above[1]

    def _copy(self, path: str, entry: Entry, *, is_exact: bool) -> bool:
        """False if the store takes no more."""
        now = time.time_ns()
        try:
            found = states.read(path, MAX_FILE_BYTES)
        except OSError:
            entry.gap = Gap.UNREADABLE
            return True
        if found is None or (is_exact and _signature(found[1]) != entry.signature):
            entry.gap = Gap.SHARED  # it changed again, after the walk
            return True
        try:
            entry.blob = self._objects.put(found[0])
        except OSError as error:
            self.refusal = error
            return False
        entry.signature = _signature(found[1])
        entry.is_settled = _is_settled(entry.signature, now)
        return True


class _Walk:
    """Looks at every status, and reads no file. Those that must be read are left in `unread`."""

    def __init__(
        self, ours: set[str], checkpoint: Checkpoint, holds_verdicts: bool, watcher: Watcher
    ) -> None:
        self._watcher = watcher
        self.unread: list[tuple[str, Entry]] = []
        self._ours = ours
        self._checkpoint = checkpoint
        self._holds_verdicts = holds_verdicts
        self._began_ns = time.time_ns()
        self._deadline = time.monotonic() + _MAX_WALK_SECONDS
        self._entries = self._bytes = 0

    def folder(self, path: str, old: Entry | None, inherited: Rules, depth: int) -> Entry:
        known = old.listing if old else None
        # The kernel's word spares the look before a command. The one after it trusts nobody.
        is_quiet = self._watcher.is_quiet(path)
        is_trusted = is_quiet and not (self._holds_verdicts or (known and known.has_hard_links))
        if not is_quiet:
            self._watcher.watch(path)
        if old and known and known.inherited is inherited:
            roll = known.roll = known.roll or _roll(path, old, known)
            if roll and roll.holds(1 if is_trusted else None):
                return self._pass_through(old, known, roll, depth)
        if is_quiet:
            self._watcher.watch(path)  # it may be another folder under the same name
        return self._list(path, old, inherited, depth)

    def _pass_through(self, old: Entry, known: Listing, roll: _Roll, depth: int) -> Entry:
        self._bytes += roll.size_bytes
        self._check_limits(len(known.entries))
        changed = {}
        for name, path, rules in roll.folders:
            inner = self.folder(path, known.entries[name], rules, depth + 1)
            if inner is not known.entries[name]:
                changed[name] = inner
        if not changed:
            return old
        return evolve(old, listing=evolve(known, entries=known.entries | changed, roll=None))

    def _list(self, path: str, old: Entry | None, inherited: Rules, depth: int) -> Entry:
        try:
            fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        except OSError as error:
            is_gone = isinstance(error, FileNotFoundError)
            return Entry((0, 0, stat.S_IFDIR, 0, 0), None if is_gone else Gap.UNREADABLE)
        try:
            signature = _signature(os.fstat(fd))
            known = old.listing if old else None
            is_same = bool(old and known and old.is_settled and old.signature == signature)
            names = known.entries if known and is_same else os.listdir(fd)
            self._check_limits(len(names))
            listing = _listing(path, names, known, inherited)
            self._fill(listing, path, fd, names, known, depth)
        except OSError:
            return Entry((0, 0, stat.S_IFDIR, 0, 0), Gap.UNREADABLE)
        finally:
            os.close(fd)
        self._check_limits(0)
        if old and known and is_same and _is_alike(known, listing):
            return old
        return Entry(signature, None, _is_settled(signature, self._began_ns), listing=listing)

    def _fill(
        self,
        listing: Listing,
        folder: str,
        fd: int,
        names: Collection[str],
        known: Listing | None,
        depth: int,
    ) -> None:
        olds, entries = known.entries if known else {}, listing.entries
        is_current = bool(known and known.rules is listing.rules and not known.is_held)
        listing.is_held = bool(known) and not is_current and self._holds_verdicts
        for name in names:
            try:
                s = os.lstat(name, dir_fd=fd)
            except FileNotFoundError:
                continue
            signature, old = _signature(s), olds.get(name)
            is_same = old is not None and old.signature == signature and old.is_settled
            path, is_folder = f"{folder}/{name}", stat.S_ISDIR(s.st_mode)
            if old and (self._holds_verdicts or (is_current and old.is_folder == is_folder)):
                is_ignored = old.gap is Gap.IGNORED
                listing.is_held |= old.is_folder != is_folder
            else:
                is_ignored = listing.rules.leave_out(path, name, is_folder)
            if gap := self._gap(path, name, s, is_ignored, depth):
                if gap is Gap.GIT:
                    signature = (history_stamp(folder), 0, s.st_mode, s.st_ino, 0)
                is_same = old is not None and old.signature == signature and old.gap is gap
                entries[name] = old if old and is_same else Entry(signature, gap)
            elif is_folder:
                entries[name] = self.folder(path, old, listing.rules.below(path, name), depth + 1)
            else:
                self._bytes += s.st_size
                listing.has_hard_links |= s.st_nlink > 1
                entries[name] = old if old and is_same and old.blob else Entry(signature)
                if entries[name] is not old:
                    self.unread.append((path, entries[name]))

    def _gap(
        self, path: str, name: str, status: os.stat_result, is_ignored: bool, depth: int
    ) -> Gap | None:
        mode = status.st_mode
        if mode in _PLACEHOLDERS or path in self._ours:
            return Gap.OURS
        if name == ".git":
            return Gap.GIT
        if is_ignored:
            return Gap.IGNORED
        if stat.S_ISDIR(mode):
            return Gap.UNREADABLE if depth >= _MAX_DEPTH else None
        if not (stat.S_ISREG(mode) or stat.S_ISLNK(mode)):
            return Gap.SPECIAL
        return Gap.LARGE if status.st_size > MAX_FILE_BYTES else None

    def _check_limits(self, more_entries: int) -> None:
        self._checkpoint()
        self._entries += more_entries
        if self._entries > MAX_ENTRIES:
            raise TooBig(f"has over {MAX_ENTRIES:,} files")
        if self._bytes > MAX_BYTES:
            raise TooBig(f"holds over {MAX_BYTES >> 20} MB")
        if time.monotonic() > self._deadline:
            raise TooBig(f"takes over {_MAX_WALK_SECONDS} s to list")


def _listing(path: str, names: Collection[str], known: Listing | None, inherited: Rules) -> Listing:
    stamps = rule_stamps(path, names)
    if known and known.inherited is inherited and known.stamps == stamps:
        return Listing(inherited, stamps, known.rules)
    return Listing(inherited, stamps, inherited.entering(path, names))


def _is_alike(old: Listing, new: Listing) -> bool:
    return old.rules is new.rules and old.is_held == new.is_held and old.entries == new.entries


def _roll(path: str, folder: Entry, listing: Listing) -> _Roll | None:
    """None where equal signatures would not prove that all is as it was."""
    if listing.is_held or not folder.is_settled:
        return None
    paths, signatures, size, folders = [os.fsencode(path)], [folder.signature], 0, []
    for name, entry in listing.entries.items():
        inner = f"{path}/{name}"
        if entry.listing:
            folders.append((name, inner, entry.listing.inherited))
        elif entry.is_settled or entry.gap in (Gap.IGNORED, Gap.LARGE):
            paths.append(os.fsencode(inner))
            signatures.append(entry.signature)
            size += entry.signature[1] if entry.blob else 0
        else:
            return None
    return _Roll(paths, signatures, size, folders)


def _is_settled(signature: Signature, seen_ns: int) -> bool:
    changed_ns = signature[0]
    return changed_ns + (_TICK_NS if changed_ns % 10_000_000 else _COARSE_TICK_NS) < seen_ns
