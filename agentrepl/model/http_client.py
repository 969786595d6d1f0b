"""Makes the HTTP client that every provider uses, with its proxies, timeouts and bound on size.

Importing this and making a client take a tenth of a second, so do both in a thread.
"""

import asyncio
import socket
from collections.abc import AsyncIterator
from functools import partial
from urllib.request import getproxies

import anyio
import httpx2

from agentrepl.core import routes
from agentrepl.core.addresses import Url
from agentrepl.core.json_data import MAX_MESSAGE_BYTES, TOO_MANY_BYTES, ends_an_event, limit_passed
from agentrepl.model.protocol import ModelError

HEADERS_SECONDS = 600.0  # a local server may first have to load its model
IDLE_SECONDS = 300.0

_CONNECT_SECONDS = 10.0
# In a whole response, whose events may all be kept, and whose strings may be a call's arguments.
# A real stream has over a dozen bytes for each, so it would pass the limit on bytes first.
_MAX_COMMAS_AND_BRACKETS = 2_500_000
_PROXY_SCHEMES = ("http", "https", "socks5", "socks5h")
# Probes keep a router from forgetting a connection while the model thinks. The name is macOS's.
_KEEP_IDLE = getattr(socket, "TCP_KEEPIDLE", None) or getattr(socket, "TCP_KEEPALIVE", 0x10)
_KEEP_ALIVE = ((socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1), (socket.IPPROTO_TCP, _KEEP_IDLE, 60))


def make_client(url: str | None, timeout_seconds: float | None) -> httpx2.AsyncClient:
    """Return a client that follows no redirect, made ready for `url` if that is known.

    Call this in a thread that has no event loop. Raises `ModelError` for an unusable proxy.
    """
    router = _ProxyRouter()
    if url:
        router.route(httpx2.URL(url))
    anyio.run(anyio.sleep, 0)  # or anyio would import its backend on the event loop
    idle_seconds = timeout_seconds or IDLE_SECONDS
    return httpx2.AsyncClient(
        transport=router,
        timeout=httpx2.Timeout(timeout_seconds or HEADERS_SECONDS, connect=_CONNECT_SECONDS),
        event_hooks={"response": [partial(_limit_silence, idle_seconds), bound_response]},
    )


class _ProxyRouter(httpx2.AsyncBaseTransport):
    """Sends each request through the proxy that the environment names for it, if any.

    httpx2 would set up every proxy that is named, and fail over one that is never used.
    """

    def __init__(self) -> None:
        self._routes: dict[tuple[str, bytes], httpx2.AsyncHTTPTransport] = {}

    def route(self, url: httpx2.URL) -> httpx2.AsyncHTTPTransport:
        """Set up the way to a server. Loading certificates is slow, so call this in a thread."""
        route = httpx2.AsyncHTTPTransport(
            verify=url.scheme == "https",  # a proxy's own certificate is checked either way
            proxy=proxy_for(url),
            socket_options=_KEEP_ALIVE,
        )
        return self._routes.setdefault((url.scheme, url.netloc), route)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url = request.url
        route = self._routes.get((url.scheme, url.netloc))
        route = route or await asyncio.to_thread(self.route, url)
        return await route.handle_async_request(request)

    async def aclose(self) -> None:
        for route in self._routes.values():
            await route.aclose()


def proxy_for(url: httpx2.URL) -> str | None:
    """Return the proxy for an address, by the usual variables. Raises `ModelError`."""
    port = url.port or (443 if url.scheme == "https" else 80)
    proxy = routes.proxy_for(Url(url.scheme, url.host, port, "/"))
    if proxy and proxy.partition("://")[0] not in _PROXY_SCHEMES:
        name = url.scheme if getproxies().get(url.scheme) else "all"
        raise ModelError(
            f"{name.upper()}_PROXY names a kind of proxy that is not supported",
            f"Use an http, https or socks5 one, or add {url.host} to NO_PROXY.",
        )
    return proxy


async def _limit_silence(seconds: float, response: httpx2.Response) -> None:
    """Change the read timeout, now that the headers have come. The body is read under this one."""
    response.request.extensions["timeout"]["read"] = seconds


async def bound_response(response: httpx2.Response) -> None:
    """Limit the size of a response's body once decompressed. This is a hook for the client."""
    headers = response.headers
    encoding = {"content-encoding": headers.pop("content-encoding", "identity")}
    source = httpx2.Response(
        200, headers=encoding, stream=response.stream, request=response.request
    )
    has_events = headers.get("content-type", "").startswith("text/event-stream")
    response.stream = _BoundedStream(source, has_events)


class _BoundedStream(httpx2.AsyncByteStream):
    """Fails a response that grows past a limit, and passes it on in whole events.

    An unfinished event is held back, since Anthropic's SDK copies all of it again for each piece.
    """

    def __init__(self, source: httpx2.Response, has_events: bool) -> None:
        self._source = source
        self._has_events = has_events

    async def __aiter__(self) -> AsyncIterator[bytes]:
        size, marks, held, last = 0, 0, list[bytes](), b""
        async for chunk in self._source.aiter_bytes():
            size += len(chunk)
            marks += len(chunk) - len(chunk.translate(None, b",[{"))
            if size > MAX_MESSAGE_BYTES:
                raise _too_large(TOO_MANY_BYTES)
            if marks > _MAX_COMMAS_AND_BRACKETS:
                raise _too_large(f"over {_MAX_COMMAS_AND_BRACKETS:,} JSON values")
            held.append(chunk)
            if not self._has_events or ends_an_event(last, chunk):
                yield _checked(held)
                held.clear()
            last = (last + chunk[-2:])[-2:]
        if held:
            yield _checked(held)

    async def aclose(self) -> None:
        await self._source.aclose()


def _checked(chunks: list[bytes]) -> bytes:
    if limit := limit_passed(events := b"".join(chunks)):
        raise _too_large(limit)
    return events


def _too_large(limit: str) -> ModelError:
    return ModelError(f"The server sent a response of {limit}", "Check the server's address.")
