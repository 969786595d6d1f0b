"""Runs one conversation for an editor: its prompts, its commands and its end."""

import asyncio
import tempfile
from collections.abc import Callable, Iterable, Sequence
from contextlib import AsyncExitStack
from pathlib import Path

from agentrepl.agent.session import LocalSession
from agentrepl.cli.acp.choices import Choices
from agentrepl.cli.acp.console import EditorApprover, EditorConsole
from agentrepl.cli.acp.prompts import PromptReader
from agentrepl.cli.acp.reporter import Reporter
from agentrepl.cli.headless import JOB_WAIT_SECONDS, wait_for_a_job
from agentrepl.core import events
from agentrepl.core.approval import Approver
from agentrepl.core.blocks import StopReason
from agentrepl.core.events import Event, Level, Outcome
from agentrepl.core.json_data import Json
from agentrepl.core.json_rpc import Connection, ErrorCode, RpcError
from agentrepl.core.runtime.errors import tell
from agentrepl.core.runtime.tasks import TaskSet
from agentrepl.store.log import Log
from agentrepl.ui.commands.builtin import offer_custom_commands, session_commands
from agentrepl.ui.commands.conversations import export_command
from agentrepl.ui.commands.table import Command, CommandError, Commands
from agentrepl.view.formatters.registry import Registry

_MODELS_WAIT_SECONDS = 2.0  # a longer list follows in an update
_LEFT_TO_THE_EDITOR = ("clear", "resume", "delete", "rewind")  # they replace the conversation
_STOP_REASONS: dict[str, str] = {
    StopReason.REFUSAL: "refusal",
    StopReason.OUTPUT_LIMIT: "max_tokens",
}


class EditorConversation:
    """Joins a session to the editor. The model works only while a prompt awaits its reply."""

    def __init__(
        self,
        connection: Connection,
        log: Log,
        make_session: Callable[[Approver], LocalSession],
        registry: Registry,
    ) -> None:
        def send(update: Json) -> None:
            connection.notify("session/update", {"sessionId": log.id, "update": update})

        async def ask(question: Json) -> Json:
            params = {"sessionId": log.id, **question}
            return await connection.request("session/request_permission", params, withdraws=True)

        self._send, self._log = send, log
        self._reporter = Reporter(send, registry)
        approver = EditorApprover(ask, self._reporter, self.cancel)
        self._session = session = make_session(approver)
        self._reporter.root = session.info.workspace
        self._console = EditorConsole(self._reporter, approver)
        self.choices = Choices(session, send)
        self._commands = Commands()
        self._title = ""
        self._is_announced = False
        self._prompts: set[asyncio.Event] = set()  # for each that is open, whether it is cancelled
        self._last_stop = ""
        self._last_end = events.TurnEnded(Outcome.DONE)
        self._tasks = TaskSet()
        self._resources = AsyncExitStack()
        self._resources.callback(self._close_log)
        self._closing: asyncio.Task[None] | None = None
        self._scratch: Path | None = None

    async def open(self, past: Iterable[Event], told: Sequence[Event], *, replays: bool) -> None:
        """Take in the `past`, and send it if the editor wants that. `told` waits for a prompt."""
        session = self._session
        await self._reporter.restore(past, replays=replays)
        for event in told:
            self._reporter.on_event(event)
        session.subscribe(self._on_event)
        session.stop_waking()
        await self._resources.enter_async_context(session)
        self._resources.push_async_callback(self._end_tasks)
        await session.commands.load()
        self._add_commands()
        self._tasks.start(session.warm_up())
        listing = self._tasks.start(self.choices.load_models())
        await asyncio.wait([listing], timeout=_MODELS_WAIT_SECONDS)

    def announce(self) -> None:
        """Send what follows the reply that opened the conversation."""
        self._is_announced = True
        self._send_commands()
        self._send_title()

    async def prompt(self, blocks: Sequence[object]) -> str:
        """Run a prompt or a command to its end, and return the stop reason. Raises `RpcError`."""
        if self._closing:
            raise RpcError(ErrorCode.NOT_FOUND, "The conversation is closed. Load it.")
        cancelled = asyncio.Event()
        self._prompts.add(cancelled)
        try:
            reader = PromptReader(self._session.mentions, self._scratch_folder)
            text = await asyncio.to_thread(reader.read, blocks)
            self._reporter.release_notices()
            self._last_stop, self._last_end = "", events.TurnEnded(Outcome.DONE)
            if not cancelled.is_set():
                earlier_jobs = set(self._session.jobs.by_id)
                self._submit(text, reader.literals)
                await self._console.wait()
                await self._session.wait()
                await self._wait_for_jobs(earlier_jobs, cancelled)
            return "cancelled" if cancelled.is_set() else self._stop_reason()
        finally:
            self._prompts.discard(cancelled)
            if not self._prompts:
                self._session.stop_waking()
                self._reporter.hold_notices()

    def cancel(self) -> None:
        for cancelled in self._prompts:
            cancelled.set()
        self._session.stop_waking()
        self._session.interrupt()
        self._console.cancel()

    async def aclose(self) -> None:
        """Stop all work and close the log. If this is cancelled the closing goes on."""
        self.cancel()
        self._closing = self._closing or asyncio.create_task(self._resources.aclose())
        await asyncio.shield(self._closing)

    def _submit(self, text: str, literals: Iterable[str]) -> None:
        for literal in literals:
            self._session.mentions.take_literally(literal)
        self._session.start_waking()
        if not self._commands.is_command(text):
            self._session.submit(text)
            return
        try:
            self._commands.run(text[1:])
        except CommandError as error:
            self._reporter.notice(str(error))

    async def _wait_for_jobs(self, earlier: set[str], cancelled: asyncio.Event) -> None:
        """Keep the prompt open for the jobs that it started, and for the turns that they start."""
        jobs, seconds_left = self._session.jobs, float(JOB_WAIT_SECONDS)
        while names := ", ".join(each for each in jobs.awaited if each not in earlier):
            is_stopped = cancelled.is_set() or self._last_end.outcome is not Outcome.DONE
            if is_stopped or seconds_left <= 0:
                return
            self._reporter.notice(f"Waiting for {names}. It runs on if you stop this turn.")
            seconds_left -= await wait_for_a_job(self._session, cancelled, seconds_left)

    def _stop_reason(self) -> str:
        if self._last_end.outcome is not Outcome.FAILED:
            return "cancelled" if self._last_end.outcome is Outcome.INTERRUPTED else "end_turn"
        if self._last_stop not in _STOP_REASONS:
            raise RpcError(ErrorCode.INTERNAL, self._last_end.error)
        self._reporter.notice(self._last_end.error, Level.ERROR)
        return _STOP_REASONS[self._last_stop]

    def _on_event(self, event: Event) -> None:
        self._reporter.on_event(event)
        match event:
            case events.ResponseFinished(parent_id=None):
                self._last_stop = event.stop_reason
            case events.TurnEnded(parent_id=None):
                self._last_end = event
            case events.ModeChanged() | events.ModelChanged() | events.EffortChanged():
                self.choices.send_changes()
            case events.PromptSent() | events.Renamed():
                self._send_title()

    def _add_commands(self) -> None:
        session, console = self._session, self._console
        shared = {each.name: each for each in session_commands(session, console)}
        shared["export"] = export_command(console, session.info.workspace)
        self._commands.table += [
            *(each for each in shared.values() if each.name not in _LEFT_TO_THE_EDITOR),
            Command("calls", "list the calls, with their numbers", lambda _: console.list_calls()),
        ]
        offer_custom_commands(session.commands, self._commands, session.submit, self._send_commands)

    def _send_commands(self) -> None:
        # An editor may send no arguments to a command that has no `input`.
        commands = [
            {"name": each.name, "description": each.does, "input": {"hint": ""}}
            for each in self._commands.table
        ]
        if self._is_announced:
            self._send(
                {"sessionUpdate": "available_commands_update", "availableCommands": commands}
            )

    def _send_title(self) -> None:
        if self._title != self._log.metadata.title:
            self._title = self._log.metadata.title
            self._send({"sessionUpdate": "session_info_update", "title": self._title})

    def _scratch_folder(self) -> Path:
        """Return a private folder that lasts until the conversation is closed."""
        if self._scratch is None:
            folder = tempfile.TemporaryDirectory(prefix="agentrepl-")
            self._scratch = Path(self._resources.enter_context(folder))
        return self._scratch

    async def _end_tasks(self) -> None:
        await self._tasks.cancel()
        await self._console.wait()

    def _close_log(self) -> None:
        self._log.close()
        if self._log.problem:
            tell(f"The end of conversation {self._log.id} was not saved: {self._log.problem}.")
