"""Builds a command's result from what it printed, how it ended, and the checks in its output."""

import os
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

from attrs import evolve

from agentrepl.core.calls import Check, CheckFailure, ExitAnswer, Facts, Result, Status
from agentrepl.core.escapes import without_colours
from agentrepl.core.runtime.cancellation import Checkpoint, in_thread
from agentrepl.tools.protocol import Context
from agentrepl.tools.shell.job import Job

_MANY_PASSING_LINES = 20  # fewer cost less than a note about them and a file
_LISTED_FAILURES = 30
_MAX_PACKAGE_DEPTH = 12
_ANSWERS = {
    ExitAnswer.NO_MATCHES: "nothing matched",
    ExitAnswer.DIFFERENT: "they differ",
    ExitAnswer.FALSE: "the test is false",
}


async def exit_result(job: Job, note: str = "", *, is_whole: bool = False) -> Result:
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
    result = output_result(job, outcome, f"{ending}{note}".lstrip("\n"), is_whole=is_whole)
    facts = evolve(
        result.facts,
        exit_code=code,
        failed_stage=status.program,
        failed_stage_code=status.code,
        exit_answer=status.answer,
    )
    return evolve(result, facts=facts)


def output_result(job: Job, status: Status, note: str, *, is_whole: bool = False) -> Result:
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


async def with_checks(result: Result, context: Context, job: Job) -> Result:
    """Return a command's result with the checks that its output shows, or else as it is.

    Secrets were taken out as the output was captured, so none is in what is read or saved here.
    """
    if not result.output:
        return result
    root, state = context.workspace.root, context.state
    checks = await in_thread(partial(read_checks, result, job.command, (job.last_folder, root)))
    if not checks:
        return result
    from agentrepl.core.checks.registry import without_passing_lines  # loaded by now

    result = evolve(result, facts=evolve(result.facts, checks=checks))
    text, left_out = without_passing_lines(result.text)
    if result.output_file:
        # The text already names the file, where its middle is cut out. Failures may be in there.
        return evolve(result, text=f"{_listing(checks)}\n{text}")
    if left_out >= _MANY_PASSING_LINES:
        with suppress(OSError):  # with nowhere to keep the whole, the model is sent it
            path, whole = state.new_output_file(), without_colours(result.shown).encode()
            await in_thread(lambda _: path.write_bytes(whole))
            note = f"[{left_out:,} lines of passing tests are left out. All is in {path}]"
            return evolve(result, text=f"{note}\n{text}")
    return result


def read_checks(
    result: Result, command: str, folders: Sequence[Path], checkpoint: Checkpoint
) -> tuple[Check, ...]:
    """Parse the checks out of a result's whole output. It blocks."""
    from agentrepl.core.checks.registry import parse_checks  # 10 ms that start-up is spared

    output = result.shown
    if result.output_file:
        with suppress(OSError):
            saved = Path(result.output_file).read_text("utf-8", "replace")
            # A file that is full lacks the end, where the tally is.
            output = f"{saved}\n{output[len(output) // 2 :]}" if result.facts.is_partial else saved
    return tuple(
        evolve(check, failures=tuple(_located(each, folders) for each in check.failures))
        for check in parse_checks(output, command, checkpoint)
    )


def _located(failure: CheckFailure, folders: Sequence[Path]) -> CheckFailure:
    """Make a failure's path start from the workspace, which is the last of the `folders`.

    This is not done for another agent's log, where `e` therefore cannot find a Go test's file.
    """
    names = failure.path.split("/")
    # Go names a file by its package, of which only the end is folders.
    depth = min(len(names), _MAX_PACKAGE_DEPTH) if failure.path.endswith(".go") else 1
    for start in range(depth):
        for folder in folders:
            path = Path(os.path.normpath(folder / "/".join(names[start:])))
            if os.path.isfile(path):
                inside = path.is_relative_to(folders[-1])
                return evolve(failure, path=str(path.relative_to(folders[-1]) if inside else path))
    return failure


def _listing(checks: Sequence[Check]) -> str:
    lines = []
    for check in checks:
        lines.append(f"{check.tool}: {', '.join(check.tally)}")
        for each in check.failures[:_LISTED_FAILURES]:
            lines.append("  " + " ".join(filter(None, (each.place, each.name, each.message))))
    return "[" + "\n".join([*lines, "Lines of passing tests are left out below.]"])
