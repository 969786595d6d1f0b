"""These formatters show a subagent's task, a question to the user and the todo list.

A subagent's own calls are nested under its task by `view.rows`.
"""

import re

from agentrepl.core.calls import Call
from agentrepl.core.humanize import plural
from agentrepl.view.formatters import parts
from agentrepl.view.formatters.changes import side_effect_summary
from agentrepl.view.formatters.parts import Arguments
from agentrepl.view.formatters.view import View
from agentrepl.view.text.blocks import Block, Markdown, Text

_ANSWER_CHARACTERS = 24

# Each status's line of markdown, in the order of the groups.
_GROUPS = {
    "in_progress": "- [ ] **{}** (in progress)",
    "pending": "- [ ] {}",
    "completed": "- [x] ~~{}~~",
    "cancelled": "- [ ] ~~{}~~ (cancelled)",
}
_CODE_OR_MARKUP = re.compile(
    r"(`[^`]+`)(?!`)|[\\`*~\[\]<&]|(?<![^\W_])_|_(?![^\W_])|^[#>+-]|(?<=\d)[.)](?= |$)"
)


def format_task(call: Call) -> View:
    arguments = Arguments.of(call)
    arguments.expect("description", "prompt")
    prompt, report = arguments.text("prompt"), parts.result_text(call)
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
            side_effect_summary(call.nested_changes),
        ),
        body,
        preview=outcome if report else (),
        preview_lines=3,
        subject=prompt,
    )


def format_question(call: Call) -> View:
    question, answer = Arguments.of(call).required("question"), parts.result_text(call)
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


def format_todos(call: Call) -> View:
    arguments = Arguments.of(call)
    groups: dict[str, list[str]] = {status: [] for status in _GROUPS}
    current = ""
    for todo in arguments.objects("todos", "plan"):
        status = todo.text("status")
        if text := " ".join(todo.required("content", "step", "description").split()):
            groups.get(status, groups["pending"]).append(text)
            if status == "in_progress":
                current = current or todo.text("activeForm") or text
    total = sum(map(len, groups.values())) - len(groups["cancelled"])
    listed = "\n".join(
        _GROUPS[status].format(_literal(text)) for status in groups for text in groups[status]
    )
    why = arguments.text("explanation")
    body: list[Block] = [Text(why, "class:muted")] if why else []
    if listed:
        body.append(Markdown(listed))
    stands = parts.is_ok_so_far(call)
    progress = f"{len(groups['completed'])} of {total} done" if listed else "cleared"
    return View(
        parts.title("Update Todos"),
        parts.styled("", parts.clipped(current, 120) if stands else ""),
        parts.joined(progress if parts.succeeded(call) else ""),
        body if stands else (),
        preview_lines=10,
    )


def _literal(text: str) -> str:
    """Escape the markup in a todo, except for code spans.

    Models mean `code` as markdown, but not *.py or __init__.
    """
    return _CODE_OR_MARKUP.sub(lambda found: found[1] or "\\" + found[0], text)
