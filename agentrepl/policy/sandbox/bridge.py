"""Joins the sandbox's network to the user's. Nothing else leads in or out.

- The proxy carries connections to other hosts.
- A port that listens in the sandbox is forwarded to the user's loopback.
- A port that listens on the user's loopback is mirrored in the sandbox, where connecting to it
  needs permission. So a port is taken on both sides or on neither, as without a sandbox.
"""

import asyncio
import contextlib
import socket
from collections.abc import Awaitable, Callable
from functools import partial
from ipaddress import ip_address

from agentrepl.core.addresses import describe_private
from agentrepl.core.runtime.tasks import TaskSet
from agentrepl.policy.sandbox.namespace import (
    Endpoint,
    NetworkNamespace,
    family_of,
    loopback_listeners,
)
from agentrepl.policy.sandbox.proxy import Streams, relay, serve_request

# As `proxy.MayConnect`, but it first takes the port in the sandbox that the connection is from.
Authorize = Callable[[int, str, int, str], Awaitable[bool]]
_Handler = Callable[[Streams], Awaitable[None]]

_LOOPBACK = "127.0.0.1"
_MAX_PORTS = 128  # each way, as each takes one of agentrepl's file descriptors
_MAX_CONNECTIONS = 256
_NOT_PROXIED = "localhost,127.0.0.1,::1,0.0.0.0"


class Bridge:
    """Carries connections between the two networks, on the event loop. Its owner must close it."""

    def __init__(self, namespace: NetworkNamespace, authorize: Authorize) -> None:
        self._namespace = namespace
        self._authorize = authorize
        self._proxy: dict[Endpoint, asyncio.Server] = {}
        self._forwards: dict[Endpoint, asyncio.Server] = {}
        self._mirrors: dict[Endpoint, asyncio.Server] = {}
        self._connections = TaskSet()
        self._lock = asyncio.Lock()

    async def variables(self) -> dict[str, str]:
        """Start the proxy if need be, and return what points programs at it. Raises `OSError`."""
        async with self._lock:
            if not self._proxy:
                server = await self._listen(self._socket_inside, (_LOOPBACK, 0), self._to_proxy)
                self._proxy[server.sockets[0].getsockname()] = server
        [(address, port)] = self._proxy
        names = dict.fromkeys(
            ("http_proxy", "https_proxy", "all_proxy"), f"http://{address}:{port}"
        )
        names["no_proxy"] = _NOT_PROXIED
        return names | {k.upper(): v for k, v in names.items()} | {"NODE_USE_ENV_PROXY": "1"}

    async def update_ports(self) -> None:
        """Bring the forwarded and the mirrored ports up to date. Raises `OSError`."""
        async with self._lock:
            inside, outside = await asyncio.to_thread(
                lambda: (self._namespace.listeners(), loopback_listeners())
            )
            inside -= {*self._mirrors, *self._proxy}
            outside -= set(self._forwards)
            await self._serve(self._forwards, inside, _socket_outside, self._to_sandbox)
            await self._serve(self._mirrors, outside, self._socket_inside, self._to_user)

    async def aclose(self) -> None:
        for servers in (self._proxy, self._forwards, self._mirrors):
            while servers:
                servers.popitem()[1].close()
        await self._connections.cancel()

    async def _serve(
        self,
        servers: dict[Endpoint, asyncio.Server],
        wanted: set[Endpoint],
        new_socket: Callable[[str], Awaitable[socket.socket]],
        handle: Callable[[Endpoint, Streams], Awaitable[None]],
    ) -> None:
        for endpoint in servers.keys() - wanted:
            servers.pop(endpoint).close()
        missing = sorted(wanted - servers.keys(), key=lambda endpoint: endpoint[1])
        for endpoint in missing[: _MAX_PORTS - len(servers)]:
            with contextlib.suppress(OSError):  # it is taken there, or only root may have it
                servers[endpoint] = await self._listen(
                    new_socket, endpoint, partial(handle, endpoint)
                )

    async def _listen(
        self,
        new_socket: Callable[[str], Awaitable[socket.socket]],
        endpoint: Endpoint,
        handle: _Handler,
    ) -> asyncio.Server:
        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            if len(self._connections) >= _MAX_CONNECTIONS:
                writer.close()
                return
            task = self._connections.start(_quietly(handle, (reader, writer)))
            task.add_done_callback(lambda _: writer.close())

        with contextlib.ExitStack() as on_failure:
            listener = on_failure.enter_context(await new_socket(endpoint[0]))
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listener.bind(endpoint)
            server = await asyncio.start_server(accept, sock=listener)
            on_failure.pop_all()
        return server

    async def _socket_inside(self, address: str) -> socket.socket:
        return await asyncio.to_thread(self._namespace.new_socket, address)

    async def _to_proxy(self, client: Streams) -> None:
        await serve_request(client, partial(self._authorize, _port_of(client)))

    async def _to_user(self, endpoint: Endpoint, client: Streams) -> None:
        address, port = endpoint
        private = describe_private((ip_address(address),))
        if await self._authorize(_port_of(client), "localhost", port, private):
            await relay(client, await asyncio.open_connection(address, port))

    async def _to_sandbox(self, endpoint: Endpoint, client: Streams) -> None:
        with contextlib.ExitStack() as on_failure:
            inside = on_failure.enter_context(await self._socket_inside(endpoint[0]))
            inside.setblocking(False)
            await asyncio.get_running_loop().sock_connect(inside, endpoint)
            on_failure.pop_all()
        await relay(client, await asyncio.open_connection(sock=inside))


async def _socket_outside(address: str) -> socket.socket:
    return socket.socket(family_of(address))


async def _quietly(handle: _Handler, client: Streams) -> None:
    with contextlib.suppress(OSError):  # the client learns of it as its connection closes
        await handle(client)


def _port_of(client: Streams) -> int:
    peer = client[1].get_extra_info("peername")
    return int(peer[1]) if peer else 0
