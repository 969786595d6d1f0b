"""These formatters show a subagent's task, a question to the user and the todo list.

A subagent's own calls are nested under its task by `view.rows`.
"""

from collections import Counter
from typing import NamedTuple

from attrs import evolve

from agentrepl.core.calls import Call
from agentrepl.core.humanize import plural
from agentrepl.core.regex import lazy_regex
from agentrepl.view.formatters import parts
from agentrepl.view.formatters.changes import side_effect_summary
from agentrepl.view.formatters.parts import Arguments, UnexpectedArguments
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
_FORMS = {**_GROUPS, "removed": "- [ ] ~~{}~~ (removed)"}
_CODE_OR_MARKUP = lazy_regex(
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
            arguments.text("agent", "subagent_type", "agent_name"),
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


class ListedTodo(NamedTuple):
    """Holds one step of a todo list as it is shown, whichever agent wrote the list."""

    text: str
    status: str  # a key of `_GROUPS`
    doing: str  # the words for it while it is in progress

    @property
    def is_open(self) -> bool:
        return self.status in ("in_progress", "pending")


def format_todos(call: Call) -> View:
    """Show a todo list whole. Once a later one has replaced it, its preview is what it changed."""
    arguments = Arguments.of(call)
    todos = _todos(arguments)
    counts = Counter(todo.status for todo in todos)
    current = next((todo.doing for todo in todos if todo.status == "in_progress"), "")
    why = arguments.text("explanation")
    remark: list[Block] = [Text(why, "class:muted")] if why else []
    stands = parts.is_ok_so_far(call)
    total = len(todos) - counts["cancelled"]
    progress = f"{counts['completed']} of {total} done" if todos else "cleared"
    return View(
        parts.title("Update Todos"),
        parts.styled("", parts.clipped(current, 120) if stands else ""),
        parts.joined(progress if parts.succeeded(call) else ""),
        [*remark, *_listed(todos)] if stands else (),
        preview=_listed(_changed(call, todos)) if call.is_superseded else None,
        preview_lines=3 if call.is_superseded else 10,
    )


def todos_of(call: Call) -> list[ListedTodo]:
    """Return the list that a call sets, or an empty one if that cannot be read."""
    try:
        return _todos(Arguments.of(call))
    except UnexpectedArguments:
        return []


def _todos(arguments: Arguments) -> list[ListedTodo]:
    todos = []
    for todo in arguments.objects("todos", "plan"):
        status = todo.text("status") if todo.text("status") in _GROUPS else "pending"
        if text := " ".join(todo.required("content", "step", "description").split()):
            todos.append(ListedTodo(text, status, todo.text("activeForm") or text))
    return todos


def _changed(call: Call, todos: list[ListedTodo]) -> list[ListedTodo]:
    """Return the todos that are new or have another status, and those that were removed."""
    earlier = todos_of(evolve(call, arguments=call.earlier_arguments))
    before, texts = {(todo.text, todo.status) for todo in earlier}, {todo.text for todo in todos}
    removed = [todo._replace(status="removed") for todo in earlier if todo.text not in texts]
    return [todo for todo in todos if (todo.text, todo.status) not in before] + removed


def _listed(todos: list[ListedTodo]) -> list[Block]:
    lines = [
        form.format(_literal(todo.text))
        for status, form in _FORMS.items()
        for todo in todos
        if todo.status == status
    ]
    return [Markdown("\n".join(lines))] if lines else []


def _literal(text: str) -> str:
    """Escape the markup in a todo, except for code spans.

    Models mean `code` as markdown, but not *.py or __init__.
    """
    return _CODE_OR_MARKUP.sub(lambda found: found[1] or "\\" + found[0], text)
