"""Words the results of calls that the agent, rather than their tool, brings to an end."""

from collections.abc import Iterable, Mapping

from attrs import evolve

from agentrepl.core.approval import Answer
from agentrepl.core.blocks import StopReason
from agentrepl.core.calls import Facts, Result, Status
from agentrepl.core.humanize import some_of

_MAX_NAMED = 6
_QUOTED_CHARACTERS = 300

RAN_OUTSIDE = "[The sandbox stopped this command. The user had it run again outside, as follows.]"

REFUSED = Result(
    Status.CANCELLED,
    "The user refused this call, so it did not run. Do not try it again or reach the same end "
    "another way; follow what the user says next.",
    error="refused",
)
LEFT_OUT = Result(
    Status.CANCELLED,
    "The user allowed some of these edits and left this one out, so it did not run. Do not make "
    "it again unless they ask.",
    error="left out by you",
)
UNANSWERED = Result(
    Status.CANCELLED,
    "Not run: the user did not answer in time. They have neither allowed nor refused it; follow "
    "what they say next.",
    error="no answer in time",
)
MOVED = Result.failed(
    "Not run: while the user was being asked, a path or folder in this call came to lead "
    "somewhere else. Look at what is there now before you try again.",
    "a path changed while it waited",
)
SUBAGENT_REFUSED = Result(
    Status.CANCELLED,
    "One of the subagent's calls was not approved, which stopped it. Its earlier calls stand. "
    "Follow what the user says next.",
    error="refused",
)
SKIPPED = Result(
    Status.CANCELLED,
    "Not run, because an earlier call was not approved.",
    error="skipped after a refusal",
)
NOT_STARTED = Result(
    Status.CANCELLED, "Not run: the user interrupted before it began.", error="interrupted"
)
STOPPED = Result(
    Status.CANCELLED,
    "The user interrupted this call while it ran. It may have taken effect in part.",
    error="interrupted",
)
ABANDONED = Result(
    Status.INTERRUPTED,
    "This call has no result because of an internal error. It may or may not have run.",
    error="internal error",
)
CUT_OFF = Result.failed(
    "Not run: your response was cut off at the output limit, so this call may be incomplete. "
    "Call it again, and split long content over several calls.",
    "cut off at the output limit",
)


def wrong_stop_reason(stop_reason: str) -> Result:
    return Result.failed(
        f"Not run: the response stopped with `{stop_reason}` rather than `{StopReason.TOOL_USE}`.",
        f"not run: the response stopped with {stop_reason}",
    )


def needs_approval(reason: str, wanted_rules: tuple[str, ...]) -> Result:
    """Return the result of a call that would ask, when there is nobody to ask."""
    return Result(
        Status.BLOCKED,
        f"Blocked: this call needs the user's approval ({reason}), and there is nobody to "
        "ask. Do what you can without it, and say in your answer what is left to do.",
        Facts(needs_approval=True, wanted_rules=wanted_rules),
        error=f"needs approval: {reason}",
    )


def denied(cause: str) -> Result:
    return Result(
        Status.BLOCKED,
        f"Blocked by the user's permissions ({cause}). Do not try it again or reach the same end "
        "another way. Do what you can without it, and say in your answer what is left to do.",
        error=f"denied by {cause}",
    )


def denied_as_read_only(reason: str) -> Result:
    return Result(
        Status.BLOCKED,
        f"Blocked, as you may only read ({reason}). Go on by reading, and report what is left.",
        error="denied to a read-only subagent",
    )


def denied_by_limits(limits: str) -> Result:
    return Result(
        Status.BLOCKED,
        f"Blocked, as you have this tool only for: {limits}. In a command, each part must match, "
        "and none may be a redirect. Keep to that, and report what is left.",
        error="outside this subagent's tools",
    )


def denied_by_plan_mode(reason: str) -> Result:
    return Result(
        Status.BLOCKED,
        f"Blocked by plan mode ({reason}). Go on by reading, and put this step in your plan.",
        error="denied by plan mode",
    )


def refused_because(reason: str) -> Result:
    return Result(
        Status.CANCELLED,
        f"The user refused this call, so it did not run. Go on, heeding their reason:\n{reason}",
        error=f"refused: {' '.join(reason.split())[:_QUOTED_CHARACTERS]}",
    )


def step_refused_note(reason: str) -> str:
    return f"[The user refused a further step of a call. Their reason: {reason}]"


def kept_in_sandbox(result: Result, stop: str, refusal: Answer | None = None) -> Result:
    """Add a note that the sandbox stopped the command, and that it was not run again outside."""
    note = (
        f"This ran in a sandbox, which seems to have stopped it ({stop}). "
        "It was not run again outside."
    )
    if refusal and not refusal.timed_out:
        note += " The user declined that, so do not try to get round the sandbox."
    if refusal and refusal.reason.strip():
        note += f" Their reason: {refusal.reason}"
    return with_note(result, f"[{note}]")


def with_failed_write(result: Result, stop: str) -> Result:
    """Say, to the user too, that a command which reports no failure could not write everything."""
    line = f"[The sandbox seems to have stopped {stop}.]"
    advice = "[If that write matters, run that part again with outside_sandbox.]"
    shown = f"{result.shown.rstrip()}\n{line}".lstrip("\n")
    facts = evolve(result.facts, stopped_write=stop)
    return evolve(result, text=f"{result.text}\n{line}\n{advice}", output=shown, facts=facts)


def with_refused_hosts(result: Result, refusals: Mapping[str, Answer | None]) -> Result:
    """Add a note of the connections that a sandboxed command was refused, with any reasons."""
    hosts = some_of(list(refusals), _MAX_NAMED)
    note = (
        f"The sandbox refused connections to {hosts}, which the user has not allowed. "
        "Do not try to reach that another way."
    )
    reasons = (answer.reason.strip() for answer in refusals.values() if answer)
    note += "".join(f" Their reason: {reason}" for reason in reasons if reason)
    result = evolve(result, facts=evolve(result.facts, refused_hosts=tuple(refusals)))
    return with_note(result, f"[{note}]")


def with_note(result: Result, note: str) -> Result:
    """Put a note before a result's text, for the model alone."""
    return evolve(result, text=f"{note}\n{result.text}", output=result.shown) if note else result


def unknown_tool(name: str, names: Iterable[str]) -> Result:
    offered = ", ".join(names) or "none"
    return Result.failed(
        f"There is no tool called `{name}`. The tools are: {offered}.", "unknown tool"
    )


def broken_arguments(source: str) -> Result:
    return Result.failed(
        "Not run: the arguments must be a valid JSON object, with no NaN, no lone surrogate and "
        "at most 100 levels. "
        f"Yours ended with: {source[-_QUOTED_CHARACTERS:]}",
        "the arguments are not valid JSON",
    )


def describe_crash(error: BaseException) -> str:
    """Name an exception, or the first of a group, in one short line."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    words = " ".join(str(error).split())[:_QUOTED_CHARACTERS]
    return f"{type(error).__name__}: {words}" if words else type(error).__name__


def crashed(error: Exception) -> Result:
    cause = describe_crash(error)
    return Result.failed(f"The tool failed unexpectedly with {cause}", cause)
