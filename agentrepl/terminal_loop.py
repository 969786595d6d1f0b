"""An event loop that can wait for the keyboard, however the terminal was handed to us."""

import asyncio
import os
import selectors
from collections.abc import Coroutine
from typing import Any, TypeVar

_T = TypeVar("_T")


def run_at_terminal(work: Coroutine[Any, Any, _T]) -> _T:
    with asyncio.Runner(loop_factory=None if _can_watch_keys() else _select_loop) as runner:
        return runner.run(work)


def _can_watch_keys() -> bool:
    """macOS's kqueue refuses /dev/tty, which is what `xargs -o` and `</dev/tty` give."""
    with selectors.DefaultSelector() as selector:
        try:
            if (keys := next(filter(os.isatty, range(3)), None)) is not None:
                selector.register(keys, selectors.EVENT_READ)
        except OSError:
            return False
    return True


def _select_loop() -> asyncio.AbstractEventLoop:
    return asyncio.SelectorEventLoop(selectors.SelectSelector())
