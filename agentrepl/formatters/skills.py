"""A skill that the model has loaded."""

from agentrepl.calls import Call
from agentrepl.formatters import parts
from agentrepl.formatters.arguments import Arguments
from agentrepl.formatters.view import View
from agentrepl.words import line_count, plural


def format_skill(call: Call) -> View:
    name, text = Arguments.of(call).required("name", "skill", "command"), parts.answer(call)
    return View(
        parts.title("Skill"),
        parts.styled("", parts.clipped(name, 120)),
        parts.joined(plural(line_count(text), "line") if text else ""),
        [parts.prose(text)] if text else (),
    )
