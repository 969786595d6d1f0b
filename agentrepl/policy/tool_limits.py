"""Holds a subagent's tool to the patterns that its file gives it, as in `Bash(git diff *)`.

A limit allows nothing: a call that is within it is judged by the policy like any other.
"""

from collections.abc import Sequence
from pathlib import Path

from agentrepl.core.effects import Effects
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.rules import PATH_TOOLS, BadRule, Rule, parse_rule
from agentrepl.policy.claude_rules import parse_either
from agentrepl.policy.matching import allows_act, host_of, matches_host, matches_name, path_rule
from agentrepl.policy.shell.acts import acts_of


def parse_limit(tool: str, pattern: str, root: Path) -> Rule | None:
    """Return the rule for a pattern of one of our tools, or None if it cannot be enforced."""
    try:
        if tool == "bash":
            return parse_either(f"Bash({pattern})", "allow")[0]
        if tool == "web_fetch":
            return parse_either(f"WebFetch({pattern})", "allow")[0]
        if tool == "skill":
            return parse_rule(f"skill({pattern.removesuffix(' *').removesuffix(':*')})")
        if tool in PATH_TOOLS:
            return parse_rule(f"{tool}({pattern})", root)
    except BadRule:
        pass
    return None


def is_within(limits: Sequence[Rule], effects: Effects, workspace: Workspace, cwd: Path) -> bool:
    """Tell whether all that a call does matches the limits of its tool. It looks at the disk."""
    if effects.runs is not None:
        acts = acts_of(effects, workspace, cwd)
        return bool(acts) and all(any(allows_act(limit, act) for limit in limits) for act in acts)
    if effects.fetches:
        return all(_has_host(url, limits) for url in effects.fetches)
    if effects.chooses:
        return any(matches_name(limit, effects.chooses) for limit in limits)
    rules = [path_rule(limit, workspace.root, is_strict=False) for limit in limits]
    paths = (*effects.reads, *effects.writes)
    return all(any(rule.matches(str(path)) for rule in rules) for path in paths)


def _has_host(url: str, limits: Sequence[Rule]) -> bool:
    return bool(host := host_of(url)) and any(matches_host(limit, host) for limit in limits)
