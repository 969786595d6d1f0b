"""Work handed to a subagent, whose calls the drawing code nests, and a question to the user."""

from agentrepl.calls import Call
from agentrepl.formatters import parts
from agentrepl.formatters.arguments import Arguments
from agentrepl.formatters.changes import side_effects
from agentrepl.formatters.view import View
from agentrepl.render.blocks import Block, Text
from agentrepl.words import plural

_ANSWER_CHARACTERS = 24


def format_task(call: Call) -> View:
    arguments = Arguments.of(call)
    arguments.expect("description", "prompt")
    prompt, report = arguments.text("prompt"), parts.answer(call)
    outcome = [parts.prose(report)]
    body: list[Block] = [Text("Prompt", "class:muted"), Text(prompt)] if prompt else []
    if report:
        body += [Text("Report", "class:muted"), *outcome]
    return View(
        parts.title("Task"),
        parts.styled("", arguments.text("description") or parts.clipped(prompt, 60)),
        parts.joined(
            arguments.text("subagent_type", "agent_name"),
            plural(call.nested_calls, "call") if call.nested_calls else "",
            side_effects(call.nested_changes),
        ),
        body,
        preview=outcome if report else (),
        preview_lines=3,
        subject=prompt,
    )


def format_question(call: Call) -> View:
    question, answer = Arguments.of(call).required("question"), parts.answer(call)
    choices = call.arguments.get("choices")
    listed = enumerate(choices, 1) if isinstance(choices, list) else ()
    body: list[Block] = [Text(f"{number}. {choice}", "class:muted") for number, choice in listed]
    said = [Text("Answer", "class:muted"), Text(answer)] if answer else []
    brief = parts.clipped(answer, _ANSWER_CHARACTERS)
    return View(
        parts.title("Question"),
        parts.styled("", question),
        parts.joined(brief),
        [*body, *said],
        preview=() if brief == answer else said[1:],
        subject=answer or question,
    )
