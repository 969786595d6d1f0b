"""Defines `Approver`, through which a session asks the user, with its requests and answers."""

from collections.abc import Sequence
from typing import Protocol

from attrs import field

from agentrepl.core.calls import Call, FileChange
from agentrepl.core.decision import Decision, DiskCheck
from agentrepl.core.effects import Effects
from agentrepl.core.frozen import frozen
from agentrepl.core.previews import Previewer


@frozen
class Request:
    """Describes a call that waits for a yes. `changes` is the real diff, if it writes files."""

    call: Call
    effects: Effects
    decision: Decision
    changes: tuple[FileChange, ...] = ()
    folder: str = ""  # where a command will run, unless that is the workspace
    checks: tuple[DiskCheck, ...] = field(default=(), kw_only=True)
    # What the user may edit first: the command, or the file's whole new text.
    editable: str | None = field(default=None, kw_only=True)
    # What the sandbox stopped, when the question is whether to run it again outside.
    sandbox_stop: str = field(default="", kw_only=True)
    leaves_sandbox: bool = field(default=False, kw_only=True)  # after a stop, or as the model asks
    mentions_auto: bool = field(default=False, kw_only=True)  # which would have run it unasked
    timeout_seconds: float = field(default=0, kw_only=True)  # the approver enforces it; 0 waits
    run_by: str = field(default="", kw_only=True)  # another agent, which takes no choice of hunks
    takes_reason: bool = field(default=True, kw_only=True)  # for a refusal
    task: str = field(default="", kw_only=True)  # the description of the subagent that asks
    previewer: Previewer | None = field(default=None, kw_only=True)  # if it can be previewed
    # The edits that follow this one in the same response, which may be answered along with it.
    later: tuple["Request", ...] = field(default=(), kw_only=True)


@frozen
class Answer:
    """Holds the user's reply to a `Request`.

    An `edited` text is no yes: the call is judged again with it, and may ask again.
    """

    allowed: bool
    reason: str = field(default="", kw_only=True)  # for a refusal; the model goes on with it
    timed_out: bool = field(default=False, kw_only=True)
    rules: tuple[str, ...] = field(default=(), kw_only=True)  # to allow from now on
    saves_rules: bool = field(default=False, kw_only=True)  # for the project, beyond today
    edited: str | None = field(default=None, kw_only=True)
    hunks: frozenset[int] | None = field(default=None, kw_only=True)  # allowed, of the one change
    is_skipped: bool = field(default=False, kw_only=True)  # among edits of which some are allowed
    later: tuple["Answer", ...] = field(default=(), kw_only=True)  # with none, each asks in turn


class Approver(Protocol):
    """Puts a session's questions to the user.

    Several questions may be awaited at once. Cancelling the wait withdraws the question.
    """

    async def confirm(self, request: Request) -> Answer:
        """Ask whether a call may run."""

    async def choose(self, question: str, choices: Sequence[str]) -> str | None:
        """Ask for one of the choices, or a typed answer. Return None if the user gives none."""
