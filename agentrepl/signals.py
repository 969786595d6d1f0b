"""Signal handlers on the event loop, for as long as a conversation runs."""

import asyncio
import signal
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager


@contextmanager
def handling(handlers: Mapping[int, Callable[[], None]]) -> Iterator[None]:
    """A signal that the caller ignores, as nohup does, stays ignored."""
    loop = asyncio.get_running_loop()
    handled = [number for number in handlers if signal.getsignal(number) != signal.SIG_IGN]
    for number in handled:
        loop.add_signal_handler(number, handlers[number])
    try:
        yield
    finally:
        for number in handled:
            loop.remove_signal_handler(number)
