"""This module decides when Python looks for garbage, which holds up every key while it lasts.

Importing and reading a log make many objects and no garbage, and a conversation only grows.
These settings are the whole interpreter's, so nothing here acts until `enable_tuning` is called.
"""

import gc
import sys

_SWITCH_SECONDS = 0.0002  # a key's echo waits this long for a thread, after each system call
_YOUNG_OBJECTS = 3000  # three times as many are looked through in a few milliseconds
_IMPORTING_OBJECTS = 50_000  # at the usual threshold, looking takes 50 ms of start-up

_is_enabled = False
_has_garbage = False


def enable_tuning() -> None:
    """Let this module tune the interpreter. Only a program that owns it may call this."""
    global _is_enabled
    _is_enabled = True
    gc.set_threshold(_IMPORTING_OBJECTS)
    sys.setswitchinterval(_SWITCH_SECONDS)


def begin_loading() -> None:
    """Pause the collector until `finish_loading`."""
    if _is_enabled:
        gc.disable()


def expect_garbage() -> None:
    """Have the next `finish_loading` free a conversation that has been closed."""
    global _has_garbage
    _has_garbage = True
    if _is_enabled:
        gc.enable()  # it may have closed because it failed to load


def finish_loading(*, frees_old: bool = False) -> None:
    """Set aside all that is loaded, and collect again in pauses too short to notice.

    From now on, what outlives a look at the middle generation is not looked at again. It is still
    freed once nothing refers to it, unless it is part of a cycle. `frees_old` looks through all
    of that once, to free a conversation that was replaced. It is slow, so keys must be held.
    """
    global _has_garbage
    if not _is_enabled:
        return
    if frees_old or _has_garbage:
        _has_garbage = False
        gc.unfreeze()
        gc.collect()
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS, 1)
    if _set_aside not in gc.callbacks:
        gc.callbacks.append(_set_aside)
    gc.enable()


def _set_aside(phase: str, details: dict[str, int]) -> None:
    if phase == "stop" and details["generation"]:
        gc.freeze()
