"""Reaches a server over HTTP: by the streamable transport, or by the older one with SSE."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack
from typing import Any

import httpx2
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from agentrepl.core.config.settings import McpSettings
from agentrepl.tools.mcp import oauth
from agentrepl.tools.mcp.declarations import ServerError
from agentrepl.tools.mcp.stdio import LONGEST_MESSAGE_MB, without_half_pairs

_LONGEST_BYTES = LONGEST_MESSAGE_MB << 20  # the package's own 1 MB fits no screenshot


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
        if self._is_sse:
            return sse_client(
                url, httpx_client_factory=lambda *_, **__: http, max_sse_event_size=_LONGEST_BYTES
            )
        await cleanup.enter_async_context(http)
        return streamable_http_client(url, http_client=http, max_sse_event_size=_LONGEST_BYTES)

    async def _on_response(self, response: httpx2.Response) -> None:
        is_post, status = response.request.method == "POST", response.status_code
        if is_post or self._is_sse:
            self.status = status
        if self._is_sse and is_post and status >= 400:
            is_for_oauth = status in (401, 403) and oauth.may_sign_in(self._settings)
            if not is_for_oauth:  # the package would stop writing, and leave the call waiting
                self._on_end(f"HTTP {status}: it refused a message")
        elif response.is_success:
            is_session = self._is_sse and not is_post
            response.stream = _RepairedBody(response, self._expire if is_session else None)

    def _expire(self) -> None:
        self.has_expired = True


class _RepairedBody(httpx2.AsyncByteStream):
    """Stands in for a response's body, decompressed and without lone surrogates."""

    def __init__(self, response: httpx2.Response, on_close: Callable[[], None] | None) -> None:
        self._original = httpx2.Response(
            200, headers=response.headers.copy(), stream=response.stream, request=response.request
        )
        self._on_close = on_close
        response.headers.pop("content-encoding", None)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        held = bytearray()  # no escape spans two lines, so only whole ones are passed on
        async for chunk in self._original.aiter_bytes():
            end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1
            if end or len(held) > _LONGEST_BYTES:
                yield without_half_pairs(bytes(held) + chunk[:end])
                held.clear()
            held += chunk[end:]
        yield without_half_pairs(bytes(held))

    async def aclose(self) -> None:
        if self._on_close:
            self._on_close()
        await self._original.aclose()
