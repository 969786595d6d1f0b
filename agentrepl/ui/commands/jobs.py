"""`/jobs`: listing the background commands, watching one, and stopping one."""

from collections.abc import Callable

from agentrepl.agent.session import LocalSession
from agentrepl.tools.shell.process import Job
from agentrepl.ui.commands.table import Command, CommandError, Console
from agentrepl.view.text.blocks import Block, Output, Styled, Text

Watch = Callable[[str, Job], None]


def jobs_command(agent: LocalSession, console: Console, watch: Watch | None) -> Command:
    """With no way to `watch`, a job's output is shown as it stands."""

    def run(arguments: str) -> None:
        if not agent.jobs:
            raise CommandError("No command has been started in the background.")
        match arguments.split():
            case []:
                console.show("Jobs", _listing(agent))
            case ["stop" | "kill", *name]:
                console.start(_stop(agent, console, _find(agent, name)))
            case ["watch", *name] | [*name]:
                job_id = _find(agent, name)
                if watch:
                    watch(job_id, agent.jobs[job_id])
                else:
                    job = agent.jobs[job_id]
                    console.show(heading(job_id, job), [output(job)])

    return Command("jobs", "background commands; add N to watch one, or stop N", run)


def heading(job_id: str, job: Job) -> str:
    return f"{job_id} ({_state(job)}) {_command(job)}"


def output(job: Job) -> Block:
    text = job.recent.decode(errors="replace")
    return Output(text) if text.strip() else Text("It has printed nothing.", "class:muted")


def _command(job: Job) -> str:
    return " ".join(job.command[:200].split())


def _state(job: Job) -> str:
    if job.is_running or job.process.exit is None:
        return "running"
    return "stopped" if job.was_stopped else f"exit {job.process.exit.code}"


def _listing(agent: LocalSession) -> list[Block]:
    lines = [
        [
            ("class:key", f"{job_id:7}"),
            ("class:accent" if job.is_running else "class:muted", f"{_state(job):10}"),
            ("", _command(job)),
        ]
        for job_id, job in agent.jobs.items()
    ]
    advice = "\n/jobs N shows what one prints, and /jobs stop N stops it."
    return [Styled([(), *lines]), Text(advice, "class:muted")]


def _find(agent: LocalSession, words: list[str]) -> str:
    """With no name, the one that runs."""
    running = [job_id for job_id, job in agent.jobs.items() if job.is_running]
    if not words and len(running) == 1:
        return running[0]
    job_id = "job" + " ".join(words).removeprefix("job")
    if job_id not in agent.jobs:
        raise CommandError(f"Name one of the jobs: {', '.join(agent.jobs)}.")
    return job_id


async def _stop(agent: LocalSession, console: Console, job_id: str) -> None:
    job = agent.jobs[job_id]
    if not job.is_running:
        raise CommandError(f"{job_id} has already ended.")
    agent.tell_later(f"[The user stopped the background command {job_id}: {_command(job)}]")
    await job.end()
    console.say(f"Stopped {job_id}.")
