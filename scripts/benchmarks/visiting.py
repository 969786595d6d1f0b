"""One stored conversation, resumed and browsed. It is given a process of its own."""

import asyncio
import os
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

from attrs import Factory, define

from agentrepl.cli.gc_tuning import begin_loading, enable_tuning
from agentrepl.cli.logs import first_log
from agentrepl.cli.options import Options
from agentrepl.view.transcript.items import Row
from scripts.benchmarks import memory
from scripts.benchmarks.conversations import turns
from scripts.benchmarks.realistic import RARE_WORD
from scripts.benchmarks.rig import ENTER, ESC, SIZE, Rig, running
from tests.support.screen import paste

FIRST_HIT = "search, to a first hit at the far end"
_ROUNDS = 7
_STEPS = 30  # enough to scroll
_COMMON_WORD = "fetch"


@define
class Visit:
    """Times are the CPU's, in milliseconds."""

    keys: dict[str, list[float]] = Factory(lambda: defaultdict(list))
    totals: dict[str, float] = Factory(dict)
    pauses: dict[str, float] = Factory(dict)  # the longest that a key would have waited
    megabytes: float = 0

    async def wait(self, what: str, is_done: Callable[[], bool], spent: float = 0) -> None:
        """Notes the longest turn of the event loop, and their sum with what is `spent` already."""
        longest, started = 0.0, time.thread_time()
        before = started
        while not is_done():
            await asyncio.sleep(0.0002)
            longest = max(longest, -before + (before := time.thread_time()))
        self.pauses[what] = max(longest * 1000, spent)
        self.totals[what] = (before - started) * 1000 + spent


def visit(folder: Path) -> Visit:
    os.environ["XDG_DATA_HOME"] = str(folder / "data")
    enable_tuning()
    return asyncio.run(_visit(folder))


async def _visit(folder: Path) -> Visit:
    async with running(turns(1), folder):  # so that no import counts as opening
        pass
    found, before, is_open = Visit(), memory.peak_bytes(), asyncio.Event()
    opening = asyncio.create_task(found.wait("opening all of it", is_open.is_set))
    await asyncio.sleep(0)
    begin_loading()
    log = first_log(Options(continues=True), folder, None)
    async with running([], folder, log=log) as rig:
        is_open.set()
        await opening
        visitor = _Visitor(rig, found)
        found.megabytes = (memory.peak_bytes() - before) / 10**6
        await rig.press(ESC)
        await visitor.warm_up()
        for number in range(_ROUNDS):
            await visitor.browse(number)
        await visitor.filter()
        await visitor.search()
    return found


class _Visitor:
    def __init__(self, rig: Rig, found: Visit) -> None:
        self._rig, self._tab, self._found = rig, rig.tab, found

    async def warm_up(self) -> None:
        """Lexers load in a thread, which would take turns with the keys that are timed."""
        for keys in ("zR", "gg", "zi", "G"):
            await self._rig.press(keys)
        await asyncio.sleep(0.3)

    async def browse(self, number: int) -> None:
        """Each round starts at another call, so that what it draws is in no cache."""
        rig, calls = self._rig, len(self._tab.transcript.rows)
        await self._time("go to a call by its number", f"{calls * number // _ROUNDS + 1}G")
        for _ in range(_STEPS):
            await self._time("j", "j")
        await rig.press("K")
        assert isinstance(self._tab.viewport.cursor, Row)
        for _ in range(2):
            await self._time("a fold, opened or closed", ENTER)
        for columns in (SIZE.columns - 1 - number, SIZE.columns):
            self._found.keys["a resize"].append((await rig.resize(columns)).cpu)
        for keys in ("zR", "zM", "zi"):
            await self._time(keys if keys == "zR" else "zM, zi", keys)
        await self._time("the next failure", "]e")
        await self._time("gg", "gg")
        await self._time("G", "G")

    async def filter(self) -> None:
        for words in ("failed", "widget_7", "read"):
            await self._rig.press(f"f{words}")
            spent = await self._time("Enter on a filter", ENTER)
            await self._found.wait("a filter", lambda: bool(self._tab.outline.filter), spent)
            for keys in ("gg", "]e", "j"):
                await self._time("a key under a filter", keys)
            await self._rig.press(f"f{ENTER}")

    async def search(self) -> None:
        rig, finder = self._rig, self._tab.finder
        for what, word, is_done in (
            (FIRST_HIT, RARE_WORD, lambda: bool(finder.match)),
            ("search, until all hits are counted", _COMMON_WORD, lambda: not finder.is_counting),
        ):
            await rig.press("gg/")
            spent = await self._time("a key of a search", paste(word))
            await self._found.wait(what, is_done, spent)
            assert finder.found
            await rig.press(ENTER)
        for key in "nN" + "N" * _ROUNDS:
            await self._time("the next hit", key)

    async def _time(self, what: str, keys: str) -> float:
        self._found.keys[what].append((await self._rig.press(keys)).cpu)
        return self._found.keys[what][-1]
