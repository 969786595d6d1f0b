"""What a row says about how its call came to run, whatever its formatter."""

from attrs import evolve

from agentrepl.calls import Permit
from agentrepl.formatters import parts
from agentrepl.formatters.view import View

_NOTHING_TO_ALLOW = Permit("changes nothing")


def with_permit(view: View, permit: Permit | None) -> View:
    if permit is None or permit == _NOTHING_TO_ALLOW:
        return view
    mark = parts.styled("class:warning", "! ran unasked" * permit.is_marked)
    revised = parts.styled("class:badge", "edited by you" * permit.is_revised)
    why = permit.why if permit.why.startswith("you ") else f"allowed: {permit.why}"
    return evolve(
        view,
        summary=parts.joined(mark, view.summary, revised),
        details=parts.joined(view.details, why, "sandboxed" * permit.is_sandboxed),
    )
