"""Connects a conversation to its MCP servers. Their tools change only as a turn begins."""

import asyncio
from collections.abc import Callable, Iterable, Sequence

from agentrepl.agent.conversation import Conversation, Toolset
from agentrepl.core.blocks import schema_of
from agentrepl.core.config.settings import MCP_PREFIX
from agentrepl.core.events import ConversationStarted, Level, ModelTold, Noticed, ThinkingDropped
from agentrepl.core.json_data import Json
from agentrepl.model.protocol import Model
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
        self._tools = toolset.by_name
        self._model = model
        self._has_waited = False
        for server in self._servers:
            # Until it says otherwise it has the tools that it had, so the stored prefix holds.
            server.definitions = _with_prefix(server.prefix, start.tools if start else ())
            server.on_failure = self._tell_failure
            server.on_listed = on_listed
        self._take_tools()

    def start(self) -> None:
        for server in self._servers:
            server.start()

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
            await self._model.warm_up()  # they share heavy imports
            self.start()
            self._has_waited = True  # even if it is interrupted: that is how to skip the wait
            await self._wait()
        self._take_tools()
        if self._conversation.history.has_started:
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

    def _take_tools(self) -> None:
        for server in self._servers:
            for name in [name for name in self._tools if name.startswith(server.prefix)]:
                del self._tools[name]
            self._tools.update((spec.name, spec) for spec in server.specs())

    def _renew_prefix(self) -> None:
        """Start a new prefix, and say so, if the servers' tools differ from those last offered."""
        conversation = self._conversation
        history = conversation.history
        old, new = _schemas(history.tools), _schemas(conversation.tool_definitions())
        changed = {name for name in old.keys() | new.keys() if old.get(name) != new.get(name)}
        if not changed:
            return
        servers = _named(s for s in self._servers if any(n.startswith(s.prefix) for n in changed))
        conversation.emit(ThinkingDropped())  # its signatures cover the tools
        conversation.start(history.request().system, history.system_instructions)
        conversation.emit(ModelTold(f"[The tools of {servers} have changed.]"))
        self._tell(f"The model now has the current tools of {servers}.")

    def _tell_failure(self, server: Server) -> None:
        self._tell(f"The MCP server {server.name} failed: {server.error}. See /mcp.", Level.WARNING)

    def _tell(self, text: str, level: Level = Level.INFO) -> None:
        self._conversation.emit(Noticed(text, level))


def _with_prefix(prefix: str, tools: Iterable[Json]) -> tuple[Json, ...]:
    return tuple(
        t for t in tools if t.get("name", "").startswith(prefix) and schema_of(t) is not None
    )


def _schemas(tools: Iterable[Json]) -> dict[str, Json | None]:
    """Return the schemas alone, as a reworded description is no cause to give up the thinking."""
    return {tool["name"]: schema_of(tool) for tool in _with_prefix(MCP_PREFIX, tools)}


def _named(servers: Iterable[Server]) -> str:
    names = [server.name for server in servers]
    return f"the MCP server{'s' * (len(names) > 1)} {', '.join(names)}"
