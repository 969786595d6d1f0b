"""Reports errors to the user as one line on stderr, and keeps any traceback in a file."""

import logging
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from agentrepl.core.fs.folders import state_folder

_MAX_LOG_BYTES = 2 * 1024 * 1024


class UsageError(Exception):
    """Reports wrong flags or settings. The message names the cause and the next step."""


class _FaultLog(logging.Handler):
    """Appends to errors.log, which is not touched until there is something to put in it."""

    path: Path | None = None

    def emit(self, record: logging.LogRecord) -> None:
        path = state_folder() / "errors.log"
        with suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            if path.exists() and path.stat().st_size > _MAX_LOG_BYTES:
                path.replace(path.with_suffix(".log.old"))
            descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
            with open(descriptor, "w", encoding="utf-8", errors="backslashreplace") as file:
                print(self.format(record), file=file)
            self.path = path


_LOG = _FaultLog(logging.WARNING)


def log_to_file() -> None:
    """Send logging and warnings to errors.log, or they would write over the screen."""
    _LOG.setFormatter(logging.Formatter("%(asctime)s %(name)s: %(message)s"))
    logging.getLogger().addHandler(_LOG)
    logging.captureWarnings(True)
    sys.unraisablehook = _log_unraisable


def _log_unraisable(fault: "sys.UnraisableHookArgs") -> None:
    """Log a finalizer's error, as from a stream that Ctrl-C cut short, in place of printing it."""
    if fault.exc_type is not KeyboardInterrupt:  # one can land anywhere, and is no fault
        log = logging.getLogger("agentrepl")
        log.warning("Ignored in %r", fault.object, exc_info=fault.exc_value)


def raised_in_callback(context: Mapping[str, Any]) -> BaseException | None:
    """Return the error in an event loop's report, if it should end the run.

    The error of a future whose result nobody took does not.
    """
    return None if "future" in context else context.get("exception")


def internal_error(error: BaseException) -> str:
    """Describe an error that is our fault, and say where its traceback is."""
    return f"Internal error ({type(error).__name__}: {error}).{where_traceback_is()}"


def report_crash(error: BaseException) -> None:
    """Log an error's traceback, and print one line for it and one for each of its notes."""
    logging.getLogger("agentrepl").error("Crashed", exc_info=error)
    notes = getattr(error, "__notes__", ())
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    tell(internal_error(error))
    for note in notes:
        tell(note)


def where_traceback_is() -> str:
    """Return a sentence to append that says where the traceback is, or "" if none was saved."""
    return f" The traceback is in {_LOG.path}; please report it." if _LOG.path else ""


def tell(message: str) -> None:
    """Print a message on stderr, under the program's name."""
    from agentrepl.core.text import clean  # 3 ms that `--version` need not wait for

    with suppress(OSError):
        if sys.stderr is not None:  # or print would write to stdout
            print(f"agentrepl: {clean(message)}", file=sys.stderr, flush=True)
