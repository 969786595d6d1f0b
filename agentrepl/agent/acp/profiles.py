"""Describes each agent: how to start it, how to make it wait before a write, and its quirks."""

import json
import os
import shutil
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from attrs import evolve, field

from agentrepl.core.config.loading import Configuration
from agentrepl.core.config.schema import SettingError, suggest_choice
from agentrepl.core.frozen import frozen
from agentrepl.core.json_data import Json
from agentrepl.core.runtime.errors import UsageError
from agentrepl.policy.permissions import Origin, RuleEntry

# Codex's trust is for this very text. A hook that fails in any other way lets its call run.
HOOK_COMMAND = '/bin/sh "$AGENTREPL_HOOK" || exit 2'
_HOOK_SECONDS = 7 * 24 * 3600  # an agent runs a call whose hook has timed out


@frozen(kw_only=True)
class Profile:
    name: str
    command: str
    args: tuple[str, ...] = ()
    env: Mapping[str, str] = field(factory=dict)
    # Each of these variables holds a JSON object, to which the keys here are added.
    json_env: Mapping[str, Json] = field(factory=dict)
    session_meta: Json = field(factory=dict)
    package: str = ""  # on npm
    sign_in: str = ""  # the command for that
    has_hook: bool = False
    asking_mode: str = ""  # its own mode in which it asks about every write
    plan_mode: str = "plan"  # its own mode for our plan mode, where our policy may not be asked
    chatter: tuple[str, ...] = ()  # its own remarks, which come as text, begin so
    hook_needs_trust: bool = False
    reads_claude_settings: bool = False  # so it applies their rules itself
    has_opencode_rules: bool = False  # which must be read before it can be made to ask
    held_tools: tuple[str, ...] = ()  # globs of our tools whose every call waits, so rules hold
    background_tools: tuple[str, ...] = ()  # its others that run a `command`, and leave it running
    asks_once_started: bool = False  # it reports a call as running, and asks after that
    unknown_tool_title: str | None = None  # of a call that it could not make, and yet completes
    title_is_command: bool = False  # it sends no arguments
    # A command outlives its call and an interrupt, and one that its sandbox stops is not reported.
    leaves_commands: bool = False

    @property
    def install_advice(self) -> str:
        if self.package:
            return f"Install it with: npm install -g {self.package}"
        return f"Install it, or mend the command of [acp.{self.name}] in the settings."

    def unheld_rules(self, entries: Iterable[RuleEntry]) -> list[str]:
        """Return the deny and ask rules about calls that this agent can make without waiting."""
        return [
            each.text
            for each in entries
            if each.kind in ("deny", "ask")
            and not (each.origin is Origin.CLAUDE_CODE and self.reads_claude_settings)
            and not all(self._holds(rule.tool) for rule in each.rules)
        ]

    def _holds(self, tool: str) -> bool:
        return any(fnmatchcase(tool, held) for held in self.held_tools)

    def environment(self, inherited: Mapping[str, str]) -> dict[str, str]:
        """Return the agent's variables. Raises `ValueError`, with its name, for a bad one."""
        variables = {**inherited, **self.env}
        for name, ours in self.json_env.items():
            try:
                variables[name] = json.dumps(_merged(json.loads(variables.get(name) or "{}"), ours))
            except (ValueError, TypeError, AttributeError):
                raise ValueError(name) from None
        return variables


def _merged(theirs: Json, ours: Json) -> Json:
    merged = dict(theirs)
    for key, value in ours.items():
        if isinstance(value, dict):
            merged[key] = _merged(theirs.get(key, {}), value)
        elif isinstance(value, list):
            merged[key] = [*value, *theirs.get(key, [])]
        else:
            merged[key] = value
    return merged


def _hooks(tools: str) -> Json:
    hook = {"type": "command", "command": HOOK_COMMAND, "timeout": _HOOK_SECONDS}
    return {"PreToolUse": [{"matcher": f"^({tools})$", "hooks": [hook]}]}


# The questions beat the user's allow rules, and still hold a call if hooks are switched off.
_CLAUDE_ASKS = "Bash Edit Write NotebookEdit Monitor PowerShell Read Grep WebFetch"
_CLAUDE_SETTINGS = {
    "permissions": {"ask": _CLAUDE_ASKS.split()},
    "hooks": _hooks("Bash|Monitor|Edit|Write|NotebookEdit"),
}
_WRITERS = "bash", "edit", "multi_edit", "write"

BUILT_IN = {
    profile.name: profile
    for profile in (
        Profile(
            name="claude",
            command="claude-agent-acp",
            package="@agentclientprotocol/claude-agent-acp",
            sign_in="claude",
            session_meta={"claudeCode": {"options": {"settings": _CLAUDE_SETTINGS}}},
            has_hook=True,
            held_tools=(*_WRITERS, "web_fetch"),
            background_tools=("Monitor",),
            reads_claude_settings=True,
            asking_mode="default",
            plan_mode="",
        ),
        Profile(
            name="codex",
            command="codex-acp",
            package="@agentclientprotocol/codex-acp",
            sign_in="codex login",
            json_env={"CODEX_CONFIG": {"hooks": _hooks("Bash|apply_patch|mcp__.*")}},
            has_hook=True,
            hook_needs_trust=True,
            held_tools=(*_WRITERS, "mcp__*"),
            plan_mode="read-only",
            chatter=("PreToolUse hook blocked the tool call:",),
            leaves_commands=True,
        ),
        # It reports no text for a read, and no exit code for a command that printed something.
        Profile(
            name="gemini",
            command="gemini",
            args=("--acp",),
            package="@google/gemini-cli",
            sign_in="gemini",
            asking_mode="default",
            title_is_command=True,
            chatter=("[MODE_UPDATE]",),
        ),
        # Of a turn's tokens, it reports only the last request's.
        Profile(
            name="opencode",
            command="opencode",
            args=("acp",),
            package="opencode-ai",
            sign_in="opencode auth login",
            has_opencode_rules=True,
            held_tools=(*_WRITERS, "web_fetch", "task"),
            plan_mode="",
            asks_once_started=True,
            unknown_tool_title="Invalid Tool",
        ),
    )
}


def find_profile(name: str, configuration: Configuration) -> Profile:
    """Return a built-in agent or a declared one, with its settings. Raises `UsageError`."""
    declared = configuration.settings.acp
    if name in declared:
        settings, base = declared[name], BUILT_IN.get(name, Profile(name=name, command=""))
        if not (command := settings.command or base.command):
            raise SettingError(("acp", name), "needs a command, the program that starts the agent.")
        args = base.args if settings.args is None else settings.args
        return evolve(base, command=os.path.expanduser(command), args=args, env=settings.env)
    if name in BUILT_IN:
        return BUILT_IN[name]
    for document in configuration.untrusted:
        if name in document.values.get("acp", {}):
            raise UsageError(
                f"The agent {name} is declared in {document.path}, which is not trusted. "
                "To trust the file: agentrepl trust"
            )
    choices = suggest_choice(name, [*BUILT_IN, *declared])
    raise UsageError(f"No agent is named {name}. {choices} [acp.NAME] in the settings adds one.")


def check_installed(profile: Profile) -> None:
    """Raise `UsageError`, with the way to install it, if the agent's program is missing."""
    if not shutil.which(profile.command, path=profile.env.get("PATH")):
        raise UsageError(f"{profile.command} was not found. {profile.install_advice}")
