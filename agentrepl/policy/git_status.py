"""Asks git about some paths, in such a way that nothing of the repository's runs or changes."""

import os
import subprocess
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from pathlib import Path

from agentrepl.core.credentials import is_withheld
from agentrepl.core.fs.workspace import Workspace, find_program

_SETTINGS = ("core.fsmonitor=", "core.hooksPath=/dev/null", "core.untrackedCache=false")
_ENVIRONMENT = {
    "GIT_ALLOW_PROTOCOL": "",  # a partial clone would fetch what it lacks
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_NO_LAZY_FETCH": "1",
    "GIT_OPTIONAL_LOCKS": "0",
}
_WITHHELD = ("GIT_", "ANTHROPIC_")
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
                states |= Repository(git, root, deadline).states(held)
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


def root_above(path: Path) -> Path | None:
    """Return the top of the repository that a path is in, or is."""
    return next(filter(_is_root, (path, *path.parents)), None)


def _is_root(folder: Path) -> bool:
    marked = os.path.isfile(folder / ".git") or os.path.isfile(folder / ".git/HEAD")
    return marked and not os.path.islink(folder)


class Repository:
    """Puts questions to git. Each one blocks, and raises `OSError` or `SubprocessError`."""

    def __init__(self, git: str, root: Path, deadline: float) -> None:
        self._git = git
        self._root = root
        self._deadline = deadline

    def states(self, paths: Sequence[Path]) -> dict[Path, GitState]:
        names = [str(path.relative_to(self._root)) for path in paths]
        found: dict[GitState, set[str]] = defaultdict(set)
        for line in self._run(*self.without_filters(), *_STATUS.split(), "--", *names):
            state = {"??": GitState.UNTRACKED, "!!": GitState.IGNORED}.get(line[:2])
            found[state or GitState.CHANGED].add(line[3:].rstrip("/") + "/")
        for line in self._run("ls-files", "-z", "-v", "--", *names):
            # Status is blind to a file marked assume-unchanged or skip-worktree.
            found[GitState.COMMITTED if line[0] == "H" else GitState.UNKNOWN].add(line[2:] + "/")
        return {
            path: next((s for s in GitState if _overlaps(name, found[s])), GitState.UNKNOWN)
            for path, name in zip(paths, names, strict=True)
            if time.monotonic() < self._deadline
        }

    def short_status(self, folder: Path) -> list[str]:
        """Return the branch and then the changes, with names that start from `folder`."""
        settings = ("-C", str(folder), "-c", "color.status=false", *self.without_filters())
        status = ("status", "--short", "--branch", "--ignore-submodules=dirty")
        return _lines(self.output(*settings, *status))

    def last_commits(self, count: int) -> list[str]:
        form = ("--no-show-signature", "--encoding=UTF-8", "--format=%h %<(100,trunc)%s")
        return _lines(self.output("log", f"-{count}", *form, "--ignore-missing", "HEAD", "--"))

    def ask(self, *arguments: str, lines: Iterable[str] = ()) -> bytes:
        """Run one of git's plumbing commands, with `lines` as its input."""
        return self.output(*arguments, given="".join(f"{line}\n" for line in lines).encode())

    def without_filters(self) -> list[str]:
        """Return options that empty each filter by name, as git has no switch for them all."""
        options = []
        for key in self._run("config", "-z", "--list", "--name-only"):
            if key.startswith("filter."):
                if "=" in key:
                    raise subprocess.SubprocessError(f"cannot turn off {key}")
                options += ["-c", f"{key}="]
        return options

    def _run(self, *arguments: str) -> list[str]:
        return os.fsdecode(self.output(*arguments)).split("\0")[:-1]

    def output(
        self, *arguments: str, given: bytes = b"", variables: Mapping[str, str] | None = None
    ) -> bytes:
        """Run git with no hooks, `given` as its input and `variables` in its environment."""
        left_seconds = self._deadline - time.monotonic()
        if left_seconds <= 0:
            raise TimeoutError
        settings = [word for setting in _SETTINGS for word in ("-c", setting)]
        inherited = {
            k: v for k, v in os.environ.items() if not (k.startswith(_WITHHELD) or is_withheld(k))
        }
        done = subprocess.run(
            [self._git, f"--work-tree={self._root}", *settings, *arguments],
            cwd=self._root,
            env={**inherited, **_ENVIRONMENT, **(variables or {})},
            input=given,
            capture_output=True,
            timeout=left_seconds,
            check=True,
            start_new_session=True,
        )
        return done.stdout


def _lines(output: bytes) -> list[str]:
    return [line.rstrip() for line in output.decode(errors="replace").splitlines()]


def _overlaps(name: str, listed: set[str]) -> bool:
    """Tell whether git listed a path, things in it, or a folder around it."""
    prefix = "" if name == "." else name + "/"
    return any(other.startswith(prefix) or prefix.startswith(other) for other in listed)
