"""Another agent's call that only reads is hardly slowed by waiting for us."""

import os
from collections.abc import AsyncIterator
from pathlib import Path
from statistics import median
from unittest.mock import patch

from agentrepl.core.calls import Status
from agentrepl.core.events import CallFinished
from agentrepl.policy.audit import AuditLog
from agentrepl.store.log import Log
from scripts.benchmarks.figures import Figure
from tests.support.acp_rig import AcpRig, FakeAgent
from tests.support.fake_acp_agent import read, run

_CALLS = 60


async def measure(scratch: Path) -> AsyncIterator[Figure]:
    (project := scratch / "project").mkdir()
    (project / "a.py").write_text("x = 1\n" * 200)
    ways = {
        "A read that asks us": lambda n: read(project / "a.py", call_id=n),
        "`cat` that asks us": lambda n: run("cat a.py", call_id=n),
        "`cat` through our hook": lambda n: run("cat a.py", "hook", n),
    }
    for name, step in ways.items():
        fake = FakeAgent([step(str(number)) for number in range(_CALLS)])
        with patch.dict(os.environ, XDG_DATA_HOME=str(scratch), XDG_STATE_HOME=str(scratch)):
            more = {"quirks": {"has_hook": True}, "log": Log(), "audit": AuditLog()}
            async with AcpRig(fake, project, **more) as rig:
                await rig.ask()
            more["log"].close()
        assert {each.result.status for each in rig.of(CallFinished)} == {Status.SUCCEEDED}
        waits = [each["waited_seconds"] * 1000 for each in fake.heard if "waited_seconds" in each]
        yield Figure(f"{name}: another agent's wait, median of {_CALLS}", median(waits), under=10)
