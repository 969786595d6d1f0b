"""Translates a rule of Claude Code's into ours.

A rule that asks or denies may come to stop more than it did, and never less. One that allows may
come to allow less, and never more.
"""

import re
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from attrs import evolve

from agentrepl.core.config.schema import nearest
from agentrepl.core.config.settings import CLAUDE_ONLY, MCP_PREFIX, OUR_NAMES, RuleKind
from agentrepl.core.frozen import frozen
from agentrepl.core.rules import MAX_CHARACTERS, NAME_TOOLS, PATH_TOOLS, BadRule, Rule, parse_rule

_NOTEBOOK_TOOLS = {"NotebookEdit": "edit", "NotebookRead": "read"}
_BASH_ARGUMENTS = ("command", "description", "timeout", "run_in_background")
_PATH_ARGUMENTS = ("file_path", "notebook_path", "path", "pattern", "glob", "offset", "limit")
_NAME_ARGUMENTS = ("model", "isolation", "subagent_type", "run_in_background", "skill", "args")
_BY_ARGUMENT = "a rule cannot match an argument by its name"
_NO_PATTERN = "a rule for an MCP tool takes no pattern"


class Untranslatable(Exception):
    """Says, as a clause, why a rule cannot hold here."""


@frozen
class RuleRoots:
    """Holds the folders that a rule's paths start at. None is the workspace, wherever that is."""

    project: Path | None = None  # for `a/b`
    slash: Path | None = None  # for `/a/b`
    workspace: Path | None = None  # a rule that stops holds from here too


def translate(text: str, kind: RuleKind, roots: RuleRoots) -> tuple[Rule, ...]:
    """Return rules that keep `text` as their name. Raises `Untranslatable`.

    There are none for a tool that we lack, nor to allow one that never asks here.
    """
    shape = re.fullmatch(r"([\w*.-]+)\s*(?:\((.*)\))?", text.strip(), re.DOTALL)
    if not shape or len(text) > MAX_CHARACTERS:
        raise Untranslatable("a rule is Tool or Tool(pattern), of 10,000 characters at most")
    if not text.strip().replace("\t", " ").isprintable():
        raise Untranslatable("it holds a line break or an invisible character")
    name, pattern = shape[1], (shape[2] or "").strip()
    is_stop = kind in ("ask", "deny")
    if shape[2] is not None and not (pattern or is_stop):
        raise Untranslatable("the brackets are empty")
    try:
        rules = (_stop_rules if is_stop else _allow_rules)(name, pattern, roots)
    except BadRule as error:
        raise Untranslatable(error.cause) from None
    return tuple(evolve(rule, text=text.strip()) for rule in rules)


def parse_either(text: str, kind: RuleKind, root: Path | None = None) -> tuple[Rule, ...]:
    """Parse a rule in our syntax or in Claude Code's, by its tool's name. Raises `BadRule`."""
    name = re.split(r"[\s(]", text.strip(), maxsplit=1)[0]
    is_server = re.fullmatch(rf"{MCP_PREFIX}((?!__)[\w-])+", name)
    if not (name in OUR_NAMES or name in _NOTEBOOK_TOOLS or name in CLAUDE_ONLY or is_server):
        return (parse_rule(text, root),)
    try:
        return translate(text, kind, RuleRoots(root, root, root))
    except Untranslatable as error:
        raise BadRule(f"{text[:200]!r} is not a rule: {error}.", str(error)) from None


def condition_problem(condition: str) -> str:
    """Say why the rule in a hook's `if` cannot be matched, or return ""."""
    try:
        translate(condition or "*", "deny", RuleRoots())
    except Untranslatable as error:
        return str(error)
    return ""


def _allow_rules(name: str, pattern: str, roots: RuleRoots) -> list[Rule]:
    if name in CLAUDE_ONLY or name in _NOTEBOOK_TOOLS:
        return []
    if "*" in name.removeprefix(MCP_PREFIX).partition("__")[0]:
        raise Untranslatable("a rule that allows must name its tool, or its MCP server")
    if name.startswith(MCP_PREFIX):
        if pattern:  # Claude Code skips such a rule, even with a * alone
            raise Untranslatable(_NO_PATTERN)
        return _server_rules(name, pattern)
    if (tool := OUR_NAMES.get(name)) is None:
        raise _unknown(name)
    if tool not in (*PATH_TOOLS, "bash", "web_fetch") or tool == "skill":
        return []
    if not pattern or (tool, pattern) in (("bash", "*"), ("web_fetch", "*")):
        return [parse_rule(tool)]
    if tool == "bash":
        return [evolve(_allowed_command(pattern), is_shallow=True, spares_runners="*" in pattern)]
    if tool == "web_fetch":
        if not (host := re.fullmatch(r"domain *: *(\*|(\*\.)?[^*?]+)", pattern)):
            raise Untranslatable("the pattern is domain: and a host, which may start with *.")
        return [parse_rule(f"web_fetch({host[1]})")]
    if tool not in ("read", "edit") and pattern != "*":  # there, that is the whole tool
        raise Untranslatable("Claude Code matches paths only in Read(…) and Edit(…)")
    _check_path(pattern)
    root = roots.slash if pattern.startswith("/") else roots.project
    return [parse_rule(f"{tool}({pattern})", root)]


def _allowed_command(pattern: str) -> Rule:
    """Match the command's words, or its text if a * stands anywhere but alone at the end."""
    pattern = _unescaped(pattern)
    if pattern.endswith(":*"):
        if not (prefix := pattern[:-2].rstrip()):
            raise Untranslatable("a command goes before :*")
        return parse_rule(f"bash({prefix} *)")  # any * in the prefix stands for itself
    rule = parse_rule(f"bash({pattern})")
    has_star = any(word.is_glob and "*" in word.text for word in rule.words)
    return evolve(rule, words=(), is_textual=True) if has_star else rule


def _unescaped(pattern: str) -> str:
    """Undo the escapes that Claude Code gives the brackets and backslashes of a command."""
    return re.sub(r"\\([()\\])", r"\1", pattern)


def _server_rules(name: str, pattern: str) -> list[Rule]:
    if pattern not in ("", "*"):
        raise Untranslatable(_NO_PATTERN)
    name = name.replace(".", "_")
    is_server = "__" not in name.removeprefix(MCP_PREFIX) and not name.endswith("*")
    return [parse_rule(f"{name}__*" if is_server else name)]


def _unknown(name: str) -> Untranslatable:
    known = {each.lower(): each for each in OUR_NAMES}
    close = nearest(name, known)
    return Untranslatable(f"no tool is named {name}" + (f"; try {known[close]}" if close else ""))


def _stop_rules(name: str, pattern: str, roots: RuleRoots) -> list[Rule]:
    pattern = "" if pattern == "*" else pattern
    if name in CLAUDE_ONLY:
        return []
    if name in _NOTEBOOK_TOOLS:
        return _path_rules(_NOTEBOOK_TOOLS[name], pattern or "*.ipynb", roots)
    if name.startswith(MCP_PREFIX):
        return _server_rules(name, pattern)
    tools = dict.fromkeys(ours for theirs, ours in OUR_NAMES.items() if fnmatchcase(theirs, name))
    if name.startswith("*") and not pattern:
        tools[name] = None  # it may match an MCP tool
    if not tools:
        raise _unknown(name)
    return [rule for tool in tools for rule in _tool_rules(tool, pattern, roots)]


def _tool_rules(tool: str, pattern: str, roots: RuleRoots) -> list[Rule]:
    if not pattern or tool == "web_search":
        return [parse_rule(tool)]
    if tool == "bash":
        spellings = dict.fromkeys((pattern, _unescaped(pattern)))
        return [rule for each in spellings for rule in _command_rules(each)]
    if tool == "web_fetch":
        return [parse_rule(f"web_fetch({re.sub(r'^domain *: *', '', pattern)})")]
    if tool in NAME_TOOLS:
        return _name_rules(tool, pattern)
    if tool not in PATH_TOOLS:
        raise Untranslatable("this tool can only be stopped as a whole, by its name alone")
    family = "edit" if tool in ("write", "multi_edit") else tool
    return _path_rules(family, pattern, roots)


def _name_rules(tool: str, pattern: str) -> list[Rule]:
    """Match subagents or skills by name. A skill is stopped whatever its arguments."""
    if re.match(rf"({'|'.join(_NAME_ARGUMENTS)}) *:(?!\*$)", pattern):
        raise Untranslatable(_BY_ARGUMENT)
    pattern = re.sub(r":\*$", "*", pattern)
    names = pattern.split(",") if tool == "task" else pattern.removeprefix("/").split()[:1]
    return [evolve(parse_rule(f"{tool}({name})"), is_textual=True) for name in names or [""]]


def _command_rules(pattern: str) -> list[Rule]:
    """Match the command's text, as Claude Code does, and its words where our syntax can."""
    pattern = re.sub(r" ?:\*$", " *", pattern)
    if re.match(rf"({'|'.join(_BASH_ARGUMENTS)}|dangerouslyDisableSandbox) *:", pattern):
        raise Untranslatable(_BY_ARGUMENT)
    if re.match(r"[\w-]+:", pattern):
        raise Untranslatable("a space goes between words, and :* counts only at the end")
    rules = [Rule("", "bash", pattern, is_textual=True)]
    if not re.search(r"[*?\[]", pattern.removesuffix(" *")):
        with suppress(BadRule):  # it has an operator or a variable, which only its text can match
            rules.append(parse_rule(f"bash({pattern})"))
    return rules


def _check_path(pattern: str) -> None:
    if pattern.startswith("!"):
        raise Untranslatable("a rule cannot have an exception, so the others hold in full")
    if re.match(rf"({'|'.join(_PATH_ARGUMENTS)}) *:", pattern):
        raise Untranslatable(_BY_ARGUMENT)


def _path_rules(tool: str, pattern: str, roots: RuleRoots) -> list[Rule]:
    _check_path(pattern)
    if pattern.startswith("/"):
        # In a project's files, Claude Code starts it at the folder where it was started.
        tops = [roots.slash, roots.workspace if roots.project else roots.slash]
        return [parse_rule(f"{tool}({pattern})", root) for root in dict.fromkeys(tops)]
    # Claude Code starts such a pattern at the current folder. A project means its own.
    starts = [roots.project or roots.workspace, roots.workspace]
    if folder := re.fullmatch(r"(?:\./)?(?!~/|\.\.?/|\*+/)([^/]+/\*\*)", pattern):
        pattern = f"**/{folder[1]}"  # a single folder is stopped at any depth
    while pattern.startswith(("../", "./../")) and all(starts):
        pattern, starts = f"./{pattern.partition('../')[2]}", [s and s.parent for s in starts]
    return [parse_rule(f"{tool}({pattern})", root) for root in dict.fromkeys(starts)]
