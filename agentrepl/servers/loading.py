"""Importing the `mcp` package, which takes a second or more, without holding anything up."""

import asyncio
from concurrent.futures import Future
from functools import cache
from typing import TYPE_CHECKING

from agentrepl.background import in_background
from agentrepl.collecting import without_collecting

if TYPE_CHECKING:
    from agentrepl.servers.link import Link


async def link_class() -> "type[Link]":
    return await asyncio.wrap_future(_loading())


async def wait_until_loaded() -> None:
    """A failure is left for the servers to tell."""
    await asyncio.gather(link_class(), return_exceptions=True)


@cache
def _loading() -> "Future[type[Link]]":
    def load() -> "type[Link]":
        with without_collecting():
            from agentrepl.servers.link import Link
        return Link

    return in_background(load)
