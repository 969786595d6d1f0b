"""Making, reviewing and removing a worktree cost what git does, and then what has changed."""

import os
import time
from collections.abc import AsyncIterator
from pathlib import Path
from unittest.mock import patch

from agentrepl.agent.worktrees.changes import WorktreeChanges
from agentrepl.agent.worktrees.lifecycle import remove_if_merged
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.fs.worktrees import find_worktree
from agentrepl.undo.retention import project_objects
from scripts.benchmarks.figures import Figure
from tests.support.files import write
from tests.support.repositories import LINES, git, repository, worktree_of

_FILES = 10_000


async def measure(scratch: Path) -> AsyncIterator[Figure]:
    top = Workspace(scratch).root
    names = [f"{number % 100}/{number}.txt" for number in range(_FILES)]
    with patch.dict(os.environ, XDG_DATA_HOME=str(top / "data"), XDG_STATE_HOME=str(top / "state")):
        main = repository(top / "app", {name: name + LINES for name in names})
        started = time.perf_counter()
        folder = worktree_of(main)
        yield Figure(f"make a worktree of {_FILES:,} files", _since(started))
        worktree = find_worktree(folder)
        assert worktree
        for count in (10, 1_000):
            write(folder, {name: f"{name}{LINES}more\n" for name in names[:count]})
            started = time.perf_counter()
            plan = WorktreeChanges(worktree, project_objects(folder), trusts_merges=True).plan()
            assert len(plan.changes) == count
            yield Figure(f"plan a merge of {count:,} of them", _since(started))
        git(folder, "checkout", ".")
        started = time.perf_counter()
        assert "is removed" in remove_if_merged(worktree)
        yield Figure("check it and remove it", _since(started))


def _since(started: float) -> float:
    return (time.perf_counter() - started) * 1000
