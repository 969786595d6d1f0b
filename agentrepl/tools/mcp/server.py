"""One server's life: connecting, its tools as they change, its calls, and its end."""

import asyncio
import logging
import os
from collections.abc import Callable
from concurrent.futures import Future
from enum import StrEnum
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from agentrepl.core.calls import Result, ToolError
from agentrepl.core.config.settings import MCP_PREFIX
from agentrepl.core.effects import Effects
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.folders import state_folder
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.json_data import Json
from agentrepl.core.runtime.threads import in_background
from agentrepl.tools.mcp.declarations import Declared, ServerError, expanded, prefixes, tool_names
from agentrepl.tools.mcp.stderr_log import StderrLog
from agentrepl.tools.protocol import Context, ToolSpec

if TYPE_CHECKING:
    from agentrepl.tools.mcp.connection import McpConnection


_ANSWER_SECONDS = 60  # to connect or to list; `npx` may have to download the server first
_CLOSING_SECONDS = 1.2


async def link_class() -> "type[McpConnection]":
    return await asyncio.wrap_future(_loading())


async def wait_until_loaded() -> None:
    """A failure is left for the servers to tell."""
    await asyncio.gather(link_class(), return_exceptions=True)


@cache
def _loading() -> "Future[type[McpConnection]]":
    def load() -> "type[McpConnection]":
        from agentrepl.tools.mcp.connection import McpConnection

        return McpConnection

    return in_background(load)


class State(StrEnum):
    CONNECTING = "connecting"
    CONNECTED = "connected"
    FAILED = "failed"


class Server:
    def __init__(self, declared: Declared, prefix: str, folder: Path) -> None:
        self.declared, self.name, self.prefix = declared, declared.name, prefix
        self.state = State.CONNECTING
        self.error = ""  # the last one, even if it has connected since
        self.definitions: tuple[Json, ...] = ()  # the last known, even if it has failed since
        self.log_path = state_folder() / "mcp" / f"{prefix.removeprefix(MCP_PREFIX)[:-2]}.log"
        self.on_failure: Callable[[Server], None] = lambda _: None
        self.on_listed: Callable[[Server], None] = lambda _: None
        self._folder = folder / declared.folder
        self._link: McpConnection | None = None
        self._tasks: list[asyncio.Task[None]] = []  # the last is the connection; others are ending
        self._settled = asyncio.Event()

    def start(self) -> None:
        self._tasks = self._tasks or [asyncio.create_task(self._live([]))]

    def reconnect(self) -> None:
        self.state = State.CONNECTING
        self._settled.clear()
        earlier = [task for task in self._tasks if not task.done()]
        self._tasks = [*earlier, asyncio.create_task(self._live(earlier))]

    async def wait(self, seconds: float | None) -> None:
        """Until it has connected or failed, or the time is up."""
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
                if self.state is State.CONNECTING:
                    await self._settled.wait()
                if self._link is None or self.state is State.FAILED:
                    raise ServerError(self.error)
                return await self._link.call(name, arguments, context.show_progress)
        except TimeoutError:
            text = f"The MCP server {self.name} gave no result within {seconds}s."
            raise ToolError(f"{text} It may still have acted.", f"timed out ({seconds}s)") from None
        except ServerError as error:
            is_gone = self._link is None or bool(self._link.end_cause)
            advice = f" Only the user can mend that, with /mcp reconnect {self.name}." * is_gone
            text = f"The MCP server {self.name} failed: {error}.{advice}"
            raise ToolError(text, str(error)) from None

    def _spec(self, definition: Json) -> ToolSpec:
        name, schema = definition["name"], definition["input_schema"]
        description = definition.get("description", "")
        return ToolSpec(name, description, schema, lambda given: _Call(self, name, given))

    async def _live(self, earlier: "list[asyncio.Task[None]]") -> None:
        link, task = None, asyncio.current_task()
        try:
            await _stop(earlier)
            settings = expanded(self.declared, os.environ)
            link = (await link_class())(settings, self._folder, StderrLog(self.log_path))
            await self._follow(link)
        except Exception as error:  # whatever the package raises fails this server alone
            if not isinstance(error, ServerError):
                logging.getLogger(__name__).warning("%s failed", self.name, exc_info=error)
            if task and task is self._tasks[-1] and not task.cancelling():
                is_late = isinstance(error, TimeoutError)
                cause = link.cause_of(error) if link else str(error)
                self.error = f"it gave no answer within {_ANSWER_SECONDS}s" if is_late else cause
                self.state, self._link = State.FAILED, None
                self._settled.set()
                self.on_failure(self)

    async def _follow(self, link: "McpConnection") -> None:
        clock = asyncio.get_running_loop().time
        excluded = tool_names(self.prefix, self.declared.excluded_tools).values()
        async with asyncio.timeout(_ANSWER_SECONDS) as limit, link.opened():
            while True:
                listed = await link.definitions(self.prefix)
                self.definitions = tuple(each for each in listed if each["name"] not in excluded)
                self.state, self._link = State.CONNECTED, link
                self.on_listed(self)
                self._settled.set()
                limit.reschedule(None)
                await link.next_change()
                limit.reschedule(clock() + _ANSWER_SECONDS)


def servers_of(declared: list[Declared], folder: Path) -> list[Server]:
    prefix = prefixes(each.name for each in declared)
    return [Server(each, prefix[each.name], folder) for each in declared]


async def _stop(tasks: "list[asyncio.Task[None]]") -> None:
    """The second cancel cuts short a farewell that is not answered."""
    for task in reversed(tasks):
        for _ in range(2):
            if task.cancel():
                await asyncio.wait([task], timeout=_CLOSING_SECONDS)


@frozen
class _Call:
    _server: Server
    _name: str
    _arguments: Json

    def effects(self, workspace: Workspace) -> Effects:
        """A server's word that a tool only reads is not taken."""
        return Effects(server=self._server.name)

    async def run(self, context: Context) -> Result:
        return await self._server.call(self._name, self._arguments, context)
