"""What a row says about how its call came to run and whether it stands, whatever its formatter."""

from attrs import evolve

from agentrepl.core.calls import Call, HookRun, Permit
from agentrepl.view.formatters import parts
from agentrepl.view.formatters.view import View
from agentrepl.view.text.blocks import Output, Text

_NOTHING_TO_ALLOW = Permit("changes nothing")


def with_marks(view: View, call: Call) -> View:
    if call.is_users_own:
        summary = parts.joined(parts.styled("class:badge", "you"), view.summary)
        view = evolve(view, summary=summary, details=())
    elif call.permit and call.permit != _NOTHING_TO_ALLOW:
        view = _permitted(view, call.permit)
    if call.running_hook and call.status.is_open:
        running = parts.styled("class:accent", f"running hook {call.running_hook}")
        view = evolve(view, summary=parts.joined(running, view.summary))
    for run in call.facts.hooks:
        view = _hooked(view, run)
    if call.is_rerun_outside:
        outside = parts.styled("class:warning", "outside the sandbox")
        view = evolve(view, summary=parts.joined(outside, view.summary))
    if uncovered := call.facts.uncovered:
        # The list may not fit on the line, where the count of changes would then pass for all.
        mark = parts.styled("class:warning", "partial undo" * bool(call.facts.changes))
        view = evolve(view, summary=parts.joined(mark, view.summary, f"no undo: {uncovered}"))
    if call.is_undone:
        struck = [(f"{style} class:strike", text) for style, text in view.argument]
        summary = parts.joined(parts.styled("class:warning", "undone"), view.summary)
        view = evolve(view, argument=struck, summary=summary, preview=())
    return view


def _hooked(view: View, run: HookRun) -> View:
    """The preview stays the call's own. The line tells of an after-hook's trouble or objection."""
    words = f"hook {run.name} {run.outcome}"
    is_notable = run.when == "after" and run.outcome != "ran"
    style = "class:warning" if is_notable or run.is_failure else "class:muted"
    output = [Output(run.output)] if run.output else []
    return evolve(
        view,
        summary=parts.joined(view.summary, parts.styled(style, words * is_notable)),
        body=[*view.body, Text(f"{run.when}: {words}", style), *output],
        preview=view.body if view.preview is None else view.preview,
    )


def _permitted(view: View, permit: Permit) -> View:
    mark = parts.styled("class:warning", "! ran unasked" * permit.is_marked)
    revised = parts.styled("class:badge", "edited by you" * permit.is_revised)
    why = permit.why if permit.why.startswith("you ") else f"allowed: {permit.why}"
    return evolve(
        view,
        summary=parts.joined(mark, view.summary, revised),
        details=parts.joined(view.details, why, "sandboxed" * permit.is_sandboxed),
    )
