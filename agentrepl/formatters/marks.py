"""What a row says about how its call came to run and whether it stands, whatever its formatter."""

from attrs import evolve

from agentrepl.calls import Call, Permit
from agentrepl.formatters import parts
from agentrepl.formatters.view import View

_NOTHING_TO_ALLOW = Permit("changes nothing")


def with_marks(view: View, call: Call) -> View:
    if call.permit and call.permit != _NOTHING_TO_ALLOW:
        view = _permitted(view, call.permit)
    if uncovered := call.facts.uncovered:
        view = evolve(view, summary=parts.joined(view.summary, f"no undo: {uncovered}"))
    if call.is_undone:
        struck = [(f"{style} class:strike", text) for style, text in view.argument]
        summary = parts.joined(parts.styled("class:warning", "undone"), view.summary)
        view = evolve(view, argument=struck, summary=summary, preview=())
    return view


def _permitted(view: View, permit: Permit) -> View:
    mark = parts.styled("class:warning", "! ran unasked" * permit.is_marked)
    revised = parts.styled("class:badge", "edited by you" * permit.is_revised)
    why = permit.why if permit.why.startswith("you ") else f"allowed: {permit.why}"
    return evolve(
        view,
        summary=parts.joined(mark, view.summary, revised),
        details=parts.joined(view.details, why, "sandboxed" * permit.is_sandboxed),
    )
