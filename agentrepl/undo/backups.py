"""Saves what a workspace's tree leaves out: ignored files, large ones, and paths outside it.

What a command is seen to destroy is saved wherever it is. Other ignored and large files are saved
before every command, within a smaller budget, because a script may destroy them unseen.
"""

import os
import stat
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path

from attrs import Factory, define, evolve

from agentrepl.core.frozen import frozen
from agentrepl.core.runtime.cancellation import Checkpoint
from agentrepl.undo.coverage import MAX_FILE_BYTES, Gap, is_cache, is_regenerable
from agentrepl.undo.scanner import FileSaver, FolderListing, PendingCopy, TooBig, TreeEntry
from agentrepl.undo.states import Signature, signature_of, stamp

_MB = 1024 * 1024
_MAX_DEPTH = 100


@frozen
class BackupBudget:
    files: int
    size_bytes: int
    file_bytes: int  # of any one file


NAMED_BUDGET = BackupBudget(20_000, 1024 * _MB, 1024 * _MB)
# For the ignored and large files that are saved before every command, named or not.
STANDING_BUDGET = BackupBudget(3_000, 250 * _MB, 100 * _MB)
# A large file that every command changes would fill the disk with its versions.
MAX_STANDING_COPY_BYTES = 2048 * _MB

# By name: a path from the workspace's root, or an absolute one. None where nothing is there.
Saved = dict[str, TreeEntry | None]


@define
class Survey:
    """Holds some paths as they are on disk, with the files that must be copied to save them."""

    entries: Saved = Factory(dict)
    unread: list[PendingCopy] = Factory(list)


class Backups:
    """Lists and saves paths by name. It blocks."""

    def __init__(self, root: Path, saver: FileSaver, ours: Collection[Path]) -> None:
        self.latest: Saved = {}
        self._root = root
        self._saver = saver
        self._ours = ours
        self._bulky: dict[str, Signature] = {}  # folders that were over the standing budget
        self._standing_bytes = 0

    def survey_named(self, names: Iterable[str], checkpoint: Checkpoint) -> Survey:
        """List what a command is seen to destroy. Nothing is copied or changed."""
        walks = [self._walk(name, NAMED_BUDGET, checkpoint, is_named=True) for name in names]
        return _within(NAMED_BUDGET, walks)

    def survey_standing(
        self, seen: Mapping[str, TreeEntry | None], checkpoint: Checkpoint
    ) -> Survey:
        """List what is saved before every command. `seen` has each name's entry in the tree."""
        budget, walks = self._standing_budget, []
        for name, entry in seen.items():
            walk = _Walk(name, budget, checkpoint, (), is_named=False)
            old = self.latest.get(name)
            if entry and self._bulky.get(name) == entry.signature:
                walk.give_up(entry.signature)
            elif entry and old and old.is_settled and old.signature == entry.signature:
                walk.take(old)
            else:
                walk = self._walk(name, budget, checkpoint, is_named=False)
                if walk.entry and walk.entry.gap is Gap.BULK and walk.entry.is_folder:
                    self._bulky[name] = walk.entry.signature
            walks.append(walk)
        return _within(budget, walks)

    def save(self, named: Survey, standing: Survey, checkpoint: Checkpoint) -> Saved:
        """Copy what the surveys found, before a command."""
        self._saver.copy([*named.unread, *standing.unread], checkpoint, is_exact=False)
        self._count(standing.unread)
        self.latest = standing.entries | named.entries
        return self.latest

    def follow(self, before: Mapping[str, TreeEntry | None], checkpoint: Checkpoint) -> Saved:
        """Look at the same paths after a command, and copy as much as the smaller budget allows.

        Every file that was saved is looked at, however much the command has added beside it.
        """
        ours, after = self._real_ours(), Survey()
        walk = _Walk("", STANDING_BUDGET, checkpoint, ours, is_named=True)
        for name, old in before.items():
            after.entries[name] = walk.follow(str(self._root / name), old, depth=0)
        budget = self._standing_budget
        room = budget.size_bytes
        for path, entry, old in sorted(walk.unread, key=lambda each: each[1].size_bytes):
            room -= entry.size_bytes
            if room >= 0 and entry.size_bytes <= budget.file_bytes:
                after.unread.append((path, entry, old))
            else:
                entry.blob = stamp(entry.signature)
        self._saver.copy(after.unread, checkpoint, is_exact=True)
        self._count(after.unread)
        self.latest = after.entries
        return self.latest

    @property
    def _standing_budget(self) -> BackupBudget:
        is_spent = self._standing_bytes > MAX_STANDING_COPY_BYTES
        return evolve(STANDING_BUDGET, file_bytes=MAX_FILE_BYTES) if is_spent else STANDING_BUDGET

    def _walk(
        self, name: str, budget: BackupBudget, checkpoint: Checkpoint, *, is_named: bool
    ) -> "_Walk":
        walk = _Walk(name, budget, checkpoint, self._real_ours(), is_named=is_named)
        path = str(self._root / name)
        try:
            walk.entry = walk.survey(path, self.latest.get(name), depth=0)
        except TooBig:
            walk.give_up(_status(path) or (0, 0, stat.S_IFDIR, 0, 0))
        return walk

    def _real_ours(self) -> set[str]:
        return {os.path.realpath(path) for path in self._ours}

    def _count(self, copied: Iterable[PendingCopy]) -> None:
        sizes = (entry.size_bytes for _, entry, _ in copied)
        self._standing_bytes += sum(size for size in sizes if size > MAX_FILE_BYTES)


class _Walk:
    """Lists one path and all beneath it, whatever the ignore rules say, and reads no file."""

    def __init__(
        self,
        name: str,
        budget: BackupBudget,
        checkpoint: Checkpoint,
        ours: Collection[str],
        *,
        is_named: bool,
    ) -> None:
        self.name = name
        self.entry: TreeEntry | None = None
        self.unread: list[PendingCopy] = []
        self.files = self.size_bytes = 0
        self._budget = budget
        self._checkpoint = checkpoint
        self._ours = ours
        self._is_named = is_named

    def take(self, entry: TreeEntry) -> None:
        """Use the entry of a file that has not changed."""
        self.entry, self.files, self.size_bytes = entry, 1, entry.size_bytes

    def give_up(self, signature: Signature) -> None:
        self.entry, self.unread = TreeEntry(signature, Gap.BULK), []
        self.files = self.size_bytes = 0

    def survey(self, path: str, old: TreeEntry | None, depth: int) -> TreeEntry | None:
        """Return the entry of a path, or raise `TooBig` once it is past the budget."""
        if (signature := _status(path)) is None:
            return None
        is_folder = stat.S_ISDIR(signature[2])
        if depth and (is_cache(os.path.basename(path)) or self._is_skipped(path, is_folder)):
            return TreeEntry(signature, Gap.IGNORED)
        size_bytes = 0 if is_folder else signature[1]
        self.files, self.size_bytes = self.files + 1, self.size_bytes + size_bytes
        budget = self._budget
        if self.files > budget.files or self.size_bytes > budget.size_bytes:
            raise TooBig
        if size_bytes > budget.file_bytes:
            return TreeEntry(signature, Gap.BULK)
        return self._entry(path, signature, old, depth, self.survey)

    def follow(self, path: str, old: TreeEntry | None, depth: int) -> TreeEntry | None:
        """Return the entry of a path after a command. Only what is new counts for the budget."""
        if (signature := _status(path)) is None:
            return None
        if old and old.gap:
            return TreeEntry(signature, old.gap)
        if depth and is_cache(os.path.basename(path)):
            return TreeEntry(signature, Gap.IGNORED)
        if old is None:
            self.files += 1
            if self.files > self._budget.files:
                return TreeEntry(signature, Gap.BULK)
        return self._entry(path, signature, old, depth, self.follow)

    def _entry(
        self,
        path: str,
        signature: Signature,
        old: TreeEntry | None,
        depth: int,
        descend: "_Descend",
    ) -> TreeEntry:
        mode = signature[2]
        if path in self._ours:
            return TreeEntry(signature, Gap.OURS)
        if stat.S_ISREG(mode) or stat.S_ISLNK(mode):
            if old and old.is_settled and old.signature == signature:
                return old
            self.unread.append((path, entry := TreeEntry(signature), old))
            return entry
        if not stat.S_ISDIR(mode):
            return TreeEntry(signature, Gap.SPECIAL)
        self._checkpoint()
        try:
            names = os.listdir(path) if depth < _MAX_DEPTH else None
        except OSError:
            names = None
        if names is None:
            return TreeEntry(signature, Gap.UNREADABLE)
        olds = old.entries if old else {}
        found = ((name, descend(f"{path}/{name}", olds.get(name), depth + 1)) for name in names)
        entries = {name: entry for name, entry in found if entry}
        if old and old.listing and old.signature == signature and olds == entries:
            return old
        return TreeEntry(signature, listing=FolderListing(entries))

    def _is_skipped(self, path: str, is_folder: bool) -> bool:
        return not self._is_named and is_regenerable(path, is_folder)


_Descend = Callable[[str, TreeEntry | None, int], TreeEntry | None]


def _within(budget: BackupBudget, walks: Iterable[_Walk]) -> Survey:
    """Take the smallest paths first, so that one large folder does not crowd out `.env`."""
    survey, files, size_bytes = Survey(), 0, 0
    for walk in sorted(
        walks, key=lambda w: w.files / budget.files + w.size_bytes / budget.size_bytes
    ):
        is_over = files + walk.files > budget.files
        if walk.entry and (is_over or size_bytes + walk.size_bytes > budget.size_bytes):
            walk.give_up(walk.entry.signature)
        files, size_bytes = files + walk.files, size_bytes + walk.size_bytes
        survey.entries[walk.name] = walk.entry
        survey.unread += walk.unread
    return survey


def _status(path: str) -> Signature | None:
    try:
        return signature_of(os.lstat(path))
    except OSError:
        return None
