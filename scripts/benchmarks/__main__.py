"""Measure agentrepl against its targets. The exit code is 1 if one is missed."""

import argparse
import asyncio
import gc
import os
import platform
import sys
import tempfile
from pathlib import Path

from agentrepl.cli.gc_tuning import enable_tuning
from scripts.benchmarks import (
    checks,
    clearing,
    completion,
    escape,
    flooding,
    growth,
    importing,
    large_files,
    listing,
    opening,
    policy,
    preview,
    relaying,
    sandbox,
    snapshots,
    startup,
    streaming,
    tabs,
    worktrees,
)
from scripts.benchmarks.figures import HEADING, Benchmark

BENCHMARKS: dict[str, Benchmark] = {
    "startup": startup.measure,
    "streaming": streaming.measure,
    "flooding": flooding.measure,
    "tabs": tabs.measure,
    "escape": escape.measure,
    "opening": opening.measure,
    "completion": completion.measure,
    "policy": policy.measure,
    "preview": preview.measure,
    "sandbox": sandbox.measure,
    "checks": checks.measure,
    "large-files": large_files.measure,
    "listing": listing.measure,
    "importing": importing.measure,
    "snapshots": snapshots.measure,
    "worktrees": worktrees.measure,
    "clearing": clearing.measure,
    "relaying": relaying.measure,
    "growth": growth.measure,
}
WHEN_NAMED: dict[str, Benchmark] = {"huge-snapshots": snapshots.measure_huge}  # each takes minutes


async def report(benchmark: Benchmark) -> bool:
    is_met = True
    with tempfile.TemporaryDirectory() as scratch:
        async for figure in benchmark(Path(scratch)):
            print(figure.row, flush=True)
            is_met &= figure.is_met
    return is_met


def main() -> int:
    every = BENCHMARKS | WHEN_NAMED
    known = ", ".join(every)
    parser = argparse.ArgumentParser("scripts/bench", description=__doc__)
    usual = f"by default all but {', '.join(WHEN_NAMED)}"
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{known}; {usual}")
    names = parser.parse_args().names or list(BENCHMARKS)
    if unknown := [name for name in names if name not in every]:
        parser.error(f"no benchmark is named {unknown[0]}. There are: {known}")
    machine = f"{platform.system()} {platform.machine()}, {os.cpu_count()} cores"
    print(f"{machine}, load {os.getloadavg()[0]:.1f}, Python {platform.python_version()}\n")
    print(HEADING)
    enable_tuning()  # as the command does
    results = []
    for name in names:
        results.append(asyncio.run(report(every[name])))
        gc.collect()  # so that the next one does not pay for this one's garbage
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
