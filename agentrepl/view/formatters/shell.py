"""These formatters show commands, their background jobs, and code that runs at the provider."""

import re
import shlex

from attrs import evolve

from agentrepl.core.calls import Call, ExitAnswer, Status
from agentrepl.core.humanize import duration, size
from agentrepl.view.formatters import parts
from agentrepl.view.formatters.changes import (
    change_blocks,
    format_edit,
    format_write,
    side_effect_summary,
)
from agentrepl.view.formatters.parts import Arguments
from agentrepl.view.formatters.read import format_read
from agentrepl.view.formatters.view import Keep, View
from agentrepl.view.text.blocks import Code, Output
from agentrepl.view.text.fragments import Line

_JOB = ("id", "bash_id", "shell_id", "session_id")
_MAX_TIMEOUT_MS = 600_000  # bash enforces no more, whatever the model asks for

_ANSWERS = {
    ExitAnswer.NO_MATCHES: "no matches",
    ExitAnswer.DIFFERENT: "they differ",
    ExitAnswer.FALSE: "false",
}

_SAMPLE_CHARACTERS = 2_000
_SIGNS = {
    "python": r"#!.*python|from [\w.]+ import |import [\w., ]+$|def \w+\(|print\(",
    "javascript": r"#!.*node|(?:const|let) \w+ = |function \w*\(|console\.log\(",
    "bash": r"#!.*sh\b|(?:echo|cd|ls|cat|pip|export|mkdir) (?!=)",
    "sql": r"(?i:select .* from |create table |insert into )",
}
_EDITOR = {"view": format_read, "create": format_write, "str_replace": format_edit}


def format_bash(call: Call) -> View:
    arguments = Arguments.of(call)
    command = _command(call, arguments)
    view = process_view(call, "Run Command", parts.styled("class:command", command))
    in_background = arguments.flag("run_in_background", "is_background")
    timeout = "" if in_background else _timeout(call, arguments)
    badges = [
        *_job_badges(call, in_background),
        timeout if call.status.is_open else "",
    ]
    folder = arguments.text("workdir", "dir_path", "directory")
    return evolve(
        view,
        summary=parts.joined(view.summary, *(parts.styled("class:badge", b) for b in badges)),
        details=parts.joined(
            parts.clipped(arguments.text("description"), 200),
            folder and f"in {folder}",
            view.details,
            "" if call.status.is_open else timeout,
        ),
        caption=parts.clipped(arguments.text("description"), 200),
        sigil="$",
        subject=command,
    )


def _job_badges(call: Call, in_background: bool) -> list[str]:
    facts, job = call.facts, call.job
    name = _job_name(facts.job_id) if facts.job_id else ""
    if facts.awaits_job:
        minutes = int(job.seconds // 60) if job else 0
        address = f"localhost:{job.port}" if job and job.port else ""
        # The last gives way in a narrow row, whose mark also says that it runs.
        return [name, address, f"running {minutes}m" if minutes else "running"]
    if name and not facts.job_running:
        return [name]
    is_left = facts.job_running or (in_background and parts.is_ok_so_far(call))
    return [f"background {name}".rstrip()] * is_left


def format_bash_output(call: Call) -> View:
    keys = Arguments.of(call).text("chars", "text")
    view = _job_view(call, "Send Input" if keys else "Check Output")
    running = "left running" if call.facts.job_running else ""  # the job's own row is the live one
    typed = parts.styled("", f" {parts.clipped(repr(keys[:200]), 60)}" if keys else "")
    return evolve(
        view, argument=[*view.argument, *typed], summary=parts.joined(running, view.summary)
    )


def format_bash_kill(call: Call) -> View:
    return _job_view(call, "Stop Command")


def process_view(call: Call, title: str, argument: Line) -> View:
    """Build the view of anything that runs a program: its output, exit code and cost."""
    facts = call.facts
    output = _output(call)
    changes = facts.changes
    body = [output] if output else []
    total_lines = call.live.total_lines if call.live and not call.result else facts.total_lines
    total_lines = call.job.live.total_lines if call.job else total_lines
    cpu, memory = facts.cpu_seconds, facts.peak_memory_bytes
    view = View(
        parts.title(title),
        argument,
        parts.joined(_ending(call), side_effect_summary(changes)),
        [*body, *change_blocks(changes, named=True)],
        preview=body or _long_error(call),
        keep=Keep.ENDS if parts.succeeded(call) and not facts.job_running else Keep.TAIL,
        total_lines=total_lines if output else None,
        details=parts.joined(
            "" if cpu is None else f"CPU {duration(cpu)}",
            "" if memory is None else f"peak memory {size(memory)}",
        ),
    )
    if not facts.checks:
        return view
    from agentrepl.view.formatters.checks import with_checks

    return with_checks(view, call)


def _job_view(call: Call, title: str) -> View:
    arguments = Arguments.of(call)
    arguments.expect(*_JOB)
    job = arguments.scalar(*_JOB)
    return evolve(process_view(call, title, parts.styled("", job and _job_name(job))), subject=job)


def _job_name(job_id: str) -> str:
    return job_id if job_id.startswith("job") else f"job {job_id}"


def _command(call: Call, arguments: Arguments) -> str:
    match call.arguments.get("command"):
        case [str(), "-c" | "-lc", str(script)] if call.arguments["command"][0].endswith("sh"):
            return script
        case list(words) if call.name == "shell" and all(isinstance(w, str) for w in words):
            return shlex.join(words)
    return arguments.required("command", "cmd")


def _timeout(call: Call, arguments: Arguments) -> str:
    limit_ms = arguments.number("timeout")
    if call.is_streaming or not limit_ms or limit_ms < 0:
        return ""
    seconds = min(limit_ms, _MAX_TIMEOUT_MS) / 1000
    return f"timeout {duration(seconds).replace('.0s', 's').removesuffix(' 00s')}"


def _output(call: Call) -> Output | None:
    result = call.result
    if call.job:
        return Output(call.job.live.tail) if call.job.live.tail else None
    if result is None:
        return Output(call.live.tail) if call.live and call.live.tail else None
    # Without `output`, the text is either what the program printed or why it never ran.
    ran = parts.succeeded(call) or result.facts.exit_code is not None
    has_output = ran or result.output is not None
    return Output(result.shown, result.output_file) if has_output and result.shown else None


def _long_error(call: Call) -> list[Output]:
    """Return a failure's text as output, if it has several lines.

    Older logs give a failed command no exit code, so its output counts as its error.
    """
    result = call.result
    if result and result.status is Status.FAILED and result.output is None and not result.error:
        return [Output(result.text)] if "\n" in result.text[:1000].strip() else []
    return []


def _ending(call: Call) -> Line:
    facts, code = call.facts, call.facts.exit_code
    error = call.result.error if call.result else ""
    is_own_exit = code is not None and call.status in (Status.SUCCEEDED, Status.FAILED)
    style, ending = "class:error" if code else "", f"exit {code}"
    if facts.exit_answer:
        style, ending = "", _ANSWERS[facts.exit_answer]
    elif facts.failed_stage:
        style, ending = "class:error", f"{facts.failed_stage}: exit {facts.failed_stage_code}"
    if facts.checks and call.status.is_failure == any(check.failed for check in facts.checks):
        is_own_exit = False  # the tally says as much
    return parts.joined(
        parts.styled(style, ending if is_own_exit and not facts.timed_out else ""),
        parts.styled("class:warning", "timed out" if facts.timed_out and not error else ""),
        parts.styled("class:warning", "output cut" if facts.is_partial else ""),
    )


def format_code_execution(call: Call) -> View:
    arguments = Arguments.of(call)
    code = arguments.required("code", "command")
    language = arguments.text("language") or ("bash" if arguments.has("command") else _guess(code))
    first, _, rest = code[:_SAMPLE_CHARACTERS].strip().partition("\n")
    argument = [*parts.styled("class:command", first), *parts.styled("class:muted", rest and " …")]
    view = process_view(call, "Run Code", argument)
    source = [Code(code, language, first_line=1)] if rest else []
    view = evolve(
        view,
        summary=parts.joined(language if code else "", view.summary),
        body=[*source, *view.body],
        subject=code,
    )
    return evolve(view, preview=source, keep=Keep.TAIL) if call.is_streaming else view


def format_remote_editor(call: Call) -> View:
    formatter = _EDITOR.get(Arguments.of(call).required("command"))
    if formatter is None:
        return View(parts.title("Remote File"), parts.styled("", Arguments.of(call).text("path")))
    view = formatter(call)
    # The path is on the server: it must not be taken for, or opened as, a file of the user's.
    return evolve(
        view,
        title=[(style, text.replace("File", "Remote File")) for style, text in view.title],
        argument=parts.styled("", view.subject),
        location=None,
    )


def _guess(code: str) -> str:
    sample = code[:_SAMPLE_CHARACTERS]
    found = (name for name, sign in _SIGNS.items() if re.search(f"(?m)^ *(?:{sign})", sample))
    return next(found, "python")
