"""When Python looks for garbage, which holds up every key for as long as it takes.

Importing and reading a log make many objects and no garbage, and a conversation only grows.
These settings are the whole interpreter's, so nothing here acts until `enable_tuning` is called.
"""

import gc
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_SWITCH_SECONDS = 0.0002  # a key's echo waits this long after each of its system calls
_YOUNG_OBJECTS = 3000  # three times as many are looked through in a few milliseconds
_IMPORTING_OBJECTS = 50_000  # at the usual threshold, looking takes 50 ms of start-up

_is_enabled = False
_lock = threading.Lock()
_holders = 0
_afterwards = ExitStack()


def enable_tuning() -> None:
    """Let this module tune the interpreter. Only the command line, which owns it, may call this."""
    global _is_enabled
    _is_enabled = True
    gc.set_threshold(_IMPORTING_OBJECTS)


@contextmanager
def without_collecting() -> Iterator[None]:
    """Pause the collector, and switch threads more often so that none holds up a key.

    Several threads may be inside at once. The last to leave puts the settings back.
    """
    global _holders
    if not _is_enabled:
        yield
        return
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


def keep_pauses_short() -> None:
    """From now on, what outlives a look at the middle generation is not looked at again.

    It is still freed once nothing refers to it, unless it is part of a cycle.
    """
    if not _is_enabled:
        return
    gc.set_threshold(_YOUNG_OBJECTS, 1)
    if _set_aside not in gc.callbacks:
        gc.callbacks.append(_set_aside)


def collect_everything() -> None:
    """What was set aside too. It is slow, so it is for a moment when no screen is up."""
    if _is_enabled:
        gc.unfreeze()
        gc.collect()


def _set_aside(phase: str, details: dict[str, int]) -> None:
    if phase == "stop" and details["generation"]:
        gc.freeze()
