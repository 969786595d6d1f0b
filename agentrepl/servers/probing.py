"""Trying each of a project's servers once."""

import asyncio
from pathlib import Path

from agentrepl.config.loading import Configuration
from agentrepl.servers.declaring import declared
from agentrepl.servers.server import Server, State, servers_of

_LEAST_SECONDS = 15


def probe(configuration: Configuration, folder: Path) -> list[tuple[str, str | int]]:
    """Each server's name, with its problem or its number of tools.

    It blocks, so call it outside an event loop. Nothing that is not trusted is started or listed.
    """
    servers = servers_of(declared(configuration), folder)

    async def try_all() -> list[tuple[str, str | int]]:
        return await asyncio.gather(*map(_try, servers))

    return asyncio.run(try_all())


async def _try(server: Server) -> tuple[str, str | int]:
    seconds = max(_LEAST_SECONDS, server.declared.settings.wait)
    server.start()
    try:
        await server.wait(seconds)
        if server.state is State.CONNECTED:
            return server.name, len(server.definitions)
        return server.name, server.error or f"it gave no answer within {seconds}s"
    finally:
        await server.aclose()
