"""Test output is parsed in linear time, while the event loop goes on."""

import asyncio
import time
from collections.abc import AsyncIterator
from pathlib import Path

from agentrepl.core.checks.registry import parse_checks
from scripts.benchmarks.figures import Figure

_SAMPLES = Path(__file__).parents[2] / "tests" / "core" / "check_samples"
_MEGABYTE = 1024 * 1024
_PASSED = f"{'tests/test_calc.py::test_ok[0] PASSED':73}[ 14%]\n"
_TICK_SECONDS = 0.001


def _cpu_ms(output: str) -> float:
    start = time.thread_time()
    if not parse_checks(output):
        raise RuntimeError("the output was not recognised")
    return (time.thread_time() - start) * 1000


async def measure(_: Path) -> AsyncIterator[Figure]:
    ending = (_SAMPLES / "pytest-fail.txt").read_text()
    mixed = "".join(path.read_text() for path in sorted(_SAMPLES.iterdir()))

    def repeated(text: str, megabytes: int) -> str:
        return text * ((megabytes * _MEGABYTE - len(ending)) // len(text)) + ending

    yield Figure("Parsing 16 MB of pytest -v (CPU)", _cpu_ms(repeated(_PASSED, 16)), under=2000)
    quarter = _cpu_ms(repeated(mixed, 4))
    parsing = asyncio.create_task(asyncio.to_thread(_cpu_ms, repeated(mixed, 16)))
    longest = 0.0
    while not parsing.done():
        start = time.perf_counter()
        await asyncio.sleep(_TICK_SECONDS)
        longest = max(longest, time.perf_counter() - start - _TICK_SECONDS)
    yield Figure("Parsing 16 MB of all ten tools' failures (CPU)", parsing.result())
    yield Figure("The same, over the time for 4 MB", parsing.result() / quarter, "×", under=6)
    yield Figure("Longest wait of the event loop meanwhile", longest * 1000, under=100)
