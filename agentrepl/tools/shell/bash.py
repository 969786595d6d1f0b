"""Implements the tools that run commands, in the foreground and in the background."""

import asyncio
import contextlib
import errno
import fcntl
import os
import shlex
from pathlib import Path
from typing import ClassVar

from attrs import evolve, field

from agentrepl.core.calls import Facts, Result, Status, ToolError
from agentrepl.core.effects import Effects
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.workspace import Workspace, display
from agentrepl.tools.protocol import Context
from agentrepl.tools.schema import about
from agentrepl.tools.shell.capture import Capture
from agentrepl.tools.shell.check_results import with_checks
from agentrepl.tools.shell.process import Job

DEFAULT_TIMEOUT_MS = 120_000
MAX_TIMEOUT_MS = 600_000
_LIVE_INTERVAL_SECONDS = 0.05
_LAST_WORDS_SECONDS = 0.05
_HIGH_FD = 100  # clear of the numbers that scripts redirect


@frozen
class Bash:
    """Run a command with bash. Returns stdout and stderr together, and the exit code.

    Each call is a new shell: the working folder carries over, but variables, options and
    activated environments do not. There is no terminal and stdin is empty, so pass flags that
    avoid prompts and editors (git commit -m; GIT_EDITOR=true git rebase --continue). Long output
    keeps its start and end, and the rest is saved to a file that you can read, so there is no
    need for head or tail.

    Use run_in_background for servers, watchers and anything over ten minutes. To read, search or
    change files, prefer the tools made for that: they need fewer confirmations.
    """

    name: ClassVar[str] = "bash"
    command: str = field(metadata=about("The command. It may have several lines."))
    timeout_ms: int = field(
        default=DEFAULT_TIMEOUT_MS,
        metadata=about(
            f"In milliseconds: {DEFAULT_TIMEOUT_MS} by default, {MAX_TIMEOUT_MS} at most. "
            "A background command has none.",
            key="timeout",
            minimum=1,
        ),
    )
    run_in_background: bool = field(
        default=False, metadata=about("Return at once with an id for bash_output and bash_kill.")
    )
    description: str = field(default="", metadata=about("What it does, in a few words."))

    @property
    def timeout_seconds(self) -> float | None:
        """Return the limit that is enforced. A background command has none."""
        return None if self.run_in_background else min(self.timeout_ms, MAX_TIMEOUT_MS) / 1000

    def effects(self, workspace: Workspace) -> Effects:
        return Effects(
            runs=self.command,
            time_limit_seconds=self.timeout_seconds,
            is_background=self.run_in_background,
        )

    async def run(self, context: Context) -> Result:
        _check_folder(context)
        if not self.run_in_background:
            result = await self._run_to_the_end(context)
            context.if_interrupted(result)
            return await with_checks(result, context, self.command)
        job = await self._start(context)
        job_id = f"job{len(context.state.jobs) + 1}"
        context.state.jobs[job_id] = job
        text = f"Started in the background as {job_id}. Use bash_output to see what it prints."
        facts = Facts(job_id=job_id, job_running=True)
        return Result.succeeded(text + _folder_note(context), facts, output="")

    async def _run_to_the_end(self, context: Context) -> Result:
        state, began_in = context.state, context.state.cwd
        with contextlib.closing(_FolderReport()) as report:
            job = await self._start(context, report)
            try:
                is_in_time = await self._follow(job, context)
            except asyncio.CancelledError:
                # Most commands are gone at once. One that cleans up does so behind the screen.
                with contextlib.suppress(asyncio.CancelledError):  # Ctrl-C again
                    await asyncio.wait([job.stop()], timeout=_LAST_WORDS_SECONDS)
                context.if_interrupted(_result(job, Status.CANCELLED, "[Stopped by the user.]"))
                job.discard_output()
                raise
            job.discard_output()
            ended_in = report.folder()
        has_children = bool(job.process.groups())
        if not (job.is_running or has_children):
            state.unfinished.discard(job)
        if not is_in_time:
            error = f"timed out after {self.timeout_seconds:g}s"
            note = f"[Stopped: {error}. Raise timeout (in milliseconds) or use run_in_background.]"
            result = _result(job, Status.FAILED, note + _folder_note(context))
            return evolve(result, error=error, facts=evolve(result.facts, timed_out=True))
        if ended_in and ended_in != began_in:
            state.cwd = ended_in
        note = _folder_note(context)
        if job.is_running and has_children:
            note += "\n[A child is still running. Its output is dropped: use run_in_background.]"
        return _exited(job, note)

    async def _follow(self, job: Job, context: Context) -> bool:
        showing = asyncio.create_task(_show_output(job, context))
        try:
            async with asyncio.timeout(self.timeout_seconds):
                await job.process.wait()
        except TimeoutError:
            showing.cancel()
            await _stop_in_view(job, context, "Timed out. Waiting for it to stop…")
            return False
        finally:
            showing.cancel()
            await asyncio.wait([showing])
        await job.settle()
        return True

    async def _start(self, context: Context, report: "_FolderReport | None" = None) -> Job:
        # Without --norc, bash over SSH reads ~/.bashrc in place of BASH_ENV.
        argv = ["bash", "--norc", "-c", self.command]
        if report:
            argv = ["env", f"BASH_ENV=/dev/fd/{report.script}", *argv]
        fds = (report.script, report.writer) if report else ()
        try:
            process = await context.start_process(argv, cwd=context.state.cwd, pass_fds=fds)
        except OSError as error:
            is_too_long = error.errno == errno.E2BIG
            cause = f"{error.strerror} ({error.filename})" if error.filename else error.strerror
            advice = " Write the command to a file and run that." if is_too_long else ""
            brief = f"cannot start bash: {cause}"
            raise ToolError(f"Cannot start bash: {cause}.{advice}", brief) from error
        job = Job(
            process, Capture(context.state.new_output_file, context.output_filter), self.command
        )
        context.state.unfinished.add(job)
        return job


@frozen
class BashOutput:
    """Get what a background command has printed since you last asked, and whether it still runs.
    Returns at once.
    """

    name: ClassVar[str] = "bash_output"
    id: str = field(metadata=about("The id that bash returned."))

    def effects(self, workspace: Workspace) -> Effects:
        return Effects()

    async def run(self, context: Context) -> Result:
        job = _find_job(context, self.id)
        if job.process.exit:
            await job.settle()
        if job.is_running:
            result = _result(job, Status.SUCCEEDED, f"[{self.id} is still running.]")
        else:
            result = await with_checks(_exited(job, f"\n[{self.id} has ended.]"), context)
        facts = evolve(result.facts, job_id=self.id, job_running=job.is_running)
        return evolve(result, facts=facts)


@frozen
class BashKill:
    """Stop a background command and everything that it started. Returns its last output."""

    name: ClassVar[str] = "bash_kill"
    id: str = field(metadata=about("The id that bash returned."))

    def effects(self, workspace: Workspace) -> Effects:
        return Effects()

    async def run(self, context: Context) -> Result:
        job = _find_job(context, self.id)
        outcome = "was stopped" if job.is_running else "had already ended"
        await _stop_in_view(job, context, "Waiting for it to stop…")
        context.state.unfinished.discard(job)
        result = _result(job, Status.SUCCEEDED, f"[{self.id} {outcome}.]")
        return evolve(result, facts=evolve(result.facts, job_id=self.id))


class _FolderReport:
    """Has bash say where it ended by a start-up script, so the command needs no wrapping."""

    def __init__(self) -> None:
        self._reader, low = os.pipe()
        self.writer = fcntl.fcntl(low, fcntl.F_DUPFD_CLOEXEC, _HIGH_FD)
        os.close(low)
        os.set_blocking(self._reader, False)
        self.script, script_writer = os.pipe()
        theirs = os.environ.get("BASH_ENV")
        lines = [
            f"exec {self.script}<&-",
            f'BASH_ENV={shlex.quote(theirs)}; . "$BASH_ENV"' if theirs else "unset BASH_ENV",
            f"trap '{{ builtin pwd >&{self.writer} || :; }} 2>/dev/null' EXIT\n",
        ]
        with open(script_writer, "wb") as file:
            file.write(os.fsencode("\n".join(lines)))

    def folder(self) -> Path | None:
        try:
            said = os.fsdecode(os.read(self._reader, 8192)).removesuffix("\n")
        except BlockingIOError:
            return None
        return Path(os.path.realpath(said)) if said.startswith("/") else None

    def close(self) -> None:
        for fd in (self._reader, self.writer, self.script):
            os.close(fd)


async def _show_output(job: Job, context: Context) -> None:
    while True:
        await job.printed.wait()
        job.printed.clear()
        context.show_output(job.capture.live())
        await asyncio.sleep(_LIVE_INTERVAL_SECONDS)


async def _stop_in_view(job: Job, context: Context, note: str) -> None:
    """Stop a command and wait for it, with a note in its row if that takes a while."""
    if (await asyncio.wait([job.stop()], timeout=_LAST_WORDS_SECONDS))[1]:
        live = job.capture.live()
        context.show_output(evolve(live, tail=f"{live.tail}\n[{note}]".lstrip("\n")))
        await job.end()


def _check_folder(context: Context) -> None:
    """Refuse a command whose folder is gone, which must not run in the root unawares."""
    if not _can_enter(context.state.cwd):
        raise ToolError("Not run." + _folder_note(context), "the shell's folder is gone")


def _can_enter(folder: Path) -> bool:
    return os.path.isdir(folder) and os.access(folder, os.X_OK)


def _folder_note(context: Context) -> str:
    """Tell the model where the shell is, after moving it out of a folder that is gone."""
    state, root = context.state, context.workspace.root
    shown = display(context.workspace, state.cwd)
    if not _can_enter(state.cwd):
        state.cwd = root
        return f"\n[The folder {shown} is gone. The shell is now in the workspace root.]"
    if state.cwd == root:
        return ""
    return f"\n[The shell is in {shown}. Other tools take paths from the workspace root.]"


def _find_job(context: Context, job_id: str) -> Job:
    jobs = context.state.jobs
    if job_id not in jobs:
        known = f"The ids are: {', '.join(jobs)}." if jobs else "None has been started."
        raise ToolError(f"No background command has the id {job_id[:80]}. {known}", "no such job")
    return jobs[job_id]


def _exited(job: Job, note: str) -> Result:
    code = job.process.exit.code if job.process.exit else None
    if code:
        return _result(job, Status.FAILED, f"[Exit code {code}]{note}", code)
    return _result(job, Status.SUCCEEDED, note.lstrip("\n"), code)


def _result(job: Job, status: Status, note: str, exit_code: int | None = None) -> Result:
    printed, ended = job.capture.take(), job.process.exit
    facts = Facts(
        exit_code=exit_code,
        cpu_seconds=ended.cpu_seconds if ended else None,
        peak_memory_bytes=ended.peak_memory_bytes if ended else None,
        total_lines=printed.total_lines,
        is_partial=printed.is_partial,
    )
    text = printed.text.removesuffix("\n") if printed.text.strip() else "(no output)"
    note = "\n".join(filter(None, (job.capture.withheld_note(), note)))
    return Result(
        status,
        f"{text}\n{note}" if note else text,
        facts,
        output=printed.output,
        output_file=printed.output_file,
    )
