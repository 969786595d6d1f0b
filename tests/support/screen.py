"""The real application on an emulated terminal, driven by keys."""

import asyncio
import base64
import re
from contextlib import asynccontextmanager
from pathlib import Path
from types import SimpleNamespace

import pyte
from attrs import evolve
from prompt_toolkit.application.current import set_app
from prompt_toolkit.data_structures import Size
from prompt_toolkit.input import create_pipe_input

from agentrepl.agent.services import AgentSpec
from agentrepl.cli.wiring import SpecSource
from agentrepl.core.config.settings import Settings, UiSettings
from agentrepl.core.decision import Mode
from agentrepl.core.fs.workspace import Workspace
from agentrepl.model.scripted import ScriptedModel
from agentrepl.tools.registry import BUILT_IN_TOOLS
from agentrepl.ui.screen.dialog.guard import DEAF_SECONDS, QUIET_SECONDS
from agentrepl.ui.screen.shutdown import stop
from agentrepl.ui.screen.tab import Labels
from agentrepl.ui.screen.tab_set import TabSet
from agentrepl.ui.screen.terminal.output import Terminal
from agentrepl.ui.screen.window import Window
from agentrepl.view.rows.appearance import Appearance
from agentrepl.view.transcript.backlog import Backlog
from tests.support.clock import SkippingClock
from tests.support.emulator import Emulator

ESC, ENTER, TAB, CTRL_C = "\x1b", "\r", "\t", "\x03"
PAGE_UP, PAGE_DOWN = "\x1b[5~", "\x1b[6~"
DARK = {"TERM": "xterm-256color", "COLORTERM": "truecolor", "COLORFGBG": "15;0"}
STILL = Appearance(Settings(ui=UiSettings(animate=False)))
_PATIENCE_SECONDS = 30


def paste(text):
    return f"\x1b[200~{text}\x1b[201~"


def mouse(button, x, y, *, released=False):
    return f"\x1b[<{button};{x + 1};{y + 1}{'m' if released else 'M'}"


class User:
    """Someone at the terminal."""

    def __init__(self, keys, width, height):
        self.screen = Emulator(width, height)
        self.written = []
        self._keys = keys
        self._stream = pyte.Stream(self.screen)
        self._painted = asyncio.Event()
        self.terminal = Terminal(
            SimpleNamespace(write=self._write, flush=self._painted.set),
            lambda: Size(self.screen.lines, self.screen.columns),
            "xterm-256color",
        )

    def watch(self, window, running):
        self.window, self.running = window, running
        running.add_done_callback(lambda _: self._painted.set())

    @property
    def tab(self):
        return self.window.tab

    @property
    def agent(self):
        return self.tab.session

    def _write(self, data):
        self.written.append(data)
        self._stream.feed(data)

    @property
    def lines(self):
        return self.screen.lines_of_text

    @property
    def body(self):
        """The lines above the prompt's rule, without the scrollbar."""
        return [line[: self.screen.columns - 1].rstrip() for line in self.lines[:-3]]

    @property
    def copied(self):
        """What was last sent to the terminal's clipboard."""
        sent = re.findall(r"\x1b\]52;c;([^\x07]*)\x07", "".join(self.written))
        return base64.b64decode(sent[-1]).decode() if sent else None

    @property
    def text(self):
        return "\n".join(self.lines)

    @property
    def at_cursor(self):
        """The first line of the item that is selected while browsing."""
        return next((line for line in self.lines if line.startswith("▌")), "")

    def y_of(self, text):
        return next(y for y, line in enumerate(self.lines) if text in line)

    def cell(self, text):
        """The first cell of some text, with its colours."""
        y = self.y_of(text)
        return self.screen.buffer[y][self.lines[y].index(text)]

    def send(self, text):
        self._keys.send_text(text)

    async def press(self, *keys):
        """Each is sent once the one before it has been taken and painted."""
        for key in keys:
            processor, taken = self.window.app.key_processor, asyncio.Event()

            def notice(_, taken=taken):
                taken.set()

            processor.after_key_press += notice
            self.send(key)
            await asyncio.wait_for(taken.wait(), _PATIENCE_SECONDS)
            processor.after_key_press -= notice
            await self.frame()

    async def frame(self):
        app = self.window.app
        painted = app.render_counter
        app.invalidate()
        await self.until(lambda: app.render_counter > painted or self.running.done())

    async def until(self, condition, what="the condition"):
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                while not condition():
                    if self.running.done():
                        raise AssertionError(f"it exited with {self.running.result()}")
                    self._painted.clear()
                    await self._painted.wait()
        except TimeoutError:
            raise AssertionError(f"never saw {what}:\n{self.text}") from None

    async def see(self, text):
        await self.until(lambda: text in self.text, repr(text))

    async def see_no(self, text):
        await self.until(lambda: text not in self.text, f"{text!r} go")

    async def see_dialog(self):
        """Until it is open and takes answers. The waits that guard it are skipped."""
        dialog = self.tab.dialog

        def takes_answers():
            if dialog.guard and not dialog.guard.is_deaf:
                return True
            if dialog.box and isinstance(dialog.clock, SkippingClock):
                dialog.clock.advance(DEAF_SECONDS if dialog.guard else QUIET_SECONDS)
            return False

        await self.until(takes_answers, "the dialog")

    async def copy(self, *keys):
        await self.press(*keys)
        await self.see("sent to the terminal")
        return self.copied

    async def idle(self):
        await self.agent.wait()
        await self.frame()

    async def show(self, *events):
        for event in events:
            self.tab.on_event(event)
        await self.frame()

    async def resize(self, width, height):
        self.screen.resize(height, width)
        self.screen.reset()
        self.window.app.renderer.erase(leave_alternate_screen=False)
        await self.frame()


@asynccontextmanager
async def on_screen(
    *events,
    model=None,
    folder=Path("/project"),
    mode=Mode.ASK,
    tools=BUILT_IN_TOOLS,
    size=(80, 24),
    environment=DARK,
    appearance=STILL,
    source=None,
    servers=(),
    **more,
):
    """Starts with `events` shown. `model` is a model, or a script for the scripted one."""
    if not hasattr(model, "stream"):
        model = ScriptedModel(model or [])

    spec = AgentSpec(
        model=model,
        workspace=Workspace(folder),
        tools=tools,
        mode=mode,
        system="You are a test.",
        **more,
    )
    source = source or SpecSource(evolve(spec, servers=servers), Backlog())

    def crash(_, context):
        if window.app.is_running and not window.app.is_done:
            window.app.exit(exception=context.get("exception") or AssertionError(context))

    with create_pipe_input() as keys:
        user = User(keys, *size)
        labels = Labels(model=source.model, mode=source.mode, folder="/project")
        window = Window(
            labels,
            keys=keys,
            terminal=user.terminal,
            environment=environment,
            appearance=appearance,
        )
        asyncio.get_running_loop().set_exception_handler(crash)
        with set_app(window.app):
            tabs = user.tab_set = TabSet(window, source)
            window.tab.dialog.clock = SkippingClock()
            for event in events:
                window.tab.on_event(event)
            try:
                await tabs.first.load()
                run = window.app.run_async(set_exception_handler=False, handle_sigint=False)
                user.watch(window, asyncio.create_task(run))
                try:
                    await user.frame()
                    yield user
                finally:
                    stop(window.app, 0)
                    await user.running
            finally:
                await tabs.aclose()
                window.scheduler.cancel()
