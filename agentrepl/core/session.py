"""Defines `Session`, an open conversation, which is all that a front end knows of an agent.

Prompts go in through `submit`, events come out through `subscribe`, and questions go to the
`Approver` that the session was made with. Everything else is a capability: a small protocol, in
`core.capabilities`, that a session has or lacks. A front end offers a command or a key only when
its capability is present.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Protocol, Self

from agentrepl.core.decision import Mode
from agentrepl.core.events import (
    Emit,
    Renamed,
    UnsentDropped,
    ViewChanged,
)
from agentrepl.core.frozen import frozen
from agentrepl.core.humanize import plural

if TYPE_CHECKING:  # they take a few milliseconds, which the first frame is spared
    from agentrepl.core import capabilities

UserEvent = Renamed | UnsentDropped | ViewChanged


@frozen(kw_only=True)
class SessionInfo:
    """Describes a session at one moment."""

    id: str
    workspace: Path
    model: str
    mode: Mode | None = None
    busy: bool = False  # a turn is under way
    is_interrupted: bool = False  # that turn has been told to stop
    is_stopping: bool = False  # a command has been told to stop, and is still cleaning up
    agent: str = ""  # the other agent that answers, if one does


@frozen
class ShellCommand:
    """Holds a command that the user typed. It runs unasked, and starts no request."""

    command: str


class Session(Protocol):
    """Stands for one open conversation. Use it from the event loop.

    Subscribe, `open` it, and `aclose` it at the end; `async with` does the last two. A subclass
    lacks every capability that it does not set.
    """

    undo: "capabilities.UndoCapability | None" = None
    worktree: "capabilities.WorktreeCapability | None" = None
    modes: "capabilities.ModeCapability | None" = None
    models: "capabilities.ModelCapability | None" = None
    jobs: "capabilities.JobCapability | None" = None
    rules: "capabilities.RuleCapability | None" = None
    audit: "capabilities.AuditCapability | None" = None
    context: "capabilities.ContextCapability | None" = None
    mcp: "capabilities.McpCapability | None" = None
    commands: "capabilities.CommandCapability | None" = None
    queue: "capabilities.QueueCapability | None" = None
    mentions: "capabilities.MentionCapability | None" = None
    usage: "capabilities.UsageCapability | None" = None
    storage: "capabilities.StorageCapability | None" = None

    @property
    def info(self) -> SessionInfo: ...

    def subscribe(self, listener: Emit) -> None:
        """Send every event from now on to `listener`, which may call `submit` and `interrupt`.

        The events of earlier runs are in `storage`, so that a screen can draw them from the end.
        """
        ...

    def submit(self, prompt: str | ShellCommand) -> None:
        """Start a turn, or queue the prompt for the next step of this one. Blanks are ignored."""
        ...

    def interrupt(self) -> None:
        """Stop the turn, if there is one. Its commands get time to clean up."""
        ...

    def kill_stopping(self) -> None:
        """Kill the commands that are still cleaning up, as a second Ctrl-C asks."""
        return

    def record(self, event: UserEvent) -> None:
        """Add to the conversation something that the user did to it."""
        return

    async def open(self) -> None:
        """Do what must come before the first prompt."""
        return

    async def warm_up(self) -> None:
        """Do the slow work that can wait until the first frame is drawn."""
        return

    async def aclose(self) -> None:
        """Stop the turn, and release all that the session holds."""
        return

    async def __aenter__(self) -> Self:
        await self.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()


def running_work(session: Session) -> str:
    """Return what closing a session would stop, such as `a turn and 2 jobs`, or ""."""
    jobs = sum(job.is_running for job in session.jobs.by_id.values()) if session.jobs else 0
    parts = ["a turn" * session.info.busy, plural(jobs, "job") * bool(jobs)]
    return " and ".join(filter(None, parts))
