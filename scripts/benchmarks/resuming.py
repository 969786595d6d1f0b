"""A long conversation is back on screen and takes keys at once, and a long list is quick."""

import os
import time
from collections.abc import AsyncIterator
from pathlib import Path
from statistics import median
from unittest.mock import patch

from agentrepl.store import shelf
from agentrepl.tools.workspace import Workspace
from scripts.benchmarks.conversations import CALLS_PER_TURN, turns
from scripts.benchmarks.figures import Figure
from scripts.benchmarks.launching import launch
from tests.support.stored import exchange, store

_RUNS = 5
_CONVERSATIONS = 5_000
_KEY = "§".encode()


async def measure(scratch: Path) -> AsyncIterator[Figure]:
    folder = Workspace(scratch).root
    with patch.dict(os.environ, XDG_DATA_HOME=str(folder / "data")):
        for calls, under in ((100, None), (10_000, 1000)):
            store(folder, *turns(calls // CALLS_PER_TURN))
            wall, cpu = zip(*(_resume(folder) for _ in range(_RUNS)), strict=True)
            what = f"-c with {calls:,} calls, to the echo of a key"
            yield Figure(f"{what} (wall)", median(wall), under=under)
            yield Figure(f"{what} (CPU)", median(cpu), under=under)
        for number in range(_CONVERSATIONS):
            store(folder / str(number % 50), *exchange(f"Make step {number} faster."))
        for what, most in (("list one folder's", 0), ("find the latest", 1)):
            started = time.process_time()
            shelf.listings(folder / "0", most=most)
            spent = (time.process_time() - started) * 1000
            yield Figure(f"{what} of {_CONVERSATIONS:,} conversations (CPU)", spent)


def _resume(folder: Path) -> tuple[float, float]:
    """Types a key once the conversation's end is on screen."""
    return launch(folder, ["-c"], [(b"caches", _KEY), (_KEY, b"")])
