"""The project's paths, and a fuzzy search of them that can stop between slices."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path

from agentrepl.cancelling import Checkpoint
from agentrepl.tools.walking import Globs, walk

MAX_PATHS = 300_000
_MAX_FOUND = 50
_SLICE = 2000  # paths


def paths_in(root: Path, checkpoint: Checkpoint) -> Iterator[str]:
    """Those that no ignore file hides and that `@` can name. A folder's ends in a slash."""
    skip = len(str(root).rstrip("/")) + 1
    for entry in islice(walk(root, root, Globs(["*"]), checkpoint), MAX_PATHS):
        if (path := entry.path[skip:]).isprintable() and '"' not in path:
            yield path + "/" * entry.is_dir(follow_symlinks=False)


def in_order(query: str) -> re.Pattern[str]:
    """Matches, from its line feed, a line that has these characters in this order."""
    steps = (f"[^\n{each}]*+{each}" for each in map(re.escape, query.lower()))
    return re.compile("\n" + "".join(steps))


class Index:
    """The shallowest and shortest paths come first, so a search can stop when it has enough."""

    def __init__(self, paths: Iterable[str]) -> None:
        # Buckets, because one long sort would keep the interpreter from the screen's thread.
        buckets: dict[tuple[int, bool, int], list[str]] = {}
        for path in paths:
            rank = path.count("/", 0, -1), path.startswith("."), len(path)
            buckets.setdefault(rank, []).append(path)
        ranked = [path for rank in sorted(buckets) for path in buckets[rank]]
        self._slices = []
        for start in range(0, len(ranked), _SLICE):
            some = ranked[start : start + _SLICE]
            names = (path[path.rfind("/", 0, -1) + 1 :] for path in some)
            self._slices.append((some, _lines(some), _lines(names)))

    def search(self, query: str) -> Iterator[list[str]]:
        """After each slice, the best so far."""
        literal = re.escape(query.lower())
        start, within, loose = re.compile("\n" + literal), re.compile(literal), in_order(query)
        tiers = [(start, False), (start, True), (within, True), (within, False)]
        found: dict[str, tuple[int, int]] = {}
        for tier, (pattern, is_of_names) in enumerate([*tiers, (loose, True), (loose, False)]):
            for paths, whole, names in self._slices:
                text, line, counted = names if is_of_names else whole, -1, 0
                for match in pattern.finditer(text):
                    line += text.count("\n", counted, match.start() + 1)
                    counted = match.start() + 1
                    spread = _spread(query.lower(), match[0]) if pattern is loose else 0
                    found.setdefault(paths[line], (tier, spread))
                    if len(found) == _MAX_FOUND:
                        break
                yield sorted(found, key=found.__getitem__)
                if len(found) == _MAX_FOUND:
                    return


def _spread(query: str, matched: str) -> int:
    """Over how many characters the query's lie, when they are drawn together from the end."""
    at = len(matched)
    for character in reversed(query):
        at = matched.rfind(character, 0, at)
    return len(matched) - at


def _lines(paths: Iterable[str]) -> str:
    return "\n" + "\n".join(paths).lower()
