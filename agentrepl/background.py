"""Work in threads that a user who quits does not wait for, and how the process ends beside them.

C libraries free their state as a process exits. A thread that is inside one at that moment, as
when OpenSSL reads the certificates, crashes the process. So a program that uses this package
waits for these threads before it exits, and the command skips that clean-up instead.
"""

import atexit
import gc
import os
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from typing import NoReturn, TypeVar

_T = TypeVar("_T")

_SWITCH_SECONDS = 0.0002  # a key's echo waits this long after each of its system calls

_running: set[threading.Thread] = set()


def in_background(work: Callable[[], _T]) -> Future[_T]:
    """No waiter can cancel the result, so several may share it."""
    result: Future[_T] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(work())
        except BaseException as error:  # noqa: BLE001 (it is raised again in whoever waits)
            result.set_exception(error)
        finally:
            _running.discard(thread)

    thread = threading.Thread(target=run, daemon=True)
    _running.add(thread)
    thread.start()
    return result


class _Sparing:
    """Threads may overlap in it: the last one out restores the settings."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._inside = 0
        self._usual = 0.0, False

    @contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._inside:
                self._usual = sys.getswitchinterval(), gc.isenabled()
            self._inside += 1
            sys.setswitchinterval(_SWITCH_SECONDS)
            gc.disable()
        try:
            yield
        finally:
            with self._lock:
                gc.freeze()
                self._inside -= 1
                if not self._inside:
                    interval, was_collecting = self._usual
                    sys.setswitchinterval(interval)
                    if was_collecting:
                        gc.enable()


# For a long import. A collection during it would stall the screen for tens of milliseconds.
sparing_other_threads = _Sparing()


def leave(code: int) -> NoReturn:
    """End the process. Python still waits for ordinary threads, and so for files being saved."""

    def end() -> None:
        for stream in filter(None, (sys.stdout, sys.stderr)):
            with suppress(OSError, ValueError):
                stream.flush()
        os._exit(code)

    atexit.register(end)  # the last one to be registered is the first to run
    sys.exit(code)


@atexit.register
def _wait() -> None:
    for thread in list(_running):
        if thread.is_alive():
            thread.join()
