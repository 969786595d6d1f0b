"""A preview costs little more than its command, however large the workspace is."""

import asyncio
import time
from collections.abc import AsyncIterator
from pathlib import Path
from statistics import median

from agentrepl.agent.approval.command_preview import PreviewService
from agentrepl.agent.approval.judgement import Judgement
from agentrepl.core.decision import Mode
from agentrepl.core.effects import Effects
from agentrepl.core.fs.workspace import Workspace
from agentrepl.policy.audit import DecidedBy
from agentrepl.policy.policy import Policy
from agentrepl.tools.shell.environment import ShellEnvironment
from scripts.benchmarks.figures import Figure

_COMMAND = "sed -i s/1/2/ src/part1/file1.py src/part2/file2.py; date +%N >new.txt"


async def measure(scratch: Path) -> AsyncIterator[Figure]:
    for number in range(10_000):
        path = scratch / "src" / f"part{number % 100}" / f"file{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"x = {number} + 1\n")
    policy, effects = Policy(Mode.ASK, Workspace(scratch), lambda _: False), Effects(runs=_COMMAND)
    root = policy.workspace.root
    judged = Judgement(policy, effects, root, policy.judge(effects), DecidedBy.POLICY)
    preview = await PreviewService("manual", policy.workspace).offer(judged, ShellEnvironment())
    if preview is None:
        print("Previews do not work here: `agentrepl doctor` says why.")
        return
    await asyncio.sleep(2)  # until then the folders are too new for a listing to be kept
    added = []
    for _ in range(9):
        start = time.perf_counter()
        assert (await preview.run(lambda _: None)).changes
        middle = time.perf_counter()
        await (await asyncio.create_subprocess_exec("bash", "-c", _COMMAND, cwd=root)).wait()
        added.append((2 * middle - start - time.perf_counter()) * 1000)
    yield Figure(
        "What a preview adds at 10,000 files, median of 9 (wall)", median(added), under=150
    )
    yield Figure("The first of those, which looks for secrets (wall)", added[0])
