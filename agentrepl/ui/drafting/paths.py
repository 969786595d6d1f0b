"""Completing the `@path` at the cursor."""

import re
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from prompt_toolkit.application import get_app
from prompt_toolkit.document import Document

from agentrepl.cancelling import in_thread
from agentrepl.ui.drafting.menu import Choice
from agentrepl.ui.slicing import Slicer

if TYPE_CHECKING:
    from agentrepl.ui.drafting.index import Index

_BEGUN = re.compile(r'(?<![^\s(\[])@(?:"(?P<quoted>[^"\n]*)|(?P<bare>[^\s"@]*))\Z')
_REST = re.compile(r"[\w./-]*")
_MAX_CHARACTERS = 300
_FRESH_SECONDS = 5.0


class PathSource:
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
        from agentrepl.ui.drafting.index import Index, paths_in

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
        """So that the menu does not blink while a long search has yet to find them again."""
        from agentrepl.ui.drafting.index import in_order

        pattern = in_order(self._query or "")
        return [path for path in paths if pattern.match("\n" + path.lower())]


def _mention(path: str) -> str:
    """A folder's stays open, to go on with what is in it."""
    if " " in path or "@" in path:
        return f'@"{path}" '
    return f"@{path}" if path.endswith("/") else f"@{path} "
