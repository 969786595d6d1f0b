"""The sandbox adds little to a command."""

import time
from collections.abc import AsyncIterator
from functools import partial
from pathlib import Path
from statistics import median

from agentrepl.agent.approval.gate import Rejected
from agentrepl.agent.approval.live_policy import LivePolicy
from agentrepl.agent.calls.results import REFUSED
from agentrepl.agent.calls.sandbox import ConversationSandbox, SandboxedCommand
from agentrepl.core.decision import Mode
from agentrepl.core.effects import Effects
from agentrepl.core.fs.workspace import Workspace
from agentrepl.policy.permissions import Permissions
from agentrepl.policy.sandbox.bubblewrap import Sandbox
from agentrepl.tools.shell import process
from scripts.benchmarks.figures import Figure

_ARGV = ("bash", "--norc", "-c", ":")


async def measure(scratch: Path) -> AsyncIterator[Figure]:
    for number in range(500):
        path = scratch / "src" / f"part{number % 25}" / f"file{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    (scratch / ".git").mkdir()
    workspace = Workspace(scratch)
    sandbox = Sandbox(workspace)
    policy = LivePolicy(Mode.AUTO, workspace, Permissions().for_session(), sandbox, print)
    confined = ConversationSandbox(sandbox, policy)
    launch = partial(process.start, cwd=workspace.root)

    async def refuse(_: Effects) -> Rejected:
        return Rejected(REFUSED)

    async def milliseconds(*, is_sandboxed: bool) -> float:
        began = time.perf_counter()
        if is_sandboxed:
            started = await confined.start(SandboxedCommand(refuse), _ARGV, workspace.root, launch)
        else:
            started = launch(_ARGV)
        if (await started.wait()).code:
            raise RuntimeError(started.read_ready())
        spent = (time.perf_counter() - began) * 1000
        started.close()
        return spent

    try:
        if (await policy.settled()).confines:
            added = [
                await milliseconds(is_sandboxed=True) - await milliseconds(is_sandboxed=False)
                for _ in range(40)
            ]
            yield Figure("The sandbox adds to a command, 500 files", median(added), under=30)
    finally:
        await confined.aclose()
        await policy.aclose()
