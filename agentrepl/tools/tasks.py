"""Implements the tools that organise work: task, ask_user and todo_write.

The list of todos lives in the call's arguments, which the screen shows.
"""

from enum import StrEnum
from typing import ClassVar

from attrs import field

from agentrepl.core.calls import Facts, Result, Status, ToolError
from agentrepl.core.effects import Effects
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.workspace import Workspace
from agentrepl.tools.protocol import Context
from agentrepl.tools.schema import about

GENERAL_SUBAGENT = "general-purpose"
_MAX_CHOICES = 9  # each has a digit for its key
_NOBODY = "Nobody is there to ask. Use your own judgement, and say what you assumed."
_NO_ANSWER = Result(
    Status.CANCELLED,
    "No answer was given. Do not take that for a choice, and do not ask the same again.",
    error="no answer",
)


@frozen
class Task:
    """Hand a self-contained piece of work to a subagent, which has your tools and a context of
    its own, and gives back one report. Use it for a broad search or an independent job whose
    details you do not need. Tasks in one response run at the same time, so give them different
    files to change. A subagent sees nothing of this conversation and cannot ask the user.
    """

    name: ClassVar[str] = "task"
    description: str = field(metadata=about("Three to five words, for the user."))
    prompt: str = field(metadata=about("All that it needs to know, and what to report."))
    agent: str = field(
        default="", metadata=about("`explore` (read-only search), `review`, or a listed subagent.")
    )

    def effects(self, workspace: Workspace) -> Effects:
        # Each of its calls is judged by itself.
        return Effects(chooses=self.agent.strip() or GENERAL_SUBAGENT)

    async def run(self, context: Context) -> Result:
        return await context.run_subagent(self.prompt, self.description, self.agent)


@frozen
class AskUser:
    """Ask the user one question, when the decision is theirs and you cannot find the answer out.
    They pick a choice, type an answer of their own, or decline. Do not use it to ask for
    permission to run a tool.
    """

    name: ClassVar[str] = "ask_user"
    question: str = field(metadata=about("The question, complete in itself."))
    choices: tuple[str, ...] = field(
        default=(), metadata=about('Up to nine short answers, the best first. Leave out "other".')
    )

    def effects(self, workspace: Workspace) -> Effects:
        return Effects()

    async def run(self, context: Context) -> Result:
        if len(self.choices) > _MAX_CHOICES:
            raise ToolError(f"Not asked: give {_MAX_CHOICES} choices at most.", "too many choices")
        if not context.can_ask:
            return Result.failed(_NOBODY, "nobody to ask")
        answer = await context.ask_user(self.question, self.choices)
        if answer is None:
            return _NO_ANSWER
        how = "chose" if answer in self.choices else "answered in their own words"
        return Result.succeeded(f"The user {how}: {answer}", output=answer)


class TodoStatus(StrEnum):
    PENDING = "pending"
    IN_PROGRESS = "in_progress"
    COMPLETED = "completed"


@frozen
class Todo:
    content: str = field(metadata=about('The step, as an order: "Run the tests".'))
    status: TodoStatus = field(metadata=about("Where the step stands."))
    active_form: str = field(
        default="", metadata=about('Shown while in progress: "Running tests".', key="activeForm")
    )


@frozen
class TodoWrite:
    """Show the user your plan for work of three or more steps, and keep it current. Each call
    replaces the whole list. Keep one step in_progress, and mark it completed as soon as it is
    really done.
    """

    name: ClassVar[str] = "todo_write"
    todos: tuple[Todo, ...] = field(metadata=about("The whole list, in order."))

    def effects(self, workspace: Workspace) -> Effects:
        return Effects()

    async def run(self, context: Context) -> Result:
        done = sum(todo.status is TodoStatus.COMPLETED for todo in self.todos)
        text = f"The list is updated: {done} of {len(self.todos)} completed."
        return Result.succeeded(text, Facts(count=len(self.todos)))
