"""Measuring memory, which takes a process that has done nothing else."""

import asyncio
import resource
import sys
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import TypeVar

_T = TypeVar("_T")


async def in_new_process(work: Callable[[Path], _T], path: Path) -> _T:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return await asyncio.wrap_future(pool.submit(work, path))


def peak_bytes() -> int:
    """Resident, so far."""
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # Linux's `ru_maxrss` starts at that of the parent.
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024
