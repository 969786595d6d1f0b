"""Talks to one server through the `mcp` package. Import this off the event loop."""

import asyncio
import logging
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client, MCPError, types
from mcp.client.streamable_http import streamable_http_client
from mcp.client.subscriptions import SubscriptionLost
from mcp.shared.exceptions import ConnectionClosedError, SessionNotFoundError
from mcp.types.version import MODERN_PROTOCOL_VERSIONS

from agentrepl import __version__
from agentrepl.core.blocks import tool_definition
from agentrepl.core.calls import Progress, Result
from agentrepl.core.config.settings import McpSettings
from agentrepl.core.json_data import Json
from agentrepl.core.text import clip, scrub_json
from agentrepl.tools.mcp import stdio
from agentrepl.tools.mcp.declarations import ServerError, tool_names
from agentrepl.tools.mcp.stdio import StderrLog
from agentrepl.tools.mcp.translation import api_schema, to_result

logging.getLogger("mcp").addHandler(logging.NullHandler())

_MAX_PAGES, _MAX_TOOLS = 200, 500
_MAX_DESCRIPTION_CHARS = 4000


class McpConnection:
    """Lists and calls a server's tools while it is `opened`. Reconnecting takes a new one."""

    def __init__(self, settings: McpSettings, folder: Path, log_path: Path) -> None:
        self.end_cause = ""
        self._settings, self._folder, self._stderr_log = settings, folder, StderrLog(log_path)
        self._changed = asyncio.Event()
        self._http_status = 0  # of the last POST
        self._own_names: dict[str, str] = {}

    @asynccontextmanager
    async def opened(self) -> AsyncIterator[None]:
        async with AsyncExitStack() as cleanup:
            self._client = Client(
                await self._transport(cleanup),
                client_info=types.Implementation(name="agentrepl", version=__version__),
                message_handler=self._on_message,
                cache=None,
                validate_tool_results=False,  # the call has run, so its result is worth having
            )
            await cleanup.enter_async_context(self._client)
            subscription = asyncio.create_task(self._subscribe())
            try:
                yield
            finally:
                subscription.cancel()
                await asyncio.gather(subscription, return_exceptions=True)

    async def next_change(self) -> None:
        """Wait until the server's tools change. Raises `ServerError` when it has gone."""
        await self._changed.wait()
        self._changed.clear()
        if self.end_cause:
            raise ServerError(self.end_cause)

    async def definitions(self, prefix: str) -> tuple[Json, ...]:
        """List the server's tools as the model is offered them."""
        if self._client.server_capabilities.tools is None:
            return ()
        tools: dict[str, types.Tool] = {}
        cursor = None
        for _ in range(_MAX_PAGES):
            page = await self._client.list_tools(cursor=cursor)
            tools |= {tool.name: tool for tool in page.tools}
            if len(tools) > _MAX_TOOLS:
                raise ServerError(f"it has over {_MAX_TOOLS} tools")
            if not (cursor := page.next_cursor):
                break
        else:
            raise ServerError(f"its list of tools has over {_MAX_PAGES} pages")
        names = tool_names(prefix, tools)
        self._own_names = {ours: own for own, ours in names.items()}
        return await asyncio.to_thread(
            lambda: tuple(_definition(ours, tools[own]) for own, ours in names.items())
        )

    async def call(self, name: str, arguments: Json, show: Callable[[Progress], None]) -> Result:
        """Call a tool by our name for it. Cancelling tells the server. Raises `ServerError`."""

        async def progressed(progress: float, total: float | None, message: str | None) -> None:
            show(Progress(progress, total, " ".join((message or "").split())[:60]))

        if name not in self._own_names:
            raise ServerError("it no longer has this tool")
        try:
            answer = await self._client.call_tool(
                self._own_names[name], scrub_json(arguments), progress_callback=progressed
            )
        except (MCPError, ValueError, RuntimeError) as error:
            cause = self.cause_of(error)
            if isinstance(error, ConnectionClosedError | SessionNotFoundError):
                self._end(cause)
            raise ServerError(cause) from error
        return await asyncio.to_thread(to_result, answer)

    def cause_of(self, error: BaseException) -> str:
        """Word why something failed, as a clause for the user."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if self.end_cause or isinstance(error, ServerError):
            return self.end_cause or str(error)
        words = " ".join(str(error).split())[:300].rstrip(".") or type(error).__name__
        if self._http_status in (401, 403):
            return f"HTTP {self._http_status}: it wants a valid token in its headers"
        if self._http_status >= 400:
            return f"HTTP {self._http_status}: {words}"
        return f"it cannot be reached: {words}" if isinstance(error, httpx2.HTTPError) else words

    async def _transport(self, cleanup: AsyncExitStack) -> Any:
        url, headers = self._settings.url, self._settings.headers
        if not url:
            return stdio.transport(self._settings, self._folder, self._stderr_log, self._end)
        if not url.lower().startswith(("http://", "https://")):
            raise ServerError("its url should start with http:// or https://")
        for name, value in headers.items():
            if not (value.isascii() and value.isprintable()):  # the library's error would quote it
                raise ServerError(f"the header {name} has a character that HTTP cannot carry")
        http = await asyncio.to_thread(  # it loads the certificates
            httpx2.AsyncClient,
            headers=dict(headers),
            timeout=httpx2.Timeout(30, read=None),
            event_hooks={"response": [self._note_status]},
        )
        return streamable_http_client(
            url,
            http_client=await cleanup.enter_async_context(http),
            max_sse_event_size=stdio.LONGEST_MESSAGE_MB << 20,  # its own 1 MB fits no screenshot
        )

    async def _note_status(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self._http_status = response.status_code

    async def _on_message(self, message: object) -> None:
        if isinstance(message, types.ToolListChangedNotification):
            self._changed.set()

    async def _subscribe(self) -> None:
        """Ask to hear of changed tools, which the newer protocol tells only to those who ask."""
        tools = self._client.server_capabilities.tools
        is_modern = self._client.protocol_version in MODERN_PROTOCOL_VERSIONS
        if is_modern and tools and tools.list_changed:
            with suppress(MCPError, SubscriptionLost):
                async with self._client.listen(tools_list_changed=True) as changes:
                    async for _ in changes:
                        self._changed.set()

    def _end(self, cause: str) -> None:
        self.end_cause = self.end_cause or cause
        self._changed.set()


def _definition(name: str, tool: types.Tool) -> Json:
    description = clip(tool.description or tool.title or tool.name, _MAX_DESCRIPTION_CHARS)
    schema = api_schema(tool.input_schema)
    definition: Json = scrub_json(tool_definition(name, description, schema))
    return definition
