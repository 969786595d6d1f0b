"""Serves the HTTP proxy by which sandboxed commands reach other hosts, once each is allowed.

It reads only the head of a request. A tunnel's bytes pass unread, so TLS is from end to end.
"""

import asyncio
import base64
import contextlib
import os
import re
from collections.abc import Awaitable, Callable, Sequence
from urllib.parse import unquote, urlsplit

from agentrepl.core.addresses import Url, describe_private, literal_addresses
from agentrepl.core.calls import ToolError
from agentrepl.core.routes import look_up, proxy_for

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
# Takes a host, a port, and a phrase for its address if that is not public.
MayConnect = Callable[[str, int, str], Awaitable[bool]]

_CHUNK_BYTES = 64 * 1024
_CONNECT_SECONDS = 10
_REQUEST = re.compile(rb"([A-Z-]+) ([!-~]+) (HTTP/1\.[01])")
_FOR_THE_PROXY = re.compile(rb"(?i)(proxy-[\w-]+|connection|keep-alive|host):")
_UNKNOWN = "an address that only your proxy can look up"


class _ProxyError(Exception):
    """Holds the status and the cause that the client is answered with."""


async def serve_request(client: Streams, may_connect: MayConnect) -> None:
    """Carry one request or tunnel, or answer why not. Raises `OSError` if either end breaks off."""
    reader, writer = client
    try:
        (method, target, version), headers = await _read_head(reader)
        is_tunnel = method == "CONNECT"
        url = _parse(f"https://{target}" if is_tunnel else target, is_tunnel=is_tunnel)
        addresses, proxy = await _route(url, may_connect)
        if proxy:
            server, credentials = await _connect_to_proxy(proxy)
        else:
            server, credentials = await connect(addresses, url.port), []
    except _ProxyError as error:
        status, cause = error.args
        body = f"{cause}\n"  # in the status line too, which is all that some clients show
        head = f"HTTP/1.1 {status} {cause}\r\nContent-Length: {len(body)}\r\nConnection: close"
        writer.write(f"{head}\r\n\r\n{body}".encode())
        return
    if is_tunnel and not proxy:
        writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
    else:
        if is_tunnel:
            target, headers = host_and_port(url.host, url.port), []
            headers.append(f"Host: {target}".encode())
        else:
            path = "/" + re.sub(r"^[^/]*//[^/?#]*/?", "", target)  # as the client spelled it
            target = f"http://{url.authority}{path}" if proxy else path
            # The client's next request may be for another host, so it must connect again.
            headers += [f"Host: {url.authority}".encode(), b"Connection: close"]
        first = f"{method} {target} {version}".encode()
        server[1].write(b"\r\n".join([first, *headers, *credentials, b"", b""]))
        if not is_tunnel and proxy:  # which would take a further request for any host
            await _relay_one_request(client, server, headers)
            return
    await relay(client, server)


def host_and_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


async def connect(addresses: Sequence[str], port: int) -> Streams:
    """Connect to the first address that answers."""
    cause = ""
    for address in addresses:
        try:
            return await asyncio.wait_for(asyncio.open_connection(address, port), _CONNECT_SECONDS)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "No answer"
    raise _ProxyError(502, f"{cause} at port {port}")


async def relay(client: Streams, server: Streams) -> None:
    """Copy bytes both ways until both ends are done or one breaks off, and close `server`."""
    try:
        with contextlib.suppress(ExceptionGroup):  # of `OSError`, from an end that broke off
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(_copy(client[0], server[1]))
                tasks.create_task(_copy(server[0], client[1]))
    finally:
        server[1].close()


async def _relay_one_request(client: Streams, server: Streams, headers: list[bytes]) -> None:
    """Send as much of the body as the head announced and nothing more, and copy the response."""
    lengths = (re.fullmatch(rb"(?i)content-length: *(\d{1,18}) *", line) for line in headers)
    left = min((int(length[1]) for length in lengths if length), default=0)
    with contextlib.closing(server[1]):
        if any(line.lower().startswith(b"transfer-encoding") for line in headers):
            client[1].write(b"HTTP/1.1 411 Length Required\r\nContent-Length: 0\r\n\r\n")
            return
        while left and (data := await client[0].read(min(left, _CHUNK_BYTES))):
            left -= len(data)
            server[1].write(data)
            await server[1].drain()
        await _copy(server[0], client[1])


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while data := await reader.read(_CHUNK_BYTES):
        writer.write(data)
        await writer.drain()
    if not writer.is_closing():
        writer.write_eof()


async def _read_head(reader: asyncio.StreamReader) -> tuple[list[str], list[bytes]]:
    """Return the words of a request's first line, and the headers that are for the server."""
    try:
        head = await reader.readuntil(b"\r\n\r\n")
    except (asyncio.IncompleteReadError, asyncio.LimitOverrunError):
        raise _ProxyError(400, "The head of the request is cut short or over 64 KB") from None
    first, *headers = head[:-4].split(b"\r\n")
    request = _REQUEST.fullmatch(first)
    if not request or any(b"\n" in line or b"\r" in line for line in headers):
        raise _ProxyError(400, "This is not an HTTP request")
    kept = [line for line in headers if not _FOR_THE_PROXY.match(line)]
    return [word.decode() for word in request.groups()], kept


def _parse(target: str, *, is_tunnel: bool) -> Url:
    with contextlib.suppress(ToolError):
        url = Url.parse(target)
        if is_tunnel or url.scheme == "http":
            return url
    raise _ProxyError(400, "The proxy takes CONNECT, or a whole http URL without credentials")


async def _route(url: Url, may_connect: MayConnect) -> tuple[list[str], str | None]:
    """Have a host allowed, and return its addresses, and the user's proxy if that is the way.

    The name is looked up once, so that what was judged is what is connected to.
    """
    refusal = _ProxyError(403, f"The sandbox was not allowed to reach {url.host}")
    spelled = literal_addresses(url.host)
    # This comes before the lookup, which itself tells the name's owner something.
    if not await may_connect(url.host, url.port, describe_private(spelled)):
        raise refusal
    addresses = spelled or await asyncio.to_thread(look_up, url.host)
    private = describe_private(addresses)
    proxy = None if private else await asyncio.to_thread(proxy_for, url)
    if not (addresses or proxy):
        raise _ProxyError(502, f"The name {url.host} was not found")
    is_doubtful = not spelled and (private or not addresses)
    if is_doubtful and not await may_connect(url.host, url.port, private or _UNKNOWN):
        raise refusal
    return [str(address) for address in addresses], proxy


async def _connect_to_proxy(proxy: str) -> tuple[Streams, list[bytes]]:
    """Connect to the user's own proxy, and return also the header that signs in there, if any."""
    try:
        parts = urlsplit(proxy)
        host, port = parts.hostname, parts.port or 80
    except ValueError:
        host = None
    if not host or parts.scheme != "http":
        raise _ProxyError(502, "The sandbox can only pass through an http proxy. Run this outside")
    login = f"{unquote(parts.username or '')}:{unquote(parts.password or '')}".encode()
    header = b"Proxy-Authorization: Basic " + base64.b64encode(login)
    return await connect([host], port), [header] if parts.username else []
