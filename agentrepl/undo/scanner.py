"""Lists and stores a workspace's tree. Each tree shares with the last whatever has not changed.

Files are read as they are and git is never run, so no filter, attribute or hook has a say.
"""

import os
import stat
import time
from collections.abc import Collection, Iterable
from pathlib import Path

from attrs import Factory, define, evolve, field

from agentrepl.core.calls import FileState
from agentrepl.core.frozen import frozen
from agentrepl.core.runtime.cancellation import Checkpoint
from agentrepl.undo import states
from agentrepl.undo.coverage import (
    MAX_FILE_BYTES,
    FolderRules,
    Gap,
    is_python_environment,
    packages_stamp,
    rule_stamps,
)
from agentrepl.undo.git_files import history_stamp
from agentrepl.undo.inotify import Watcher
from agentrepl.undo.objects import BlobStore
from agentrepl.undo.states import Signature, is_settled, signature_of

MAX_ENTRIES = 200_000
MAX_BYTES = 500 * 1024 * 1024
MAX_WRITTEN_FILES = 20_000  # by one command, which waits while they are copied
_MAX_DEPTH = 100
_MAX_WALK_SECONDS = 20
_PLACEHOLDERS = (stat.S_IFREG | 0o1600, stat.S_IFDIR | 0o1700)  # the sandbox's


class TooBig(Exception):
    """A walk has passed a limit. The message completes "the workspace ..."."""


@define(eq=False, weakref_slot=False)
class TreeEntry:
    """Describes a file or link by its `blob`, a folder by its `listing`, or else a `gap`."""

    signature: Signature
    gap: Gap | None = None
    is_settled: bool = False  # any later change will show in the signature
    blob: str = ""
    listing: "FolderListing | None" = None

    @property
    def state(self) -> FileState | None:
        return FileState(self.blob, self.signature[2]) if self.blob else None

    @property
    def entries(self) -> dict[str, "TreeEntry"]:
        return self.listing.entries if self.listing else {}

    @property
    def size_bytes(self) -> int:
        return self.signature[1]

    @property
    def inode(self) -> int:
        return self.signature[3]

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.signature[2])


@define(eq=False)
class FolderListing:
    """Holds a folder's entries, and the ignore rules under which they were listed, if any."""

    entries: dict[str, TreeEntry] = Factory(dict)
    inherited: FolderRules | None = None
    stamps: list[int] = Factory(list)
    rules: FolderRules | None = None
    has_old_verdicts: bool = False  # some entries keep a verdict that older rules gave
    has_hard_links: bool = False  # such a file can change with no event in this folder
    quick_check: "_QuickCheck | None" = None
    # These are worked out once, since most listings are shared by many snapshots.
    blob: str = field(default="", init=False)
    gaps: list[tuple[str, TreeEntry]] | None = field(default=None, init=False)


@frozen
class _QuickCheck:
    """Holds a folder's paths and signatures in lists, so one loop in C can compare them all."""

    paths: list[bytes]
    signatures: list[Signature]
    size_bytes: int
    folders: list[tuple[str, str, FolderRules]]  # the name, the path, and what it inherits

    def is_unchanged(self, count: int | None) -> bool:
        """Say whether its first `count` paths, or all, are unchanged. The first is the folder."""
        try:
            now = list(map(signature_of, map(os.lstat, self.paths[:count])))
        except OSError:
            return False
        return now == self.signatures[:count]


# A file's path, its entry to fill in, and its entry in the last snapshot.
PendingCopy = tuple[str, TreeEntry, TreeEntry | None]


class FileSaver:
    """Puts files in the store and fills in their entries. Any thread may read its counts."""

    def __init__(self, objects: BlobStore) -> None:
        self.objects = objects
        self.refusal: OSError | None = None  # why the store last refused a file
        self.done = self.total = 0

    def copy(
        self, unread: Collection[PendingCopy], checkpoint: Checkpoint, *, is_exact: bool
    ) -> None:
        """Copy the files. With `is_exact`, one that has changed since it was listed is a gap."""
        self.done, self.total, has_room = 0, len(unread), True
        for path, entry, old in unread:
            checkpoint()
            has_room = has_room and self._copy(path, entry, checkpoint, is_exact)
            if not has_room:
                _leave_uncopied([(path, entry, old)], Gap.UNSAVED, stamps=is_exact)
            self.done += 1

    def _copy(self, path: str, entry: TreeEntry, checkpoint: Checkpoint, is_exact: bool) -> bool:
        """Copy one file. False if the store takes no more."""
        now = time.time_ns()
        try:
            found = states.store(path, self.objects, checkpoint)
        except OSError as error:
            if states.is_store_failure(error, self.objects):
                self.refusal = error
                return False
            entry.gap = Gap.UNREADABLE
            return True
        if found is None or (is_exact and found[1] != entry.signature):
            entry.gap = Gap.SHARED
        else:
            entry.blob, entry.signature = found
            entry.is_settled = is_settled(entry.signature, now)
        return True


def _leave_uncopied(unread: Iterable[PendingCopy], gap: Gap, *, stamps: bool) -> None:
    """Mark files as not stored. With `stamps`, one whose earlier bytes are stored stays covered."""
    for _, entry, old in unread:
        if stamps and old and old.blob:
            entry.blob = states.stamp(entry.signature)
        else:
            entry.gap = gap


class Scanner:
    """Lists and stores a workspace's files. It blocks, and is for one thread at a time.

    `ours` are folders to stay out of.
    """

    def __init__(self, root: Path, saver: FileSaver, ours: Collection[Path] = ()) -> None:
        self.latest: TreeEntry | None = None
        self._root = root
        self._saver = saver
        self._ours = ours
        self._above: tuple[object, FolderRules] | None = None
        self._watcher = Watcher(root)

    def close(self) -> None:
        self._watcher.close()

    def snapshot(self, checkpoint: Checkpoint, *, follows_command: bool = False) -> TreeEntry:
        """Return the workspace's tree, or raise `TooBig` before anything is copied.

        After a command nothing is too big: the bulk that it made is left out instead. What was
        covered stays so and what was ignored does too, whatever the command did to the rules.
        Otherwise it would seem to have made or removed those files.
        """
        self._watcher.catch_up()
        ours = {os.path.realpath(path) for path in self._ours}
        walk = _Walk(ours, checkpoint, follows_command, self._watcher)
        root = walk.folder(str(self._root), self.latest, self._rules_above(), depth=0)
        written_bytes = sum(entry.size_bytes for _, entry, _ in walk.unread)
        if follows_command and (len(walk.unread) > MAX_WRITTEN_FILES or written_bytes > MAX_BYTES):
            _leave_uncopied(walk.unread, Gap.BULK, stamps=True)
        else:
            self._saver.copy(walk.unread, checkpoint, is_exact=follows_command)
        self.latest = root
        return root

    def _rules_above(self) -> FolderRules:
        stamps = [rule_stamps(str(folder)) for folder in self._root.parents]
        if self._above is None or self._above[0] != stamps:
            self._above = stamps, FolderRules.above(self._root)
        return self._above[1]


class _Walk:
    """Lists a tree by its files' statuses. The files that must be copied are left in `unread`."""

    def __init__(
        self, ours: set[str], checkpoint: Checkpoint, follows_command: bool, watcher: Watcher
    ) -> None:
        self._watcher = watcher
        self.unread: list[PendingCopy] = []
        self._ours = ours
        self._checkpoint = checkpoint
        self._follows_command = follows_command
        self._began_ns = time.time_ns()
        self._deadline = time.monotonic() + _MAX_WALK_SECONDS
        self._entries = self._bytes = 0
        self._is_limited = not follows_command

    def folder(
        self, path: str, old: TreeEntry | None, inherited: FolderRules, depth: int
    ) -> TreeEntry:
        """Return a folder's entry, which is `old` itself if nothing beneath it has changed."""
        known = old.listing if old else None
        # Before a command, a folder that inotify calls quiet is taken as unchanged. After one,
        # every file is looked at.
        is_quiet = self._watcher.is_quiet(path)
        is_trusted = is_quiet and not (self._follows_command or (known and known.has_hard_links))
        if not is_quiet:
            self._watcher.watch(path)
        if old and known and known.inherited is inherited:
            check = known.quick_check = known.quick_check or _quick_check(path, old, known)
            if check and check.is_unchanged(1 if is_trusted else None):
                return self._pass_through(old, known, check, depth)
        if is_quiet:
            self._watcher.watch(path)  # it may be another folder under the same name
        return self._list(path, old, inherited, depth)

    def _pass_through(
        self, old: TreeEntry, known: FolderListing, check: _QuickCheck, depth: int
    ) -> TreeEntry:
        self._bytes += check.size_bytes
        self._check_limits(len(known.entries))
        changed = {}
        for name, path, rules in check.folders:
            inner = self.folder(path, known.entries[name], rules, depth + 1)
            if inner is not known.entries[name]:
                changed[name] = inner
        if not changed:
            return old
        return evolve(old, listing=evolve(known, entries=known.entries | changed, quick_check=None))

    def _list(
        self, path: str, old: TreeEntry | None, inherited: FolderRules, depth: int
    ) -> TreeEntry:
        try:
            fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        except OSError as error:
            is_gone = isinstance(error, FileNotFoundError)
            return TreeEntry((0, 0, stat.S_IFDIR, 0, 0), None if is_gone else Gap.UNREADABLE)
        try:
            signature = signature_of(os.fstat(fd))
            known = old.listing if old else None
            is_same = bool(old and known and old.is_settled and old.signature == signature)
            names = known.entries if known and is_same else os.listdir(fd)
            self._check_limits(len(names))
            stamps = rule_stamps(path, names)
            is_current = known and known.inherited is inherited and known.stamps == stamps
            rules = (is_current and known and known.rules) or inherited.entering(path, names)
            listing = FolderListing({}, inherited, stamps, rules)
            self._fill(listing, rules, path, fd, names, known, depth)
        except OSError:
            return TreeEntry((0, 0, stat.S_IFDIR, 0, 0), Gap.UNREADABLE)
        finally:
            os.close(fd)
        self._check_limits(0)
        if old and known and is_same and _is_alike(known, listing):
            return old
        return TreeEntry(signature, None, is_settled(signature, self._began_ns), listing=listing)

    def _fill(
        self,
        listing: FolderListing,
        rules: FolderRules,
        folder: str,
        fd: int,
        names: Collection[str],
        known: FolderListing | None,
        depth: int,
    ) -> None:
        olds, entries = known.entries if known else {}, listing.entries
        is_current = bool(known and known.rules is rules and not known.has_old_verdicts)
        listing.has_old_verdicts = bool(known) and not is_current and self._follows_command
        for name in names:
            try:
                s = os.lstat(name, dir_fd=fd)
            except FileNotFoundError:
                continue
            signature, old = signature_of(s), olds.get(name)
            is_same = old is not None and old.signature == signature and old.is_settled
            path, is_folder = f"{folder}/{name}", stat.S_ISDIR(s.st_mode)
            if old and (self._follows_command or (is_current and old.is_folder == is_folder)):
                is_ignored = old.gap is Gap.IGNORED
                listing.has_old_verdicts |= old.is_folder != is_folder
            else:
                is_ignored = rules.leave_out(path, name, is_folder)
            if gap := self._gap(path, name, s, is_ignored, depth):
                if gap is Gap.GIT:
                    signature = (history_stamp(folder), 0, s.st_mode, s.st_ino, 0)
                elif gap is Gap.IGNORED and is_folder and is_python_environment(path):
                    signature = (s.st_ctime_ns, packages_stamp(path), *signature[2:])
                is_same = old is not None and old.signature == signature and old.gap is gap
                entries[name] = old if old and is_same else TreeEntry(signature, gap)
            elif is_folder and (self._is_limited or (old and old.listing)):
                entries[name] = self.folder(path, old, rules.below(path, name), depth + 1)
            elif is_folder:
                inner = self._new_folder(path, rules.below(path, name), depth + 1)
                entries[name] = inner or TreeEntry(signature, Gap.BULK)
            else:
                self._bytes += s.st_size
                listing.has_hard_links |= s.st_nlink > 1
                entries[name] = old if old and is_same and old.blob else TreeEntry(signature)
                if entries[name] is not old:
                    self.unread.append((path, entries[name], old))

    def _new_folder(self, path: str, inherited: FolderRules, depth: int) -> TreeEntry | None:
        """List a folder that a command made. None if it takes the workspace past a limit."""
        entries, size_bytes, unread = self._entries, self._bytes, len(self.unread)
        self._is_limited = True
        try:
            found = self.folder(path, None, inherited, depth)
            if len(self.unread) <= MAX_WRITTEN_FILES:
                return found
        except TooBig:
            pass
        finally:
            self._is_limited = False
        self._entries, self._bytes, self.unread[unread:] = entries, size_bytes, []
        return None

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
        if not self._is_limited:
            return
        if self._entries > MAX_ENTRIES:
            raise TooBig(f"has over {MAX_ENTRIES:,} files")
        if self._bytes > MAX_BYTES:
            raise TooBig(f"holds over {MAX_BYTES >> 20} MB")
        if time.monotonic() > self._deadline:
            raise TooBig(f"takes over {_MAX_WALK_SECONDS} s to list")


def _is_alike(old: FolderListing, new: FolderListing) -> bool:
    return (
        old.rules is new.rules
        and old.has_old_verdicts == new.has_old_verdicts
        and old.entries == new.entries
    )


def _quick_check(path: str, folder: TreeEntry, listing: FolderListing) -> _QuickCheck | None:
    """Lay a folder out for a quick check. None where equal signatures would prove nothing."""
    if listing.has_old_verdicts or not folder.is_settled:
        return None
    paths, signatures, size, folders = [os.fsencode(path)], [folder.signature], 0, []
    for name, entry in listing.entries.items():
        inner = f"{path}/{name}"
        if entry.listing and entry.listing.inherited:
            folders.append((name, inner, entry.listing.inherited))
        elif entry.is_folder and is_python_environment(inner):
            return None
        elif entry.is_settled or entry.gap in (Gap.IGNORED, Gap.LARGE):
            paths.append(os.fsencode(inner))
            signatures.append(entry.signature)
            size += entry.size_bytes if entry.blob else 0
        else:
            return None
    return _QuickCheck(paths, signatures, size, folders)
