"""Importing the `mcp` package, which takes a second or more, without holding anything up."""

import asyncio
import threading
from concurrent.futures import Future
from functools import cache
from typing import TYPE_CHECKING

from agentrepl.model.claude import sparing_other_threads

if TYPE_CHECKING:
    from agentrepl.servers.link import Link


async def link_class() -> "type[Link]":
    return await asyncio.wrap_future(_loading())


async def wait_until_loaded() -> None:
    """A failure is left for the servers to tell."""
    await asyncio.gather(link_class(), return_exceptions=True)


@cache
def _loading() -> "Future[type[Link]]":
    loaded: Future[type[Link]] = Future()
    loaded.set_running_or_notify_cancel()  # so no waiter can cancel it

    def load() -> None:
        try:
            with sparing_other_threads():
                from agentrepl.servers.link import Link
        except Exception as error:  # noqa: BLE001 (it is raised in the task that waits)
            loaded.set_exception(error)
        else:
            loaded.set_result(Link)

    # A daemon, unlike the loop's executor, does not hold up a user who quits at once.
    threading.Thread(target=load, daemon=True).start()
    return loaded
