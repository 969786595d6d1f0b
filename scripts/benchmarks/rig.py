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
from agentrepl.cli.gc_tuning import begin_loading
from agentrepl.cli.logs import backlog
from agentrepl.cli.wiring import SpecSource
from agentrepl.core.config.settings import Settings, UiSettings
from agentrepl.core.decision import Mode
from agentrepl.core.events import Event
from agentrepl.core.fs.workspace import Workspace
from agentrepl.model.scripted import ScriptedModel
from agentrepl.store.log import Log
from agentrepl.ui.screen.shutdown import stop
from agentrepl.ui.screen.tab import Labels
from agentrepl.ui.screen.tab_set import TabSet
from agentrepl.ui.screen.terminal.output import Terminal
from agentrepl.ui.screen.window import Window
from agentrepl.view.rows.appearance import Appearance
from agentrepl.view.transcript.backlog import Backlog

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
    def __init__(self, window: Window, keys: PipeInput, sink: Sink) -> None:
        self.window, self.tab = window, window.tab
        self._app = window.app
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

    spec = AgentSpec(
        model=model or ScriptedModel([]),
        workspace=Workspace(folder),
        tools=(),
        mode=Mode.ASK,
        system="",
        log=log,
    )
    source = SpecSource(spec, backlog(log, folder) if log else Backlog())
    with create_pipe_input() as keys:
        sink = Sink()
        window = Window(
            Labels(model="scripted", mode="ask", folder=str(folder)),
            keys=keys,
            terminal=Terminal(cast(TextIO, sink), lambda: sink.size, "xterm-256color"),
            environment={"TERM": "xterm-256color", "COLORTERM": "truecolor", "COLORFGBG": "15;0"},
            appearance=appearance,
        )
        with set_app(window.app):
            begin_loading()
            tabs = TabSet(window, source)
            for event in events:
                window.tab.on_event(event)
            run = asyncio.create_task(window.app.run_async(handle_sigint=False))
            try:
                await _frame(window, run)
                await tabs.first.load()
                await _frame(window, run)
                yield Rig(window, keys, sink)
            finally:
                stop(window.app, 0)
                await run
                await tabs.aclose()
                window.scheduler.cancel()


async def _frame(window: Window, run: asyncio.Task[int]) -> None:
    before = window.app.render_counter
    window.scheduler.now()
    while window.app.render_counter == before and not run.done():  # noqa: ASYNC110
        await asyncio.sleep(0)
