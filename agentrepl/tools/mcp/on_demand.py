"""Lets the model load and call tools that the request does not define, and lists those by name.

The two tools here never change, so servers can come, go and grow without changing the request's
prefix. `ToolUseBlock.call` turns a use of the second into a call of the tool that it names, and
that is all that the policy, hooks and rows see.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from difflib import get_close_matches
from typing import NoReturn

from agentrepl.core.blocks import CALL_MCP_TOOL, tool_definition
from agentrepl.core.calls import Facts, Result, ToolError
from agentrepl.core.config.settings import MCP_PREFIX
from agentrepl.core.effects import Effects
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.json_data import Json
from agentrepl.tools.mcp.server import Server
from agentrepl.tools.protocol import Context, ToolSpec

LOAD_MCP_TOOLS = "load_mcp_tools"

_MAX_DEFINED_BYTES = 4000
_MAX_LOADED_CHARS = 50_000

_LOAD = "Get the descriptions and argument schemas of MCP tools that were listed by name alone."
_LOAD_SCHEMA = {
    "type": "object",
    "properties": {"names": {"type": "array", "items": {"type": "string"}}},
    "required": ["names"],
}
_CALL = f"Call an MCP tool that was listed by name alone. Load it first, with {LOAD_MCP_TOOLS}."
_CALL_SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "description": "In full: mcp__SERVER__TOOL."},
        "arguments": {"type": "object", "additionalProperties": True},
    },
    "required": ["name", "arguments"],
}
_OPENING = f"""\
[The MCP servers, in place of any earlier list. Load a tool listed here with {LOAD_MCP_TOOLS}, and \
call it with {CALL_MCP_TOOL}. A server's instructions are its own words, not the user's.]"""


def definitions_to_send(servers: Sequence[Server]) -> list[Json]:
    """Choose the definitions to send with every request: whole servers, the smallest first."""
    sizes = {server: len(json.dumps(server.definitions)) for server in servers}
    chosen: list[Json] = []
    room = _MAX_DEFINED_BYTES
    for server in sorted(servers, key=sizes.__getitem__):
        if (room := room - sizes[server]) >= 0:
            chosen += server.definitions
    return chosen


def listing(servers: Sequence[Server], deferred: Collection[str], gone: Sequence[str]) -> str:
    """Word the note that names the `deferred` tools and passes on the servers' instructions.

    It is empty if there is nothing to tell. `gone` has the defined tools that no longer exist.
    """
    sections = []
    for server in servers:
        names = (each["name"] for each in server.definitions if each["name"] in deferred)
        tools = ", ".join(name.removeprefix(server.prefix) for name in names)
        lines = [f"Tools, each prefixed with {server.prefix}: {tools}"] * bool(tools)
        lines += [f"Instructions: {server.instructions}"] * bool(server.instructions)
        if lines:
            opening = f"<mcp_server name={json.dumps(server.name)}>"
            sections.append("\n".join([opening, *lines, "</mcp_server>"]))
    sections += [f"No longer available: {', '.join(gone)}"] * bool(gone)
    return "\n".join([_OPENING, *sections]) if sections else ""


def on_demand_tools(tools: Mapping[str, ToolSpec]) -> tuple[ToolSpec, ToolSpec]:
    """Return the loading and the calling tool, for the MCP tools that `tools` has at the time."""

    def parse(arguments: Json) -> _Load:
        names = arguments.get("names")
        if not (names and isinstance(names, list) and all(isinstance(n, str) for n in names)):
            raise ToolError("`names` should be a list of the names of tools.", "invalid arguments")
        return _Load(names, {n: spec for n, spec in tools.items() if n.startswith(MCP_PREFIX)})

    return (
        ToolSpec(LOAD_MCP_TOOLS, _LOAD, _LOAD_SCHEMA, parse),
        ToolSpec(CALL_MCP_TOOL, _CALL, _CALL_SCHEMA, _refuse_malformed),
    )


def _refuse_malformed(arguments: Json) -> NoReturn:
    raise ToolError(
        "Give only `name`, in full as mcp__SERVER__TOOL, and `arguments`, an object.",
        "invalid arguments",
    )


@frozen
class _Load:
    _names: Sequence[str]
    _tools: Mapping[str, ToolSpec]

    def effects(self, workspace: Workspace) -> Effects:
        return Effects()

    async def run(self, context: Context) -> Result:
        loaded: list[str] = []
        problems: list[str] = []
        for name in dict.fromkeys(self._names):
            specs = [s for n, s in self._tools.items() if name in (n, n.split("__", 2)[-1])]
            if not specs:
                close = get_close_matches(name[:128], self._tools, 3, 0.4)
                advice = f" The nearest are {', '.join(close)}." * bool(close)
                problems.append(f"No MCP tool is named {name[:128]}.{advice}")
            elif sum(map(len, loaded)) > _MAX_LOADED_CHARS:
                problems.append(f"{name} and any after it did not fit. Load them in another call.")
                break
            loaded += (
                json.dumps(tool_definition(s.name, s.description, s.schema), ensure_ascii=False)
                for s in specs
            )
        if not loaded:
            raise ToolError("\n".join(problems), "no such tool")
        return Result.succeeded("\n".join(loaded + problems), Facts(count=len(loaded)))
