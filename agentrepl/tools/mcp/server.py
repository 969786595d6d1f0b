"""Runs one server's life: connecting, its tools as they change, its calls, and its end."""

import asyncio
import logging
import os
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from agentrepl.core.blocks import schema_of
from agentrepl.core.calls import Result, ToolError
from agentrepl.core.capabilities import McpPrompt, McpResource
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
from agentrepl.tools.mcp.call_questions import CallQuestions
from agentrepl.tools.mcp.declarations import (
    ServerDeclaration,
    ServerError,
    SessionExpired,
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

_T = TypeVar("_T")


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
        self.prompts: tuple[McpPrompt, ...] = ()
        self.resources: tuple[McpResource, ...] = ()
        self.roots: Sequence[Path] = (folder,)  # where it is told that it may work
        self.log_path = state_folder() / "mcp" / f"{prefix.removeprefix(MCP_PREFIX)[:-2]}.log"
        self.on_failure: Callable[[Server], None] = lambda _: None
        self.on_listed: Callable[[Server], None] = lambda _: None
        self._workspace = folder
        self._connection: McpConnection | None = None  # the latest, even if it has failed
        self._tasks: list[asyncio.Task[None]] = []  # the last is the connection; others are ending
        self._settled = asyncio.Event()

    @property
    def needs_sign_in(self) -> bool:
        return self._connection is not None and self._connection.needs_sign_in

    def start(self) -> None:
        self._tasks = self._tasks or [asyncio.create_task(self._run([]))]

    def reconnect(self) -> None:
        self.state = ServerState.CONNECTING
        self._settled.clear()
        earlier = [task for task in self._tasks if not task.done()]
        self._tasks = [*earlier, asyncio.create_task(self._run(earlier))]

    async def wait(self, seconds: float | None) -> None:
        """Wait until it has connected or failed, or the time is up."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._settled.wait()

    async def aclose(self) -> None:
        await _stop(self._tasks)

    def specs(self) -> list[ToolSpec]:
        return [self._spec(definition) for definition in self.definitions]

    async def call(self, name: str, arguments: Json, context: Context) -> Result:
        """Call one of its tools within the time limit. Raises `ToolError`."""
        seconds = self.declared.settings.timeout
        try:
            async with asyncio.timeout(seconds) as limit:
                with CallQuestions(context, limit, seconds) as ask:
                    return await self._request(
                        lambda connection: connection.call(
                            name, arguments, context.show_progress, ask
                        )
                    )
        except TimeoutError:
            text = f"The MCP server {self.name} gave no result within {seconds}s."
            raise ToolError(f"{text} It may still have acted.", f"timed out ({seconds}s)") from None
        except ServerError as error:
            has_ended = bool(self._connection and self._connection.end_cause)
            is_gone = (has_ended or self.state is ServerState.FAILED) and not self.needs_sign_in
            advice = f" Only the user can mend that, with /mcp reconnect {self.name}." * is_gone
            text = f"The MCP server {self.name} failed: {error}.{advice}"
            raise ToolError(text, str(error)) from None

    async def get_prompt(self, command: str, typed: str) -> Result:
        """Fetch the prompt of a command, with the arguments as typed. Raises `ServerError`."""
        return await self._fetch(lambda connection: connection.get_prompt(command, typed))

    async def read_resource(self, uri: str) -> Result:
        """Fetch a resource. Raises `ServerError`."""
        return await self._fetch(lambda connection: connection.read_resource(uri))

    async def sign_in(self, show_url: Callable[[str], None]) -> None:
        """Sign in through the user's browser, and connect again. Raises `ServerError`."""
        await (await self._latest_connection()).sign_in(show_url)
        self.reconnect()

    async def sign_out(self) -> None:
        """Revoke and delete its tokens, and connect again without them. Raises `ServerError`."""
        await (await self._latest_connection()).sign_out()
        self.reconnect()

    async def _latest_connection(self) -> "McpConnection":
        self.start()
        await self._settled.wait()
        if self._connection is None:
            raise ServerError(self.error)
        return self._connection

    async def _fetch(self, send: "Callable[[McpConnection], Awaitable[Result]]") -> Result:
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                return await self._request(send)
        except TimeoutError:
            raise ServerError(f"it gave no answer within {_ANSWER_SECONDS}s") from None

    async def _request(self, send: "Callable[[McpConnection], Awaitable[_T]]") -> _T:
        """Send a request. If the server has forgotten the session, send it again in a new one."""
        connection = await self._open_connection()
        with suppress(SessionExpired):
            return await send(connection)
        if connection is self._connection and self.state is ServerState.CONNECTED:
            self.reconnect()
        return await send(await self._open_connection())

    async def _open_connection(self) -> "McpConnection":
        connection = await self._latest_connection()
        if self.state is not ServerState.CONNECTED:
            raise ServerError(self.error)
        return connection

    def _spec(self, definition: Json) -> ToolSpec:
        name, schema = definition["name"], schema_of(definition) or {}
        description = definition.get("description", "")
        return ToolSpec(name, description, schema, lambda given: _Call(self, name, given))

    async def _run(self, earlier: "list[asyncio.Task[None]]") -> None:
        task = asyncio.current_task()
        tried: list[McpConnection] = []
        try:
            await _stop(earlier)
            declared = expand_variables(self.declared, os.environ, self._workspace)
            tried.append(
                (await connection_class())(declared, self.prefix, self.roots, self.log_path)
            )
            await self._keep_connected(tried)
        except Exception as error:  # whatever the package raises fails this server alone
            if task and task is self._tasks[-1] and not task.cancelling():
                self._connection = tried[-1] if tried else None
                self.state, self.error = ServerState.FAILED, self._cause_of(error)
                # The package's task groups wrap even our own errors.
                _, unforeseen = ExceptionGroup("", [error]).split(ServerError)
                if unforeseen and not self.needs_sign_in:
                    logging.getLogger(__name__).warning("%s failed", self.name, exc_info=error)
                self._settled.set()
                self.on_failure(self)

    def _cause_of(self, error: Exception) -> str:
        if isinstance(error, TimeoutError):
            return f"it gave no answer within {_ANSWER_SECONDS}s"
        return self._connection.cause_of(error) if self._connection else str(error)

    async def _keep_connected(self, tried: "list[McpConnection]") -> None:
        """Run the connection in `tried`. If an older way may suit the server, add and run that."""
        try:
            await self._track_lists(tried[0])
        except Exception as error:
            task, older = asyncio.current_task(), tried[0].fallback()
            if older is None or isinstance(error, TimeoutError) or (task and task.cancelling()):
                raise
            tried.append(older)
            try:
                await self._track_lists(older)
            except Exception:
                if not older.has_wrong_transport:
                    raise
                tried.pop()
                raise error from None  # the first answer says more

    async def _track_lists(self, connection: "McpConnection") -> None:
        """Connect, and list what the server offers whenever that changes, until it has gone."""
        async with asyncio.timeout(_ANSWER_SECONDS) as limit, connection.opened():
            await self._list_tools(connection)
            limit.reschedule(None)
            self.instructions = connection.instructions
            self.state, self._connection = ServerState.CONNECTED, connection
            self.on_listed(self)
            self._settled.set()
            while True:
                await self._try_listing(self._list_prompts, connection)
                await self._try_listing(self._list_resources, connection)
                await connection.next_change()
                await self._try_listing(self._list_tools, connection)

    async def _try_listing(
        self, listing: "Callable[[McpConnection], Awaitable[None]]", connection: "McpConnection"
    ) -> None:
        """List something anew. After a failure the last list stands, and calls go on."""
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                await listing(connection)
        except (ServerError, TimeoutError) as error:
            self.error = self._cause_of(error)
        else:
            self.on_listed(self)

    async def _list_tools(self, connection: "McpConnection") -> None:
        excluded = tool_names(self.prefix, self.declared.excluded_tools).values()
        listed = await connection.definitions()
        self.definitions = tuple(each for each in listed if each["name"] not in excluded)

    async def _list_prompts(self, connection: "McpConnection") -> None:
        self.prompts = await connection.prompts()

    async def _list_resources(self, connection: "McpConnection") -> None:
        self.resources = await connection.resources()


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
