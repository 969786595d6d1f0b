"""Runs git in such a way that it starts none of the repository's programs, and gets no key."""

import os
import subprocess
import time
from collections.abc import Iterable, Mapping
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
_WITHHELD = ("GIT_", "ANTHROPIC_")  # so a repository that only `GIT_DIR` names is not seen


def root_above(path: Path) -> Path | None:
    """Return the top of the repository that a path is in, or is. An empty `.git` is none."""
    return next(filter(_is_root, (path, *path.parents)), None)


def _is_root(folder: Path) -> bool:
    marked = os.path.isfile(folder / ".git") or os.path.isfile(folder / ".git/HEAD")
    return marked and not os.path.islink(folder)


class Repository:
    """Puts questions to git. Each one blocks, and raises `OSError` or `SubprocessError`.

    The `deadline` is on the monotonic clock.
    """

    def __init__(self, git: str, root: Path, deadline: float) -> None:
        self._git = git
        self.root = root
        self.deadline = deadline

    @classmethod
    def at(cls, root: Path, workspace: Workspace, deadline: float) -> "Repository":
        """Open a repository with a git from outside the workspace. Raises `FileNotFoundError`."""
        if not (git := find_program("git", workspace)):
            raise FileNotFoundError("git")
        return cls(git, root, deadline)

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
        for key in self.entries("config", "-z", "--list", "--name-only"):
            if key.startswith("filter."):
                if "=" in key:
                    raise subprocess.SubprocessError(f"cannot turn off {key}")
                options += ["-c", f"{key}="]
        return options

    def entries(self, *arguments: str) -> list[str]:
        """Return the entries that a command with `-z` prints."""
        return os.fsdecode(self.output(*arguments)).split("\0")[:-1]

    def output(
        self, *arguments: str, given: bytes = b"", variables: Mapping[str, str] | None = None
    ) -> bytes:
        """Run git with no hooks, `given` as its input and `variables` in its environment."""
        left_seconds = self.deadline - time.monotonic()
        if left_seconds <= 0:
            raise TimeoutError
        settings = [word for setting in _SETTINGS for word in ("-c", setting)]
        inherited = {
            k: v for k, v in os.environ.items() if not (k.startswith(_WITHHELD) or is_withheld(k))
        }
        done = subprocess.run(
            [self._git, f"--work-tree={self.root}", *settings, *arguments],
            cwd=self.root,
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
