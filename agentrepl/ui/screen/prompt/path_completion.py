"""This module completes the `@path` or `@server:resource` at the cursor."""

import re
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

from prompt_toolkit.application import get_app
from prompt_toolkit.document import Document

from agentrepl.core.capabilities import McpCapability
from agentrepl.core.fs.walk import Globs, walk
from agentrepl.core.runtime.cancellation import Checkpoint, in_thread
from agentrepl.ui.screen.prompt.menu import Choice
from agentrepl.ui.screen.slicer import Slicer

_BEGUN = re.compile(r'(?<![^\s(\[])@(?:"(?P<quoted>[^"\n]*)|(?P<bare>[^\s"@]*))\Z')
_REST = re.compile(r"[\w./-]*")
_MAX_CHARACTERS = 300
_FRESH_SECONDS = 5.0

MAX_PATHS = 300_000
_MAX_FOUND = 50
_SLICE = 2000  # paths


class PathSource:
    """Offers the menu the project's paths, from an index that is built when `@` is typed."""

    def __init__(self, root: Path, repaint: Callable[[], None]) -> None:
        self._root = root
        self._repaint = repaint
        self._index: Index | None = None
        self._stale_at = 0.0
        self._query: str | None = None
        self._found: list[str] = []
        self._best: list[str] = []  # of the search that is under way
        self._searching = Slicer(self._show_best)

    def __call__(self, document: Document) -> list[Choice]:
        text, cursor = document.text, document.cursor_position
        begun = _BEGUN.search(text, max(0, cursor - _MAX_CHARACTERS), cursor)
        if begun is None or text.startswith("!"):
            self._query = None
            return []
        if self._query is None and time.monotonic() >= self._stale_at:
            self._stale_at = float("inf")
            get_app().create_background_task(self._build())
        query = (begun["quoted"] or begun["bare"] or "").removeprefix("./")
        if query != self._query:
            self._query = query
            self._search()
        rest = _REST.match(text, cursor)
        end = rest.end() if rest else cursor
        typed = query + text[cursor:end]
        return [
            Choice(path, "", begun.start(), end, _mention(path), path == typed and " " not in path)
            for path in self._found
        ]

    async def _build(self) -> None:

        began = time.monotonic()
        try:
            self._index = await in_thread(lambda check: Index(paths_in(self._root, check)))
        except OSError:
            self._index = Index(())  # the folder is gone, or closed to us
        now = time.monotonic()
        self._stale_at = now + min(_FRESH_SECONDS, (now - began) * 10)
        self._search()

    def _search(self) -> None:
        self._searching.cancel()
        if self._index and self._query is not None:
            self._searching.start(self._steps(self._index.search(self._query)))

    def _steps(self, search: Iterator[list[str]]) -> Iterator[None]:
        self._best = []
        for best in search:
            self._best = best
            yield

    def _show_best(self) -> None:
        before, self._found = self._found, self._best
        if self._searching.is_running and not self._found:
            self._found = self._still_matching(before)
        if self._found != before:
            self._repaint()

    def _still_matching(self, paths: list[str]) -> list[str]:
        """Keep the shown paths that still match, so the menu does not blink in a long search."""

        pattern = in_order(self._query or "")
        return [path for path in paths if pattern.match("\n" + path.lower())]


def resource_choices(mcp: McpCapability, document: Document) -> list[Choice]:
    """Offer the resources of the MCP server whose name and colon follow the `@` at the cursor."""
    text, cursor = document.text, document.cursor_position
    begun = _BEGUN.search(text, max(0, cursor - _MAX_CHARACTERS), cursor)
    if begun is None or text.startswith("!") or ":" not in begun[0]:
        return []
    name, _, query = (begun["quoted"] or begun["bare"]).partition(":")
    found = (
        (f"{name}:{uri}", title, uri == query)
        for server in mcp.servers()
        if server.name == name
        for uri, title in server.resources
        if query.lower() in f"{uri} {title}".lower()
    )
    return [
        Choice(label, title, begun.start(), cursor, _mention(label), is_typed)
        for label, title, is_typed in islice(found, _MAX_FOUND)
    ]


def _mention(path: str) -> str:
    """Return a path as an `@` mention. A folder's stays open, to go on with what is in it."""
    if " " in path or "@" in path:
        return f'@"{path}" '
    return f"@{path}" if path.endswith("/") else f"@{path} "


def paths_in(root: Path, checkpoint: Checkpoint) -> Iterator[str]:
    """Yield the paths that no ignore file hides and that `@` can name.

    A folder's ends in a slash.
    """
    skip = len(str(root).rstrip("/")) + 1
    for entry in islice(walk(root, root, Globs(["*"]), checkpoint), MAX_PATHS):
        if (path := entry.path[skip:]).isprintable() and '"' not in path:
            yield path + "/" * entry.is_dir(follow_symlinks=False)


def in_order(query: str) -> re.Pattern[str]:
    """Return a pattern that matches, from its line feed, a line with these characters in order."""
    steps = (f"[^\n{each}]*+{each}" for each in map(re.escape, query.lower()))
    return re.compile("\n" + "".join(steps))


class Index:
    """Searches paths, shallow and short ones first, so a search can stop when it has enough."""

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
        """Yield the best matches so far, after each slice of the paths."""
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
    """Count the characters that the query's lie over, when drawn together from the end."""
    at = len(matched)
    for character in reversed(query):
        at = matched.rfind(character, 0, at)
    return len(matched) - at


def _lines(paths: Iterable[str]) -> str:
    return "\n" + "\n".join(paths).lower()
