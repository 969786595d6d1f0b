"""Runs the plain layout: sends each line of input where it belongs, until the user quits."""

import asyncio
import errno
import signal
import sys
from collections.abc import Callable, Coroutine, Sequence
from contextlib import nullcontext
from functools import partial

from agentrepl.core.decision import Mode
from agentrepl.core.events import Event, Outcome, TurnEnded
from agentrepl.core.runtime.errors import UsageError, tell
from agentrepl.core.runtime.event_loop import handling_signals, stopping_at_crash
from agentrepl.core.runtime.streams import is_terminal
from agentrepl.core.session import ShellCommand
from agentrepl.store.index import LogListing
from agentrepl.ui.commands.builtin import offer_custom_commands, session_commands
from agentrepl.ui.commands.table import (
    STATUS_HELP,
    Command,
    CommandError,
    Commands,
    SlashCommand,
    route,
)
from agentrepl.ui.plain.console import LineApprover, PlainConsole
from agentrepl.ui.plain.narrator import Narrator
from agentrepl.ui.plain.picker import offer
from agentrepl.ui.plain.prose import ProseReader
from agentrepl.ui.plain.rows import labelled
from agentrepl.ui.plain.stdio import LineEditor, LineWriter, PipedLines, TypedLine
from agentrepl.ui.quit_keys import QuitKeys
from agentrepl.ui.source import SessionSource, Switch, Switcher
from agentrepl.view.rows.appearance import Appearance
from agentrepl.view.transcript.items import Thought

_KEYS = (
    "Enter sends a prompt. While the agent works, it is queued.",
    "A question is answered by a line of its own: y allows, n refuses.",
    "Ctrl-C interrupts. When idle, twice quits. Ctrl-D quits.",
)

_LAST_WORDS_SECONDS = 1.0  # after a signal, how long a stalled reader is waited for


def plain_commands(
    narrator: Narrator, retry: Callable[[], None], quit_now: Callable[[], None]
) -> Commands:
    """Return a table with the commands that only the plain layout has."""
    commands = Commands()
    commands.table += [
        Command("show", "with a number, say all of that call", lambda n: _show(narrator, n)),
        Command("status", STATUS_HELP, lambda _: narrator.say(*narrator.rows.status())),
        Command("thinking", "say all of the latest thinking", lambda _: _thinking(narrator)),
        Command("retry", "send again what was not sent", lambda _: retry()),
        Command("help", "list the commands and keys", lambda _: _help(narrator, commands)),
        Command("quit", "leave", lambda _: quit_now()),
    ]
    return commands


def _show(narrator: Narrator, number: str) -> None:
    """Say all of the call with this number, or without one of the latest call."""
    rows = narrator.rows.numbered
    if not rows:
        raise CommandError("There is no call to show yet.")
    by_number = {str(each): row for each, row in enumerate(rows, 1)}
    row = by_number.get(number.lstrip("0")) if number else rows[-1]
    if row is None:
        known = "/show 1" if len(rows) == 1 else f"/show and a number from 1 to {len(rows)}"
        raise CommandError(f"There is no call {number}. Type {known}.")
    narrator.say(*narrator.rows.in_full(row))


def _thinking(narrator: Narrator) -> None:
    for item in reversed(narrator.transcript.items):
        if isinstance(item, Thought):
            narrator.say(*labelled("thinking", "\n".join(ProseReader().read(item.text))))
            return
    raise CommandError("There is no thinking to show yet.")


def _help(narrator: Narrator, commands: Commands) -> None:
    narrator.say(*(f"/{command.name}: {command.does}" for command in commands.table), *_KEYS)


async def converse(source: SessionSource, appearance: Appearance, prompt: str = "") -> int:
    """Run until the user quits or the input ends, and return the exit code."""
    if sys.stdout is None:
        raise UsageError("Stdout is closed. Give it a terminal, a pipe or a file.")
    return await _PlainRepl(source, appearance).run(prompt)


class _PlainRepl:
    """Routes lines to one session at a time, and is the `Navigator` that replaces it."""

    def __init__(self, source: SessionSource, appearance: Appearance) -> None:
        self._source = source
        self._appearance = appearance
        self._writer = LineWriter(sys.stdout.fileno(), sys.stdout.encoding, self._output_broke)
        self._wants_line = asyncio.Event()
        self._keyboard: LineEditor | None = None
        if is_terminal(sys.stdin):
            echo, terminal = self._writer, sys.stdin.fileno()
            if not sys.stdout.isatty():
                echo = LineWriter(terminal, sys.stdin.encoding, lambda _: None)
            self._keyboard = LineEditor(terminal, sys.stdin.encoding, echo, self._take_typed)
        self._held: list[TypedLine | None] | None = []  # lines wait here while a session loads
        self._on_number: Callable[[str], None] | None = None  # takes the next line, after a list
        self._group = asyncio.TaskGroup()
        self._tasks: list[asyncio.Task[None]] = []
        self._has_failed = False
        self._exit_code: asyncio.Future[int] = asyncio.get_running_loop().create_future()
        self._is_signalled = False

    async def run(self, prompt: str) -> int:
        signals: dict[int, Callable[[], None]] = {
            signal.SIGINT: self._control_c,
            signal.SIGTERM: partial(self._stop, signal.SIGTERM),
            signal.SIGHUP: partial(self._stop, signal.SIGHUP),
        }
        past = await self._load()
        listening = self._keyboard.listening() if self._keyboard else nullcontext()
        with stopping_at_crash(self._quit), handling_signals(signals), listening:
            try:
                await self._open(past, prompt)
                await self._serve()
            finally:
                await self._source.aclose()
            await self._drain()
        return self._exit_code.result()

    def switch(self, move: Switch) -> None:
        async def replace(switcher: Switcher) -> None:
            try:
                await move(switcher)
            except UsageError as error:
                self._narrator.say(*labelled("error", str(error)))
            else:
                await self._open(await self._load(), "")
                self._start(self._session.warm_up())
            self._release_lines()

        if self._source.switcher and self._held is None:
            self._held = []
            self._start(replace(self._source.switcher))

    def pick(
        self, find: Callable[[], Sequence[LogListing]], on_chosen: Callable[[LogListing], None]
    ) -> None:
        async def ask() -> None:
            numbered = offer(await asyncio.to_thread(find), "resume", self._narrator.say)

            def take(number: str) -> None:
                if chosen := numbered.get(number.strip()):
                    on_chosen(chosen)
                else:
                    self._say_if_ready()

            self._on_number = take
            self._release_lines()

        self._held = []
        self._start(ask())

    async def _load(self) -> list[Event]:
        """Make the source's session and all that is tied to it, and return its past."""
        source, appearance = self._source, self._appearance
        past = await asyncio.to_thread(lambda: list(source.backlog.events()))
        narrator = Narrator(appearance, self._writer.say)
        approver = LineApprover(narrator, self._before_asking)
        session = await source.load(approver)
        session.subscribe(self._on_event)
        self._narrator, self._approver, self._session = narrator, approver, session
        navigator = self if source.switcher and self._keyboard else None
        self._console = PlainConsole(
            narrator, approver, appearance.registry, self._wants_line.set, self._quit, navigator
        )
        self._commands = plain_commands(narrator, self._retry, self._quit)
        self._commands.table += session_commands(session, self._console)
        if session.commands:
            offer_custom_commands(session.commands, self._commands, session.submit)
        self._quit_keys = QuitKeys(
            session, self._discard_line, lambda text: narrator.say(f"{text}."), self._quit
        )
        self._unsent: tuple[str, ...] = ()
        return past

    async def _open(self, past: Sequence[Event], prompt: str) -> None:
        await self._source.resources.enter_async_context(self._session)
        self._source.resources.push_async_callback(self._console.aclose)
        self._narrator.say("agentrepl. /help lists the commands.")
        self._narrator.replay(past)
        if self._session.commands:
            await self._session.commands.load()
        self._session.submit(prompt)
        self._say_if_ready()

    async def _serve(self) -> None:
        async with self._group:
            self._start(self._session.warm_up())
            if self._keyboard is None:
                self._start(self._follow_pipe())
            self._release_lines()
            await asyncio.wait([self._exit_code])
            for task in self._tasks:
                task.cancel()

    def _start(self, work: Coroutine[None, None, None]) -> None:
        self._tasks.append(self._group.create_task(work))

    def _release_lines(self) -> None:
        held, self._held = self._held or [], None
        for typed in held:
            self._take_typed(typed)

    async def _drain(self) -> None:
        """Wait for the output to be read. After a signal, wait only briefly."""
        draining = asyncio.create_task(self._writer.drain())
        while not draining.done():
            is_last = self._is_signalled
            await asyncio.wait([draining], timeout=_LAST_WORDS_SECONDS)
            if is_last:
                draining.cancel()

    def _quit(self, code: int = 0) -> None:
        if not self._exit_code.done():
            self._exit_code.set_result(code)

    def _on_event(self, event: Event) -> None:
        self._narrator.on_event(event)
        if isinstance(event, TurnEnded) and event.parent_id is None:
            self._has_failed |= event.outcome is Outcome.FAILED
            self._unsent = event.unsent or self._unsent
            if event.unsent and not self._exit_code.done():
                self._narrator.say(f"/retry sends {'them' if event.unsent[1:] else 'it'} again.")
            # A prompt that was queued too late for this turn is about to start the next.
            asyncio.get_running_loop().call_soon(self._say_if_ready)

    def _say_if_ready(self) -> None:
        if not self._session.info.busy and not self._exit_code.done():
            if self._session.info.mode is Mode.PLAN:
                self._narrator.say("Plan mode. /accept accepts a plan.")
            self._narrator.say("Ready.")
            self._wants_line.set()

    async def _before_asking(self) -> None:
        await self._writer.drain()
        if self._keyboard:
            self._keyboard.expect_reply()
        self._wants_line.set()

    def _take_typed(self, typed: TypedLine | None) -> None:
        self._quit_keys.key_pressed()
        if self._exit_code.done():
            return
        on_number, self._on_number = self._on_number, None
        if self._held is not None:
            self._held.append(typed)
        elif typed and on_number:
            on_number(typed.text)
        elif typed is None:
            self._approver.refuse("the input ended")
            self._quit(0 if sys.stdin.isatty() else 128 + signal.SIGHUP)
        elif not (typed.is_reply and self._approver.answer(typed.text, typed.is_pasted)):
            if typed.text.strip() and not self._run_command(typed.text):
                self._submit_typed(typed.text)
            self._approver.remind()

    def _submit_typed(self, text: str) -> None:
        if self._session.info.busy:
            self._narrator.say("Queued as a prompt.")
        elif sys.stdout.isatty():
            self._narrator.echoed = text
        self._session.submit(text)

    async def _follow_pipe(self) -> None:
        """Take piped lines one at a time, each once the session is idle or asks a question."""
        lines = PipedLines(sys.stdin.fileno() if sys.stdin else None)
        while True:
            await self._until(self._is_ready_for_a_line)
            try:
                line = await lines.next()
            except UsageError as error:
                self._narrator.say(*labelled("error", str(error)))
                return self._quit(2)
            if line is not None and (self._approver.answer(line) or self._run_command(line)):
                continue
            # A y further on was meant for a later prompt's question, so it is not looked for.
            why = "the input ended" if line is None else "the next line is not an answer"
            while self._session.info.busy or self._console.is_busy:
                self._approver.refuse(why)
                await self._until(self._is_ready_for_a_line)
            if line is None:
                return self._quit(int(self._has_failed))
            self._session.submit(line)

    def _is_ready_for_a_line(self) -> bool:
        return self._approver.is_waiting or not (self._session.info.busy or self._console.is_busy)

    async def _until(self, condition: Callable[[], bool]) -> None:
        while self._exit_code.done() or not condition():
            self._wants_line.clear()
            await self._wants_line.wait()

    def _run_command(self, text: str) -> bool:
        """Run the text if it is a command, and say whether it was. Several lines never are."""
        match text if "\n" in text.strip() else route(text, self._commands):
            case ShellCommand() as shell if shell.command:
                if self._session.info.busy:
                    self._narrator.say("Queued. It runs at the next step.")
                self._session.submit(shell)
            case SlashCommand(line):
                try:
                    self._commands.run(line)
                except CommandError as error:
                    self._narrator.say(*labelled("error", str(error)))
            case _:
                return False
        return True

    def _retry(self) -> None:
        prompts, self._unsent = self._unsent, ()
        if not prompts:
            raise CommandError("Nothing is waiting to be sent again.")
        if self._session.info.busy:
            self._narrator.say("Queued as a prompt.")
        self._session.submit("\n\n".join(prompts))

    def _control_c(self) -> None:
        info = self._session.info
        if self._exit_code.done() or info.is_interrupted or not info.busy:
            self._session.kill_stopping()
        if self._keyboard is None or self._exit_code.done():
            self._stop(signal.SIGINT)  # or the rest of a script would run
        else:
            self._quit_keys.control_c()
            self._quit_keys.key_pressed()

    def _discard_line(self) -> bool:
        if self._keyboard is None or not self._keyboard.drop_draft():
            return False
        self._narrator.say("Line discarded.")
        return True

    def _stop(self, number: int) -> None:
        self._is_signalled = True
        self._quit(128 + number)

    def _output_broke(self, error: OSError) -> None:
        if error.errno == errno.EPIPE:
            self._quit()  # the reader has all that it wanted
        elif error.errno == errno.EIO:
            self._quit(128 + signal.SIGHUP)
        else:
            tell(f"Could not write the output: {error.strerror}.")
            self._quit(1)
