"""Runs the git commands that worktrees need, and words their failures for the user."""

import os
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from agentrepl.core.fs.ignore_rules import STRAY_CACHES
from agentrepl.core.fs.workspace import Workspace, find_program
from agentrepl.core.humanize import os_cause
from agentrepl.core.runtime.errors import UsageError
from agentrepl.core.runtime.git import Repository

_GIT_SECONDS = 600  # a large repository takes minutes to check out


class GitError(UsageError):
    """Git could not be run, or it failed. The message gives its own words."""


class Checkout:
    """Runs git in the main checkout or a worktree. Each method blocks, and raises `GitError`."""

    def __init__(self, top: Path) -> None:
        self.top = top

    def run(self, *arguments: str, names: Sequence[str] = (), index: Path | None = None) -> str:
        """Return what a command prints. `names` are its input, and `index` replaces the index."""
        given = b"".join(os.fsencode(name) + b"\0" for name in names)
        variables = {"GIT_INDEX_FILE": str(index)} if index else {}
        with self._repository() as repository:
            output = repository.output(*arguments, given=given, variables=variables)
        return os.fsdecode(output).removesuffix("\n")

    def answer(self, *arguments: str) -> str | None:
        """Return what a command prints, or None if it exits with 1, which is git's "no"."""
        with self._repository() as repository:
            try:
                return os.fsdecode(repository.output(*arguments)).strip()
            except subprocess.CalledProcessError as error:
                if error.returncode != 1:
                    raise
        return None

    def listed(self, *arguments: str) -> list[str]:
        """Return the entries that a command with `-z` prints, with every filter turned off."""
        with self._repository() as repository:
            return repository.entries(*repository.without_filters(), *arguments)

    @property
    def head(self) -> str | None:
        return self.answer("rev-parse", "--verify", "--quiet", "HEAD^{commit}")

    def untracked(self) -> list[str]:
        """List the untracked files that are neither ignored nor stray caches.

        A nested repository ends in a slash.
        """
        caches = (f"--exclude={name}" for name in STRAY_CACHES)
        return self.listed("ls-files", "-z", "--others", "--exclude-standard", *caches)

    def ignored(self) -> list[str]:
        """List what is ignored. A folder that is ignored as a whole ends in a slash."""
        return [line[3:] for line in self.status("--ignored=matching") if line[:2] == "!!"]

    def status(self, *options: str) -> list[str]:
        """List `XY path` for each change since the last commit."""
        usual = ("--porcelain", "-z", "--no-renames", "-unormal", "--ignore-submodules=dirty")
        return self.listed("status", *usual, *options)

    @contextmanager
    def _repository(self) -> Iterator[Repository]:
        if not (git := find_program("git", Workspace(self.top))):
            raise GitError("A worktree needs git, which is not on PATH. Install it.")
        try:
            yield Repository(git, self.top, time.monotonic() + _GIT_SECONDS)
        except subprocess.CalledProcessError as error:
            lines = error.stderr.decode(errors="replace").strip().splitlines()
            fatal = (line for line in lines if line.startswith(("fatal:", "error:")))
            said = next(fatal, f"exit {error.returncode}")[:300]
            raise GitError(f"Git failed in {self.top}: {said.rstrip('.')}.") from error
        except (OSError, subprocess.SubprocessError) as error:
            cause = os_cause(error) if isinstance(error, OSError) else str(error)[-200:]
            raise GitError(f"Git could not run in {self.top}: {cause}.") from error
