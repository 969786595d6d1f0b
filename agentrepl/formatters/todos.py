"""The model's list of things to do."""

import re

from agentrepl.calls import Call
from agentrepl.formatters import parts
from agentrepl.formatters.arguments import Arguments
from agentrepl.formatters.view import View
from agentrepl.render.blocks import Block, Markdown, Text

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
    stands = parts.stands(call)
    progress = f"{len(groups['completed'])} of {total} done" if listed else "cleared"
    return View(
        parts.title("Update Todos"),
        parts.styled("", parts.clipped(current, 120) if stands else ""),
        parts.joined(progress if parts.succeeded(call) else ""),
        body if stands else (),
        preview_lines=10,
    )


def _literal(text: str) -> str:
    """Keeps `code`, which models mean as markdown; `*.py` and `__init__` they do not."""
    return _CODE_OR_MARKUP.sub(lambda found: found[1] or "\\" + found[0], text)
