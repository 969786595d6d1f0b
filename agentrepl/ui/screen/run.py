"""The application's life on a real terminal, which it gives back as it found it."""

import asyncio
import os
import signal
from collections.abc import Callable, Coroutine, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

from prompt_toolkit.application.current import set_app
from prompt_toolkit.input import create_input

from agentrepl.core.events import Emit
from agentrepl.core.runtime.errors import tell
from agentrepl.core.runtime.gc_tuning import keep_pauses_short, without_collecting
from agentrepl.core.runtime.threads import in_background
from agentrepl.core.runtime.type_ahead import TYPE_AHEAD
from agentrepl.ui.screen.app import Interface
from agentrepl.ui.screen.parts import Labels
from agentrepl.ui.screen.scrollback import unsent_draft
from agentrepl.ui.screen.shutdown import heed_signals_and_crashes, run_to_end
from agentrepl.ui.screen.terminal.output import drop_output_if_hung_up, real_terminal
from agentrepl.view.rows.appearance import Appearance
from agentrepl.view.transcript.backlog import Backlog

if TYPE_CHECKING:
    from agentrepl.core.approval import Approver
    from agentrepl.core.session import Session

    MakeSession = Callable[[Approver, Emit], Session]

_CLOSING_SECONDS = 3.0  # after which Ctrl-C can end a closing that hangs
_STOPPING_SECONDS = 0.2  # after which the user hears that a closing waits for a command


async def converse(
    load: "Callable[[], MakeSession]",
    labels: Labels,
    prompt: str,
    opening: Backlog,
    *,
    appearance: Appearance,
) -> int:
    """Run until the user quits, and return the exit code. A crash is raised after the clean-up.

    `load` runs in a thread after the first frame, while the user can already type.
    """

    def load_all() -> "MakeSession":
        with without_collecting():
            import agentrepl.ui.screen.panes.reader
            import agentrepl.ui.screen.tab  # noqa: F401

            return load()

    session: Session | None = None

    async def start() -> None:
        nonlocal session
        await interface.replay.go_on()
        make_agent = await asyncio.wrap_future(in_background(load_all))

        from agentrepl.ui.screen.tab import attached

        session = await afterwards.enter_async_context(attached(interface, make_agent, prompt))
        await session.warm_up()
        await asyncio.wrap_future(in_background(_load_markdown))

    with _on_the_terminal(labels, appearance) as interface:
        with without_collecting():
            interface.replay.begin(opening)
        async with AsyncExitStack() as afterwards:
            code = await _run(interface, start)
            if session:
                asyncio.get_running_loop().call_later(_STOPPING_SECONDS, _offer_to_kill, session)
            return code


def _offer_to_kill(session: "Session") -> None:
    """Say why quitting takes a while, if a command is still cleaning up, and let Ctrl-C kill it."""

    def control_c() -> None:
        loop.remove_signal_handler(signal.SIGINT)
        session.kill_stopping()

    if session.info.is_stopping:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGINT, control_c)
        TYPE_AHEAD.let_go()
        tell("Waiting for a command to stop. Ctrl-C kills it.")


def _load_markdown() -> None:
    """Or the first answer with any markup would hold up a frame for 35 ms."""
    from agentrepl.view.text.markdown.inline import parser

    with without_collecting():
        parser().parse("- *a* `b`")


async def browse(viewer: "Session", labels: Labels, appearance: Appearance) -> int:
    """As `converse`, for a log that is only read."""
    from agentrepl.ui.screen.tab import attached

    with _on_the_terminal(labels, appearance) as interface:
        async with attached(interface, lambda *_: viewer):
            return await _run(interface, viewer.warm_up)


@contextmanager
def _on_the_terminal(labels: Labels, appearance: Appearance) -> Iterator[Interface]:
    interface = Interface(
        labels,
        keys=create_input(always_prefer_tty=True),
        terminal=real_terminal(),
        environment=os.environ,
        appearance=appearance,
    )
    try:
        with set_app(interface.app):
            heed_signals_and_crashes(interface.app)
            yield interface
    finally:
        interface.parts.painter.cancel()
        _leave_behind(interface)


def _leave_behind(interface: Interface) -> None:
    with suppress(OSError):  # after a hang-up there is no terminal
        try:
            interface.app.print_text(interface.parting(interface.app.output.get_size().columns))
        finally:  # what crashed the screen may crash that too
            interface.app.print_text(unsent_draft(interface.parts))
    drop_output_if_hung_up()


async def _run(interface: Interface, start: Callable[[], Coroutine[None, None, None]]) -> int:
    app, terminal = interface.app, interface.terminal

    def after_first_frame(_: object) -> None:
        if app.render_counter == 1:
            terminal.ask_about_itself()
            keep_pauses_short()
            app.create_background_task(start())

    app.after_render += after_first_frame
    try:
        result = await run_to_end(app, terminal)
    finally:
        asyncio.get_running_loop().call_later(_CLOSING_SECONDS, TYPE_AHEAD.let_go)
    return 128 + result if isinstance(result, signal.Signals) else result
