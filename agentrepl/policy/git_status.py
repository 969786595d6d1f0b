"""Asks git whether it has a copy of some paths, for the dialog to say."""

import subprocess
import time
from collections import defaultdict
from collections.abc import Sequence
from enum import Enum, auto
from pathlib import Path

from agentrepl.core.fs.workspace import Workspace, find_program
from agentrepl.core.runtime.git import Repository, root_above

# To look into a submodule, git would run there under the submodule's own settings.
_STATUS = "status --porcelain -z --no-renames -unormal --ignored=matching --ignore-submodules=dirty"


class GitState(Enum):
    """Says whether git has a copy of a path. The members go from the most worth a warning down."""

    CHANGED = auto()
    UNTRACKED = auto()
    IGNORED = auto()
    UNKNOWN = auto()
    NO_REPOSITORY = auto()
    COMMITTED = auto()


def git_states(
    paths: Sequence[Path], workspace: Workspace, deadline: float
) -> dict[Path, GitState]:
    """Return each path's state. A folder has the worst state of what it holds.

    `deadline` is on the monotonic clock.
    """
    states = dict.fromkeys(paths, GitState.UNKNOWN)
    by_root = defaultdict(list)
    for path in paths:
        if time.monotonic() > deadline:
            break
        if root := root_above(path):
            by_root[root].append(path)
        else:
            states[path] = GitState.NO_REPOSITORY
    if git := find_program("git", workspace):
        for root, held in by_root.items():
            try:
                states |= _states_in(Repository(git, root, deadline), held)
            except (OSError, subprocess.SubprocessError):
                continue
    return states


def committed_blob(path: Path, workspace: Workspace, deadline: float) -> str | None:
    """Return the id of a file's content in the last commit, or None if git cannot tell."""
    root, git = root_above(path), find_program("git", workspace)
    if not (root and git):
        return None
    try:
        name = f"HEAD:{path.relative_to(root)}"
        return Repository(git, root, deadline).ask("rev-parse", "--verify", name).decode().strip()
    except (OSError, subprocess.SubprocessError):
        return None


def _states_in(repository: Repository, paths: Sequence[Path]) -> dict[Path, GitState]:
    names = [str(path.relative_to(repository.root)) for path in paths]
    found: dict[GitState, set[str]] = defaultdict(set)
    for line in repository.entries(*repository.without_filters(), *_STATUS.split(), "--", *names):
        state = {"??": GitState.UNTRACKED, "!!": GitState.IGNORED}.get(line[:2])
        found[state or GitState.CHANGED].add(line[3:].rstrip("/") + "/")
    for line in repository.entries("ls-files", "-z", "-v", "--", *names):
        # Status is blind to a file marked assume-unchanged or skip-worktree.
        found[GitState.COMMITTED if line[0] == "H" else GitState.UNKNOWN].add(line[2:] + "/")
    return {
        path: next((s for s in GitState if _overlaps(name, found[s])), GitState.UNKNOWN)
        for path, name in zip(paths, names, strict=True)
        if time.monotonic() < repository.deadline
    }


def _overlaps(name: str, listed: set[str]) -> bool:
    """Tell whether git listed a path, things in it, or a folder around it."""
    prefix = "" if name == "." else name + "/"
    return any(other.startswith(prefix) or prefix.startswith(other) for other in listed)
