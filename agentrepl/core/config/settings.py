"""Declares every setting with its default. A table is a class, checked by its annotations.

The names are kept for good. The text under each is its row in docs/settings.md.
"""

from collections.abc import Mapping
from typing import Literal, get_args

from attrs import field

from agentrepl.core.config.schema import MINIMUM
from agentrepl.core.frozen import frozen

Layout = Literal["full", "inline", "plain"]
Moment = Literal[
    "before", "after", "end", "start", "prompt", "compact", "subagent_end", "notification", "exit"
]
Opening = Literal["inline", "pane", "side"]
Verbosity = Literal["compact", "normal", "verbose"]
ProviderName = Literal["anthropic", "bedrock", "vertex"]
ApiName = Literal["chat", "responses", "messages"]
Effort = Literal["low", "medium", "high", "xhigh", "max"]
PreviewChoice = Literal["manual", "auto", "off"]
RuleKind = Literal["allow", "notify", "ask", "deny"]
RULE_KINDS: tuple[RuleKind, ...] = get_args(RuleKind)

TOOL_MOMENTS: tuple[Moment, ...] = ("before", "after")
# Claude Code's name for each moment, which is the one that a hook is told.
HOOK_EVENTS: Mapping[Moment, str] = {
    "before": "PreToolUse",
    "after": "PostToolUse",
    "end": "Stop",
    "start": "SessionStart",
    "prompt": "UserPromptSubmit",
    "compact": "PreCompact",
    "subagent_end": "SubagentStop",
    "notification": "Notification",
    "exit": "SessionEnd",
}

# The first of Claude Code's names is the one that a hook is told.
CLAUDE_NAMES = {
    "read": ("Read",),
    "write": ("Write",),
    "edit": ("Edit",),
    "multi_edit": ("MultiEdit",),
    "bash": ("Bash",),
    "bash_output": ("BashOutput", "TaskOutput"),
    "bash_input": ("Bash",),
    "bash_kill": ("KillShell", "KillBash", "TaskStop"),
    "grep": ("Grep",),
    "glob": ("Glob",),
    "list_dir": ("LS",),
    "todo_write": ("TodoWrite",),
    "web_fetch": ("WebFetch",),
    "task": ("Task", "Agent"),
    "ask_user": ("AskUserQuestion",),
    "skill": ("Skill",),
}
# These run at the API, so a rule can switch them off but no hook sees their calls.
API_TOOLS = {"web_search": ("WebSearch",), "code_execution": ()}
OUR_NAMES = {
    theirs: ours for ours, names in reversed((CLAUDE_NAMES | API_TOOLS).items()) for theirs in names
}
# The model has nothing like these here, so a guard against one has nothing to stop.
CLAUDE_ONLY = frozenset(
    {"Artifact", "Cd", "CronCreate", "CronDelete", "CronList", "EnterPlanMode", "EnterWorktree"}
    | {"ExitPlanMode", "ExitWorktree", "LSP", "ListMcpResourcesTool", "Monitor", "PowerShell"}
    | {"PushNotification", "ReadMcpResourceTool", "RemoteTrigger", "ScheduleWakeup", "SendMessage"}
    | {"SlashCommand", "TaskCreate", "TaskGet", "TaskList", "TaskUpdate", "TeamCreate"}
    | {"TeamDelete", "TodoRead", "ToolSearch", "Workflow"}
)
MCP_PREFIX = "mcp__"


@frozen(kw_only=True)
class UiSettings:
    layout: Layout = "full"
    """The whole screen, the terminal's own scrollback, or lines for a screen reader."""
    theme: str = "auto"
    """`auto`, `dark`, `light`, `ansi`, `mono`, or a file in `themes/`."""
    verbosity: Verbosity = "normal"
    """`compact` makes every call one line, and `verbose` gives more and longer previews."""
    glyphs: Literal["unicode", "ascii"] = "unicode"
    """What marks and lines are drawn with."""
    editing: Literal["emacs", "vi"] = "emacs"
    """The keys of the prompt."""
    timestamps: bool = False
    """Show the time beside each item."""
    animate: bool = True
    """Unfold a row over a few frames."""
    mouse: bool = True
    """`false` leaves selecting and scrolling to the terminal."""
    stack_over: int = field(default=3, metadata={MINIMUM: 1})
    """More calls than this in a row become a stack."""


@frozen(kw_only=True)
class ToolSettings:
    """Sets how one tool's rows look. What is not set is left to the tool's formatter."""

    fold: Literal["line", "preview", "full"] | None = None
    """How much shows at first."""
    preview_lines: int | None = field(default=None, metadata={MINIMUM: 0})
    """The length of the preview."""
    open: Opening | None = None
    """Where Enter opens the row."""
    title: str | None = None
    """The row's title."""
    icon: str | None = None
    """A mark before the title."""
    key_argument: str | None = None
    """The argument to show after the title."""
    hide_arguments: tuple[str, ...] | None = None
    """Arguments to leave out of the row. The raw call still has them."""
    like: str | None = None
    """Another tool, whose formatter draws this one."""


@frozen(kw_only=True)
class PermissionSettings:
    allow: tuple[str, ...] = ()
    """Rules for calls that run unasked."""
    notify: tuple[str, ...] = ()
    """Rules for calls that run with a mark on their row."""
    ask: tuple[str, ...] = ()
    """Rules for calls that wait for your yes."""
    deny: tuple[str, ...] = ()
    """Rules for calls that are blocked."""
    confirm_timeout: int = field(default=0, metadata={MINIMUM: 0})
    """Seconds until an unanswered question is refused. 0 waits."""
    preview: PreviewChoice = "manual"
    """Chooses when a command that asks is previewed: at `p`, at once, or never."""


@frozen(kw_only=True)
class HookSettings:
    when: Moment
    """The [moment](hooks.md) at which it runs."""
    command: str
    """What bash runs."""
    tools: tuple[str, ...] = ("*",)
    """The names or globs of the tools that it is for. By default, all."""
    timeout: int = field(default=60, metadata={MINIMUM: 1})
    """Seconds that it may take."""


@frozen(kw_only=True)
class ClaudeHook(HookSettings):
    """Holds a hook from one of Claude Code's files, with what only those can say."""

    name: str  # for its row; another hook may have the same
    matcher: str = "*"  # at a moment that has no tool: for its source, trigger, type or reason
    condition: str = ""  # a rule in Claude Code's syntax, which the call must match
    is_background: bool = False  # nothing waits for it, and its answer does not count
    blocks_on_failure: bool = False


@frozen(kw_only=True)
class McpSettings:
    """Declares an MCP server, which has either a `command` or a `url`."""

    command: str | None = None
    """A program that speaks over stdio."""
    args: tuple[str, ...] = ()
    """The program's arguments."""
    env: Mapping[str, str] = field(factory=dict)
    """More variables for the program."""
    url: str | None = None
    """A server that speaks streamable HTTP, or the older SSE."""
    headers: Mapping[str, str] = field(factory=dict)
    """Sent with each HTTP request."""
    oauth_client_id: str | None = None
    """A client that you registered yourself, if signing in needs one."""
    oauth_callback_port: int | None = field(default=None, metadata={MINIMUM: 1})
    """The port in that client's redirect URI, `http://localhost:PORT/callback`."""
    oauth_scopes: tuple[str, ...] = ()
    """The scopes to ask for, in place of those that the server suggests."""
    enabled: bool = True
    """`false` leaves it out."""
    timeout: int = field(default=300, metadata={MINIMUM: 1})
    """Seconds that a call may take."""
    wait: int = field(default=10, metadata={MINIMUM: 0})
    """Seconds that the first request to the model waits for it to connect."""


@frozen(kw_only=True)
class AcpSettings:
    """Declares an agent for `--with`, or changes how a built-in one is started."""

    command: str | None = None
    """A program that speaks the Agent Client Protocol over stdio."""
    args: tuple[str, ...] | None = None
    """The program's arguments."""
    env: Mapping[str, str] = field(factory=dict)
    """More variables for the program."""


@frozen(kw_only=True)
class ApiSettings:
    """Says what the API can do.

    What is not set is left to what is known of the server and model.
    """

    web_search: bool | None = None
    """Offer this server tool. It is on where the server is Anthropic's own."""
    code_execution: bool | None = None
    """Offer this server tool."""
    thinking: bool | None = None
    """`true` asks for it from a model that is not known to have it."""
    caching: bool = True
    """`false` sends no cache marks."""
    cache_ttl: Literal["5m", "1h"] = "5m"
    """How long Claude's cache outlasts a pause. Writing for an hour costs 60% more."""
    clear_results: bool = True
    """`false` keeps old results in the [context](context.md) until a summary replaces them."""
    eager_streaming: bool = True
    """With `false`, a call's arguments may arrive all at once."""
    context_window: int | None = field(default=None, metadata={MINIMUM: 1000})
    """In tokens. Compaction goes by it."""
    max_output_tokens: int | None = field(default=None, metadata={MINIMUM: 1})
    """The most that one response may hold."""
    timeout_seconds: int | None = field(default=None, metadata={MINIMUM: 1})
    """How long the server may stay silent. Unset, 600 before it answers and 300 after that."""
    input_price: float | None = field(default=None, metadata={MINIMUM: 0})
    """US dollars for a million tokens. With `output_price`, it replaces the known prices."""
    output_price: float | None = field(default=None, metadata={MINIMUM: 0})
    """US dollars for a million tokens."""
    cache_read_price: float | None = field(default=None, metadata={MINIMUM: 0})
    """US dollars for a million tokens. Unset, it is `input_price`."""


@frozen(kw_only=True)
class ProviderSettings(ApiSettings):
    """Declares a provider, or changes a built-in one."""

    api: ApiName | None = None
    """The API that it speaks. A new provider's is `chat`."""
    base_url: str | None = None
    """Its address, such as `http://localhost:8000/v1`."""
    key_env: str | None = None
    """The variable that holds its key. Without one, a new provider is sent no key."""


@frozen(kw_only=True)
class WorktreeSettings:
    copy: tuple[str, ...] = ()
    """Ignored files or folders to copy into a new worktree, as globs from the repository's top."""
    setup: str = ""
    """A command to run in it first, such as `npm ci`."""


@frozen(kw_only=True)
class Settings:
    model: str | None = None
    """A Claude model's id, or `PROVIDER:MODEL`."""
    effort: Effort | None = None
    """How hard the model thinks, until `/effort` changes it."""
    provider: ProviderName | None = None
    """Whose API to call. It wins over the variables."""
    base_url: str | None = None
    """Another server that speaks the Messages API."""
    mode: str | None = None
    """What runs unasked: `ask`, `edits`, `plan`, `auto` or `bypass`."""
    remind_loose_ends: bool = True
    """Tell a model that ends its turn, once, of unchecked edits, failed jobs and open todos."""
    api: ApiSettings = ApiSettings()
    providers: Mapping[str, ProviderSettings] = field(factory=dict)  # by name
    ui: UiSettings = UiSettings()
    permissions: PermissionSettings = PermissionSettings()
    worktree: WorktreeSettings = WorktreeSettings()
    hooks: Mapping[str, HookSettings] = field(factory=dict)  # by name
    mcp: Mapping[str, McpSettings] = field(factory=dict)
    acp: Mapping[str, AcpSettings] = field(factory=dict)
    tools: Mapping[str, ToolSettings] = field(factory=dict)  # by name or glob
    keys: Mapping[str, Mapping[str, tuple[str, ...]]] = field(factory=dict)  # by scope and name
