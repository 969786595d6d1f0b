"""The results of calls that the agent, rather than their tool, brings to an end."""

from collections.abc import Iterable

from agentrepl.calls import Result, Status

_QUOTED_CHARACTERS = 300

REFUSED = Result(
    Status.CANCELLED,
    "The user refused this call, so it did not run. Do not try it again or reach the same end "
    "another way; follow what the user says next.",
    error="refused",
)
SUBAGENT_REFUSED = Result(
    Status.CANCELLED,
    "The user refused one of the subagent's calls, which stopped it. Its earlier calls stand. "
    "Follow what the user says next.",
    error="refused",
)
SKIPPED = Result(
    Status.CANCELLED,
    "Not run, because the user refused an earlier call.",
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


def not_asked_for(stop_reason: str) -> Result:
    return Result.failed(
        f"Not run: the response stopped with `{stop_reason}` rather than `tool_use`.",
        f"not run: the response stopped with {stop_reason}",
    )


def blocked(reason: str) -> Result:
    return Result(
        Status.BLOCKED,
        f"Blocked: this call {reason}, which needs the user's approval, and there is nobody to "
        "ask. Do what you can without it, and say in your answer what is left to do.",
        error=f"needs approval: {reason}",
    )


def unknown_tool(name: str, names: Iterable[str]) -> Result:
    offered = ", ".join(names) or "none"
    return Result.failed(
        f"There is no tool called `{name}`. The tools are: {offered}.", "unknown tool"
    )


def broken_arguments(source: str) -> Result:
    return Result.failed(
        "Not run: the arguments must be a valid JSON object, with no NaN and no lone surrogate. "
        f"Yours ended with: {source[-_QUOTED_CHARACTERS:]}",
        "the arguments are not valid JSON",
    )


def describe_crash(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    words = " ".join(str(error).split())[:_QUOTED_CHARACTERS]
    return f"{type(error).__name__}: {words}" if words else type(error).__name__


def crashed(error: Exception) -> Result:
    cause = describe_crash(error)
    return Result.failed(f"The tool failed unexpectedly with {cause}", cause)
