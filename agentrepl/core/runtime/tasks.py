"""Keeps the tasks that an object has started, so that it can wait for them or end them."""

import asyncio
from collections.abc import Awaitable
from typing import Any, TypeVar

_T = TypeVar("_T")


class TaskSet(set["asyncio.Task[Any]"]):
    """Holds tasks until they are done. Unlike in a `TaskGroup`, one that fails ends no other."""

    def start(self, work: Awaitable[_T]) -> "asyncio.Task[_T]":
        """Run work as a task of this set. A task that is already running is only added."""
        task = asyncio.ensure_future(work)
        self.add(task)
        task.add_done_callback(self.discard)
        return task

    async def wait(self) -> None:
        """Wait until none is left, including those that start meanwhile."""
        while self:
            await asyncio.wait(self)

    async def cancel(self) -> None:
        """Cancel every task, and wait for them to end. Their errors are dropped."""
        for task in self:
            task.cancel()
        await asyncio.gather(*self, return_exceptions=True)
