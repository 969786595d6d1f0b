"""How the agent asks the user."""

from collections.abc import Sequence
from typing import Protocol

from attrs import frozen

from agentrepl.calls import Call, FileChange
from agentrepl.policy.decision import Decision
from agentrepl.tools.protocol import Effects


@frozen
class Request:
    """A call that waits for a yes. `changes` is the real diff of a call that writes files."""

    call: Call
    effects: Effects
    decision: Decision
    changes: tuple[FileChange, ...] = ()
    folder: str = ""  # where a command will run, unless that is the workspace


@frozen
class Answer:
    allowed: bool


class Approver(Protocol):
    """Several questions may be awaited at once. Cancelling the wait withdraws the question."""

    async def confirm(self, request: Request) -> Answer: ...

    async def choose(self, question: str, choices: Sequence[str]) -> str | None: ...
