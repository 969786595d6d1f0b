"""Cancels work that `Task.cancel` alone would not end well: in a thread, mid-write or in HTTP."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

_T = TypeVar("_T")

Checkpoint = Callable[[], None]


async def in_thread(work: Callable[[Checkpoint], _T]) -> _T:
    """Run long work in a thread, in a way that can be cancelled.

    The work must call its argument often, which raises once nobody waits for the answer.
    """
    abandoned = threading.Event()

    def checkpoint() -> None:
        if abandoned.is_set():
            raise asyncio.CancelledError

    try:
        return await asyncio.to_thread(work, checkpoint)
    finally:
        abandoned.set()


async def wait_until_done(work: "asyncio.Future[Any]") -> None:
    """Wait for what must not stop half way. A cancellation is raised once it is done."""
    try:
        await asyncio.wait([work])
    except asyncio.CancelledError:
        while not work.done():
            with suppress(asyncio.CancelledError):
                await asyncio.wait([work])
        raise


async def cancel_until_done(task: "asyncio.Future[Any]") -> None:
    """Cancel a task until it ends, as the HTTP stack can swallow a cancellation."""
    ours = None
    while task.cancel():
        try:
            await asyncio.wait([task], timeout=0.02)
        except asyncio.CancelledError as error:
            ours = error
    if not task.cancelled():
        task.exception()  # or asyncio would report it as never retrieved
    if ours:
        raise ours
