"""Decides what a workspace's tree leaves out, by git's ignore rules and index, and says why."""

import glob
import os
import re
import zlib
from collections.abc import Collection
from enum import Enum
from functools import cached_property
from pathlib import Path

from attrs import define, evolve

from agentrepl.core.fs.ignore_rules import STRAY_CACHES, Ignores
from agentrepl.core.fs.repository import common_folder, git_folder, repository_top
from agentrepl.core.regex import lazy_regex
from agentrepl.undo.git_files import GitIndex, file_stamp

MAX_FILE_BYTES = 10 * 1024 * 1024

_SOURCES = (".git", ".gitignore", ".ignore")
# Nearly every test run writes these, and nobody wants them back.
_CACHE = lazy_regex(
    "|".join(map(re.escape, STRAY_CACHES))
    + r"|\.\w+_cache|\.coverage\..*|.*\.(py[co]|tsbuildinfo|sw[op])"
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
        return self._hiding_all if self.ignores.hides_changes(path, name, True) else self

    def leave_out(self, path: str, name: str, is_folder: bool) -> bool:
        is_hidden = self.hides_all or self.ignores.hides_changes(path, name, is_folder)
        return is_hidden and not (self.index and self.index.tracks(path, is_folder))

    @cached_property
    def _hiding_all(self) -> "FolderRules":
        return evolve(self, hides_all=True)


def rule_stamps(folder: str, names: Collection[str] = _SOURCES) -> list[int]:
    """Return numbers that change whenever the rules that this folder adds may have."""
    paths = [f"{folder}/{name}" for name in _SOURCES[1:] if name in names]
    if ".git" in names:
        paths += [f"{git_folder(folder)}/index", f"{common_folder(folder)}/info/exclude"]
    return list(map(file_stamp, paths))
