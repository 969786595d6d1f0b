"""Finds the files that may not be read unasked, on disk and in git's history."""

import contextlib
import os
import subprocess
import time
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from itertools import chain
from pathlib import Path

from agentrepl.core.decision import Mode
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.repository import git_folder
from agentrepl.core.runtime.cancellation import Checkpoint
from agentrepl.core.runtime.git import Repository
from agentrepl.policy.policy import Policy
from agentrepl.policy.shell.trees import VENDORED

MAX_FILE_BYTES = 1024 * 1024
_MAX_ENTRIES = 20_000
_MAX_COMMITS = 5000
_MAX_HISTORY_BYTES = 16 * 1024 * 1024
_GIT_SECONDS = 30
_SETTLE_NS = 2_000_000_000  # a folder can change twice within one tick of a coarse clock
_ANY_NAME = "\x01any\x02name"  # only a rule for everything in a folder matches it
_NOT_FILES = ("/proc", "/sys", "/dev")


@frozen
class _Listing:
    changed_ns: int
    size: int
    folders: tuple[str, ...]
    guarded: tuple[str, ...]


class GuardedFiles:
    """Finds the guarded files under one policy. Every method blocks.

    A folder is listed again only once it has changed.
    """

    def __init__(self, policy: Policy, earlier: "GuardedFiles | None" = None) -> None:
        self.policy = policy
        self.is_git_slow = False  # it has run out of time
        self._listings: dict[str, _Listing] = {}
        self._histories: dict[Path, _History] = {}
        if earlier and _guards_no_more(policy, earlier.policy):  # a history can take seconds
            self._histories, self.is_git_slow = earlier._histories, earlier.is_git_slow

    def nearby(self, folder: Path, checkpoint: Checkpoint) -> list[str]:
        """Find the likely secrets and ruled files nearest to a folder, outside vendored code."""
        found: list[str] = []
        waiting, budget = deque([str(folder)]), _MAX_ENTRIES
        while waiting and budget > 0:
            checkpoint()
            listing = self._list(waiting.popleft())
            budget -= listing.size
            found += listing.guarded
            waiting += (path for path in listing.folders if os.path.basename(path) not in VENDORED)
        return found

    def ruled(self, opened: Collection[Path], checkpoint: Checkpoint) -> list[Path]:
        """Find what the rules against reading cover. A folder stands for all that it holds.

        A folder on the way to one of `opened` is looked into instead. The workspace is searched
        to its end, and each place outside it for its nearest entries.
        """
        policy, root = self.policy, self.policy.workspace.root
        folders = policy.workspace.folders
        starts = {f for f in folders if any(map(f.is_relative_to, policy.ruled_places()))}
        ways = {str(folder) for path in opened for folder in (path, *path.parents)}
        ways.update(map(str, root.parents))
        found: list[str] = []
        seen = set(_NOT_FILES)
        for start in sorted({*starts, *policy.ruled_places()}, key=lambda p: (p != root, p)):
            if os.path.isfile(start) and policy.is_ruled(start):
                found.append(str(start))
            waiting, budget = deque([str(start)] if os.path.isdir(start) else []), _MAX_ENTRIES
            while waiting and (budget > 0 or policy.workspace.contains(start)):
                checkpoint()
                if (folder := waiting.popleft()) in seen:
                    continue
                seen.add(folder)
                if folder not in ways and self._is_all_ruled(folder):
                    found.append(folder)
                    continue
                listing = self._list(folder)
                budget -= listing.size
                found += (p for p in listing.guarded if policy.is_ruled(p) and os.path.isfile(p))
                waiting += listing.folders
        return [Path(path) for path in dict.fromkeys(found) if not os.path.islink(path)]

    def history(self, top: Path) -> dict[Path, list[bytes]] | None:
        """Return the versions that git has of each guarded file, or None if git does not answer."""
        history = self._histories.setdefault(top, _History(top, self.policy))
        try:
            history.update(self._repository(top))
        except (OSError, subprocess.SubprocessError) as error:
            self.is_git_slow |= isinstance(error, TimeoutError | subprocess.TimeoutExpired)
            return None
        return history.versions

    def history_so_far(self, top: Path) -> dict[Path, list[bytes]]:
        """Return the versions that `history` has found, without asking git."""
        return self._histories[top].versions if top in self._histories else {}

    def names_blob(self, top: Path, words: Iterable[str]) -> bool:
        """Tell whether one of some hexadecimal words is the id of a file's content."""
        with contextlib.suppress(OSError, subprocess.SubprocessError):
            return b" blob " in self._repository(top).ask("cat-file", "--batch-check", lines=words)
        return True

    def _repository(self, top: Path) -> Repository:
        return Repository.at(top, self.policy.workspace, time.monotonic() + _GIT_SECONDS)

    def _is_all_ruled(self, folder: str) -> bool:
        child = f"{folder}/{_ANY_NAME}"
        return self.policy.is_ruled(child) and self.policy.is_ruled(f"{child}/{_ANY_NAME}")

    def _list(self, folder: str) -> _Listing:
        try:
            changed_ns = os.stat(folder).st_ctime_ns
            if (known := self._listings.get(folder)) and known.changed_ns == changed_ns:
                return known
            is_settled = time.time_ns() - changed_ns > _SETTLE_NS
            folders, files = list[str](), list[str]()
            with os.scandir(folder) as entries:
                for entry in entries:
                    (folders if entry.is_dir(follow_symlinks=False) else files).append(entry.path)
        except OSError:
            return _Listing(0, 1, (), ())
        guarded = tuple(filter(self.policy.forbids_reading, files))
        listing = _Listing(changed_ns, len(folders) + len(files), tuple(folders), guarded)
        if is_settled:
            self._listings[folder] = listing
        return listing


def _guards_no_more(new: Policy, old: Policy) -> bool:
    """Tell whether a policy guards no file that an earlier one left open, as after a grant."""
    return (
        (new.rules.deny, new.rules.ask, new.rules.notify)
        == (old.rules.deny, old.rules.ask, old.rules.notify)
        and (new.mode is old.mode or old.mode is not Mode.BYPASS)
        and all(rule in new.rules.allow for rule in old.rules.allow if rule.tool != "bash")
    )


class _History:
    """Holds the versions of a repository's guarded files. An update reads only the new commits."""

    def __init__(self, top: Path, policy: Policy) -> None:
        self.versions: dict[Path, list[bytes]] = {}
        self._top, self._policy = top, policy
        self._is_guarded: dict[str, bool] = {}
        self._tips: list[str] = []
        self._index_stamp: tuple[int, ...] | None = None
        self._blobs: set[str] = set()
        self._room_bytes = _MAX_HISTORY_BYTES

    def update(self, repository: Repository) -> None:
        """Load the guarded files of the index, and of the commits that are new."""
        tips = repository.ask("rev-list", "--no-walk", "--all", "--reflog").decode().split()
        stamp = _stamp(f"{git_folder(str(self._top))}/index")
        staged = _staged(repository) if stamp != self._index_stamp else ()
        wanted = {
            blob: name
            for blob, name in chain(staged, self._committed(repository, tips))
            if self._guards(name) and blob not in self._blobs and blob.strip("0")
        }
        if wanted:
            self._load(repository, wanted)
        self._blobs.update(wanted)
        self._tips, self._index_stamp = tips, stamp

    def _committed(self, repository: Repository, tips: list[str]) -> Iterator[tuple[str, str]]:
        if not set(tips).issubset(self._tips):
            commits = repository.ask(
                *("rev-list", f"-{_MAX_COMMITS}", "--ignore-missing", "--stdin"),
                lines=[*tips, *(f"^{tip}" for tip in self._tips)],
            )
            # With -c a merge gives only what is in none of its parents, as a stash's changes are.
            raw = repository.ask(
                *("diff-tree", "--stdin", "-r", "-z", "-c", "--raw", "--root", "--no-commit-id"),
                lines=commits.decode().split(),
            )
            fields = iter(os.fsdecode(raw).split("\0"))
            for facts in fields:
                if facts.startswith(":"):
                    name = next(fields, "")
                    yield from ((word, name) for word in facts.split() if len(word) >= 40)

    def _guards(self, name: str) -> bool:
        if name not in self._is_guarded:
            self._is_guarded[name] = self._policy.forbids_reading(f"{self._top}/{name}")
            if self._is_guarded[name]:
                self.versions[self._top / name] = []
        return self._is_guarded[name]

    def _load(self, repository: Repository, names: dict[str, str]) -> None:
        sizes, room = {}, self._room_bytes
        for row in repository.ask("cat-file", "--batch-check", lines=names).decode().splitlines():
            blob, kind, *rest = row.split()
            if kind == "blob" and int(rest[0]) <= room:
                sizes[blob] = int(rest[0])
                room -= sizes[blob]
        data, at = repository.ask("cat-file", "--batch", lines=sizes), 0
        for blob, size in sizes.items():
            at = data.find(b"\n", at) + 1
            self.versions[self._top / names[blob]].append(data[at : at + size])
            at += size + 1
        self._room_bytes = room


def _staged(repository: Repository) -> Iterator[tuple[str, str]]:
    """Yield the blob and the name of each file in the index."""
    for row in repository.entries("ls-files", "-sz"):
        facts, _, name = row.partition("\t")
        yield facts.split()[1], name


def _stamp(path: str) -> tuple[int, ...]:
    with contextlib.suppress(OSError):
        status = os.stat(path)
        return status.st_ino, status.st_size, status.st_ctime_ns
    return ()
