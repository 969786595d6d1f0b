"""This module shows the checks that a command ran: their tallies, and a line for each failure."""

from collections.abc import Sequence

from attrs import evolve

from agentrepl.core.calls import Call, Check, CheckFailure
from agentrepl.view.formatters import parts
from agentrepl.view.formatters.view import Keep, View
from agentrepl.view.text.blocks import Failures
from agentrepl.view.text.fragments import Line


def tally(check: Check) -> Line:
    first, *others = check.tally
    return parts.joined([("class:error" if check.failed else "class:success", first)], *others)


def with_checks(view: View, call: Call) -> View:
    """Lead a command's summary with its tallies, and preview its failures in place of its output.

    The output stays in the preview when the command failed and no listed failure says why.
    """
    checks = call.facts.checks
    tallies = [
        [("", f"{check.tool}: " * (len(checks) > 1)), *tally(check)]
        for check in sorted(checks, key=lambda check: not check.failed)
    ]
    view = evolve(view, summary=parts.joined(*tallies, view.summary))
    listed = failure_list(checks, call.repeated_failures)
    if not listed.lines:
        is_well = parts.succeeded(call) and not any(check.failed for check in checks)
        return evolve(view, preview=(), total_lines=None) if is_well else view
    unlisted = sum(max(0, check.failed - len(check.failures)) for check in checks)
    return evolve(
        view,
        body=[listed, *view.body],
        preview=[listed],
        keep=Keep.HEAD,
        total_lines=len(listed.lines) + unlisted,
        location=next(filter(None, listed.locations), None),
    )


def failure_list(checks: Sequence[Check], repeated: frozenset[CheckFailure]) -> Failures:
    """Return a line for each failure, the new ones first."""
    failures = sorted((f for check in checks for f in check.failures), key=repeated.__contains__)
    return Failures(
        [_line(failure, failure in repeated) for failure in failures],
        [parts.path_location(failure.path, failure.line) for failure in failures],
    )


def _line(failure: CheckFailure, is_repeated: bool) -> Line:
    columns = {"class:path": failure.place, "": failure.name, "class:muted": failure.message}
    mark = ("class:muted", "failed before") if is_repeated else ("class:error", "new")
    return [*((style, text and f"{text}  ") for style, text in columns.items()), mark]
