"""Every setting, with its default. A table is a class, checked by its annotations."""

from collections.abc import Mapping
from typing import Literal, get_args

from attrs import field

from agentrepl.config.structure import LEAST
from agentrepl.records import frozen

Layout = Literal["full", "inline", "plain"]
Moment = Literal["before", "after", "end"]
Opening = Literal["inline", "pane", "side"]
Verbosity = Literal["compact", "normal", "verbose"]
Provider = Literal["anthropic", "bedrock", "vertex"]
Effort = Literal["low", "medium", "high", "xhigh", "max"]
RuleKind = Literal["allow", "notify", "ask", "deny"]
RULE_KINDS: tuple[RuleKind, ...] = get_args(RuleKind)


@frozen(kw_only=True)
class UiSettings:
    layout: Layout = "full"
    theme: str = "auto"
    verbosity: Verbosity = "normal"
    glyphs: Literal["unicode", "ascii"] = "unicode"
    editing: Literal["emacs", "vi"] = "emacs"
    timestamps: bool = False
    animate: bool = True
    mouse: bool = True
    stack_over: int = field(default=3, metadata={LEAST: 1})


@frozen(kw_only=True)
class ToolSettings:
    """None leaves it to the tool's formatter."""

    fold: Literal["line", "preview", "full"] | None = None
    preview_lines: int | None = field(default=None, metadata={LEAST: 0})
    open: Opening | None = None
    title: str | None = None
    icon: str | None = None
    key_argument: str | None = None
    hide_arguments: tuple[str, ...] | None = None
    like: str | None = None


@frozen(kw_only=True)
class PermissionSettings:
    allow: tuple[str, ...] = ()
    notify: tuple[str, ...] = ()
    ask: tuple[str, ...] = ()
    deny: tuple[str, ...] = ()
    confirm_timeout: int = field(default=0, metadata={LEAST: 0})  # in seconds; 0 waits


@frozen(kw_only=True)
class HookSettings:
    when: Moment
    command: str
    tools: tuple[str, ...] = ("*",)
    timeout: int = field(default=60, metadata={LEAST: 1})  # in seconds


@frozen(kw_only=True)
class McpSettings:
    """An MCP server, which has either a `command` or a `url`."""

    command: str | None = None
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(factory=dict)
    url: str | None = None
    headers: Mapping[str, str] = field(factory=dict)
    enabled: bool = True
    timeout: int = field(default=300, metadata={LEAST: 1})  # seconds, for a call
    wait: int = field(default=10, metadata={LEAST: 0})  # seconds, before the first request


@frozen(kw_only=True)
class ServerSettings:
    """What the server can do. None leaves it to what is known of the server and the model."""

    web_search: bool | None = None
    code_execution: bool | None = None
    thinking: bool | None = None
    caching: bool = True
    eager_streaming: bool = True
    context_window: int | None = field(default=None, metadata={LEAST: 1000})
    max_output: int | None = field(default=None, metadata={LEAST: 1})


@frozen(kw_only=True)
class Settings:
    model: str | None = None
    effort: Effort | None = None
    provider: Provider | None = None
    base_url: str | None = None
    server: ServerSettings = ServerSettings()
    mode: str | None = None
    ui: UiSettings = UiSettings()
    permissions: PermissionSettings = PermissionSettings()
    hooks: Mapping[str, HookSettings] = field(factory=dict)  # by name
    mcp: Mapping[str, McpSettings] = field(factory=dict)
    tools: Mapping[str, ToolSettings] = field(factory=dict)  # by name or glob
    keys: Mapping[str, Mapping[str, tuple[str, ...]]] = field(factory=dict)  # by scope and name
