"""Holds what the tools remember from one call of a conversation to the next."""

import asyncio
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping, Set
from contextlib import suppress
from pathlib import Path
from typing import Protocol
from weakref import WeakSet

from attrs import Factory, define

from agentrepl.core.fs.workspace import Workspace
from agentrepl.tools.shell.environment import ShellEnvironment
from agentrepl.tools.shell.job import Job
from agentrepl.tools.shell.process import StoppingProcesses


class Outputs(Protocol):
    """Gives long outputs a lasting place."""

    def new_file(self) -> Path: ...

    def owns(self, path: Path) -> bool: ...


@define
class _Shared:
    kept: Outputs | None
    jobs: dict[str, Job] = Factory(dict)
    last_job_number: int = 0
    unfinished: set[Job] = Factory(set)
    stopping: StoppingProcesses = Factory(StoppingProcesses)
    foreground: Job | None = None
    folder: Path | None = None
    files: set[Path] = Factory(set)
    states: "WeakSet[ToolState]" = Factory(WeakSet)


class ToolState:
    """Holds one agent's shell and the files it has read. Jobs and outputs are shared."""

    def __init__(
        self,
        workspace: Workspace,
        kept: Outputs | None = None,
        variables: Mapping[str, str] | None = None,
    ) -> None:
        self._workspace = workspace
        self._shared = _Shared(kept)
        self._shared.states.add(self)
        self.cwd: Path = workspace.root  # the shell's folder
        self.environment = ShellEnvironment(variables)
        self.user_environment = ShellEnvironment(variables)  # of the user's own commands
        self.seen: dict[Path, bytes] = {}  # each file's digest when it was last read or written
        self.unread: dict[Path, tuple[range, ...]] = {}  # the lines of those that were not given
        self.seen_raw: set[Path] = set()  # notebooks that were last read as JSON
        self.broken: set[Path] = set()  # files in which the model was told of a syntax error

    @property
    def jobs(self) -> dict[str, Job]:
        """Return the background commands by id, finished ones included."""
        return self._shared.jobs

    def add_job(self, job: Job) -> str:
        """Keep a background command, and return its new id."""
        self._shared.last_job_number += 1
        self.jobs[job_id := f"job{self._shared.last_job_number}"] = job
        return job_id

    def reserve_job_ids(self, earlier: Iterable[str]) -> None:
        """Number new jobs after those that a resumed conversation has had."""
        numbers = (re.fullmatch(r"job([0-9]{1,9})", each) for each in earlier)
        self._shared.last_job_number = max((int(each[1]) for each in numbers if each), default=0)

    @property
    def unfinished(self) -> set[Job]:
        """Return every command that may still have a process, for `aclose` to end."""
        return self._shared.unfinished

    @property
    def stopping(self) -> StoppingProcesses:
        return self._shared.stopping

    @property
    def foreground(self) -> Job | None:
        """Return the command that a call is waiting for. Commands take turns, so there is one."""
        return self._shared.foreground

    @foreground.setter
    def foreground(self, job: Job | None) -> None:
        self._shared.foreground = job

    def child(self) -> "ToolState":
        """Make a subagent's state. Closing the parent covers it, so it is not closed itself."""
        child = ToolState(self._workspace, variables=self.environment.given)
        child._shared = self._shared
        self._shared.states.add(child)
        return child

    def mark_changed(self, paths: Set[Path]) -> None:
        """Make the model and each subagent read these files again before they overwrite them."""
        for state in self._shared.states:
            state.seen.update(dict.fromkeys(paths & state.seen.keys(), b""))  # no file's digest

    def new_output_file(self) -> Path:
        """Return a path for a long output. It lasts if the conversation is stored."""
        shared = self._shared
        with suppress(OSError):  # the temp folder may be on a disk that has room
            if shared.kept:
                return shared.kept.new_file()
        if shared.folder is None or not shared.folder.is_dir():
            shared.folder = Path(os.path.realpath(tempfile.mkdtemp(prefix="agentrepl-")))
        path = shared.folder / f"output-{len(shared.files) + 1}.txt"
        shared.files.add(path)
        return path

    def owns(self, path: Path) -> bool:
        """Tell whether a resolved path is a saved output."""
        kept = self._shared.kept
        return path in self._shared.files or bool(kept and kept.owns(path))

    async def wait_for_stopping(self) -> None:
        """Return once every command that is being stopped is gone, with all that it started.

        Until then its EXIT trap may still write. Cancelling this does not affect the commands.
        """
        while tasks := [
            job.stopping for job in self.unfinished if job.stopping and not job.stopping.done()
        ]:
            await asyncio.wait(tasks)

    async def aclose(self) -> None:
        """Stop every command that still runs, and remove the temporary outputs."""
        shared = self._shared
        try:
            await asyncio.gather(*(job.end() for job in shared.unfinished))
            shared.unfinished.clear()
        finally:
            if shared.folder is not None:
                shutil.rmtree(shared.folder, ignore_errors=True)
