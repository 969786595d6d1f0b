"""The viewer shows a log in the browser. The log is read in pieces while the keys work."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

from attrs import evolve

from agentrepl.core.events import Emit, Event, Level, Noticed, ResponseFinished
from agentrepl.core.runtime.threads import in_background
from agentrepl.core.session import Session, SessionInfo, ShellCommand
from agentrepl.store.importers.reader import BadLog, LogReader
from agentrepl.ui.commands.conversations import export_command
from agentrepl.ui.commands.table import Command
from agentrepl.ui.commands.usage import stats_command
from agentrepl.ui.screen.console import ScreenConsole
from agentrepl.ui.screen.input.key_table import tab_keymap
from agentrepl.ui.screen.run import run_window, terminal_window
from agentrepl.ui.screen.tab import Labels
from agentrepl.ui.screen.window import Window
from agentrepl.view.rows.appearance import Appearance

_POLL_SECONDS = 0.3
_QUIET_SECONDS = 1.0  # a pipe that is silent for so long has no more to give for now
_EVENTS_PER_SLICE = 100  # a few milliseconds
_FOLLOWING = "following"


class LogSession(Session):
    """Plays a log as a session that takes no prompts and has no capabilities.

    `first` is what was read to tell that the file is a log. `warm_up` reads the rest. The reader
    is its opener's to close. If the user `wants_to_go_on`, that is for the opener to do as well.
    """

    def __init__(self, reader: LogReader, first: list[Event], *, follows: bool) -> None:
        self.follows = follows
        self.wants_to_go_on = False
        self.on_progress: Callable[[], None] = lambda: None  # after each slice, and at the end
        self._reader = reader
        self._first = first
        self._listeners: list[Emit] = []
        self._model = reader.agent
        self._emitted_at = time.monotonic()
        self.progress = self._share_read()  # for the status line; empty once all is read

    @property
    def info(self) -> SessionInfo:
        return SessionInfo(id="", workspace=Path(), model=self._model)

    @property
    def has_file(self) -> bool:
        """Say whether the log can be read a second time, as a pipe cannot."""
        return self._reader.path is not None and self._reader.progress is not None

    @property
    def is_loading(self) -> bool:
        """Say whether more of the log is about to come. A silent pipe has no more for now."""
        is_quiet = time.monotonic() > self._emitted_at + _QUIET_SECONDS
        is_idle_pipe = is_quiet and self._reader.progress is None
        return self.progress not in ("", _FOLLOWING) and not is_idle_pipe

    def subscribe(self, listener: Emit) -> None:
        self._listeners.append(listener)

    def submit(self, prompt: str | ShellCommand) -> None:
        """Ignore the prompt."""

    def interrupt(self) -> None:
        """Do nothing, since nothing runs here."""

    async def warm_up(self) -> None:
        """Emit the whole log. With `follows`, go on for as long as it may grow."""
        reader = self._reader
        await self._emit(self._first)
        try:
            while self.follows or not reader.is_at_end:
                self._set_progress(_FOLLOWING if reader.is_at_end else self._share_read())
                if reader.is_at_end:
                    await asyncio.sleep(_POLL_SECONDS)
                # A pipe may stay silent for ever, so nothing may wait for its reader at exit.
                await self._emit(await asyncio.wrap_future(in_background(reader.read)))
            await self._emit(await asyncio.wrap_future(in_background(reader.finish)))
        except BadLog as error:
            await self._emit([Noticed(f"The rest was not read. {error}", Level.ERROR)])
        self._set_progress("")

    def _share_read(self) -> str:
        share = self._reader.progress
        return "loading" if share is None else f"loading {share:.0%}"

    def _set_progress(self, words: str) -> None:
        if words != self.progress:
            self.progress = words
            self.on_progress()

    async def _emit(self, events: list[Event]) -> None:
        for start in range(0, len(events), _EVENTS_PER_SLICE):
            for event in events[start : start + _EVENTS_PER_SLICE]:
                for listener in self._listeners:
                    listener(event)
                if isinstance(event, ResponseFinished) and event.model and not event.parent_id:
                    self._model = f"{self._reader.agent}, {event.model.removeprefix('claude-')}"
            self.on_progress()
            self._emitted_at = time.monotonic()
            await asyncio.sleep(0.0005)


async def browse(
    session: LogSession, appearance: Appearance, on_first_frame: Callable[[], None]
) -> int:
    """Show a log until the user quits, and return the exit code."""

    async def read() -> None:
        on_first_frame()
        await session.warm_up()

    labels = Labels(model=session.info.model, mode=session.progress, folder="")
    with terminal_window(labels, appearance, has_prompt=False) as window:
        ViewerController(window, session).start()
        return await run_window(window, read)


class ViewerController:
    """Gives a log's tab its keys and commands, and keeps its cursor and labels up to date."""

    def __init__(self, window: Window, session: LogSession) -> None:
        self._window = window
        self._session = session
        self._console = ScreenConsole(window, window.tab)

    def start(self) -> None:
        window, session, console = self._window, self._session, self._console
        window.tab.session = session
        session.subscribe(window.tab.on_event)
        session.on_progress = self._on_progress
        window.tab.commands.table += [
            evolve(command, run=partial(self._run_when_loaded, command))
            for command in (stats_command(console), export_command(console))
        ]
        window.keys.release(tab_keymap(window, window.tab, session, console, {}, go_on=self._go_on))

    def _go_on(self) -> None:
        if self._session.has_file:
            self._session.wants_to_go_on = True
            self._console.quit()
        else:
            self._window.tab.flash.warn("Save this log to a file, and then run: agentrepl -r FILE")

    def _run_when_loaded(self, command: Command, argument: str) -> None:
        async def later() -> None:
            while self._session.is_loading:
                self._console.flash(f"{command.name}: waiting for the rest of the log")
                await asyncio.sleep(_POLL_SECONDS)
            self._window.tab.flash.clear()
            command.run(argument)

        if self._session.is_loading:
            self._console.start(later())
        else:
            command.run(argument)

    def _on_progress(self) -> None:
        tab, session = self._window.tab, self._session
        tab.labels.model, tab.labels.mode = session.info.model, session.progress
        tab.activity.started_at = None  # whoever wrote the log was busy, and we are not
        if tab.viewport.cursor is None and session.follows:
            tab.viewport.cursor = tab.outline.last()
        elif tab.viewport.cursor is None:
            tab.viewport.select(tab.outline.first())
        if session.progress != _FOLLOWING:
            tab.viewport.count_as_seen()
        self._window.scheduler.soon()
