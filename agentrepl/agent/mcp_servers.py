"""Connects a conversation to its MCP servers. Their tools change only as a turn begins.

The first request defines the tools of small servers. All others, and any that come or change later,
are listed in a note and loaded on demand, so the request's prefix holds.
"""

import asyncio
from collections.abc import Callable, Iterable, Sequence

from attrs import evolve

from agentrepl.agent.conversation import Conversation, Toolset
from agentrepl.core.blocks import CALL_MCP_TOOL, schema_of
from agentrepl.core.config.settings import MCP_PREFIX
from agentrepl.core.events import ConversationStarted, Level, Noticed, ThinkingDropped
from agentrepl.core.json_data import Json
from agentrepl.model.protocol import Model
from agentrepl.tools.mcp.on_demand import definitions_to_send, listing, on_demand_tools
from agentrepl.tools.mcp.server import Server, ServerState, wait_until_loaded

_QUIET_SECONDS = 0.5


class McpServers:
    """Keeps the servers' part of the toolset up to date.

    `start` is what a resumed conversation last had. `on_listed` is called when a server has listed
    its tools.
    """

    def __init__(
        self,
        conversation: Conversation,
        servers: Sequence[Server],
        toolset: Toolset,
        model: Model,
        start: ConversationStarted | None,
        on_listed: Callable[[Server], None],
    ) -> None:
        self._conversation = conversation
        self._servers = servers
        self._toolset = toolset
        self._model = model
        self._has_waited = False
        for server in self._servers:
            # Until it says otherwise it has the tools that it had, so the stored prefix holds.
            server.definitions = _with_prefix(server.prefix, start.tools if start else ())
            server.on_failure = self._tell_failure
            server.on_listed = on_listed
        if servers:
            toolset.by_name.update((spec.name, spec) for spec in on_demand_tools(toolset.by_name))
            self._take_tools(start.tools if start else ())

    def start(self) -> None:
        for server in self._servers:
            server.start()

    async def start_after_model(self) -> None:
        await self._model.warm_up()  # they share heavy imports
        self.start()

    async def wait_until_imported(self) -> None:
        """Wait for the mcp package. An SDK shares its imports, and two threads would clash."""
        if self._servers:
            await wait_until_loaded()

    async def aclose(self) -> None:
        await asyncio.gather(*(server.aclose() for server in self._servers))

    async def prepare(self) -> None:
        """Take the servers' tools before a turn's first request. The first time, wait for them."""
        if not self._servers:
            return
        if not self._has_waited:
            await self.start_after_model()
            self._has_waited = True  # even if it is interrupted: that is how to skip the wait
            await self._wait()
        history = self._conversation.history
        can_load = any(tool.get("name") == CALL_MCP_TOOL for tool in history.tools)
        self._take_tools(history.tools if can_load else definitions_to_send(self._servers))
        if history.has_started and not can_load and any(s.definitions for s in self._servers):
            self._renew_prefix()

    async def _wait(self) -> None:
        if any(server.declared.settings.wait for server in self._servers):
            await wait_until_loaded()  # our own delay is not counted against a server
        async with asyncio.TaskGroup() as group:
            waits = {
                server: group.create_task(server.wait(server.declared.settings.wait))
                for server in self._servers
            }
            await asyncio.wait(waits.values(), timeout=_QUIET_SECONDS)
            if slow := [server for server, wait in waits.items() if not wait.done()]:
                seconds = max(server.declared.settings.wait for server in slow)
                self._tell(f"Waiting up to {seconds}s for {_named(slow)}. Ctrl-C stops waiting.")
        if late := [server for server in self._servers if server.state is ServerState.CONNECTING]:
            self._tell(f"Going on without {_named(late)}, still connecting.", Level.WARNING)

    def _take_tools(self, definitions: Iterable[Json]) -> None:
        """Take the servers' current tools, deferring each that `definitions` has no schema for."""
        tools, defined = self._toolset.by_name, _schemas(definitions)
        for server in self._servers:
            for name in [name for name in tools if name.startswith(server.prefix)]:
                del tools[name]
            for spec in server.specs():
                tools[spec.name] = evolve(spec, is_deferred=defined.get(spec.name) != spec.schema)
        deferred = {name for name, spec in tools.items() if spec.is_deferred}
        gone = [name for name in defined if name not in tools]
        self._toolset.mcp_listing = listing(self._servers, deferred, gone)

    def _renew_prefix(self) -> None:
        """Start a new prefix for a conversation that began with no way to load a tool."""
        conversation = self._conversation
        history = conversation.history
        conversation.emit(ThinkingDropped())  # its signatures cover the tools
        conversation.start(history.request().system, history.system_instructions)
        self._tell(f"The model now has the tools of {_named(self._servers)}.")

    def _tell_failure(self, server: Server) -> None:
        advice = " See /mcp." * (not server.needs_sign_in)
        self._tell(f"The MCP server {server.name} failed: {server.error}.{advice}", Level.WARNING)

    def _tell(self, text: str, level: Level = Level.INFO) -> None:
        self._conversation.emit(Noticed(text, level))


def _with_prefix(prefix: str, tools: Iterable[Json]) -> tuple[Json, ...]:
    return tuple(
        t for t in tools if t.get("name", "").startswith(prefix) and schema_of(t) is not None
    )


def _schemas(tools: Iterable[Json]) -> dict[str, Json | None]:
    """Return the schemas alone, as a reworded description is no cause to load a tool again."""
    return {tool["name"]: schema_of(tool) for tool in _with_prefix(MCP_PREFIX, tools)}


def _named(servers: Iterable[Server]) -> str:
    names = [server.name for server in servers]
    return f"the MCP server{'s' * (len(names) > 1)} {', '.join(names)}"
