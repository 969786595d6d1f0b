"""Completing an `@path` among 100,000 files never holds up a key."""

import time
from collections.abc import AsyncIterator
from pathlib import Path

from agentrepl.ui.screen.prompt.path_completion import Index, paths_in
from scripts.benchmarks.figures import Figure

_WORDS = ("parser", "client", "widget", "schema", "render", "policy", "socket", "layout")
_QUERIES = ("", "s", "widget_77", "src/policy9", "srclay99lay", "no_such_file")


async def measure(scratch: Path) -> AsyncIterator[Figure]:
    (scratch / ".gitignore").write_text("*.pyc\nbuild/\n")
    for outer in range(1000):
        folder = scratch / "src" / f"{_WORDS[outer % 8]}{outer // 10}" / f"part{outer}"
        folder.mkdir(parents=True)
        for inner in range(100):
            (folder / f"{_WORDS[inner % 7]}_{outer}_{inner}.py").touch()
    start = time.thread_time()
    index = Index(paths_in(scratch, lambda: None))
    yield Figure("Indexing 100,000 files, in a thread (CPU)", (time.thread_time() - start) * 1000)
    slices, searches = [], []
    for query in _QUERIES:
        start = last = time.thread_time()
        for _ in index.search(query):
            slices.append(-last + (last := time.thread_time()))
        searches.append(last - start)
    yield Figure("Longest slice of a path search (CPU)", max(slices) * 1000, under=5)
    yield Figure("Slowest whole path search, of 6 (CPU)", max(searches) * 1000, under=100)
