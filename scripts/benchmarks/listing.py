"""Finding a conversation among thousands is quick."""

import os
import time
from collections.abc import AsyncIterator
from pathlib import Path
from unittest.mock import patch

from agentrepl.core.fs.workspace import Workspace
from agentrepl.store import index
from scripts.benchmarks.figures import Figure
from tests.support.stored import exchange, store

_CONVERSATIONS = 5_000


async def measure(scratch: Path) -> AsyncIterator[Figure]:
    folder = Workspace(scratch).root
    with patch.dict(os.environ, XDG_DATA_HOME=str(folder / "data")):
        for number in range(_CONVERSATIONS):
            store(folder / str(number % 50), *exchange(f"Make step {number} faster."))
        for what, most in (("list one folder's", 0), ("find the latest", 1)):
            started = time.process_time()
            index.listings(folder / "0", most=most)
            spent = (time.process_time() - started) * 1000
            yield Figure(f"{what} of {_CONVERSATIONS:,} conversations (CPU)", spent)
