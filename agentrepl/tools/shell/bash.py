"""Implements `bash`, which runs a command in the foreground or as a job."""

import asyncio
import contextlib
import errno
import os
from pathlib import Path
from typing import ClassVar

from attrs import evolve, field

from agentrepl.core.calls import Result, Status, ToolError
from agentrepl.core.effects import Effects
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.workspace import Workspace, display
from agentrepl.tools.protocol import Context
from agentrepl.tools.schema import about
from agentrepl.tools.shell.capture import Capture
from agentrepl.tools.shell.environment import ShellEnvironment
from agentrepl.tools.shell.job import Job
from agentrepl.tools.shell.process import bash_argv
from agentrepl.tools.shell.results import exit_result, output_result, with_checks
from agentrepl.tools.shell.shell_report import ShellReport

DEFAULT_TIMEOUT_MS = 120_000
MAX_TIMEOUT_MS = 600_000
_LIVE_INTERVAL_SECONDS = 0.05
_LAST_WORDS_SECONDS = 0.05


@frozen
class Bash:
    """Run a command with bash. Returns stdout and stderr together, and the exit code.

    Each call is a new shell. The working folder, exported variables and an activated virtual
    environment carry over; other variables, functions and options do not. There is no terminal and
    stdin is empty, so pass flags that avoid prompts and editors (git commit -m; GIT_EDITOR=true git
    rebase --continue). Long output keeps its start and end, and the rest is saved to a file that
    you can read, so there is no need for head or tail.

    Use run_in_background for servers, watchers and long builds. You are told when one ends, even
    after your turn, so do not poll. Use tty for a debugger, a REPL or a program that must ask. To
    read, search or change files, prefer the tools made for that: they need fewer confirmations.
    """

    name: ClassVar[str] = "bash"
    command: str = field(metadata=about("The command. It may have several lines."))
    timeout_ms: int | None = field(
        default=None,
        metadata=about(
            f"In milliseconds, {MAX_TIMEOUT_MS} at most, after which it is stopped. With none, it "
            f"moves to the background after {DEFAULT_TIMEOUT_MS}. A background command has none.",
            key="timeout",
            minimum=1,
        ),
    )
    run_in_background: bool = field(
        default=False, metadata=about("Return at once with an id for bash_output and bash_kill.")
    )
    tty: bool = field(
        default=False,
        metadata=about("Run in the background in a terminal, which bash_input can type into."),
    )
    outside_sandbox: bool = field(
        default=False, metadata=about("Where there is a sandbox, ask to run outside it.")
    )
    description: str = field(default="", metadata=about("What it does, in a few words."))

    @property
    def timeout_seconds(self) -> float | None:
        """Return how long it may run in the foreground, or None if it starts in the background."""
        if self.run_in_background or self.tty:
            return None
        return min(self.timeout_ms or DEFAULT_TIMEOUT_MS, MAX_TIMEOUT_MS) / 1000

    def effects(self, workspace: Workspace) -> Effects:
        return Effects(
            runs=self.command,
            time_limit_seconds=self.timeout_seconds,
            moves_at_limit=self.timeout_ms is None,
            is_background=self.timeout_seconds is None,
            leaves_sandbox=self.outside_sandbox,
        )

    async def run(self, context: Context) -> Result:
        _check_folder(context)
        job = await self._start(context)
        if self.timeout_seconds is None:
            return _as_job(job, context, "Started in the background")
        context.state.foreground = job
        try:
            result = await self._run_in_foreground(job, context)
        except asyncio.CancelledError:
            # Most commands are gone at once. One that cleans up does so behind the screen.
            with contextlib.suppress(asyncio.CancelledError):  # Ctrl-C again
                await asyncio.wait([job.stop()], timeout=_LAST_WORDS_SECONDS)
            context.if_interrupted(output_result(job, Status.CANCELLED, "[Stopped by the user.]"))
            job.discard_output()
            raise
        finally:
            context.state.foreground = None
        if result.facts.awaits_job:
            return result
        context.if_interrupted(result)
        return await with_checks(result, context, job)

    def _environments(self, context: Context) -> list[ShellEnvironment]:
        """Return the environment that the command starts with, and any other that it changes."""
        return [context.state.environment]

    async def _run_in_foreground(self, job: Job, context: Context) -> Result:
        await self._follow(job, context)
        if job.process.exit:
            await job.settle()
            return await self._conclude(job, context)
        if job.told_to_move.is_set():
            return _as_job(job, context, "The user moved it to the background")
        if self.timeout_ms is None:
            why = f"It has run for {self.timeout_seconds:g}s, and goes on in the background"
            return _as_job(job, context, why)
        await stop_in_view(job, context, "Timed out. Waiting for it to stop…")
        job.discard_output()
        context.state.unfinished.discard(job)
        error = f"timed out after {self.timeout_seconds:g}s"
        note = f"[Stopped: {error}. Raise timeout (in milliseconds) or use run_in_background.]"
        result = output_result(job, Status.FAILED, note + _folder_note(context))
        return evolve(result, error=error, facts=evolve(result.facts, timed_out=True))

    async def _follow(self, job: Job, context: Context) -> None:
        """Show the output until the command exits, is told to move, or has used its time."""
        works = job.process.exited(), job.told_to_move.wait(), _show_output(job, context)
        tasks = [asyncio.create_task(work) for work in works]
        try:
            await asyncio.wait(
                tasks, timeout=self.timeout_seconds, return_when=asyncio.FIRST_COMPLETED
            )
        except asyncio.CancelledError:
            job.stop()
            raise
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def _conclude(self, job: Job, context: Context) -> Result:
        """Keep the shell's folder and variables for the next command, and return the result."""
        state, ending = context.state, job.ending
        job.discard_output()
        has_children = bool(job.process.groups())
        if not (job.is_running or has_children):
            state.unfinished.discard(job)
        if ending and ending.folder and ending.folder != job.cwd:
            state.cwd = context.outside_path(ending.folder) if job.is_sandboxed else ending.folder
        note, refused = _folder_note(context), []
        for environment in self._environments(context):
            refused = environment.update(ending.exported if ending else {})
        if refused:
            note += f"\n[These do not carry over to the next command: {', '.join(refused[:10])}.]"
        if job.is_running and has_children:
            note += "\n[A child is still running. Its output is dropped: use run_in_background.]"
        return await exit_result(job, note)

    async def _start(self, context: Context) -> Job:
        state = context.state
        argv = await asyncio.to_thread(bash_argv, self.command, context.workspace)
        with contextlib.ExitStack() as on_failure:
            try:
                report = ShellReport(self._environments(context)[0].preamble())
                on_failure.callback(report.close)
                process = await context.start_process(
                    report.reporting(argv), cwd=state.cwd, pass_fds=report.fds, tty=self.tty
                )
            except OSError as error:
                raise _cannot_start(error) from error
            on_failure.pop_all()
        capture = Capture(state.new_output_file, context.output_filter)
        job = Job(process, capture, self.command, report, state.cwd)
        job.is_sandboxed = context.is_sandboxed
        state.unfinished.add(job)
        return job


@frozen
class UserBash(Bash):
    """Runs the user's own command. Nobody is asked, so it gets no variable that the model set."""

    def _environments(self, context: Context) -> list[ShellEnvironment]:
        return [context.state.user_environment, context.state.environment]


def _cannot_start(error: OSError) -> ToolError:
    cause = f"{error.strerror} ({error.filename})" if error.filename else error.strerror
    advice = " Write the command to a file and run that." if error.errno == errno.E2BIG else ""
    return ToolError(f"Cannot start bash: {cause}.{advice}", f"cannot start bash: {cause}")


def _as_job(job: Job, context: Context, what_happened: str) -> Result:
    """Give a running command an id, and return the result that leaves it in the background."""
    job_id = context.state.add_job(job)
    job.capture.keep_whole()
    note = f"{what_happened} as {job_id}. Use bash_output to see what it prints."
    note += _folder_note(context)
    if job.unread().strip():
        result = output_result(job, Status.SUCCEEDED, f"[{note}]")
    else:
        result = Result.succeeded(note, output="")
    facts = evolve(result.facts, job_id=job_id, job_running=True, awaits_job=True)
    return evolve(result, facts=facts)


async def _show_output(job: Job, context: Context) -> None:
    while True:
        await job.printed.wait()
        job.printed.clear()
        context.show_output(job.live())
        await asyncio.sleep(_LIVE_INTERVAL_SECONDS)


async def stop_in_view(job: Job, context: Context, note: str) -> None:
    """Stop a command and wait for it, with a note in its row if that takes a while."""
    if (await asyncio.wait([job.stop()], timeout=_LAST_WORDS_SECONDS))[1]:
        live = job.live()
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
