"""This module lists what is taken from one of Claude Code's settings files, and what cannot be.

The trust question, `agentrepl trust` and `agentrepl doctor` show it.
"""

from collections.abc import Iterator
from pathlib import Path

from agentrepl.core.config.claude_settings import ClaudeSettings
from agentrepl.core.config.settings import HOOK_EVENTS, TOOL_MOMENTS, ClaudeHook
from agentrepl.core.frozen import frozen
from agentrepl.core.humanize import plural
from agentrepl.core.masking import mask
from agentrepl.policy.claude_rules import condition_problem
from agentrepl.policy.permissions import RuleEntry, claude_entries

_NAME_CHARS = 100


@frozen
class ClaudeSummary:
    """Holds a line for each thing that a file grants, and the rest by the cause of its omission."""

    hooks: list[str]
    variables: list[str]
    folders: list[str]
    allow: list[str]
    disables_hooks: bool
    skipped: dict[str, list[str]]

    @property
    def counts(self) -> str:
        """Count what is taken, as in "2 hooks, 30 allow rules"."""
        parts = {
            "hook": self.hooks,
            "variable": self.variables,
            "folder": self.folders,
            "allow rule": self.allow,
        }
        counted = [plural(len(lines), noun) for noun, lines in parts.items() if lines]
        return ", ".join(counted + ["disableAllHooks"] * self.disables_hooks) or "nothing to trust"

    @property
    def omissions(self) -> list[str]:
        return [f"{', '.join(names)}: {cause}" for cause, names in self.skipped.items()]

    @property
    def text(self) -> str:
        """List everything, with what runs by itself first. Nothing that is taken is cut short."""
        sections = {
            "Hooks, which run unasked and outside the sandbox": self.hooks,
            "Switched off": ["every hook in Claude Code's settings"] * self.disables_hooks,
            "Variables for commands and hooks": self.variables,
            "Folders that count as the workspace": self.folders,
            "Allowed without asking": self.allow,
            "Not taken": self.omissions,
        }
        return "".join(
            f"{heading}:\n" + "".join(f"  {_indented(line)}\n" for line in lines)
            for heading, lines in sections.items()
            if lines
        )


def summarize(file: ClaudeSettings, workspace: Path) -> ClaudeSummary:
    grants, allow, hooks = file.grants, [], []
    skipped = [(each.what, each.cause) for each in grants.skipped]
    for each in claude_entries(file, workspace, with_allow=True):
        if not isinstance(each, RuleEntry):
            kind = "" if each.entry.kind == "allow" else f"{each.entry.kind} "
            skipped.append((kind + each.entry.text, each.cause))
        elif each.kind == "allow":
            allow.append(each.text)
    for hook in grants.hooks:
        if cause := condition_problem(hook.condition):
            skipped.append((f"the hook {hook.name}, for its if", cause))
        else:
            hooks.append(f"{' '.join(_occasion(hook))}: {hook.command}")
    by_cause: dict[str, list[str]] = {}
    for what, cause in skipped:
        name = what if len(what) <= _NAME_CHARS else f"{what[:_NAME_CHARS]}…"
        by_cause.setdefault(cause, []).append(mask(name))
    variables = [mask(f"{name}={value}") for name, value in grants.variables.items()]
    folders = [str(folder) for folder in grants.folders]
    return ClaudeSummary(hooks, variables, folders, allow, grants.disables_hooks, by_cause)


def _occasion(hook: ClaudeHook) -> Iterator[str]:
    yield HOOK_EVENTS[hook.when]
    if (matcher := hook.tools[0] if hook.when in TOOL_MOMENTS else hook.matcher) != "*":
        yield matcher
    if hook.condition:
        yield f"if {hook.condition}"


def _indented(text: str) -> str:
    """Keep the later lines of a command or a value from passing for a heading or an entry."""
    return "\n      ".join(text.splitlines())
