"""Reaches a server over HTTP: by the streamable transport, or by the older one with SSE."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack
from typing import Any

import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from agentrepl.core.config.settings import McpSettings
from agentrepl.core.json_data import MAX_MESSAGE_BYTES, ends_an_event, limit_passed
from agentrepl.tools.mcp import oauth
from agentrepl.tools.mcp.declarations import ServerError
from agentrepl.tools.mcp.stdio import without_half_pairs


class HttpTransport:
    """Opens one session's transport, and notes what the package does not report of it.

    `on_end` is given the cause if the server can no longer be written to.
    """

    def __init__(self, settings: McpSettings, is_sse: bool, on_end: Callable[[str], None]) -> None:
        self.status = 0  # of the last response that answers a message or opens the session
        self.has_expired = False  # the older transport's stream has ended, and its session with it
        self._settings, self._is_sse, self._on_end = settings, is_sse, on_end

    async def open(self, cleanup: AsyncExitStack) -> Any:
        """Return the transport for a `Client`. Raises `ServerError` and `OAuthError`."""
        settings, url = self._settings, self._settings.url or ""
        if not url.lower().startswith(("http://", "https://")):
            raise ServerError("its url should start with http:// or https://")
        for name, value in settings.headers.items():
            if not (value.isascii() and value.isprintable()):  # the library's error would quote it
                raise ServerError(f"the header {name} has a character that HTTP cannot carry")
        http = await asyncio.to_thread(  # it loads the certificates
            httpx2.AsyncClient,
            headers=dict(settings.headers),
            auth=await oauth.authorizer(settings) if oauth.may_sign_in(settings) else None,
            timeout=httpx2.Timeout(30, read=None),
            event_hooks={"response": [self._on_response]},
        )
        most = MAX_MESSAGE_BYTES  # the package's own 1 MB fits no screenshot
        if self._is_sse:
            return sse_client(
                url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=most
            )
        await cleanup.enter_async_context(http)
        return streamable_http_client(url, http_client=http, max_sse_event_size=most)

    async def _on_response(self, response: httpx2.Response) -> None:
        is_post, status = response.request.method == "POST", response.status_code
        if is_post or self._is_sse:
            self.status = status
        if self._is_sse and is_post and status >= 400:
            is_for_oauth = status in (401, 403) and oauth.may_sign_in(self._settings)
            if not is_for_oauth:  # the package would stop writing, and leave the call waiting
                self._on_end(f"HTTP {status}: it refused a message")
        else:
            is_session = self._is_sse and not is_post and response.is_success
            on_close = self._expire if is_session else None
            response.stream = _CheckedBody(response, self._on_end, on_close)

    def _expire(self) -> None:
        self.has_expired = True


class _CheckedBody(httpx2.AsyncByteStream):
    """Stands in for a response's body, in whole messages and without lone surrogates.

    A message that passes a limit once it is decompressed ends the connection, by `on_end`.
    """

    def __init__(
        self,
        response: httpx2.Response,
        on_end: Callable[[str], None],
        on_close: Callable[[], None] | None,
    ) -> None:
        self._original = httpx2.Response(
            200, headers=response.headers.copy(), stream=response.stream, request=response.request
        )
        self._on_end, self._on_close = on_end, on_close
        response.headers.pop("content-encoding", None)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        has_events = "text/event-stream" in self._original.headers.get("content-type", "").lower()
        held = bytearray()
        async for chunk in self._original.aiter_bytes():
            end = 0  # no escape spans two lines, so only whole ones are passed on
            if has_events and ends_an_event(held, chunk):
                end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1
            if end or len(held) > MAX_MESSAGE_BYTES:
                yield self._checked(bytes(held) + chunk[:end])
                held.clear()
            held += chunk[end:]
        yield self._checked(bytes(held))

    def _checked(self, messages: bytes) -> bytes:
        if limit := limit_passed(messages):
            self._on_end(cause := f"it sent a message of {limit}")
            raise httpx2.ReadError(cause)
        return without_half_pairs(messages)

    async def aclose(self) -> None:
        if self._on_close:
            self._on_close()
        await self._original.aclose()
