"""Runs one server's life: connecting, its tools as they change, its calls, and its end."""

import asyncio
import logging
import os
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from agentrepl.core.blocks import schema_of
from agentrepl.core.calls import Result, ToolError
from agentrepl.core.config.hook_matchers import alternatives, covers
from agentrepl.core.config.loading import Configuration
from agentrepl.core.config.schema import nearest, quoted
from agentrepl.core.config.settings import MCP_PREFIX, HookSettings
from agentrepl.core.effects import Effects
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.folders import state_folder
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.json_data import Json
from agentrepl.core.rules import Rules
from agentrepl.core.runtime.threads import in_background
from agentrepl.tools.mcp.declarations import (
    ServerDeclaration,
    ServerError,
    declared,
    expand_variables,
    prefixes,
    tool_names,
)
from agentrepl.tools.protocol import Context, ToolSpec

if TYPE_CHECKING:
    from agentrepl.tools.mcp.connection import McpConnection


_ANSWER_SECONDS = 60  # to connect or to list; `npx` may have to download the server first
_CLOSING_SECONDS = 1.2
_PROBE_SECONDS = 15


class ServerState(StrEnum):
    CONNECTING = "connecting"
    CONNECTED = "connected"
    FAILED = "failed"


class Server:
    """Keeps one declared server connected, and offers its tools. Use it from the event loop."""

    def __init__(self, declared: ServerDeclaration, prefix: str, folder: Path) -> None:
        self.declared, self.name, self.prefix = declared, declared.name, prefix
        self.state = ServerState.CONNECTING
        self.error = ""  # the last one, even if it has connected since
        self.definitions: tuple[Json, ...] = ()  # the last known, even if it has failed since
        self.instructions = ""
        self.log_path = state_folder() / "mcp" / f"{prefix.removeprefix(MCP_PREFIX)[:-2]}.log"
        self.on_failure: Callable[[Server], None] = lambda _: None
        self.on_listed: Callable[[Server], None] = lambda _: None
        self._folder = folder / declared.folder
        self._connection: McpConnection | None = None
        self._tasks: list[asyncio.Task[None]] = []  # the last is the connection; others are ending
        self._settled = asyncio.Event()

    def start(self) -> None:
        self._tasks = self._tasks or [asyncio.create_task(self._run([]))]

    def reconnect(self) -> None:
        self.state = ServerState.CONNECTING
        self._settled.clear()
        earlier = [task for task in self._tasks if not task.done()]
        self._tasks = [*earlier, asyncio.create_task(self._run(earlier))]

    async def wait(self, seconds: float | None) -> None:
        """Wait until it has connected or failed, or the time is up."""
        try:
            async with asyncio.timeout(seconds):
                await self._settled.wait()
        except TimeoutError:
            return

    async def aclose(self) -> None:
        await _stop(self._tasks)

    def specs(self) -> list[ToolSpec]:
        return [self._spec(definition) for definition in self.definitions]

    async def call(self, name: str, arguments: Json, context: Context) -> Result:
        seconds = self.declared.settings.timeout
        try:
            async with asyncio.timeout(seconds):
                if self.state is ServerState.CONNECTING:
                    await self._settled.wait()
                if self._connection is None or self.state is ServerState.FAILED:
                    raise ServerError(self.error)
                return await self._connection.call(name, arguments, context.show_progress)
        except TimeoutError:
            text = f"The MCP server {self.name} gave no result within {seconds}s."
            raise ToolError(f"{text} It may still have acted.", f"timed out ({seconds}s)") from None
        except ServerError as error:
            is_gone = self._connection is None or bool(self._connection.end_cause)
            advice = f" Only the user can mend that, with /mcp reconnect {self.name}." * is_gone
            text = f"The MCP server {self.name} failed: {error}.{advice}"
            raise ToolError(text, str(error)) from None

    def _spec(self, definition: Json) -> ToolSpec:
        name, schema = definition["name"], schema_of(definition) or {}
        description = definition.get("description", "")
        return ToolSpec(name, description, schema, lambda given: _Call(self, name, given))

    async def _run(self, earlier: "list[asyncio.Task[None]]") -> None:
        connection, task = None, asyncio.current_task()
        try:
            await _stop(earlier)
            settings = expand_variables(self.declared, os.environ)
            connection = (await connection_class())(settings, self._folder, self.log_path)
            await self._track_tools(connection)
        except Exception as error:  # whatever the package raises fails this server alone
            if not isinstance(error, ServerError):
                logging.getLogger(__name__).warning("%s failed", self.name, exc_info=error)
            if task and task is self._tasks[-1] and not task.cancelling():
                is_late = isinstance(error, TimeoutError)
                cause = connection.cause_of(error) if connection else str(error)
                self.error = f"it gave no answer within {_ANSWER_SECONDS}s" if is_late else cause
                self.state, self._connection = ServerState.FAILED, None
                self._settled.set()
                self.on_failure(self)

    async def _track_tools(self, connection: "McpConnection") -> None:
        clock = asyncio.get_running_loop().time
        excluded = tool_names(self.prefix, self.declared.excluded_tools).values()
        async with asyncio.timeout(_ANSWER_SECONDS) as limit, connection.opened():
            while True:
                listed = await connection.definitions(self.prefix)
                self.definitions = tuple(each for each in listed if each["name"] not in excluded)
                self.instructions = connection.instructions
                self.state, self._connection = ServerState.CONNECTED, connection
                self.on_listed(self)
                self._settled.set()
                limit.reschedule(None)
                await connection.next_change()
                limit.reschedule(clock() + _ANSWER_SECONDS)


@frozen
class _Call:
    _server: Server
    _name: str
    _arguments: Json

    def effects(self, workspace: Workspace) -> Effects:
        """Declare that anything may happen. A server's word that a tool only reads is not taken."""
        return Effects(server=self._server.name)

    async def run(self, context: Context) -> Result:
        return await self._server.call(self._name, self._arguments, context)


def make_servers(declared: list[ServerDeclaration], folder: Path) -> list[Server]:
    """Make a server for each declaration, without starting any."""
    prefix = prefixes(each.name for each in declared)
    return [Server(each, prefix[each.name], folder) for each in declared]


def probe(
    configuration: Configuration, folder: Path, on_listed: Callable[[Server], None] = lambda _: None
) -> list[tuple[str, str | int]]:
    """Try each server once, and return its name with its problem or its number of tools.

    It blocks, so call it outside an event loop. Nothing that is not trusted is started or listed.
    """
    servers = make_servers(declared(configuration), folder)
    for server in servers:
        server.on_listed = on_listed

    async def try_all() -> list[tuple[str, str | int]]:
        return await asyncio.gather(*map(_probe_one, servers))

    return asyncio.run(try_all())


async def _probe_one(server: Server) -> tuple[str, str | int]:
    seconds = max(_PROBE_SECONDS, server.declared.settings.wait)
    server.start()
    try:
        await server.wait(seconds)
        if server.state is ServerState.CONNECTED:
            return server.name, len(server.definitions)
        return server.name, server.error or f"it gave no answer within {seconds}s"
    finally:
        await server.aclose()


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


async def connection_class() -> "type[McpConnection]":
    """Return `McpConnection`, once a thread has imported it with the `mcp` package."""
    return await asyncio.wrap_future(_import_connection())


async def wait_until_loaded() -> None:
    """Wait until the `mcp` package is imported. A failure is left for the servers to report."""
    await asyncio.gather(connection_class(), return_exceptions=True)


@cache
def _import_connection() -> "Future[type[McpConnection]]":
    def load() -> "type[McpConnection]":
        from agentrepl.tools.mcp.connection import McpConnection

        return McpConnection

    return in_background(load)


async def _stop(tasks: "list[asyncio.Task[None]]") -> None:
    """Cancel connections. The second cancel cuts short a farewell that is not answered."""
    for task in reversed(tasks):
        for _ in range(2):
            if task.cancel():
                await asyncio.wait([task], timeout=_CLOSING_SECONDS)
