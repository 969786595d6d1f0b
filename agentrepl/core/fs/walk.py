"""Goes through a folder in name order, and yields the entries that match some globs."""

import fnmatch
import os
import re
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from agentrepl.core.calls import ToolError
from agentrepl.core.fs.ignore_rules import Ignores
from agentrepl.core.runtime.cancellation import Checkpoint

_MAX_ALTERNATIVES = 256
_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")

Positions = frozenset[int]


class Globs:
    """Matches a name at a time, so that a folder that cannot hold a match is never entered.

    A pattern with no slash matches at any depth. A part also matches its own spelling, because
    `[id]` is a common name for a folder.
    """

    def __init__(self, patterns: Iterable[str]) -> None:
        self._parts: list[str] = []  # every pattern's parts, each pattern ended by ""
        starts = []
        for pattern in patterns:
            for choice in _expanded(pattern):
                starts.append(len(self._parts))
                parts = [part for part in choice.split("/") if part not in ("", ".")]
                self._parts += [*([] if "/" in pattern else ["**"]), *parts]
                self._parts += ["*", ""] if parts[-1:] == ["**"] else [""]
        self._matchers = [
            re.compile(fnmatch.translate(part.replace("[^", "[!"))).match for part in self._parts
        ]
        self._reach: list[Positions] = [frozenset()] * len(self._parts)
        for at in reversed(range(len(self._parts))):
            beyond = self._reach[at + 1] if self._parts[at] == "**" else ()
            self._reach[at] = frozenset((at, *beyond))
        self._ends = frozenset(at for at, part in enumerate(self._parts) if not part)
        self.start: Positions = frozenset().union(*(self._reach[at] for at in starts))

    def step(self, positions: Positions, name: str) -> Positions:
        """Return the positions in the patterns that are reached after one more name."""
        found: Positions = frozenset()
        for at in positions:
            part = self._parts[at]
            if part == "**":
                found |= self._reach[at]
            elif part == name or self._matchers[at](name):
                found |= self._reach[at + 1]
        return found

    def is_match(self, positions: Positions) -> bool:
        return not self._ends.isdisjoint(positions)

    def can_go_on(self, positions: Positions) -> bool:
        return not positions <= self._ends

    def matches(self, path: str) -> bool:
        """Tell whether the path, or a folder above it, matches."""
        positions = self.start
        return any(
            self.is_match(positions := self.step(positions, name)) for name in path.split("/")
        )


def walk(
    folder: Path,
    workspace_root: Path,
    globs: Globs,
    checkpoint: Checkpoint,
    kept: Collection[str] = (),
) -> Iterator[os.DirEntry[str]]:
    """Yield the matching entries under a folder.

    Links are not followed. `.git`, ignored entries and unreadable folders are left out. `kept` has
    the paths of files to yield though they are ignored, and those of the folders above them.
    """
    stack = [(*_enter(str(folder), Ignores.above(folder, workspace_root), globs.start), False)]
    while stack:
        checkpoint()
        entries, ignores, positions, is_in_ignored = stack[-1]
        for entry in entries:
            name, is_folder = entry.name, entry.is_dir(follow_symlinks=False)
            reached = globs.step(positions, name)
            is_match, goes_on = globs.is_match(reached), is_folder and globs.can_go_on(reached)
            is_wanted = (is_match or goes_on) and name != ".git"
            if not is_wanted:
                continue
            is_ignored = is_in_ignored or ignores.hides(entry.path, name, is_folder)
            if is_ignored and entry.path not in kept:
                continue
            if is_match:
                yield entry
            if goes_on:
                try:
                    stack.append((*_enter(entry.path, ignores, reached), is_ignored))
                except OSError:
                    continue
                break
        else:
            stack.pop()


def entries_of(folder: Path | str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return sorted(entries, key=lambda entry: entry.name)


def _enter(
    folder: str, ignores: Ignores, positions: Positions
) -> tuple[Iterator[os.DirEntry[str]], Ignores, Positions]:
    entries = entries_of(folder)
    return iter(entries), ignores.entering(folder, {entry.name for entry in entries}), positions


def _expanded(pattern: str) -> list[str]:
    done, waiting = [], [pattern]
    while waiting:
        text = waiting.pop()
        if braces := _BRACES.search(text):
            before, after = text[: braces.start()], text[braces.end() :]
            waiting += [before + choice + after for choice in braces[1].split(",")]
        else:
            done.append(text)
        if len(done) + len(waiting) > _MAX_ALTERNATIVES:
            raise ToolError("The glob has too many alternatives. Use fewer braces.", "bad glob")
    return done
