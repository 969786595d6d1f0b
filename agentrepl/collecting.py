"""Importing and reading a log make many objects and no garbage. One look for it takes 40 ms."""

import gc
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_SWITCH_SECONDS = 0.0002  # a key's echo waits this long after each of its system calls

_lock = threading.Lock()
_holders = 0
_afterwards = ExitStack()


@contextmanager
def without_collecting() -> Iterator[None]:
    """Threads also take turns more often, so that work in one does not hold up a key.

    Several threads may be inside at once. The last to leave puts the settings back.
    """
    global _holders
    with _lock:
        if not _holders:
            _afterwards.callback(sys.setswitchinterval, sys.getswitchinterval())
            _afterwards.callback(gc.enable if gc.isenabled() else gc.disable)
            sys.setswitchinterval(_SWITCH_SECONDS)
            gc.disable()
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            gc.freeze()
            if not _holders:
                _afterwards.close()
