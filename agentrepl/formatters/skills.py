"""A skill that the model has loaded."""

from agentrepl.calls import Call
from agentrepl.formatters import parts
from agentrepl.formatters.arguments import Arguments
from agentrepl.formatters.view import View
from agentrepl.formatters.words import plural
from agentrepl.render.blocks import Markdown, Text


def format_skill(call: Call) -> View:
    name, text = Arguments.of(call).required("name", "skill", "command"), parts.answer(call)
    body = Markdown(text) if len(text) <= parts.PARSE_LIMIT else Text(text)
    return View(
        parts.title("Skill"),
        parts.styled("", parts.clipped(name, 120)),
        parts.joined(plural(parts.line_count(text), "line") if text else ""),
        [body] if text else (),
    )
