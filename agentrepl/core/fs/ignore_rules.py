"""Decides which entries git's ignore files hide. It decides for `rg` too, which is given names.

`core.excludesFile` counts only where the user's own git settings name it, not through an include.
Case matters, whatever `core.ignoreCase` says.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import Self

from agentrepl.core.frozen import frozen
from agentrepl.core.fs.encodings import read_or_empty
from agentrepl.core.fs.repository import common_folder, repository_top

# Test runs and file browsers leave these about. They are nobody's work, whether or not a project
# has thought to ignore them.
STRAY_CACHES = (
    *("__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis"),
    *(".coverage", ".eslintcache", ".DS_Store"),
)

_MAX_SETTINGS_BYTES = 1024 * 1024
_EXCLUDES = r'(?im)^\s*(?:\[core\]\s*)?excludesfile[ \t]*=[ \t]*(?:"(.*?)"|([^#;\r\n]*))'

_IGNORE_FILES = (".gitignore", ".ignore")  # the later wins
_MAX_BYTES = 1024 * 1024
_MAX_STARS = 6  # in a line: each multiplies the time that a match can take
_WILDCARDS = re.compile(r"[*?]+|[\[\\].*")  # nothing is relied on after a bracket or an escape
_KEY_CHARACTERS = 40
_CLASSES = {
    "alnum": "0-9A-Za-z",
    "alpha": "A-Za-z",
    "blank": "\t ",
    "digit": "0-9",
    "lower": "a-z",
    "space": "\t\n\r ",
    "upper": "A-Z",
    "xdigit": "0-9A-Fa-f",
}


@frozen
class _Rule:
    pattern: re.Pattern[str]
    is_anchored: bool  # to the ignore file's folder; otherwise it matches a name at any depth
    needs_folder: bool
    hides: bool


class _LineIndex:
    """Finds the few lines that may match a name or a path, by the plain text in them.

    A line takes a tenth of a millisecond to compile, and a file may have 100,000.
    """

    def __init__(self) -> None:
        self._whole: dict[str, list[int]] = defaultdict(list)
        self._starts: dict[str, list[int]] = defaultdict(list)
        self._ends: dict[str, list[int]] = defaultdict(list)
        self._start_lengths: dict[str, set[int]] = defaultdict(set)  # by the first character
        self._end_lengths: dict[str, set[int]] = defaultdict(set)  # by the last
        self._others: list[int] = []
        self._longest: dict[int, str] = {}  # of each line, which a match must hold

    def add(self, number: int, pattern: str) -> None:
        pieces = [piece.strip("/") for piece in _WILDCARDS.split(pattern)]
        self._longest[number] = max(pieces, key=len)
        start, end = pieces[0][:_KEY_CHARACTERS], pieces[-1][-_KEY_CHARACTERS:]
        if len(pieces) == 1:
            self._whole[pieces[0]].append(number)
        elif len(start) > len(end):
            self._starts[start].append(number)
            self._start_lengths[start[0]].add(len(start))
        elif end:
            self._ends[end].append(number)
            self._end_lengths[end[-1]].add(len(end))
        else:
            self._others.append(number)

    def candidates(self, text: str) -> list[int]:
        found = [*self._whole.get(text, ()), *self._others]
        for length in self._start_lengths.get(text[:1], ()):
            found += self._starts.get(text[:length], ())
        for length in self._end_lengths.get(text[-1:], ()):
            found += self._ends.get(text[-length:], ())
        return found and [number for number in found if self._longest[number] in text]


class _IgnoreFile:
    """Judges one entry at a time, as git does. pathspec's own matching is for whole paths."""

    def __init__(self, path: str, folder: str) -> None:
        text = read_or_empty(path, _MAX_BYTES).decode("utf-8-sig", "surrogateescape")
        # The usual rules for macOS name the file "Icon\r", which must not hide a folder Icon.
        lines = re.split("\r?\n", text + "\n")
        self._lines = [line for line in dict.fromkeys(reversed(lines)) if line and line[0] != "#"]
        self._skip = len(os.path.join(folder, ""))
        self._rule = cache(_rule)
        self._names, self._paths = _LineIndex(), _LineIndex()
        for number, line in enumerate(self._lines):
            pattern = line.rstrip(" ").removeprefix("!").removesuffix("/")
            (self._paths if "/" in pattern else self._names).add(number, pattern)

    def verdict(self, path: str, name: str, is_folder: bool) -> bool | None:
        if not self._lines:
            return None
        path = path[self._skip :]
        for number in sorted(self._names.candidates(name) + self._paths.candidates(path)):
            rule = self._rule(self._lines[number])
            if rule is None or (rule.needs_folder and not is_folder):
                continue
            if rule.pattern.fullmatch(path if rule.is_anchored else name):
                return rule.hides
        return None


@frozen
class Ignores:
    """Holds the ignore files that apply in one folder."""

    files: tuple[_IgnoreFile, ...] = ()  # the first to give a verdict wins

    @classmethod
    def above(cls, folder: Path, workspace_root: Path) -> Self:
        """Collect the rules of a folder's parents.

        One that they hide was asked for, and gets none.
        """
        chain = [folder, *folder.parents]
        top = repository_top(folder) or workspace_root
        chain = chain[: chain.index(top) + 1] if top in chain else [folder]
        ignores = cls()
        for parent, child in zip(chain[:0:-1], chain[-2::-1], strict=True):
            present = [name for name in (".git", *_IGNORE_FILES) if os.path.lexists(parent / name)]
            ignores = ignores.entering(str(parent), present)
            if ignores.hides(str(child), child.name, True):
                ignores = cls()
        return ignores

    def entering(self, folder: str, names: Collection[str]) -> Self:
        """Add the ignore files of a folder that holds `names`. A repository starts afresh."""
        files, sources = self.files, [name for name in _IGNORE_FILES if name in names]
        if ".git" in names:
            exclude = os.path.join(common_folder(folder), "info/exclude")
            files, sources = (), [users_ignore_file(), exclude, *sources]
        for source in sources:
            files = (_IgnoreFile(os.path.join(folder, source), folder), *files)
        return type(self)(files)

    def hides(self, path: str, name: str, is_folder: bool, *, otherwise: bool = False) -> bool:
        """Tell whether an entry is ignored. `otherwise` is the answer where no rule matches."""
        for file in self.files:
            if (verdict := file.verdict(path, name, is_folder)) is not None:
                return verdict
        return otherwise

    def hides_changes(self, path: str, name: str, is_folder: bool) -> bool:
        """Tell whether an entry is ignored, or is a stray cache that no rule asks to keep."""
        return self.hides(path, name, is_folder, otherwise=name in STRAY_CACHES)


def users_ignore_file() -> str:
    """Find `core.excludesFile` in the two files that both git and `rg` take it from."""
    config = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    for path in (os.path.expanduser("~/.gitconfig"), f"{config}/git/config"):
        settings = os.fsdecode(read_or_empty(path, _MAX_SETTINGS_BYTES).replace(b"\0", b""))
        if found := re.findall(_EXCLUDES, settings):
            quoted, bare = found[-1]
            return os.path.expanduser(str(quoted or bare.strip()))
    return f"{config}/git/ignore"


def _rule(line: str) -> _Rule | None:
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

    if line.endswith(" "):
        kept = line.rstrip(" ")
        is_escaped = (len(kept) - len(kept.rstrip("\\"))) % 2
        line = kept + " " * is_escaped
    body = line.removeprefix("!").removesuffix("/")
    if not body.strip("/") or line.startswith("#") or len(re.findall(r"\*\*?", body)) > _MAX_STARS:
        return None
    rooted = "/" + body.removeprefix("/")
    # pathspec knows no [[:digit:]], and strips more from the end than git does.
    rooted = re.sub(r"\[:(\w+):\](?=.*\])", lambda name: _CLASSES.get(name[1], name[0]), rooted)
    rooted = re.sub(r"\\?([^\S ])$", r"[\1]", rooted)
    try:
        regex, _ = GitIgnoreSpecPattern.pattern_to_regex(re.sub(r"/\*\*$", "/**/*", rooted))
        if regex is None:
            return None
        regex = ".+" if regex == "." else re.sub(r"\(\?P<\w+>", "(?:", regex)
        return _Rule(re.compile(regex), "/" in body, line.endswith("/"), not line.startswith("!"))
    except (ValueError, re.error):
        return None  # git skips a malformed line too
