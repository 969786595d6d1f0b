"""Knowing what a command changed costs little, and the first snapshot leaves the keys alone."""

import asyncio
import subprocess
import time
from collections.abc import AsyncIterator
from pathlib import Path
from statistics import median

from agentrepl.agent.changes.capture import ChangeCapture
from agentrepl.agent.changes.snapshot_tracker import SnapshotTracker
from agentrepl.core.calls import Result
from agentrepl.core.decision import Decision, Verdict
from agentrepl.core.effects import Effects
from agentrepl.core.events import Event, PromptSent
from agentrepl.core.fs.workspace import Workspace
from agentrepl.store.log import Log
from agentrepl.tools.state import ToolState
from agentrepl.undo.objects import BlobStore
from scripts.benchmarks.figures import Figure


def measure(scratch: Path) -> AsyncIterator[Figure]:
    return _measure(scratch, 10_000, target=100)


def measure_huge(scratch: Path) -> AsyncIterator[Figure]:
    return _measure(scratch, 100_000, target=None)


async def _measure(scratch: Path, count: int, target: float | None) -> AsyncIterator[Figure]:
    workspace = Workspace(_project(scratch / f"project{count}", count))
    objects = BlobStore(scratch / f"store{count}")
    tracker = SnapshotTracker(ToolState(workspace), workspace, objects, (), print)
    log = Log()
    log.append(PromptSent("go"))
    start, stalls = time.perf_counter(), []
    first = asyncio.create_task(_watched(tracker, log, 0))
    while not first.done():
        asked = time.perf_counter()
        await asyncio.sleep(0.005)
        stalls.append((time.perf_counter() - asked - 0.005) * 1000)
    files = f"{count:,} files"
    yield Figure(f"first snapshot, {files}", (time.perf_counter() - start) * 1000)
    yield Figure("  delay to the event loop, 99th centile", sorted(stalls)[-len(stalls) // 100])
    times = [await _command(tracker, log, number) for number in range(1, 10)]
    yield Figure(f"added to a command, {files}", median(t[0] for t in times), under=target)
    yield Figure("  of which CPU", median(t[1] for t in times))
    await tracker.aclose()
    log.close()


def _project(root: Path, count: int) -> Path:
    for number in range(count):
        folder = root / f"package{number // 1000}" / f"part{number // 10}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"file{number}.py").write_text(f"value = {number}\n" * 100)
    (root / ".gitignore").write_text("build/\n*.log\n__pycache__/\nnode_modules/\n.env\ndata/\n")
    for name, files, size_bytes in (("node_modules", 20_000, 26_215), ("data", 200, 50_000)):
        for number in range(files):
            folder = root / name / f"part{number // 20}"
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"file{number}").write_bytes((b"%7d\n" % number) * (size_bytes // 8))
    (root / ".env").write_text("KEY=value\n")
    subprocess.run(["git", "init", "-q", root], check=True)
    return root


async def _command(tracker: SnapshotTracker, log: Log, number: int) -> tuple[float, float]:
    start, cpu = time.perf_counter(), time.process_time()
    assert len((await _watched(tracker, log, number)).facts.changes) == 1
    return (time.perf_counter() - start) * 1000, (time.process_time() - cpu) * 1000


async def _watched(tracker: SnapshotTracker, log: Log, number: int) -> Result:
    async def run() -> Result:
        with (tracker.workspace.root / "package0/part0/file0.py").open("a") as file:
            file.write(f"more = {number}\n")
        return Result.succeeded("")

    def emit(event: Event) -> None:
        log.append(event)

    watch = ChangeCapture(tracker, f"call{number}", emit, lambda: asyncio.to_thread(log.sync))
    decision, effects = Decision(Verdict.ALLOW, ""), Effects(runs="make")
    await watch.prepare(decision, effects)
    result = await watch.run(run, decision, effects)
    await watch.is_ready(None)
    return watch.completed(result)
