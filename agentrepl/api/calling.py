"""Calls the caller's own code without holding up the agent."""

import asyncio
import inspect
from collections.abc import Callable


async def call_either(function: Callable[[], object]) -> object:
    """An `async` function is awaited, and any other runs in a thread."""
    is_async = inspect.iscoroutinefunction(function)
    value = function() if is_async else await asyncio.to_thread(function)
    return await value if inspect.isawaitable(value) else value
