"""Translates a deny or ask rule of Claude Code's into ours.

The result may stop more than the original does, and never less. That makes it unfit for a rule
that allows.
"""

import re
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from attrs import evolve

from agentrepl.core.config.claude_settings import ClaudeSettings
from agentrepl.core.config.schema import nearest
from agentrepl.core.config.settings import CLAUDE_ONLY, MCP_PREFIX, OUR_NAMES
from agentrepl.core.rules import MAX_CHARACTERS, PATH_TOOLS, BadRule, Rule, parse_rule

_NOTEBOOK_TOOLS = {"NotebookEdit": "edit", "NotebookRead": "read"}
_BASH_ARGUMENTS = ("command", "description", "timeout", "run_in_background")
_PATH_ARGUMENTS = ("file_path", "notebook_path", "path", "pattern", "glob", "offset", "limit")
_BY_ARGUMENT = "a rule cannot match an argument by its name"


class Untranslatable(Exception):
    """Says, as a clause, why a rule cannot hold here."""


def translate(text: str, source: ClaudeSettings, workspace: Path) -> tuple[Rule, ...]:
    """Return rules that keep `text` as their name, or none if it is for a tool that we lack."""
    shape = re.fullmatch(r"([\w*.-]+)\s*(?:\((.*)\))?", text.strip(), re.DOTALL)
    if not shape or len(text) > MAX_CHARACTERS:
        raise Untranslatable("a rule is Tool or Tool(pattern), of 10,000 characters at most")
    if not text.strip().replace("\t", " ").isprintable():
        raise Untranslatable("it holds an invisible character; type it again")
    name, pattern = shape[1], (shape[2] or "").strip()
    try:
        rules = _rules(name, "" if pattern == "*" else pattern, source, workspace)
    except BadRule as error:
        raise Untranslatable(error.cause) from None
    return tuple(evolve(rule, text=text.strip()) for rule in rules)


def _rules(name: str, pattern: str, source: ClaudeSettings, workspace: Path) -> list[Rule]:
    if name in CLAUDE_ONLY:
        return []
    if name in _NOTEBOOK_TOOLS:
        return _path_rules(_NOTEBOOK_TOOLS[name], pattern or "*.ipynb", source, workspace)
    if name.startswith(MCP_PREFIX):
        if pattern:
            raise Untranslatable("a rule for an MCP tool takes no pattern")
        name = name.replace(".", "_")
        is_server = "__" not in name.removeprefix(MCP_PREFIX) and not name.endswith("*")
        return [parse_rule(f"{name}__*" if is_server else name)]
    tools = dict.fromkeys(ours for theirs, ours in OUR_NAMES.items() if fnmatchcase(theirs, name))
    if name.startswith("*") and not pattern:
        tools[name] = None  # it may match an MCP tool
    if not tools:
        known = {each.lower(): each for each in OUR_NAMES}
        close = nearest(name, known)
        raise Untranslatable(
            f"no tool is named {name}" + (f"; try {known[close]}" if close else "")
        )
    return [rule for tool in tools for rule in _tool_rules(tool, pattern, source, workspace)]


def _tool_rules(tool: str, pattern: str, source: ClaudeSettings, workspace: Path) -> list[Rule]:
    if not pattern or (tool, pattern) == ("task", "general-purpose") or tool == "web_search":
        return [parse_rule(tool)]
    if tool == "bash":
        return _command_rules(pattern)
    if tool == "web_fetch":
        return [parse_rule(f"web_fetch({re.sub(r'^domain *: *', '', pattern)})")]
    if tool == "skill":
        raise Untranslatable("a rule cannot name a skill; set disable-model-invocation in it")
    if tool not in PATH_TOOLS:
        raise Untranslatable("this tool can only be stopped as a whole, by its name alone")
    family = "edit" if tool in ("write", "multi_edit") else tool
    return _path_rules(family, pattern, source, workspace)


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


def _path_rules(tool: str, pattern: str, source: ClaudeSettings, workspace: Path) -> list[Rule]:
    if pattern.startswith("!"):
        raise Untranslatable("a rule cannot have an exception, so the others hold in full")
    if re.match(rf"({'|'.join(_PATH_ARGUMENTS)}) *:", pattern):
        raise Untranslatable(_BY_ARGUMENT)
    if pattern.startswith("/"):
        return [parse_rule(f"{tool}({pattern})", source.project or source.path.parent)]
    # Claude Code starts such a pattern at the current folder. A project means its own.
    roots = [source.project or workspace, workspace]
    if folder := re.fullmatch(r"(?:\./)?(?!~/|\.\.?/|\*+/)([^/]+/\*\*)", pattern):
        pattern = f"**/{folder[1]}"  # a single folder is stopped at any depth
    while pattern.startswith(("../", "./../")):
        pattern, roots = f"./{pattern.partition('../')[2]}", [root.parent for root in roots]
    return [parse_rule(f"{tool}({pattern})", root) for root in dict.fromkeys(roots)]
