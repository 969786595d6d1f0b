"""A decision is quick enough to go unnoticed before every call."""

import time
from collections.abc import AsyncIterator
from pathlib import Path
from statistics import median

from agentrepl.core.decision import Mode
from agentrepl.core.effects import Effects
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.rules import Rules, parse_rule
from agentrepl.policy.policy import Policy, warm_up
from scripts.benchmarks.figures import Figure

_COMMANDS = (
    "git log --oneline | head -5 2>/dev/null",
    "cd src && sed -n '1,80p' part1/file1.py; wc -l part2/*.py",
    "python3 -m unittest discover 2>&1 | tail -20",
    "git add -A && git commit -m \"$(cat <<'EOF'\nFix the retry\n\nIt gave up early.\nEOF\n)\"",
    "git status && rm -rf build > out.txt",
)


async def measure(scratch: Path) -> AsyncIterator[Figure]:
    for number in range(500):
        path = scratch / "src" / f"part{number % 25}" / f"file{number}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    allow = [parse_rule(f"bash(make target{number} *)") for number in range(30)]
    rules = Rules(allow=allow, deny=[parse_rule("bash(git push *)"), parse_rule("read(*.sql)")])
    policy = Policy(Mode.ASK, Workspace(scratch), lambda _: False, rules)
    warm_up()

    def milliseconds(command: str) -> float:
        times = []
        for _ in range(30):
            start = time.thread_time()
            policy.judge(Effects(runs=command), tool="bash")
            times.append((time.thread_time() - start) * 1000)
        return median(times)

    slowest = max(map(milliseconds, _COMMANDS))
    yield Figure("A decision, slowest of 5 commands, 32 rules (CPU)", slowest, under=5)
    # It looks at every name in the tree, so its time is the tree's size and has no target.
    yield Figure("A decision on grep -r over 500 files (CPU)", milliseconds("grep -r x ."))
