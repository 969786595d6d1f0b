"""Esc acts at once, though it might have begun an arrow key or Alt-Enter."""

from collections.abc import AsyncIterator
from pathlib import Path
from statistics import median

from scripts.benchmarks.conversations import turns
from scripts.benchmarks.figures import Figure
from scripts.benchmarks.rig import ESC, running


async def measure(scratch: Path) -> AsyncIterator[Figure]:
    async with running(turns(100), scratch) as rig:
        waits = []
        for _ in range(15):
            waits.append((await rig.press(ESC, lambda: rig.painted("BROWSE"))).wall)
            await rig.press("i")
    yield Figure("Esc to browsing (wall)", median(waits), under=50)
