"""The real application, with a pipe for its keys and a terminal that only keeps the last frame."""

import asyncio
import signal
import time
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TextIO, cast

from attrs import frozen
from prompt_toolkit.application.current import set_app
from prompt_toolkit.data_structures import Size
from prompt_toolkit.input import PipeInput, create_pipe_input

from agentrepl.agent.services import AgentSpec
from agentrepl.agent.session import LocalSession
from agentrepl.cli import stored
from agentrepl.core.approval import Approver
from agentrepl.core.config.settings import Settings, UiSettings
from agentrepl.core.decision import Mode
from agentrepl.core.events import Emit, Event
from agentrepl.core.fs.workspace import Workspace
from agentrepl.model.scripted import ScriptedModel
from agentrepl.store.log import Log
from agentrepl.ui.screen.app import Interface
from agentrepl.ui.screen.parts import Labels
from agentrepl.ui.screen.shutdown import stop
from agentrepl.ui.screen.tab import attached
from agentrepl.ui.screen.terminal.output import Terminal
from agentrepl.view.rows.appearance import Appearance

ESC, ENTER = "\x1b", "\r"
SIZE = Size(rows=40, columns=120)
_PATIENCE_SECONDS = 30
# Without the unfolding animation, the first frame after a key has to draw all of its result.
_APPEARANCE = Appearance(Settings(ui=UiSettings(animate=False)))


@frozen
class Cost:
    """In milliseconds. `cpu` is the event loop's thread alone."""

    cpu: float
    wall: float


class Sink:
    encoding = "utf-8"

    def __init__(self) -> None:
        self.written = ""
        self.size = SIZE

    def write(self, data: str) -> None:
        self.written = data

    def flush(self) -> None:
        pass


class Rig:
    def __init__(self, interface: Interface, keys: PipeInput, sink: Sink) -> None:
        self.parts = interface.parts
        self._app = interface.app
        self._keys = keys
        self._sink = sink

    def painted(self, text: str) -> bool:
        """Whether the last frame wrote this to the terminal."""
        return text in self._sink.written

    async def press(self, keys: str, until: Callable[[], bool] = lambda: True) -> Cost:
        """From sending keys to the end of the first frame after them for which `until` holds."""
        is_taken = False

        def key_taken(_: object) -> None:
            nonlocal is_taken
            is_taken = True

        self._app.key_processor.after_key_press += key_taken
        try:
            return await self._time(
                lambda: self._keys.send_text(keys), lambda: is_taken and until()
            )
        finally:
            self._app.key_processor.after_key_press -= key_taken

    async def resize(self, columns: int) -> Cost:
        """From the terminal's signal to the end of the next frame."""
        self._sink.size = Size(SIZE.rows, columns)
        return await self._time(lambda: signal.raise_signal(signal.SIGWINCH), lambda: True)

    async def _time(self, act: Callable[[], None], until: Callable[[], bool]) -> Cost:
        done: asyncio.Future[Cost] = asyncio.get_running_loop().create_future()

        def frame_ended(_: object) -> None:
            cost = Cost((time.thread_time() - cpu) * 1000, (time.perf_counter() - wall) * 1000)
            if not done.done() and until():
                done.set_result(cost)

        self._app.after_render += frame_ended
        cpu, wall = time.thread_time(), time.perf_counter()
        act()
        try:
            return await asyncio.wait_for(done, _PATIENCE_SECONDS)
        finally:
            self._app.after_render -= frame_ended


@asynccontextmanager
async def running(
    events: Iterable[Event],
    folder: Path,
    appearance: Appearance = _APPEARANCE,
    model: ScriptedModel | None = None,
    log: Log | None = None,
) -> AsyncIterator[Rig]:
    """With a `log`, it starts as `-c` does."""

    def make_agent(approver: Approver, emit: Emit) -> LocalSession:
        spec = AgentSpec(
            model=model or ScriptedModel([]),
            workspace=Workspace(folder),
            tools=(),
            mode=Mode.ASK,
            system="",
            log=log,
        )
        return LocalSession(spec, approver, emit)

    with create_pipe_input() as keys:
        sink = Sink()
        interface = Interface(
            Labels(model="scripted", mode="ask", folder=str(folder)),
            keys=keys,
            terminal=Terminal(cast(TextIO, sink), lambda: sink.size, "xterm-256color"),
            environment={"TERM": "xterm-256color", "COLORTERM": "truecolor", "COLORFGBG": "15;0"},
            appearance=appearance,
        )
        if log:
            interface.replay.begin(stored.backlog(log, folder))
        for event in events:
            interface.show(event)
        with set_app(interface.app):
            run = asyncio.create_task(interface.app.run_async(handle_sigint=False))
            try:
                await _frame(interface, run)
                await interface.replay.go_on()
                async with attached(interface, make_agent):
                    await _frame(interface, run)
                    yield Rig(interface, keys, sink)
            finally:
                stop(interface.app, 0)
                await run
                interface.parts.painter.cancel()


async def _frame(interface: Interface, run: asyncio.Task[int]) -> None:
    before = interface.app.render_counter
    interface.parts.painter.now()
    while interface.app.render_counter == before and not run.done():  # noqa: ASYNC110
        await asyncio.sleep(0)
