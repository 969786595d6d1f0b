"""Runs an event loop that can wait for the keyboard, handles signals and hides no crash."""

import asyncio
import selectors
import signal
from collections.abc import Callable, Coroutine, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, TypeVar

from agentrepl.core.runtime.errors import raised_in_callback
from agentrepl.core.runtime.type_ahead import TYPE_AHEAD, keyboard

_T = TypeVar("_T")

_MAX_THREADS = 64  # with the usual few, some tabs' slow snapshots would hold up all the others


def run_at_terminal(work: Coroutine[Any, Any, _T]) -> _T:
    """Run a coroutine on a loop that can watch the keyboard, however we got the terminal."""
    try:
        with asyncio.Runner(loop_factory=None if _can_watch_keys() else _select_loop) as runner:
            runner.get_loop().set_default_executor(ThreadPoolExecutor(_MAX_THREADS))
            return runner.run(work)
    finally:
        TYPE_AHEAD.restore_if_terminated()


@contextmanager
def stopping_at_crash(stop: Callable[[], None]) -> Iterator[None]:
    """Call `stop` when a callback raises, and raise the error on leaving.

    The loop by itself would only log it.
    """
    loop, errors = asyncio.get_running_loop(), list[BaseException]()

    def on_error(_: object, context: dict[str, Any]) -> None:
        if error := raised_in_callback(context):
            errors.append(error)
            stop()
        else:
            loop.default_exception_handler(context)

    before = loop.get_exception_handler()
    loop.set_exception_handler(on_error)
    try:
        yield
    finally:
        loop.set_exception_handler(before)
    if errors:
        raise errors[0]


def _can_watch_keys() -> bool:
    """Tell whether the default selector takes the keyboard.

    macOS's kqueue refuses /dev/tty, which is what `xargs -o` and `</dev/tty` give.
    """
    with selectors.DefaultSelector() as selector:
        try:
            if (keys := keyboard()) is not None:
                selector.register(keys, selectors.EVENT_READ)
        except OSError:
            return False
    return True


def _select_loop() -> asyncio.AbstractEventLoop:
    return asyncio.SelectorEventLoop(selectors.SelectSelector())


@contextmanager
def handling_signals(handlers: Mapping[int, Callable[[], None]]) -> Iterator[None]:
    """Handle some signals on the loop.

    One that the caller ignores, as nohup does, stays ignored.
    """
    loop = asyncio.get_running_loop()
    handled = [number for number in handlers if signal.getsignal(number) != signal.SIG_IGN]
    for number in handled:
        loop.add_signal_handler(number, handlers[number])
    try:
        yield
    finally:
        for number in handled:
            loop.remove_signal_handler(number)
