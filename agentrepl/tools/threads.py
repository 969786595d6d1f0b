"""Long work off the event loop, in a thread that stops when its call is cancelled."""

import asyncio
import threading
from collections.abc import Callable
from typing import TypeVar

_T = TypeVar("_T")

Checkpoint = Callable[[], None]


async def in_thread(work: Callable[[Checkpoint], _T]) -> _T:
    """`work` calls its argument often, which raises once nobody waits for the answer."""
    abandoned = threading.Event()

    def checkpoint() -> None:
        if abandoned.is_set():
            raise asyncio.CancelledError

    try:
        return await asyncio.to_thread(work, checkpoint)
    finally:
        abandoned.set()
