"""Runs threads that a user who quits does not wait for, and ends the process beside them.

C libraries free their state as a process exits. A thread that is inside one at that moment, as when
OpenSSL reads the certificates, crashes the process. So a program that uses this package waits for
these threads before it exits, and the command skips that clean-up instead.
"""

import atexit
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import NoReturn, TypeVar

_T = TypeVar("_T")

_running: set[threading.Thread] = set()


def in_background(work: Callable[[], _T]) -> Future[_T]:
    """Start work in a daemon thread. No waiter can cancel the result, so several may share it."""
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


def exit_process(code: int) -> NoReturn:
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
