"""These functions say why a call did not succeed, in one line or in full."""

import re

from agentrepl.core.calls import Call, Status
from agentrepl.core.regex import lazy_regex
from agentrepl.view.text.escapes import strip_escapes

_FAULT = lazy_regex(r"error|fail|fatal|panic|exception|denied|not found|no such", re.IGNORECASE)
_SEARCHED_CHARACTERS = 1000


def error_of(call: Call) -> str:
    """Return in one line why a call did not succeed. A command's exit code is in its summary."""
    if call.status.is_open or call.status is Status.SUCCEEDED:
        return ""
    if call.result is None:
        return "interrupted: no result"
    cause = call.result.error
    if not cause and call.facts.exit_code is None and call.status.is_failure:
        cause = call.result.text[:_SEARCHED_CHARACTERS].strip().partition("\n")[0]
    if call.status is Status.FAILED:
        return cause or ("failed" if call.facts.exit_code is None else "")
    if call.status is Status.BLOCKED:
        return f"blocked: {cause}" if cause else "blocked"
    return cause or call.status.value


def cause_of(call: Call) -> str:
    """Return in full why a call did not succeed."""
    brief, told = error_of(call), failure_text(call)
    if not told or told in brief:
        return brief
    return told if brief in told else f"{brief}\n{told}"


def failure_text(call: Call) -> str:
    """Return what the model was told of a failure, unless that is the call's output."""
    result = call.result
    return result.text.strip() if error_of(call) and result and result.output is None else ""


def last_output_line(call: Call) -> str:
    """Return a failed command's last line that tells of a fault, or else its last with words.

    Many programs end on a rule or their version.
    """
    if call.status is not Status.FAILED or error_of(call) or call.result is None:
        return ""
    if any(check.failed for check in call.facts.checks):  # its last line is the tally again
        first = next((each for check in call.facts.checks for each in check.failures), None)
        return f"{first.name or first.place} {first.message}".strip() if first else ""
    lines = strip_escapes(call.result.shown[-_SEARCHED_CHARACTERS:]).split("\n")
    worded = [line.strip() for line in reversed(lines) if any(map(str.isalnum, line))]
    return next(filter(_FAULT.search, worded), "".join(worded[:1]))
