"""A search of a long conversation shows its first hit at once, and never holds up a key."""

import asyncio
import time
from collections.abc import AsyncIterator
from pathlib import Path
from statistics import median

from agentrepl.render.fragments import plain
from scripts.benchmarks.conversations import CALLS_PER_TURN, turns
from scripts.benchmarks.figures import Figure
from scripts.benchmarks.rig import ESC, Cost, Rig, running
from tests.support.screen import paste
from tests.support.stories import numbered, ran, response

_CALLS = 10_000
_RUNS = 5
_NEEDLE = "deadlock"


async def measure(scratch: Path) -> AsyncIterator[Figure]:
    # The one hit is folded away in the last call. A search goes down from the cursor.
    last = ran("make check", f"{numbered('ok', 20)}{_NEEDLE}\n{numbered('ok', 20)}")
    async with running([*turns(_CALLS // CALLS_PER_TURN), *response(last)], scratch) as rig:
        await rig.press(ESC)
        for where, start in (("20 rows away", ["G", *"k" * 20]), ("10,000 calls away", ["gg"])):
            costs = [await _first_hit(rig, start) for _ in range(_RUNS)]
            cpu, wall = median(c.cpu for c in costs), median(c.wall for c in costs)
            yield Figure(f"search, first hit {where} (CPU)", cpu, under=100)
            yield Figure("  the same, with its pauses for keys (wall)", wall, under=100)
        stall, total = await _whole_search(rig)
        yield Figure("  longest that a key would wait meanwhile (CPU)", stall, under=50)
        yield Figure("  until every call is counted (CPU)", total)


async def _first_hit(rig: Rig, start: list[str]) -> Cost:
    finder = rig.parts.finder
    for key in [*start, "/"]:
        await rig.press(key)
    cost = await rig.press(paste(_NEEDLE), lambda: finder.match is not None)
    await rig.press(ESC)
    return cost


async def _whole_search(rig: Rig) -> tuple[float, float]:
    """The longest turn of the event loop, and the sum of them all."""
    await rig.press("/")
    searching = asyncio.create_task(rig.press(paste(_NEEDLE), lambda: not _is_counting(rig)))
    longest, before = 0.0, time.thread_time()
    while not searching.done():
        await asyncio.sleep(0.001)
        now = time.thread_time()
        longest, before = max(longest, now - before), now
    return longest * 1000, searching.result().cpu


def _is_counting(rig: Rig) -> bool:
    return plain(rig.parts.finder.status()).endswith(("+", "searching"))
