"""Implements the tools that act on a job: reading its output, typing into it and stopping it."""

import asyncio
import contextlib
import re
import sys
import time
from typing import ClassVar

from attrs import evolve, field

from agentrepl.core.calls import Result, Status, ToolError
from agentrepl.core.effects import Effects
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.workspace import Workspace
from agentrepl.tools.protocol import Context
from agentrepl.tools.schema import about
from agentrepl.tools.shell.bash import MAX_TIMEOUT_MS, stop_in_view
from agentrepl.tools.shell.job import Job
from agentrepl.tools.shell.results import exit_result, output_result, with_checks

_DEFAULT_WAIT_MS = 30_000
_POLL_SECONDS = 0.05
_REPLY_SECONDS = 5.0
_SETTLED_SECONDS = 0.4  # of quiet, after which a reply to input is taken to be whole
_SEARCH_SECONDS = 5.0
_SEARCH = (
    "import re, signal, sys; signal.alarm(10); text = sys.stdin.buffer.read().decode(); "
    "sys.exit(not re.search(sys.argv[1], text, re.MULTILINE))"
)
_ID = about("The id that bash returned.")


@frozen
class BashOutput:
    """Get what a background command has printed since you last asked, and whether it still runs.

    It returns at once, unless you give wait or until. Use those in place of sleep: it then returns
    at a match, when the command ends, or when the time is up.
    """

    name: ClassVar[str] = "bash_output"
    id: str = field(metadata=_ID)
    wait_ms: int | None = field(
        default=None,
        metadata=about(
            f"The longest wait in milliseconds: {_DEFAULT_WAIT_MS} by default with until, "
            f"{MAX_TIMEOUT_MS} at most.",
            key="wait",
            minimum=0,
        ),
    )
    until: str = field(
        default="", metadata=about("A regular expression (Python's) to wait for in the new output.")
    )

    def effects(self, workspace: Workspace) -> Effects:
        return Effects()

    async def run(self, context: Context) -> Result:
        job = _find_job(context, self.id)
        try:
            re.compile(self.until)
        except (re.error, OverflowError, RecursionError) as error:
            message = f"Not run: `until` is not a regular expression: {error}."
            raise ToolError(message, "bad regular expression") from error
        wait_ms = _DEFAULT_WAIT_MS * bool(self.until) if self.wait_ms is None else self.wait_ms
        is_found = await self._wait(job, min(wait_ms, MAX_TIMEOUT_MS) / 1000, context)
        note = "\n[Nothing has matched `until`.]" if self.until and not is_found else ""
        return await _new_output(job, self.id, note, context)

    async def _wait(self, job: Job, seconds: float, context: Context) -> bool:
        deadline, seen_at = time.monotonic() + seconds, None
        while True:
            is_over = not job.is_running or time.monotonic() >= deadline
            if job.active_at != seen_at:
                seen_at = job.active_at
                if self.until and await _matches(self.until, job.unread()):
                    return True
                if not is_over:
                    context.show_output(job.live())
            if is_over:
                return False
            await asyncio.sleep(_POLL_SECONDS)


@frozen
class BashInput:
    """Type into a command that was started with tty, and get what it prints next.

    End the text with a newline to press Enter. \\u0003 is Ctrl-C and \\u0004 is Ctrl-D. Never ask
    for a password: the user can type one into the job themselves, with /jobs.
    """

    name: ClassVar[str] = "bash_input"
    id: str = field(metadata=_ID)
    text: str = field(metadata=about("The keys to send, exactly."))

    def effects(self, workspace: Workspace) -> Effects:
        return Effects(runs=self.text, input_to=self.id)

    async def run(self, context: Context) -> Result:
        job = _find_job(context, self.id)
        if not job.has_terminal:
            message = f"Not sent: {self.id} takes no input. Start the command again with tty."
            raise ToolError(message, "the job has no terminal")
        if not job.is_running:
            raise ToolError(f"Not sent: {self.id} has ended.", "the job has ended")
        try:
            await job.send(self.text.replace("\r\n", "\n").replace("\n", "\r"))
        except OSError as error:
            message = f"{self.id} did not take all of the input: {error.strerror}."
            raise ToolError(message, "the job is not reading") from error
        deadline = time.monotonic() + _REPLY_SECONDS
        while job.is_running:
            seconds = min(deadline, job.active_at + _SETTLED_SECONDS) - time.monotonic()
            if seconds <= 0:
                break
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(job.ended(), seconds)
        return await _new_output(job, self.id, "", context)


@frozen
class BashKill:
    """Stop a background command and everything that it started. Returns its last output."""

    name: ClassVar[str] = "bash_kill"
    id: str = field(metadata=_ID)

    def effects(self, workspace: Workspace) -> Effects:
        return Effects()

    async def run(self, context: Context) -> Result:
        job = _find_job(context, self.id)
        outcome = "was stopped" if job.is_running else "had already ended"
        job.is_end_known |= job.is_running
        await stop_in_view(job, context, "Waiting for it to stop…")
        context.state.unfinished.discard(job)
        result = output_result(job, Status.SUCCEEDED, f"[{self.id} {outcome}.]")
        return evolve(result, facts=evolve(result.facts, job_id=self.id))


def _find_job(context: Context, job_id: str) -> Job:
    jobs = context.state.jobs
    if job_id not in jobs:
        known = f"The ids are: {', '.join(jobs)}." if jobs else "None is running."
        raise ToolError(f"No background command has the id {job_id[:80]}. {known}", "no such job")
    return jobs[job_id]


async def _new_output(job: Job, job_id: str, note: str, context: Context) -> Result:
    """Return what a job has printed since the model last heard, and how it stands."""
    if job.process.exit:
        await job.settle()
    is_running = job.is_running
    job.is_end_known = not is_running
    if is_running:
        result = output_result(job, Status.SUCCEEDED, f"[{job_id} is still running.]{note}")
    elif job.was_stopped:
        result = output_result(job, Status.SUCCEEDED, f"[{job_id} was stopped.]{note}")
    else:
        result = await exit_result(job, f"\n[{job_id} has ended.]{note}")
        result = await with_checks(result, context, job)
    return evolve(result, facts=evolve(result.facts, job_id=job_id, job_running=is_running))


async def _matches(pattern: str, text: str) -> bool:
    """Search the text. A pattern that repeats could hold the interpreter, so it gets its own."""
    if not re.search(r"[*+?{]|\(.*\(", pattern):
        return re.search(pattern, text, re.MULTILINE) is not None
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-I", "-S", "-c", _SEARCH, pattern),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.DEVNULL,
        start_new_session=True,
    )
    try:
        await asyncio.wait_for(child.communicate(text.encode()), _SEARCH_SECONDS)
    except TimeoutError:
        message = "`until` takes too long to match. Use a simpler expression."
        raise ToolError(message, "until is too slow to match") from None
    finally:
        if child.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                child.kill()
            await child.wait()
    return child.returncode == 0
