"""A log in the browser, in place of an agent: it is read in pieces while the keys work."""

import asyncio
import time
from functools import partial
from pathlib import Path

from attrs import evolve

from agentrepl.core.events import Emit, Event, Level, Noticed, ResponseFinished
from agentrepl.core.runtime.threads import in_background
from agentrepl.core.session import Session, SessionInfo, ShellCommand
from agentrepl.store.importers.reader import BadLog, LogReader
from agentrepl.ui.commands.conversations import export_command
from agentrepl.ui.commands.table import Command, Console
from agentrepl.ui.commands.usage import stats_command
from agentrepl.ui.screen.parts import Labels, Parts

_POLL_SECONDS = 0.3
_QUIET_SECONDS = 1.0  # a pipe that is silent for so long has no more to give for now
_EVENTS_PER_SLICE = 100  # a few milliseconds


class Viewer(Session):
    """`first` is what was read to tell that the file is a log."""

    def __init__(self, reader: LogReader, first: list[Event], *, follows: bool) -> None:
        self._reader = reader
        self._first = first
        self._follows = follows
        self._taken_at = time.monotonic()

    def attach(self, parts: Parts, labels: Labels, show: Emit, console: Console) -> None:
        parts.commands.table += [
            evolve(command, run=partial(self._run_on_all, console, command))
            for command in (stats_command(console), export_command(console))
        ]
        self._parts, self._labels, self._show = parts, labels, show
        labels.mode = self._progress()

    @property
    def info(self) -> SessionInfo:
        return SessionInfo(id="", workspace=Path(self._labels.folder), model=self._labels.model)

    def subscribe(self, listener: Emit) -> None:
        self._show = listener

    def submit(self, prompt: str | ShellCommand) -> None:
        """Ignore the prompt, as a log is only read."""

    def interrupt(self) -> None:
        """Nothing runs here."""

    async def warm_up(self) -> None:
        reader = self._reader
        await self._take(self._first)
        try:
            while self._follows or not reader.is_at_end:
                self._say_progress()
                if reader.is_at_end:
                    await asyncio.sleep(_POLL_SECONDS)
                # A pipe may stay silent for ever, so nothing may wait for its reader at exit.
                await self._take(await asyncio.wrap_future(in_background(reader.read)))
            await self._take(await asyncio.wrap_future(in_background(reader.finish)))
        except BadLog as error:
            await self._take([Noticed(f"The rest was not read. {error}", Level.ERROR)])
        self._labels.mode = ""
        self._parts.painter.now()

    def _run_on_all(self, console: Console, command: Command, argument: str) -> None:
        async def later() -> None:
            while self._is_loading():
                console.flash(f"{command.name}: waiting for the rest of the log")
                await asyncio.sleep(_POLL_SECONDS)
            self._parts.flash.clear()
            command.run(argument)

        if self._is_loading():
            console.start(later())
        else:
            command.run(argument)

    def _is_loading(self) -> bool:
        is_quiet = time.monotonic() > self._taken_at + _QUIET_SECONDS
        is_idle_pipe = is_quiet and self._reader.progress is None
        return self._labels.mode.startswith("loading") and not is_idle_pipe

    def _progress(self) -> str:
        progress = self._reader.progress
        return "loading" if progress is None else f"loading {progress:.0%}"

    def _say_progress(self) -> None:
        words = "following" if self._reader.is_at_end else self._progress()
        if words != self._labels.mode:
            self._labels.mode = words
            self._parts.painter.soon()

    async def _take(self, events: list[Event]) -> None:
        parts = self._parts
        for start in range(0, len(events), _EVENTS_PER_SLICE):
            for event in events[start : start + _EVENTS_PER_SLICE]:
                self._show(event)
                if isinstance(event, ResponseFinished) and event.model and not event.parent_id:
                    self._labels.model = (
                        f"{self._reader.agent}, {event.model.removeprefix('claude-')}"
                    )
            parts.activity.started_at = None  # whoever wrote the log was busy, and we are not
            if parts.viewport.cursor is None and self._follows:
                parts.viewport.cursor = parts.outline.last()
            elif parts.viewport.cursor is None:
                parts.viewport.select(parts.outline.first())
            if self._labels.mode != "following":
                parts.viewport.count_as_seen()
            self._taken_at = time.monotonic()
            await asyncio.sleep(0.0005)
