"""A frame costs the same however long the conversation is."""

from collections.abc import AsyncIterator
from pathlib import Path
from statistics import median

from scripts.benchmarks.conversations import ITEMS_PER_TURN, turns
from scripts.benchmarks.figures import Figure
from scripts.benchmarks.rig import ESC, running

_ROUNDS = 5
_STEPS = 60  # several screens, so that most steps scroll


async def measure(scratch: Path) -> AsyncIterator[Figure]:
    costs = {}
    for items in (100, 100_000):
        costs[items] = await _step_cost(items, scratch)
        yield Figure(f"a `j` and its frame, {items:,} items (CPU)", costs[items])
    yield Figure("  100,000 items against 100", costs[100_000] / costs[100], "×", under=1.5)


async def _step_cost(items: int, scratch: Path) -> float:
    async with running(turns(items // ITEMS_PER_TURN), scratch) as rig:
        assert len(rig.parts.transcript.items) == items
        await rig.press(ESC)
        costs = []
        for _ in range(_ROUNDS):
            await rig.press("G")
            for _ in range(_STEPS):
                await rig.press("k")
            for _ in range(_STEPS):
                before = rig.parts.viewport.cursor
                costs.append((await rig.press("j")).cpu)
                assert rig.parts.viewport.cursor is not before
        return median(costs)
