"""The model's task list. It lives in the call's arguments, which the screen shows."""

from enum import StrEnum
from typing import ClassVar

from attrs import field

from agentrepl.core.calls import Facts, Result
from agentrepl.core.effects import Effects
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.workspace import Workspace
from agentrepl.tools.protocol import Context
from agentrepl.tools.schema import about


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
