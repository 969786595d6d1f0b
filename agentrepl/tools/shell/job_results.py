"""Builds a call's result from what a command printed and how it ended."""

from attrs import evolve

from agentrepl.core.calls import ExitAnswer, Facts, Result, Status
from agentrepl.tools.shell.job import Job

_ANSWERS = {
    ExitAnswer.NO_MATCHES: "nothing matched",
    ExitAnswer.DIFFERENT: "they differ",
    ExitAnswer.FALSE: "the test is false",
}


async def exited(job: Job, note: str = "", *, is_whole: bool = False) -> Result:
    """Return the result of a command that has exited, judged by its whole last pipeline."""
    code, status = job.exit_code, await job.status()
    ending = f"[Exit code {code}]" if code else ""
    if status.stage:
        ending = (
            f"[Exit code {code}. Stage {status.stage} of the last pipeline ({status.program}) "
            f"failed with exit code {status.code}.]"
        )
    elif status.answer and code:
        ending = f"[Exit code {code}: {_ANSWERS[status.answer]}.]"
    outcome = Status.FAILED if status.has_failed else Status.SUCCEEDED
    result = printed(job, outcome, f"{ending}{note}".lstrip("\n"), is_whole=is_whole)
    facts = evolve(
        result.facts,
        exit_code=code,
        failed_stage=status.program,
        failed_stage_code=status.code,
        exit_answer=status.answer,
    )
    return evolve(result, facts=facts)


def printed(job: Job, status: Status, note: str, *, is_whole: bool = False) -> Result:
    """Return what the model has not had yet or, with `is_whole`, all that a job has printed."""
    job.flush_screen()
    output, ended = job.capture.whole() if is_whole else job.capture.take(), job.process.exit
    is_own = ended and not job.is_sandboxed  # a sandbox reports its own use of the machine
    facts = Facts(
        cpu_seconds=ended.cpu_seconds if ended and is_own else None,
        peak_memory_bytes=ended.peak_memory_bytes if ended and is_own else None,
        total_lines=output.total_lines,
        is_partial=output.is_partial,
    )
    text = output.text.removesuffix("\n") if output.text.strip() else "(no output)"
    note = "\n".join(filter(None, ("" if is_whole else job.capture.withheld_note(), note)))
    return Result(
        status,
        f"{text}\n{note}" if note else text,
        facts,
        output=output.output,
        output_file=output.output_file,
    )
