"""Parses permission rules as the user writes them: `tool` or `tool(pattern)`."""

import re
import shlex
from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path

from attrs import evolve, field

from agentrepl.core.frozen import frozen
from agentrepl.core.fs.workspace import folded
from agentrepl.core.regex import lazy_regex

_SHAPE = lazy_regex(r"([\w*?.-]+)(?:\((.*)\))?", re.DOTALL)
_QUOTED = r"""\\.|'[^']*'|"(?:[^"\\]|\\.)*\""""
_TOKEN = lazy_regex(rf"""(?:{_QUOTED}|[^\s'"\\])+""", re.DOTALL)
_HOST = lazy_regex(r"[\w*?.-]+|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*")
_SET = r"\[[!^]?+([^\]/]+)\]"
MAX_CHARACTERS = 10_000
PATH_TOOLS = ("read", "write", "edit", "multi_edit", "grep", "glob", "list_dir", "skill")
NAME_TOOLS = ("task", "skill")  # whose pattern is a subagent's or a skill's name
_MAX_STARS = 6  # in a path: each multiplies the time that a match can take
NETWORK = "network"  # no tool: it stands for the connections of sandboxed commands
_EXAMPLES = {
    "bash": "bash(git add *)",
    "web_fetch": "web_fetch(*.python.org)",
    NETWORK: "network(pypi.org)",
    "task": "task(explore)",
}


class RulesNotSaved(Exception):
    """A settings file could not be changed. The message names the file and the cause."""


class BadRule(ValueError):
    """Reports a rule that cannot be parsed. The message gives the cause and an example."""

    def __init__(self, message: str, cause: str) -> None:
        super().__init__(message)
        self.cause = cause


@frozen
class RuleWord:
    """Holds one word of a rule for a command."""

    text: str
    is_glob: bool  # it has an unquoted *, ? or [


@frozen
class Rule:
    """Holds one parsed rule. `text` is as it was written."""

    text: str
    tool: str  # a glob
    pattern: str | None = None
    words: tuple[RuleWord, ...] = ()  # of a command, without its final *
    is_open: bool = False  # any further words may follow
    is_textual: bool = False  # the pattern is a command's text or a name, and * is any text
    is_shallow: bool = False  # it does not look behind `env`, `bash -c`, `git -C` and the like
    spares_runners: bool = False  # it does not allow the likes of `watch` and `find -delete`
    root: Path | None = None  # where a path pattern starts, if not at the workspace

    def is_for(self, *tools: str) -> bool:
        """Tell whether the rule names any of these tools."""
        return any(tool and fnmatchcase(tool, self.tool) for tool in tools)


def _tuple(rules: Iterable[Rule]) -> tuple[Rule, ...]:
    return tuple(rules)


@frozen
class Rules:
    """Holds the permission rules in force, by kind."""

    allow: tuple[Rule, ...] = field(default=(), converter=_tuple)
    notify: tuple[Rule, ...] = field(default=(), converter=_tuple)
    ask: tuple[Rule, ...] = field(default=(), converter=_tuple)
    deny: tuple[Rule, ...] = field(default=(), converter=_tuple)


def parse_rule(text: str, root: Path | None = None) -> Rule:
    """Parse one rule, whose paths start at `root` if that is given. Raises `BadRule`."""
    text = text.strip()
    if len(text) > MAX_CHARACTERS:
        raise _bad(f"{text[:60]}…", "bash", f"it is over {MAX_CHARACTERS:,} characters")
    shape = _SHAPE.fullmatch(text)
    if not shape:
        raise _bad(text, "bash", "a rule is a tool's name, alone or with a pattern in brackets")
    tool, pattern = shape[1], shape[2]
    if tool != tool.lower() and tool.lower() in ("read", "edit", "write", *_EXAMPLES):
        raise _bad(text, tool.lower(), "this tool's name is in lower case")
    if pattern is None:
        return Rule(text, tool)
    if not (pattern := pattern.strip()):
        raise _bad(text, tool, "the brackets are empty")
    # A glob of tools may cover commands and paths alike, and then its pattern must do for both.
    is_command = fnmatchcase("bash", tool)
    rule = _command_rule(text, tool, pattern) if is_command else Rule(text, tool, pattern)
    check = _host_problem if tool in ("web_fetch", NETWORK) else _path_problem
    if tool != "bash" and (problem := check(pattern)):
        raise _bad(text, tool, problem)
    return evolve(rule, root=root) if root else rule


def _command_rule(text: str, tool: str, pattern: str) -> Rule:
    if _TOKEN.sub("", pattern).strip():
        raise _bad(text, "bash", "a quote is not closed")
    tokens = _TOKEN.findall(pattern)
    bare = [re.sub(_QUOTED, "", token, flags=re.DOTALL) for token in tokens]
    if re.search(r"[;&|<>`()$]", "".join(bare)):
        raise _bad(text, "bash", "a rule matches one command, without operators or variables")
    if tokens[-1].endswith(":*"):
        raise _bad(text, "bash", "a space goes before the final *, not a colon")
    words = [
        RuleWord(shlex.split(token)[0], bool(re.search(r"[*?\[]", unquoted)))
        for token, unquoted in zip(tokens, bare, strict=True)
    ]
    is_open = tokens[-1] == "*"
    return Rule(text, tool, pattern, tuple(words[:-1] if is_open else words), is_open)


def _host_problem(pattern: str) -> str:
    return "" if _HOST.fullmatch(pattern) else "the pattern is a host, with no scheme, port or path"


def _path_problem(pattern: str) -> str:
    if pattern[0] in "!#":
        return f"a pattern cannot start with {pattern[0]}, unless a backslash comes first"
    if ".." in pattern.split("/"):
        return "a pattern cannot hold .. (start it with ~/ for home or // for the root)"
    bare = re.sub(rf"\\[^/]|{_SET}", "", pattern)  # a slash cannot be escaped
    if re.search(r"[\n\0]", pattern) or re.search(r"[\\\[]", bare):
        return "the pattern has a line break, an open [ or a stray backslash"
    if not all(map(_is_plain_set, re.findall(rf"\\.|{_SET}", pattern))):
        return "a set in [ ] lists characters and ranges in order, as [a-z0-9_] does"
    if len(re.findall(r"\*\*?", bare)) > _MAX_STARS:
        return f"a pattern may have {_MAX_STARS} of * and ** at most"
    return ""


def _is_plain_set(members: str) -> bool:
    """Tell whether a set is safe. Others, such as [[:alpha:]], would silently match wrongly."""
    ranges = [pair for text in (members, folded(members)) for pair in re.findall("(.)-(.)", text)]
    is_in_order = all(first <= last for first, last in ranges)
    return is_in_order and not re.search(r"[\[\\]|--|&&|~~|\|\|", members)


def _bad(text: str, tool: str, cause: str) -> BadRule:
    example = _EXAMPLES.get(tool, f"{tool}(src/**)")
    return BadRule(f"{text!r} is not a rule: {cause}. For example: {example}", cause)
