"""What a tool is, and what it may ask of the agent that runs it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from agentrepl.calls import Json, LiveOutput, Progress, Result
from agentrepl.records import frozen
from agentrepl.tools.workspace import Workspace

if TYPE_CHECKING:
    from agentrepl.tools.drafts import Draft
    from agentrepl.tools.process import Process
    from agentrepl.tools.state import ToolState


@frozen(kw_only=True)
class Effects:
    """What a call will do to the world. Paths are resolved."""

    reads: tuple[Path, ...] = ()
    writes: tuple[Path, ...] = ()
    runs: str | None = None  # a shell command
    time_limit_seconds: float | None = None  # after which the command is stopped
    is_background: bool = False  # the command outlives the call
    fetches: tuple[str, ...] = ()  # URLs
    server: str | None = None  # an MCP server that is called, and may do anything
    reaches: str = ""  # where a fetch was found to lead, if that is not a public address

    @property
    def only_reads(self) -> bool:
        return self.spares_files and not self.fetches

    @property
    def spares_files(self) -> bool:
        return not self.writes and self.runs is None and self.server is None


class ToolError(Exception):
    """A call cannot go on. The message tells the model what to do; `brief` is for the row."""

    def __init__(self, message: str, brief: str = "") -> None:
        super().__init__(message)
        self.result = Result.failed(message, brief)


class OutputFilter(Protocol):
    """Takes secrets out of a command's output before any of it is kept."""

    def feed(self, text: str) -> str:
        """Return the next piece of output without its secrets."""

    def take_note(self) -> str:
        """Say what was withheld since the last note. The note is empty if nothing was."""


class Context(Protocol):
    """One call's line to the agent. Use it from the event loop, except the two `may_` methods."""

    @property
    def workspace(self) -> Workspace: ...

    @property
    def state(self) -> "ToolState": ...

    @property
    def output_filter(self) -> OutputFilter | None: ...

    def show_output(self, live: LiveOutput) -> None: ...

    def show_progress(self, progress: Progress) -> None: ...

    def if_interrupted(self, result: Result) -> None:
        """Before re-raising `CancelledError`, leave the result that the call has so far."""

    async def start_process(
        self, argv: Sequence[str], *, cwd: Path, pass_fds: Sequence[int] = ()
    ) -> "Process":
        """Start a process group, confined in whatever way the policy decided for this call."""

    def may_read(self, path: Path) -> bool:
        """Whether a file found along the way, such as a link's target, is covered by this call."""

    def may_list(self, path: Path) -> bool:
        """Whether a name found along the way may be told. A link counts where it lies."""

    async def authorize(self, effects: Effects) -> bool:
        """Put an effect that was not declared, such as a redirect, through the policy."""

    @property
    def can_ask(self) -> bool: ...

    async def ask_user(self, question: str, choices: Sequence[str]) -> str | None:
        """A choice or the user's own words; None if they declined or there is nobody to ask."""

    async def run_subagent(self, prompt: str, description: str = "") -> Result:
        """Run a conversation of its own, whose events nest under this call."""


class Tool(Protocol):
    """A tool with one call's arguments, already checked."""

    def effects(self, workspace: Workspace) -> Effects: ...

    async def run(self, context: Context) -> Result: ...


@runtime_checkable
class Drafting(Protocol):
    async def draft(self, context: Context) -> "Draft":
        """What `run` would write. Raises `ToolError` where `run` would fail."""


@frozen
class ToolSpec:
    """A tool as the model is offered it. `parse` raises `ToolError` for wrong arguments."""

    name: str
    description: str
    schema: Json
    parse: Callable[[Json], Tool]
    is_for_subagents: bool = True
    server_declaration: Json | None = None  # of a tool that runs at the API, not here
