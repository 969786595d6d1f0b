"""Matches tool names against the globs and regular expressions in a hook's `tools` setting."""

import re
from fnmatch import fnmatchcase

from agentrepl.core.config.settings import CLAUDE_NAMES

_ALTERNATIVE = re.compile(r"(?:\\.|\([^()]*\)|\[[^\[\]]*\]|\{[^{}]*\}|[^|,])+")
_KIN = {"multi_edit": ("edit",), "bash_input": ("bash",)}
_REGEX_MARK = re.compile(r"[.^$+(){}\\]")  # no tool's name has one, so no glob needs one


def covers(matcher: str, tool: str) -> bool:
    """Tell whether one entry of a hook's `tools` matches a tool, by any of its names."""
    # A guard on edits must not be passed by making two at once, nor one on commands by typing one.
    kin = (tool, *_KIN.get(tool, ()))
    names = [name for each in kin for name in (each, *CLAUDE_NAMES.get(each, ()))]
    patterns = (matcher, *alternatives(matcher))
    return any(matches_name(pattern, name) for pattern in patterns for name in names)


def alternatives(matcher: str) -> list[str]:
    """Split a matcher at each `|` and `,` that is outside brackets."""
    if re.search(r"\([^)]*\(", matcher):  # nested groups only make sense whole
        return [matcher]
    return [each.strip() for each in _ALTERNATIVE.findall(matcher) if each.strip()]


def matches_name(pattern: str, name: str) -> bool:
    """Match a glob in whole, and a regular expression anywhere. A broken one matches nothing."""
    if not is_regex(pattern):
        return fnmatchcase(name, pattern)
    try:
        return re.search(pattern, name) is not None
    except (re.error, OverflowError, RecursionError):
        return False


def is_regex(pattern: str) -> bool:
    return _REGEX_MARK.search(pattern) is not None
