"""Esc acts at once, though it might have begun an arrow key or Alt-Enter."""

from collections.abc import AsyncIterator
from pathlib import Path
from statistics import median

from agentrepl.core.config.settings import Settings, UiSettings
from agentrepl.view.rows.appearance import Appearance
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
    vi = Appearance(Settings(ui=UiSettings(animate=False, editing="vi")))
    async with running(turns(100), scratch, vi) as rig:
        to_normal, to_browse = [], []
        for _ in range(15):
            to_normal.append((await rig.press(ESC, lambda: rig.painted("NORMAL"))).wall)
            to_browse.append((await rig.press(ESC, lambda: rig.painted("BROWSE"))).wall)
            await rig.press("i")
    yield Figure("Esc to vi's normal mode (wall)", median(to_normal), under=50)
    yield Figure("Esc from there to browsing (wall)", median(to_browse), under=50)
