"""These functions run a window on the real terminal, and give that back as they found it."""

import asyncio
import os
import signal
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager, suppress

from prompt_toolkit.application.current import set_app
from prompt_toolkit.input import create_input

from agentrepl.core.runtime.errors import tell
from agentrepl.core.runtime.threads import in_background
from agentrepl.core.runtime.type_ahead import TYPE_AHEAD
from agentrepl.core.session import Session
from agentrepl.ui.screen.loader import labels_of
from agentrepl.ui.screen.scrollback import unsent_draft
from agentrepl.ui.screen.shutdown import (
    STOPPING_SECONDS,
    WAITING_FOR_A_COMMAND,
    heed_signals_and_crashes,
    run_to_end,
)
from agentrepl.ui.screen.tab import Labels
from agentrepl.ui.screen.tab_set import TabSet
from agentrepl.ui.screen.terminal.output import drop_output_if_hung_up, real_terminal
from agentrepl.ui.screen.window import Window
from agentrepl.ui.source import SessionSource
from agentrepl.view.rows.appearance import Appearance
from agentrepl.view.text.markdown.inline import parser

_CLOSING_SECONDS = 3.0  # after which Ctrl-C can end a closing that hangs


async def run_screen(source: SessionSource, appearance: Appearance, prompt: str = "") -> int:
    """Run until the user quits, and return the exit code. A crash is raised after the clean-up.

    The session loads after the first frame, while the user can already type.
    """

    async def load() -> None:
        session = await tabs.first.load(prompt)
        tabs.first.tab.start(_warm_up(session))

    with terminal_window(labels_of(source), appearance) as window:
        tabs = TabSet(window, source)
        try:
            code = await run_window(window, load)
            loop = asyncio.get_running_loop()
            loop.call_later(STOPPING_SECONDS, _offer_to_kill, tabs.sessions)
            return code
        finally:
            await tabs.aclose()


@contextmanager
def terminal_window(
    labels: Labels, appearance: Appearance, *, has_prompt: bool = True
) -> Iterator[Window]:
    """Make a window on the real terminal, and afterwards print what it leaves behind."""
    window = Window(
        labels,
        keys=create_input(always_prefer_tty=True),
        terminal=real_terminal(),
        environment=os.environ,
        appearance=appearance,
        has_prompt=has_prompt,
    )
    try:
        with set_app(window.app):
            heed_signals_and_crashes(window.app, window.survives)
            yield window
    finally:
        window.scheduler.cancel()
        _print_scrollback(window)


async def run_window(window: Window, start: Callable[[], Coroutine[None, None, None]]) -> int:
    """Run the application, with `start` as a task from the first frame on. Return the exit code."""
    app, terminal = window.app, window.terminal

    def after_first_frame(_: object) -> None:
        if app.render_counter == 1:
            terminal.ask_about_itself()
            app.create_background_task(start())

    app.after_render += after_first_frame
    try:
        result: int = await run_to_end(app, terminal)
    finally:
        asyncio.get_running_loop().call_later(_CLOSING_SECONDS, TYPE_AHEAD.restore)
    return 128 + result if isinstance(result, signal.Signals) else result


async def _warm_up(session: Session) -> None:
    await session.warm_up()
    # Otherwise the first answer with any markup would hold up a frame for 35 ms.
    await asyncio.wrap_future(in_background(lambda: parser().parse("- *a* `b`")))


def _offer_to_kill(sessions: Sequence[Session]) -> None:
    """Say why quitting takes a while, if a command is still cleaning up, and let Ctrl-C kill it."""
    if not any(session.info.is_stopping for session in sessions):
        return

    def control_c() -> None:
        loop.remove_signal_handler(signal.SIGINT)
        for session in sessions:
            session.kill_stopping()

    loop = asyncio.get_running_loop()
    loop.add_signal_handler(signal.SIGINT, control_c)
    TYPE_AHEAD.restore()
    tell(WAITING_FOR_A_COMMAND)


def _print_scrollback(window: Window) -> None:
    with suppress(OSError):  # after a hang-up there is no terminal
        try:
            window.app.print_text(window.scrollback(window.terminal.get_size().columns))
        finally:  # what crashed the screen may crash that too
            for tab in window.tabs:
                window.app.print_text(unsent_draft(tab.draft))
    drop_output_if_hung_up()
