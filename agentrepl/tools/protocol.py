"""Defines what a tool is, and what it may ask of the agent that runs it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from agentrepl.core.calls import Call, LiveOutput, Progress, Result
from agentrepl.core.effects import Effects
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.json_data import Json
from agentrepl.tools.shell.capture import OutputFilter
from agentrepl.tools.shell.process import Process
from agentrepl.tools.state import ToolState


class Context(Protocol):
    """Connects one call to the agent. Use it from the event loop, except the two `may_` methods."""

    @property
    def workspace(self) -> Workspace: ...

    @property
    def state(self) -> ToolState: ...

    @property
    def output_filter(self) -> OutputFilter | None: ...

    @property
    def is_sandboxed(self) -> bool: ...

    def show_output(self, live: LiveOutput) -> None: ...

    def show_progress(self, progress: Progress) -> None: ...

    def if_interrupted(self, result: Result) -> None:
        """Leave the result that the call has so far, before re-raising `CancelledError`."""

    async def start_process(
        self, argv: Sequence[str], *, cwd: Path, pass_fds: Sequence[int] = (), tty: bool = False
    ) -> Process:
        """Start a process group, confined in whatever way the policy decided for this call."""

    def outside_path(self, path: Path) -> Path:
        """Return the real place of what a sandboxed command calls `path`. Its /tmp is its own."""

    def may_read(self, path: Path) -> bool:
        """Tell whether the call covers a file found along the way, such as a link's target."""

    def may_list(self, path: Path) -> bool:
        """Tell whether a name found along the way may be told. A link counts where it lies."""

    def calls_answered_with(self, text: str) -> list[Call]:
        """Return the calls whose result is this text in what the model will next be sent."""

    async def authorize(self, effects: Effects) -> bool:
        """Put an effect that was not declared, such as a redirect, through the policy."""

    @property
    def can_ask(self) -> bool: ...

    async def ask_user(self, question: str, choices: Sequence[str]) -> str | None:
        """Return a choice or the user's own words, or None if they declined or nobody is there."""

    async def run_subagent(self, prompt: str, description: str = "", agent: str = "") -> Result:
        """Run a conversation of its own, whose events nest under this call. Raises `ToolError`."""


class Tool(Protocol):
    """Holds one call's arguments, already checked, and carries the call out."""

    def effects(self, workspace: Workspace) -> Effects:
        """Declare what `run` would do, for the policy to judge."""

    async def run(self, context: Context) -> Result:
        """Do the work, once the policy has allowed it. Raises `ToolError`."""


@frozen
class ToolSpec:
    """Describes a tool as the model is offered it. `parse` raises `ToolError` for bad arguments."""

    name: str
    description: str
    schema: Json
    parse: Callable[[Json], Tool]
    is_for_subagents: bool = True
    server_declaration: Json | None = None  # of a tool that runs at the API, not here
    is_deferred: bool = False  # it can be called, but the request does not define it
