"""Tries each of a project's servers once, and holds the user's guards against its tools."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from agentrepl.core.config.hook_matchers import alternatives, covers
from agentrepl.core.config.loading import Configuration
from agentrepl.core.config.schema import nearest, quoted
from agentrepl.core.config.settings import HookSettings
from agentrepl.core.rules import Rules
from agentrepl.tools.mcp.declarations import declared, tool_names
from agentrepl.tools.mcp.server import Server, State, servers_of

_LEAST_SECONDS = 15


def probe(
    configuration: Configuration, folder: Path, on_listed: Callable[[Server], None] = lambda _: None
) -> list[tuple[str, str | int]]:
    """Each server's name, with its problem or its number of tools.

    It blocks, so call it outside an event loop. Nothing that is not trusted is started or listed.
    """
    servers = servers_of(declared(configuration), folder)
    for server in servers:
        server.on_listed = on_listed

    async def try_all() -> list[tuple[str, str | int]]:
        return await asyncio.gather(*map(_try, servers))

    return asyncio.run(try_all())


def unmatched_guards(
    server: Server, rules: Rules, hooks: Mapping[str, HookSettings]
) -> Iterator[str]:
    """Word a notice for each rule or hook that names a connected server and none of its tools."""
    names = [tool["name"] for tool in server.definitions]
    excluded = tool_names(server.prefix, server.declared.excluded_tools).values()

    def cause(wanted: str) -> str:
        tools = {name.removeprefix(server.prefix).lower(): name for name in names}
        close = nearest(wanted.removeprefix(server.prefix), tools)
        advice = f"Did you mean {tools[close]}?" if close else "/mcp lists them."
        return f"matches no tool of the MCP server {server.name}. {advice}"

    for rule in (*rules.deny, *rules.ask):
        if rule.tool.startswith(server.prefix) and not rule.is_for(*names, *excluded):
            yield f"The rule {quoted(rule.text)} {cause(rule.tool)}"
    for name, hook in hooks.items():
        for pattern in (each for matcher in hook.tools for each in alternatives(matcher)):
            is_for_server = pattern.removeprefix("^").startswith(server.prefix)
            if is_for_server and not any(covers(pattern, tool) for tool in names):
                yield f"In the hook {name}, {quoted(pattern)} {cause(pattern)}"


async def _try(server: Server) -> tuple[str, str | int]:
    seconds = max(_LEAST_SECONDS, server.declared.settings.wait)
    server.start()
    try:
        await server.wait(seconds)
        if server.state is State.CONNECTED:
            return server.name, len(server.definitions)
        return server.name, server.error or f"it gave no answer within {seconds}s"
    finally:
        await server.aclose()
