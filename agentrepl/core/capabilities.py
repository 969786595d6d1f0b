"""Defines the capabilities that a `Session` may have, each a small protocol, and their values.

Each is named after the attribute of `Session` that holds it. `agent.capabilities` implements them
for our own agent.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from agentrepl.core.calls import FileChange
from agentrepl.core.decision import Mode
from agentrepl.core.events import Event
from agentrepl.core.undo_plans import MergePlan, NetChange, Plan
from agentrepl.core.usage import CacheMiss, UsageBreakdown


class UndoCapability(Protocol):
    """Takes back changes to files. Any of its coroutines may raise `CannotUndo`."""

    @property
    def last_undone(self) -> tuple[str, ...]:
        """Return the calls of the latest undo that stands, or none if a revert came later."""

    @property
    def can_redo(self) -> bool: ...

    @property
    def is_saving(self) -> bool:
        """Say whether a command is waiting for the snapshot before it."""

    def go_on_without(self) -> None:
        """Let that command run without its snapshot."""

    async def plan_undo(self, call_ids: Collection[str], included: Collection[str] = ()) -> Plan:
        """Plan to take calls back, with their uncertain changes to the paths `included`."""

    async def plan_redo(self, call_ids: Collection[str]) -> Plan: ...

    async def plan_revert(
        self, changes: Sequence[FileChange], hunk: int | None, call_ids: Collection[str] | None
    ) -> Plan:
        """Plan to take back net changes of these calls or of all, or one hunk of a single one."""

    async def apply(self, plan: Plan) -> None: ...

    async def net_changes(self, call_ids: Collection[str] | None = None) -> list[NetChange]:
        """Return what these calls, or all, have changed, in the order of the paths."""

    async def patch(self, changes: Sequence[FileChange]) -> bytes: ...

    async def left_behind(self, seq: int, forgotten: Collection[str]) -> tuple[Event, ...]:
        """Return what a fork that ends before `seq`, without these calls, must know of files."""


class WorktreeCapability(Protocol):
    """Merges the worktree that the session works in. Its coroutines raise `UsageError`.

    The last two need an idle session, and refuse a plan whose files have changed since.
    """

    async def plan_merge(self) -> MergePlan: ...

    async def merge(self, plan: MergePlan) -> None:
        """Write a plan that has no conflicts to the main checkout, as a row."""

    async def bring_conflicts(self, plan: MergePlan) -> str:
        """Mark the conflicts in the worktree's files, as a row. Return a prompt to resolve them."""


class ModeCapability(Protocol):
    def set_mode(self, mode: Mode) -> None:
        """Set the mode for every later decision, and for the questions that are waiting."""


class ModelOption(NamedTuple):
    """Describes a model that can be chosen. None means unknown."""

    name: str
    context_window: int | None = None
    usd_per_million: tuple[float, float] | None = None  # tokens in, and tokens out
    provider: str = ""


class ModelCapability(Protocol):
    @property
    def efforts(self) -> Sequence[str]:
        """Return the levels of effort that the current model has."""

    @property
    def effort(self) -> str | None: ...

    async def list_models(self) -> tuple[list[ModelOption], Sequence[str]]:
        """Return each provider's models, newest first, and why any list is missing or built in."""

    def names_provider(self, name: str) -> bool:
        """Return whether a name begins with one of the last list's providers, set up or not."""

    def set_model(self, name: str) -> None:
        """Change the model. Call it between turns. Raises `UsageError`."""

    def set_effort(self, effort: str | None) -> None:
        """Set the effort from the next request on. None is the model's default."""


class BackgroundJob(Protocol):
    command: str
    was_stopped: bool
    failed_stage: str  # of its last pipeline, such as `make: exit 2`
    on_next_output: Callable[[], None] | None  # called once, and then forgotten

    @property
    def recent(self) -> bytes:
        """Return the end of its output."""

    @property
    def has_terminal(self) -> bool: ...

    @property
    def is_running(self) -> bool: ...

    @property
    def exit_code(self) -> int | None: ...

    async def ended(self) -> None: ...


class JobCapability(Protocol):
    @property
    def by_id(self) -> Mapping[str, BackgroundJob]: ...

    async def stop(self, job_id: str) -> None:
        """Stop a job, wait until it is gone, and have the model told."""

    async def type_into(self, job_id: str, line: str) -> None:
        """Send a line to a job's terminal, and keep it out of the log. Raises `OSError`."""

    @property
    def can_move(self) -> bool:
        """Say whether a command is running in the foreground."""

    def move_to_background(self) -> None:
        """Make that command a job, so that its call returns."""


class RuleInfo(NamedTuple):
    kind: str  # allow, notify, ask or deny
    text: str
    source: str  # where it comes from, as the user is shown


class RuleCapability(Protocol):
    def entries(self) -> list[RuleInfo]: ...

    async def remove(self, rule: RuleInfo) -> None:
        """Remove a rule, from its file too. After `RulesNotSaved` it is still in force."""


class AuditCapability(Protocol):
    async def lines(self, limit: int) -> list[str]:
        """Describe the conversation's last `limit` decisions, oldest first. Raises `OSError`."""


class ContextReport(NamedTuple):
    """Says what fills the model's window."""

    tokens: int
    is_counted: bool  # the API has counted a request, and `tokens` is scaled to that
    window_tokens: int | None
    compacts_at_tokens: int | None
    bytes_by_kind: Mapping[str, int]
    bytes_by_call: Mapping[str, int]
    bytes_by_result: Mapping[str, int]  # of each that can be left out, were it sent


class ContextCapability(Protocol):
    @property
    def can_compact(self) -> bool: ...

    def compact(self, focus: str = "") -> None:
        """Summarise the history, in a turn with no prompt. Call it while idle."""

    def holds(self, call_id: str) -> bool:
        """Say whether a call's result is one that can be left out, or put back."""

    def leave_out(self, call_ids: Sequence[str]) -> None:
        """Send one line in place of each of these results, from the next request on."""

    def put_back(self, call_ids: Sequence[str]) -> None: ...

    def replace_plan(self, plan: str) -> None:
        """Give the model the user's version of the plan that it last answered with."""

    def report(self) -> ContextReport | None:
        """Measure the next request. Return None if nothing has been sent yet."""

    def instruction_tokens(self) -> Mapping[str, int]:
        """Estimate the size of each file of instructions that is loaded."""


class McpPrompt(NamedTuple):
    command: str  # without its slash
    description: str
    hint: str  # of its arguments


class McpResource(NamedTuple):
    uri: str
    name: str


class McpError(Exception):
    """Signing in or out has failed. The message says why."""


class McpServerInfo(NamedTuple):
    name: str
    state: str  # as the user is shown
    is_connected: bool
    has_failed: bool
    needs_sign_in: bool
    target: str  # its URL or its command
    origin: str  # the file that declares it
    log_path: Path
    error: str  # the last one, even if it has connected since
    tools: tuple[str, ...]
    prompts: tuple[McpPrompt, ...]
    resources: tuple[McpResource, ...]


class McpCapability(Protocol):
    def servers(self) -> list[McpServerInfo]: ...

    def reconnect(self, name: str) -> None: ...

    async def wait(self, name: str) -> McpServerInfo:
        """Wait until a server has connected or failed."""

    async def sign_in(self, name: str, show_url: Callable[[str], None]) -> None:
        """Sign in through the browser, and start to connect again. Raises `McpError`."""

    async def sign_out(self, name: str) -> None:
        """Revoke and delete a server's tokens, and start to connect again. Raises `McpError`."""


class CustomCommand(NamedTuple):
    """Describes a command or a skill that the agent expands when a prompt is `/name arguments`."""

    name: str
    description: str
    hint: str = ""  # of its arguments
    source: str = ""  # its file as it is shown, unless it is built in
    is_skill: bool = False
    is_for_user: bool = True
    alias: str = ""  # another name that sends it, which the menu does not list


class CommandCapability(Protocol):
    def entries(self) -> list[CustomCommand]: ...

    async def load(self, *, again: bool = False) -> None:
        """Read the commands, unless that is done and not wanted `again`."""

    def watch(self, on_load: Callable[[], None]) -> None:
        """Call `on_load` whenever they have been read."""

    def warn_shadowed(self, name: str) -> None:
        """Tell the user, once, that the front end has a command of this name already."""


class QueueCapability(Protocol):
    @property
    def has_sent_prompt(self) -> bool:
        """Say whether the latest turn sent a prompt, and did not only run the user's commands."""

    def take_back_newest(self) -> str:
        """Remove the newest queued prompt and return it, or "" if none is queued."""


class MentionCapability(Protocol):
    """Attaches the files that a prompt names with `@`."""

    def take_literally(self, text: str) -> None:
        """Treat this text as data wherever a prompt holds it, so that it attaches nothing."""


class UsageCapability(Protocol):
    def breakdown(self) -> UsageBreakdown:
        """Return what has been spent so far, earlier runs included."""

    def cache_misses(self) -> Sequence[CacheMiss]:
        """Return the requests that missed the provider's cache, oldest first."""


class StorageCapability(Protocol):
    """Keeps the conversation, so that it can be resumed by `SessionInfo.id`."""

    @property
    def is_stored(self) -> bool:
        """Say whether anything has been written yet."""

    @property
    def title(self) -> str: ...

    @property
    def past(self) -> Sequence[Event]:
        """Return the events that it was opened with."""

    async def delete_other(self, conversation_id: str) -> None:
        """Delete a conversation that is not open, with its snapshots. Raises `StoreError`."""
