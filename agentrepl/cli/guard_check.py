"""This module finds the rules, hooks and keys that are meant to forbid something and cannot hold.

It runs at every start, so it imports no tool and starts no server. What depends on a server's list
of tools is checked by the agent, once the server has connected.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from agentrepl.core.config import hook_matchers
from agentrepl.core.config.claude_settings import active_hooks
from agentrepl.core.config.discovery import PROJECT_FILE, shown_path
from agentrepl.core.config.loading import Configuration, user_file
from agentrepl.core.config.schema import nearest, quoted
from agentrepl.core.config.settings import (
    API_TOOLS,
    CLAUDE_NAMES,
    CLAUDE_ONLY,
    MCP_PREFIX,
    OUR_NAMES,
    TOOL_MOMENTS,
)
from agentrepl.core.frozen import frozen
from agentrepl.core.humanize import some_of
from agentrepl.core.rules import NAME_TOOLS, NETWORK, PATH_TOOLS, Rule
from agentrepl.policy.claude_rules import condition_problem
from agentrepl.policy.permissions import Origin, Permissions, RuleProblem
from agentrepl.tools.mcp.declarations import declared, prefixes, server_names

_MAX_NAMED = 11
_RULE_CHARS = 80
_PATTERN_TOOLS = (*PATH_TOOLS, *NAME_TOOLS, *API_TOOLS, "bash", "web_fetch", NETWORK)


@frozen
class _Tools:
    """Holds what is known of the tools before any server has connected."""

    local: tuple[str, ...]
    server_prefixes: tuple[str, ...]

    def server_problem(self, name: str, *, must_exist: bool) -> str:
        """Check the server in a name, glob or expression that starts with `mcp__`.

        A file for all of the user's projects may well name a server that this one lacks, so
        without `must_exist` only a near miss counts.
        """
        named = re.match(rf"{MCP_PREFIX}([\w-]+?)(__|\$?$)", name)
        if not named:
            return ""
        prefix = f"{MCP_PREFIX}{named[1]}__"
        if named[2] != "__":
            return f"that names no tool; for all of a server's, write {prefix}*"
        if prefix in self.server_prefixes:
            return ""
        servers = {each[len(MCP_PREFIX) : -2].lower(): each for each in self.server_prefixes}
        if close := nearest(named[1], servers, 0.8):
            return f"no server is named {named[1]}; try {servers[close]}"
        return f"no server is named {named[1]}" * must_exist

    def unknown(self, name: str) -> str:
        """Say that no tool has this name, and suggest the nearest."""
        known = {each.lower(): ours for each, ours in OUR_NAMES.items()}
        known |= {each: each for each in self.local}
        close = nearest(name, known)
        return "no tool has that name" + (f"; try {known[close]}" if close else "")


def unheld_guards(
    configuration: Configuration,
    permissions: Permissions,
    workspace: Path,
    functions: Collection[str] = (),
) -> list[str]:
    """Return a notice for each guard that cannot hold. `functions` are a Python caller's tools."""
    servers = prefixes(server_names(configuration))
    tools = _Tools((*CLAUDE_NAMES, *functions), tuple(servers.values()))
    problems = [
        RuleProblem(entry, cause)
        for entry in permissions.entries()
        if entry.kind in ("ask", "deny")
        for rule in entry.rules[:1]
        if (cause := _rule_problem(rule, entry.origin, tools, workspace))
    ]
    return [
        *_rule_notices([*problems, *permissions.untranslated], workspace),
        *_hook_notices(configuration, tools, workspace),
        *_claude_hook_notices(configuration, tools),
        *(
            f"Ignored for the server {server.name} in "
            f"{shown_path(Path(server.origin), workspace)}: {_some(server.ignored_keys)}. "
            f"To stop a tool, deny {servers[server.name]}TOOL."
            for server in declared(configuration)
            if server.ignored_keys
        ),
    ]


def _rule_problem(rule: Rule, origin: Origin, tools: _Tools, workspace: Path) -> str:
    is_mcp = rule.tool.startswith(MCP_PREFIX)
    if is_mcp and (cause := tools.server_problem(rule.tool, must_exist=origin is Origin.PROJECT)):
        return cause
    may_be_mcp = is_mcp or fnmatchcase(MCP_PREFIX, rule.tool.partition("*")[0] + "*")
    if not (
        rule.is_for(*tools.local, *API_TOOLS, NETWORK)
        or is_mcp
        or (may_be_mcp and "*" in rule.tool)
    ):
        return tools.unknown(rule.tool)
    if rule.pattern is None:
        return ""
    if not rule.is_for(*_PATTERN_TOOLS):
        return "this tool can only be stopped as a whole, by its name alone"
    is_path = rule.tool in PATH_TOOLS
    return _path_problem(rule.pattern, rule.root or workspace) if is_path else ""


def _path_problem(pattern: str, root: Path) -> str:
    if re.match(r"\$(\{|HOME\b|PWD\b|[A-Z_]+/)|~\w+/", pattern):
        return "a pattern expands only ~/, and no variable"
    stem = re.match(r"(/[^/*?\[\\]+(?=/|$))+", pattern)
    if stem and os.path.exists(stem[0]) and not os.path.lexists(root / stem[0].split("/")[1]):
        return f"one / starts at {root}; for an absolute path, write //"
    return ""


def _rule_notices(problems: Iterable[RuleProblem], workspace: Path) -> Iterator[str]:
    """Word one notice for the rules of a file that share a cause."""
    usual = {Origin.PROJECT: workspace / PROJECT_FILE, Origin.USER: user_file()}
    groups: dict[tuple[str, str], list[str]] = {}
    for problem in problems:
        file = problem.entry.file or usual.get(problem.entry.origin)
        place = f" in {shown_path(file, workspace)}" if file else ""
        groups.setdefault((place, problem.cause), []).append(problem.entry.text)
    for (place, cause), texts in groups.items():
        subject = "rules {}{} do" if len(texts) > 1 else "rule {}{} does"
        yield f"The {subject.format(_some(texts), place)} not hold: {cause}."


def _hook_notices(configuration: Configuration, tools: _Tools, workspace: Path) -> Iterator[str]:
    for name, hook in configuration.settings.hooks.items():
        *earlier, last = (each for each in configuration.documents if each.has(("hooks", name)))
        place = shown_path(last.path, workspace)
        for document in earlier:
            written = document.values["hooks"][name]
            is_changed = written != {**written, **last.values["hooks"][name]}
            is_narrowed = "tools" not in written and hook.tools != ("*",)
            if written["when"] == "before" and (is_changed or is_narrowed):
                yield (
                    f"The hook {name} in {shown_path(document.path, workspace)} is overridden by "
                    f"the one in {place}. To run both, rename one."
                )
        if hook.when not in TOOL_MOMENTS:
            continue
        patterns = [each for matcher in hook.tools for each in hook_matchers.alternatives(matcher)]
        if not patterns:
            yield f"The hook {name} in {place} never runs: its list of tools is empty."
        is_live = any(hook_matchers.covers(each, tool) for each in patterns for tool in tools.local)
        for pattern in patterns:
            # Claude Code's lists name its own tools too, and here `edit` does NotebookEdit's work.
            if is_live and pattern.strip("^$") in (*CLAUDE_ONLY, "NotebookEdit", "NotebookRead"):
                continue
            if cause := _matcher_problem(pattern, tools, must_exist=last is not configuration.user):
                yield f"The hook {name} in {place} never runs for {quoted(pattern)}: {cause}."


def _claude_hook_notices(configuration: Configuration, tools: _Tools) -> Iterator[str]:
    """Name the guards among Claude Code's hooks that would run there, and cannot here."""
    for hook, _ in active_hooks(configuration.claude_settings):
        if hook.when != "before":
            continue
        if cause := condition_problem(hook.condition):
            yield f"The hook {hook.name} never runs, because of its if: {cause}."
        for name in (
            each for each in hook_matchers.alternatives(hook.tools[0]) if each in OUR_NAMES
        ):
            if cause := _matcher_problem(name, tools, must_exist=False):
                yield f"The hook {hook.name} never runs for {quoted(name)}: {cause}."


def _matcher_problem(pattern: str, tools: _Tools, *, must_exist: bool) -> str:
    if any(hook_matchers.covers(pattern, tool) for tool in tools.local):
        return ""
    if any(hook_matchers.matches_name(pattern, n) for t in API_TOOLS for n in (t, *API_TOOLS[t])):
        return "that tool runs at the API, out of a hook's reach; a deny rule switches it off"
    if is_regex := hook_matchers.is_regex(pattern):
        try:
            re.compile(pattern)
        except (re.error, OverflowError, RecursionError) as error:
            return f"it is not a regular expression ({error})"
    if re.match(r"\w+\(", pattern) and not pattern.startswith(MCP_PREFIX):
        return "a hook is chosen by the tool's name alone; test the arguments in its command"
    if "mcp_" in pattern and (is_regex or pattern.startswith((MCP_PREFIX, "*", "mcp_*"))):
        return tools.server_problem(pattern.removeprefix("^"), must_exist=must_exist)
    is_open = pattern.startswith(("*", "mcp*")) or (is_regex and not re.match(r"\^\w", pattern))
    return "" if is_open and tools.server_prefixes else tools.unknown(pattern.strip("^$"))


def _some(texts: Sequence[str]) -> str:
    named = (text if len(text) <= _RULE_CHARS else f"{text[:_RULE_CHARS]}…" for text in texts)
    return some_of([*map(quoted, named)], _MAX_NAMED)
