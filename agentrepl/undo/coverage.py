"""Decides what a workspace's tree leaves out, by git's ignore rules and index, and says why."""

import contextlib
import glob
import os
import re
import unicodedata
import zlib
from bisect import bisect_left
from collections.abc import Collection, Iterator
from enum import Enum
from functools import cached_property
from pathlib import Path

from attrs import define, evolve

from agentrepl.core.fs.encodings import read_or_empty
from agentrepl.core.fs.ignore_rules import Ignores
from agentrepl.core.fs.repository import common_folder, git_folder, repository_top
from agentrepl.core.regex import lazy_regex

_STAT_BYTES = 40
_IS_EXTENDED = 0x40

MAX_FILE_BYTES = 10 * 1024 * 1024

_SOURCES = (".git", ".gitignore", ".ignore")
# Nearly every test run writes these, and nobody wants them back.
_CACHE = lazy_regex(
    r"__pycache__|\.\w+_cache|\.hypothesis|\.DS_Store|\.coverage(\..*)?|\.eslintcache"
    r"|.*\.(py[co]|tsbuildinfo|sw[op])"
)
# What an install or a build makes again. It is saved only for a command that names it.
_REGENERABLE = lazy_regex(
    r"vendor|deps|\.?venv.*|\.yarn|\.terraform|_?\.?build|dist|target|obj|_site|coverage|\.output"
    r"|\.?([\w-]+-)?cache"
)
# The same, under names that people do not choose for anything of their own.
_TOOL_FOLDER = lazy_regex(
    r"node_modules|bower_components|jspm_packages|Pods|\.tox|\.nox|\.direnv|\.eggs|.*\.egg-info"
    r"|\.pnpm-store|\.gradle|\.dart_tool|\.stack-work|dist-newstyle|cmake-build-.*|DerivedData"
    r"|htmlcov|\.(next|nuxt|svelte-kit|angular|turbo|vite|expo|nyc_output|([\w-]+-)?cache)"
)
_COMPILED_FILE = lazy_regex(r".*\.(o|d|a|so|dylib|class)")
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_REGENERABLE_MARKS = (*_ENVIRONMENT_MARKS, "CACHEDIR.TAG", "CMakeCache.txt")

_COMMIT = lazy_regex(rb"(?m)^\w+ (\w{7})[^\t\n]*\t(?:commit|cherry-pick|revert|am)\b")


class GitIndex:
    """Knows which paths a repository tracks, from its index file, so that git never runs in it.

    The file is read on first use. One that is missing or damaged tracks what could be read.
    """

    def __init__(self, top: str) -> None:
        self._top = top

    def tracks(self, path: str, is_folder: bool) -> bool:
        """Say whether git tracks a file, or anything in a folder."""
        name = path[len(self._top) :].lstrip("/")
        # On macOS, git composes the accents of a name that the disk has apart.
        spellings = {name, unicodedata.normalize("NFC", name)}
        return any(self._holds(os.fsencode(each), is_folder) for each in spellings)

    def _holds(self, name: bytes, is_folder: bool) -> bool:
        names = self._names
        for wanted in (name, name + b"/")[: 1 + is_folder]:
            at = bisect_left(names, wanted)
            if at < len(names) and (names[at] == name or names[at].startswith(name + b"/")):
                return True
        return False

    @cached_property
    def _names(self) -> list[bytes]:
        folder = Path(git_folder(self._top))
        settings = read_or_empty(Path(common_folder(self._top), "config"))
        is_long = re.search(rb"(?i)objectformat\s*=\s*sha256", settings)
        names: list[bytes] = []
        with contextlib.suppress(OSError, ValueError, IndexError):
            for file in (folder / "index", *folder.glob("sharedindex.*")):
                names.extend(_entries(read_or_empty(file), 32 if is_long else 20))
        return sorted(names)


def _entries(data: bytes, hash_bytes: int) -> Iterator[bytes]:
    if not data.startswith(b"DIRC"):
        return
    is_packed, at, name = data[7] == 4, 12, b""
    for _ in range(int.from_bytes(data[8:12])):
        flags = at + _STAT_BYTES + hash_bytes
        start = flags + (4 if data[flags] & _IS_EXTENDED else 2)
        shared = b""
        if is_packed:  # a number says how much of the last name to drop
            dropped = data[start] & 0x7F
            while data[start] & 0x80:
                start += 1
                dropped = (dropped + 1) << 7 | data[start] & 0x7F
            shared, start = name[: len(name) - dropped], start + 1
        end = data.index(0, start)
        name = shared + data[start:end]
        yield name
        at = end + 1 if is_packed else at + ((end - at + 8) & ~7)


class Gap(Enum):
    """Names why undo cannot restore a path. The value is shown in brackets after the path."""

    IGNORED = "git-ignored"
    LARGE = f"over {MAX_FILE_BYTES >> 20} MB"
    GIT = "git's own data"
    UNREADABLE = "unreadable"
    SPECIAL = "not a regular file"
    UNSAVED = "not in the snapshots"
    BULK = "too much to save"
    LAST_COPY = "may be the last copy of what was moved or converted"
    SHARED = "also changed by something else"
    ODD_NAME = "not named in UTF-8"
    OURS = "agentrepl's own"

    def is_worth_telling(self, path: str) -> bool:
        return self is not Gap.OURS and not (self is Gap.IGNORED and is_cache(path))


def is_cache(path: str) -> bool:
    return any(map(_CACHE.fullmatch, path.split("/")))


def is_regenerable(path: str, is_folder: bool) -> bool:
    """Say whether an ignored file or folder is a cache, a dependency or the product of a build."""
    return bool(_REGENERABLE.fullmatch(os.path.basename(path))) or is_made_by_tools(path, is_folder)


def is_made_by_tools(path: str, is_folder: bool) -> bool:
    """Say whether it is surely regenerable, unlike a `dist` or `vendor` that may hold work."""
    name = os.path.basename(path)
    if _CACHE.fullmatch(name) or _TOOL_FOLDER.fullmatch(name):
        return True
    if not is_folder:
        return bool(_COMPILED_FILE.fullmatch(name))
    return any(os.path.lexists(f"{path}/{mark}") for mark in _REGENERABLE_MARKS)


def is_python_environment(folder: str) -> bool:
    return any(os.path.lexists(f"{folder}/{mark}") for mark in _ENVIRONMENT_MARKS)


def packages_stamp(environment: str) -> int:
    """Return a number that changes when a Python environment gains, loses or updates a package.

    Its own folder shows none of that. Names are compared, since an import writes a cache there.
    """
    names = glob.glob("lib/*/site-packages/*", root_dir=environment)
    return zlib.crc32(os.fsencode("\0".join(sorted(n for n in names if not is_cache(n)))))


@define(eq=False, slots=False)
class FolderRules:
    """Applies git's view of one folder: what a pattern hides is ignored, unless it is tracked."""

    ignores: Ignores
    index: GitIndex | None
    hides_all: bool = False

    @classmethod
    def above(cls, root: Path) -> "FolderRules":
        top = repository_top(root.parent) if root.parents else None
        return cls(Ignores.above(root, root), GitIndex(str(top)) if top else None)

    def entering(self, folder: str, names: Collection[str]) -> "FolderRules":
        if ".git" in names:
            return FolderRules(self.ignores.entering(folder, names), GitIndex(folder))
        if any(name in names for name in _SOURCES):
            return evolve(self, ignores=self.ignores.entering(folder, names))
        return self

    def below(self, path: str, name: str) -> "FolderRules":
        """Return the rules that a folder in this one starts from."""
        return self._hiding_all if self.ignores.hides(path, name, True) else self

    def leave_out(self, path: str, name: str, is_folder: bool) -> bool:
        is_hidden = self.hides_all or self.ignores.hides(path, name, is_folder)
        return is_hidden and not (self.index and self.index.tracks(path, is_folder))

    @cached_property
    def _hiding_all(self) -> "FolderRules":
        return evolve(self, hides_all=True)


def rule_stamps(folder: str, names: Collection[str] = _SOURCES) -> list[int]:
    """Return numbers that change whenever the rules that this folder adds may have."""
    paths = [f"{folder}/{name}" for name in _SOURCES[1:] if name in names]
    if ".git" in names:
        paths += [f"{git_folder(folder)}/index", f"{common_folder(folder)}/info/exclude"]
    return list(map(_stamp, paths))


def history_stamp(top: str) -> int:
    """Return a number that changes with a commit, checkout, reset or stash, not with a status."""
    own, common = git_folder(top), common_folder(top)
    files = (f"{own}/HEAD", f"{own}/logs/HEAD", f"{common}/logs/refs/stash")
    tables = (f"{folder}/reftable/tables.list" for folder in (own, common))  # in their place
    return hash(tuple(map(_stamp, (*files, *tables))))


def head_log(root: Path) -> Path | None:
    """Return the file in which the repository around a folder records each move of its HEAD."""
    top = repository_top(root)
    return top and Path(git_folder(str(top)), "logs/HEAD")


def commits_in(log: Path, offset: int) -> list[str]:
    """Return the short ids of the commits that a `head_log` has recorded since an offset."""
    try:
        with log.open("rb") as file:
            file.seek(offset)
            return [found.decode() for found in _COMMIT.findall(file.read(1 << 20))]
    except OSError:
        return []


def _stamp(path: str) -> int:
    try:
        status = os.stat(path)
    except OSError:
        return 0
    return hash((status.st_ctime_ns, status.st_size, status.st_ino))
