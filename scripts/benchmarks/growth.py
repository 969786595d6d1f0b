"""Keys cost the same in a conversation of any length, and the rest grows no faster than its log."""

import os
from collections.abc import AsyncIterator, Iterator, Sequence
from pathlib import Path
from statistics import median
from unittest.mock import patch

from agentrepl.core.fs.workspace import Workspace
from scripts.benchmarks import realistic
from scripts.benchmarks.figures import Columns, Figure, Finding, Series
from scripts.benchmarks.launching import launch
from scripts.benchmarks.memory import in_new_process
from scripts.benchmarks.visiting import FIRST_HIT, Visit, visit

CALLS = (100, 1_000, 10_000, 100_000)

_KEY_MS = 8
_PAUSE_MS = 50
_PROMPT_MS = 1000
_FIRST_HIT_MS = 100
_FRAME_RATIO = 1.5
_LAUNCHES = 3
_KEY = "§".encode()


async def measure(scratch: Path) -> AsyncIterator[Finding]:
    sizes, launches, visits = [], [], []
    for calls in CALLS:
        folder = Workspace(scratch).root / str(calls)
        folder.mkdir()
        with patch.dict(os.environ, XDG_DATA_HOME=str(folder / "data")):
            sizes.append(realistic.write(folder, calls).stat().st_size / 10**6)
        script = [(realistic.LAST_WORDS.encode(), _KEY), (_KEY, b"")]
        launches.append([launch(folder, ["-c"], script) for _ in range(_LAUNCHES)])
        visits.append(await in_new_process(visit, folder))
    least, most = (median(each.keys["j"]) for each in (visits[0], visits[-1]))
    yield Figure(
        "j and its frame, 100,000 calls against 100 (CPU)", most / least, "×", _FRAME_RATIO
    )
    first_hit = visits[CALLS.index(10_000)].totals[FIRST_HIT]
    yield Figure("a search's first hit in 10,000 calls (CPU)", first_hit, under=_FIRST_HIT_MS)
    yield Columns("Calls in the conversation", [f"{calls:,}" for calls in CALLS])
    yield Series("its log (MB)", sizes)
    for index, clock in enumerate(("wall", "CPU")):
        times = [median(each[index] for each in runs) for runs in launches]
        yield Series(f"-c, to the echo of a key ({clock} ms)", times, under=_PROMPT_MS)
    for finding in _findings(visits, sizes):
        yield finding


def _findings(visits: Sequence[Visit], sizes: Sequence[float]) -> Iterator[Finding]:
    yield Series("memory, once it is open (MB)", [each.megabytes for each in visits], like=sizes)
    for what in visits[0].totals:
        yield Series(f"{what} (CPU ms)", [each.totals[what] for each in visits], like=sizes)
        pauses = [each.pauses[what] for each in visits]
        yield Series("  its longest pause", pauses, under=_PAUSE_MS)
    yield Columns("A key and its frame (CPU ms): median", [])
    for what in visits[0].keys:
        yield Series(what, [median(each.keys[what]) for each in visits], under=_KEY_MS)
    yield Columns("The same: slowest", [])
    for what in visits[0].keys:
        yield Series(what, [max(each.keys[what]) for each in visits], under=_PAUSE_MS)
