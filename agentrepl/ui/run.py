"""The application's life on a real terminal, which it gives back as it found it."""

import asyncio
import os
import signal
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from prompt_toolkit.application.current import set_app
from prompt_toolkit.input import create_input

from agentrepl.agent.approval import Approver
from agentrepl.drawing.appearance import Appearance
from agentrepl.events import Emit, Event
from agentrepl.ui.app import Interface, build_app, stop, suspend
from agentrepl.ui.driver import Driver
from agentrepl.ui.parts import Labels
from agentrepl.ui.scrollback import unsent_draft
from agentrepl.ui.terminal import Terminal, drop_output_if_hung_up, real_terminal

_HUNG_UP = 128 + signal.SIGHUP


async def converse(
    make_agent: Callable[[Approver, Emit], Driver],
    labels: Labels,
    prompt: str = "",
    opening: Sequence[Event] = (),
    *,
    appearance: Appearance,
) -> int:
    """Run until the user quits, and return the exit code. A crash is raised after the clean-up."""
    terminal = real_terminal()
    keys = create_input(always_prefer_tty=True)
    interface = build_app(
        make_agent,
        labels,
        keys=keys,
        terminal=terminal,
        environment=os.environ,
        appearance=appearance,
    )
    app, agent = interface.app, interface.agent

    async def warm_up() -> None:
        await interface.replay.go_on()
        await agent.warm_up()

    def after_first_frame(_: object) -> None:
        if app.render_counter == 1:
            terminal.ask_about_itself()
            app.create_background_task(warm_up())
            if prompt.startswith("/"):
                app.create_background_task(submit_command())
            elif prompt:
                agent.submit(prompt)

    async def submit_command() -> None:
        from agentrepl.agent.agent import Agent

        if isinstance(agent, Agent):
            await agent.library.load()
        agent.submit(prompt)

    interface.replay.begin(opening)
    app.after_render += after_first_frame
    try:
        with set_app(app):
            _handle_signals(interface)
            async with agent:
                return await _run(interface, terminal)
    finally:
        interface.parts.painter.cancel()
        _leave_behind(interface)


def _leave_behind(interface: Interface[Driver]) -> None:
    with suppress(OSError):  # after a hang-up there is no terminal
        try:
            interface.app.print_text(interface.parting(interface.app.output.get_size().columns))
        finally:  # what crashed the screen may crash that too
            interface.app.print_text(unsent_draft(interface.parts))
    drop_output_if_hung_up()


async def _run(interface: Interface[Driver], terminal: Terminal) -> int:
    try:
        return await interface.app.run_async(set_exception_handler=False)
    except EOFError:
        return _HUNG_UP
    except OSError:
        if sys.stdout.isatty():
            raise
        return _HUNG_UP
    finally:
        # A crash inside a frame skips the application's own clean-up, or leaves it unsent.
        with suppress(OSError):
            interface.app.renderer.reset()
            terminal.enable_autowrap()
            terminal.end_frame()


def _handle_signals(interface: Interface[Driver]) -> None:
    app, loop = interface.app, asyncio.get_running_loop()

    def crash(_: object, context: dict[str, Any]) -> None:
        error = context.get("exception")
        if error and app.future and not app.is_done and "future" not in context:
            app.exit(exception=error)
        else:
            loop.default_exception_handler(context)

    loop.set_exception_handler(crash)
    for number in (signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT):
        loop.add_signal_handler(number, stop, app, 128 + number)
    loop.add_signal_handler(signal.SIGTSTP, suspend)
