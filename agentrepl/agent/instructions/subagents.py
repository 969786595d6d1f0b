"""Finds custom subagents in `agents/`, and defines the built-in ones."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from agentrepl.agent.instructions.sources import MAX_NAMED, SourceFile, SourceReader
from agentrepl.core.blocks import CALL_MCP_TOOL
from agentrepl.core.calls import ToolError
from agentrepl.core.config.front_matter import FrontMatter
from agentrepl.core.config.markdown_files import UnusableFile
from agentrepl.core.config.settings import MCP_PREFIX, OUR_NAMES
from agentrepl.core.frozen import frozen
from agentrepl.core.humanize import some_of
from agentrepl.core.review import FINDINGS_FORMAT, REVIEWER
from agentrepl.core.rules import Rule
from agentrepl.policy.tool_limits import parse_limit
from agentrepl.tools.mcp.on_demand import LOAD_MCP_TOOLS
from agentrepl.tools.tasks import GENERAL_SUBAGENT

_DESCRIPTION_CHARACTERS = 1024
_NAME_CHARACTERS = 80
# What is one tool in Claude Code is several here.
_FAMILIES = {
    "edit": ("edit", "multi_edit"),
    "bash": ("bash", "bash_output", "bash_input", "bash_kill"),
    "glob": ("glob", "list_dir"),
}
_READERS = ("read", "grep", "glob", "list_dir", "bash", "bash_output", "skill")
_UNENFORCED_KEYS = ("hooks", "isolation")
_IGNORED_KEYS = {"memory": "memory", "mcp-servers": "mcpServers"}
_LIMITED = "These tools take only what matches, in each part of a command too: {}."
_READ_ONLY = "You can read, search and run commands that only read. Any other call is blocked."


@frozen
class Subagent:
    """Describes a kind of subagent. Its tools are globs over our names."""

    name: str
    description: str = ""
    prompt: str = ""
    source: str = ""  # its file as it is shown, unless it is built in
    tools: tuple[str, ...] = ("*",)
    withheld: tuple[str, ...] = ()
    limits: tuple[Rule, ...] = ()  # a tool that has some takes only what they match
    model: str = ""
    effort: str = ""
    skills: tuple[str, ...] = ()  # whose text it starts with
    max_responses: int | None = None
    is_read_only: bool = False
    unenforced: tuple[str, ...] = ()
    ignored: tuple[str, ...] = ()

    @property
    def role(self) -> str:
        """Return what its system prompt has beyond that of any subagent."""
        limited = _LIMITED.format(", ".join(each.text for each in self.limits)) * bool(self.limits)
        return "\n\n".join(filter(None, [_READ_ONLY * self.is_read_only, limited, self.prompt]))

    def limits_of(self, tool: str) -> list[Rule]:
        return [each for each in self.limits if each.tool == tool]

    def has_tool(self, name: str) -> bool:
        if name in (LOAD_MCP_TOOLS, CALL_MCP_TOOL):  # a call through these is judged by its name
            return any(each.startswith(("*", MCP_PREFIX)) for each in self.tools)
        if self.is_read_only and name == "code_execution":
            return False
        if name == "bash_input" and self.limits_of("bash"):  # what is typed could be any command
            return False
        is_named = any(fnmatchcase(name, each) for each in self.tools)
        return is_named and not any(fnmatchcase(name, each) for each in self.withheld)


GENERAL = Subagent(GENERAL_SUBAGENT)
_EXPLORE = Subagent(
    "explore",
    prompt="Find what was asked for, quickly: search widely, make calls in parallel, and read only "
    "the parts that matter. Report each fact with its `path:line`, and say what you did not find.",
    tools=_READERS,
    is_read_only=True,
)
_REVIEW = Subagent(
    REVIEWER,
    prompt=f"""\
Review the changes that you are pointed to. Read them and the code around them; in a repository, \
`git diff HEAD` shows what was there before. Look for wrong results, missed cases, lost data, \
security holes and broken callers. Report only what you have checked and the author would want to \
fix, the worst first, with no praise and no matters of taste.

{FINDINGS_FORMAT}""",
    tools=_READERS,
    is_read_only=True,
)
BUILT_IN_SUBAGENTS = {each.name: each for each in (GENERAL, _EXPLORE, _REVIEW)}


def find_subagents(sources: SourceReader) -> dict[str, Subagent]:
    """Return every subagent by its name in lower case. The nearest file of a name wins."""
    found: dict[str, Subagent] = {}
    for subagent in filter(
        None, sources.parse_all(["agents"], lambda f: _parse(f, sources.workspace))
    ):
        found.setdefault(subagent.name.lower(), subagent)
    sources.warn_unenforced(
        (key, each.source) for each in found.values() for key in each.unenforced
    )
    sources.warn_ignored((part, each.source) for each in found.values() for part in each.ignored)
    return BUILT_IN_SUBAGENTS | found


def choose_subagent(subagents: Mapping[str, Subagent], name: str) -> Subagent:
    """Return the subagent that a call names, or the general one for no name. Raises `ToolError`."""
    if subagent := subagents.get(name.strip().lower() or GENERAL.name):
        return subagent
    names = ", ".join(each.name for each in subagents.values())
    text = f"No subagent is named {name[:_NAME_CHARACTERS]}. There are: {names}."
    raise ToolError(text, "no such subagent")


def _parse(file: SourceFile, workspace: Path) -> Subagent | None:
    front = file.front
    if not front.lines and file.path.stem.upper() in ("README", "AGENTS", "CLAUDE"):
        return None
    if not (description := front.text("description")):
        raise UnusableFile("a subagent needs a `description` in its front matter")
    for key in ("tools", "disallowed-tools"):
        front.check_spelling(key)
    key = "tools" if "tools" in front.lines else "allowed-tools"  # a common slip
    written = front.items(key)
    has_all = not front.text(key) or front.text(key).lower() in ("all", "all tools", "inherit")
    limits, unusable = _limits(written, file.place.parent if file.within else workspace)
    tools = ("*",) if has_all else _our_tools(each for each in written if each not in unusable)
    if written and not tools:
        raise UnusableFile(f"none of its tools is known here: {some_of(written, MAX_NAMED)}")
    if not re.fullmatch(r"([1-9][0-9]{0,5})?", most := front.text("max-turns")):
        raise UnusableFile("`maxTurns` should be a whole number above 0")
    return Subagent(
        (front.text("name") or file.path.stem)[:_NAME_CHARACTERS],
        description.replace("\\n", " ")[:_DESCRIPTION_CHARACTERS],
        file.body,
        file.shown,
        tools,
        _our_tools(front.items("disallowed-tools")),
        limits,
        front.text("model"),
        front.effort,
        tuple(front.items("skills")),
        max_responses=int(most) if most else None,
        is_read_only=front.text("permission-mode") == "plan",
        unenforced=tuple(f"`{key}`" for key in _UNENFORCED_KEYS if front.text(key)),
        ignored=tuple(_ignored(front, unusable)),
    )


def _ignored(front: FrontMatter, unusable: Iterable[str]) -> Iterator[str]:
    yield from (f"`{spelled}`" for key, spelled in _IGNORED_KEYS.items() if front.text(key))
    yield from (f"{each} in `tools`, as such a limit cannot be enforced" for each in unusable)
    if any(map(_pattern, front.items("disallowed-tools"))):
        yield "a pattern in `disallowedTools`, so the whole tool is withheld"
    yield from front.effort_problems


def _pattern(written: str) -> str | None:
    """Return what is in the brackets after a tool's name, or None if it is the whole tool."""
    _, bracket, rest = written.partition("(")
    pattern = rest.removesuffix(")").strip()
    return pattern if bracket and pattern != "*" else None


def _limits(written: Sequence[str], root: Path) -> tuple[tuple[Rule, ...], list[str]]:
    """Return the limits of the tools that are never named whole, and the entries that give none."""
    whole = _our_tools(each for each in written if _pattern(each) is None)
    limits: list[Rule] = []
    unusable: list[str] = []
    for each in written:
        tools = [tool for tool in _our_tools([each]) if tool not in whole and tool != "task"]
        if (pattern := _pattern(each)) is None or not tools or "*" in whole:
            continue
        if rules := [rule for tool in tools if (rule := parse_limit(tool, pattern, root))]:
            limits += rules
        else:
            unusable.append(each)
    return tuple(limits), unusable


def _our_tools(written: Iterable[str]) -> tuple[str, ...]:
    """Translate names of tools, ours or Claude Code's. One that we lack is passed over."""
    known = {
        name.lower(): ours for pair in OUR_NAMES.items() for name, ours in (pair, pair[1:] * 2)
    }
    tools: list[str] = []
    for name in (each.partition("(")[0].strip() for each in written):
        if name == "*" or name.startswith(MCP_PREFIX):
            tools += name, f"{name}__*"  # it may be a whole server
        elif ours := known.get(name.lower()):
            tools += _FAMILIES.get(ours, (ours,))
    return tuple(tools)
