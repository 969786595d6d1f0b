"""These functions end a screen, after a key, a signal, a hang-up or a crash.

Whichever it is, the terminal is given back as it was found.
"""

import asyncio
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from prompt_toolkit.application import Application, run_in_terminal
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.keys import Keys

from agentrepl.core.runtime.errors import raised_in_callback
from agentrepl.ui.screen.terminal.output import Terminal

_T = TypeVar("_T")

STOPPING_SECONDS = 0.2  # after which the user hears that a closing waits for a command
WAITING_FOR_A_COMMAND = "Waiting for a command to stop. Ctrl-C kills it."


def stop(app: Application[Any], result: object) -> None:
    """End the application with this result, unless it has ended already."""
    if app.future and not app.is_done:
        app.exit(result=result)


def suspend() -> None:
    """Hand the terminal back, stop as Ctrl-Z would, and repaint on `fg`."""

    def stop_group() -> None:
        handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        os.kill(0, signal.SIGTSTP)
        signal.signal(signal.SIGTSTP, handler)

    run_in_terminal(stop_group)


def add_leaving_keys(keys: KeyBindings, cancel: Callable[[], None]) -> None:
    """Bind the ways out of a single choice: Esc cancels, Ctrl-C quits and Ctrl-Z suspends."""
    keys.add("escape", eager=True)(lambda _: cancel())
    for key in (Keys.ControlC, Keys.SIGINT):
        keys.add(key)(lambda event: stop(event.app, signal.SIGINT))
    keys.add("c-z")(lambda _: suspend())


def crash_handler(
    app: Application[Any], survives: Callable[[BaseException], bool]
) -> Callable[[asyncio.AbstractEventLoop, dict[str, Any]], None]:
    """Return a loop's exception handler, which ends the application unless that `survives`."""

    def crash(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        if not ((error := raised_in_callback(context)) and app.future and not app.is_done):
            loop.default_exception_handler(context)
        elif not survives(error):
            app.exit(exception=error)

    return crash


def heed_signals_and_crashes(
    app: Application[Any], survives: Callable[[BaseException], bool] = lambda _: False
) -> None:
    """Make signals and exceptions in callbacks end the application.

    The handlers stay for as long as the loop runs, so a signal does not cut the clean-up short.
    """
    loop = asyncio.get_running_loop()
    loop.set_exception_handler(crash_handler(app, survives))
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        loop.add_signal_handler(number, stop, app, number)
    loop.add_signal_handler(signal.SIGTSTP, suspend)


async def run_to_end(
    app: Application[_T], terminal: Terminal, started: Callable[[], None] | None = None
) -> _T | signal.Signals:
    """Run the application, and return its result or the signal that ended it."""
    loop = asyncio.get_running_loop()
    # As the application would by itself, but without importing ctypes for it.
    loop.add_signal_handler(signal.SIGINT, app.key_processor.send_sigint)
    try:
        return await app.run_async(started, set_exception_handler=False, handle_sigint=False)
    except EOFError:
        return signal.SIGHUP
    except OSError:
        if sys.stdout.isatty():
            raise
        return signal.SIGHUP
    finally:
        loop.remove_signal_handler(signal.SIGINT)
        # A crash inside a frame skips the application's own clean-up, or leaves it unsent.
        with suppress(OSError):  # after a hang-up there is no terminal
            app.renderer.reset()
            terminal.enable_autowrap()
            terminal.end_frame()
