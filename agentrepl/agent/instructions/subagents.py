"""Finds custom subagents in `agents/`, and defines the built-in ones."""

import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from agentrepl.agent.instructions.sources import SourceFile, SourceReader, some
from agentrepl.core.blocks import CALL_MCP_TOOL
from agentrepl.core.calls import ToolError
from agentrepl.core.config.markdown_files import UnusableFile
from agentrepl.core.config.settings import MCP_PREFIX, OUR_NAMES
from agentrepl.core.findings import FINDINGS_FORMAT, REVIEWER
from agentrepl.core.frozen import frozen
from agentrepl.tools.mcp.on_demand import LOAD_MCP_TOOLS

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
    model: str = ""
    skills: tuple[str, ...] = ()  # whose text it starts with
    max_responses: int | None = None
    is_read_only: bool = False
    unenforced: tuple[str, ...] = ()

    @property
    def role(self) -> str:
        """Return what its system prompt has beyond that of any subagent."""
        return "\n\n".join(filter(None, [_READ_ONLY * self.is_read_only, self.prompt]))

    def has_tool(self, name: str) -> bool:
        if name in (LOAD_MCP_TOOLS, CALL_MCP_TOOL):  # a call through these is judged by its name
            return any(each.startswith(("*", MCP_PREFIX)) for each in self.tools)
        if self.is_read_only and name == "code_execution":
            return False
        is_named = any(fnmatchcase(name, each) for each in self.tools)
        return is_named and not any(fnmatchcase(name, each) for each in self.withheld)


GENERAL = Subagent("general-purpose")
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
    for subagent in filter(None, sources.parse_all(["agents"], _parse)):
        found.setdefault(subagent.name.lower(), subagent)
    sources.warn_unenforced(
        (key, each.source) for each in found.values() for key in each.unenforced
    )
    return BUILT_IN_SUBAGENTS | found


def choose_subagent(subagents: Mapping[str, Subagent], name: str) -> Subagent:
    """Return the subagent that a call names, or the general one for no name. Raises `ToolError`."""
    if subagent := subagents.get(name.strip().lower() or GENERAL.name):
        return subagent
    names = ", ".join(each.name for each in subagents.values())
    text = f"No subagent is named {name[:_NAME_CHARACTERS]}. There are: {names}."
    raise ToolError(text, "no such subagent")


def _parse(file: SourceFile) -> Subagent | None:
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
    tools = ("*",) if has_all else _our_tools(written)
    if written and not tools:
        raise UnusableFile(f"none of its tools is known here: {some(written)}")
    unenforced = [f"`{key}`" for key in _UNENFORCED_KEYS if front.text(key)]
    if any("(" in each and not each.endswith("(*)") and _our_tools([each]) for each in written):
        unenforced.append("A pattern in `tools`")
    if not re.fullmatch(r"([1-9][0-9]{0,5})?", most := front.text("max-turns")):
        raise UnusableFile("`maxTurns` should be a whole number above 0")
    return Subagent(
        (front.text("name") or file.path.stem)[:_NAME_CHARACTERS],
        description.replace("\\n", " ")[:_DESCRIPTION_CHARACTERS],
        file.body,
        file.shown,
        tools,
        _our_tools(front.items("disallowed-tools")),
        front.text("model"),
        tuple(front.items("skills")),
        max_responses=int(most) if most else None,
        is_read_only=front.text("permission-mode") == "plan",
        unenforced=tuple(unenforced),
    )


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
