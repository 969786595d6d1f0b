"""`/jobs`: listing the background commands, watching one, typing into one, and stopping one."""

from typing import Protocol

from agentrepl.core.capabilities import BackgroundJob, JobCapability
from agentrepl.core.session import Session
from agentrepl.ui.commands.table import Command, CommandError, Console
from agentrepl.view.text.blocks import Block, Output, Styled, Text


class Watch(Protocol):
    def __call__(self, job_id: str, job: BackgroundJob, *, takes_input: bool = False) -> None:
        """Show a job's output as it comes, and perhaps ask for a line to type into it."""


def job_commands(session: Session, console: Console, watch: Watch | None) -> list[Command]:
    """Return `/jobs`. With no way to `watch`, it shows a job's output as it stands."""
    if (jobs := session.jobs) is None:
        return []

    def run(arguments: str) -> None:
        if not jobs.by_id:
            console.flash("No job is running")
            return
        match arguments.split():
            case []:
                console.open_page("Jobs", _listing(jobs))
            case ["stop" | "kill", *name]:
                console.start(_stop(jobs, console, _find(jobs, name)))
            case ["type", *name]:
                job = jobs.by_id[job_id := _find(jobs, name)]
                if not (job.is_running and job.has_terminal):
                    raise CommandError(f"{job_id} is not running in a terminal.")
                if watch is None:
                    raise CommandError("--plain cannot hide what you type. Use another layout.")
                watch(job_id, job, takes_input=True)
            case ["watch", *name] | [*name]:
                job_id = _find(jobs, name)
                if watch:
                    watch(job_id, jobs.by_id[job_id])
                else:
                    job = jobs.by_id[job_id]
                    console.open_page(heading(job_id, job), [output(job)])

    return [Command("jobs", "background commands; add N to watch one, type N or stop N", run)]


def heading(job_id: str, job: BackgroundJob) -> str:
    return f"{job_id} ({_state(job)}) {_command(job)}"


def output(job: BackgroundJob) -> Block:
    text = job.recent.decode(errors="replace")
    return Output(text) if text.strip() else Text("It has printed nothing.", "class:muted")


def _command(job: BackgroundJob) -> str:
    return " ".join(job.command[:200].split())


def _state(job: BackgroundJob) -> str:
    if job.is_running or job.exit_code is None:
        return "running"
    return "stopped" if job.was_stopped else job.failed_stage or f"exit {job.exit_code}"


def _listing(jobs: JobCapability) -> list[Block]:
    width = max(len(_state(job)) for job in jobs.by_id.values()) + 3
    lines = [
        [
            ("class:key", f"{job_id:7}"),
            ("class:accent" if job.is_running else "class:muted", _state(job).ljust(width)),
            ("", _command(job)),
        ]
        for job_id, job in jobs.by_id.items()
    ]
    advice = (
        "\n/jobs N shows what one prints, /jobs type N types into it, and /jobs stop N stops it."
    )
    return [Styled([(), *lines]), Text(advice, "class:muted")]


def _find(jobs: JobCapability, words: list[str]) -> str:
    """Return the id of the job that the words name, or with no name of the only one running."""
    running = [job_id for job_id, job in jobs.by_id.items() if job.is_running]
    if not words and len(running) == 1:
        return running[0]
    job_id = "job" + " ".join(words).removeprefix("job")
    if job_id not in jobs.by_id:
        raise CommandError(f"Name one of the jobs: {', '.join(jobs.by_id)}.")
    return job_id


async def _stop(jobs: JobCapability, console: Console, job_id: str) -> None:
    if not jobs.by_id[job_id].is_running:
        raise CommandError(f"{job_id} has already ended.")
    await jobs.stop(job_id)
    console.flash(f"Stopped {job_id}.")
