"""This module is `-p`. Stdout gets the result alone, and stderr whatever a person should know."""

import asyncio
import json
import shlex
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

from attrs import evolve

from agentrepl.agent.output_schema import OutputSchema
from agentrepl.agent.session import LocalSession
from agentrepl.cli.args import Output
from agentrepl.cli.pipes import print_result, tell_line, watching_stdout, write_line
from agentrepl.cli.script_events import (
    VERSION,
    CallEvent,
    ResultEvent,
    TextEvent,
    Translator,
    as_json,
)
from agentrepl.core import events
from agentrepl.core.calls import Status
from agentrepl.core.fs.worktrees import find_worktree
from agentrepl.core.json_data import Json
from agentrepl.core.runtime.errors import UsageError
from agentrepl.core.runtime.event_loop import handling_signals, stopping_at_crash
from agentrepl.core.runtime.tasks import TaskSet
from agentrepl.core.text import scrub_json

JOB_WAIT_SECONDS = 600
_STOP_SIGNALS = (signal.SIGTERM, signal.SIGHUP)
_EXIT_CODES = {"done": 0, "interrupted": 130}


async def answer(
    session: LocalSession,
    prompt: str,
    output: Output = "text",
    max_turns: int | None = None,
    max_cost_usd: float | None = None,
    *,
    schema: OutputSchema | None = None,
) -> int:
    """Run one prompt, print the result, and return the exit code.

    Raises `UsageError` before anything is printed or sent.
    """
    if not prompt.strip():
        raise UsageError("The prompt is empty. Give one after -p, or on stdin.")
    printer = _Printer(session, output)
    session.budget.limit(max_turns, max_cost_usd)

    def control_c() -> None:
        if session.info.is_interrupted or not session.info.busy:
            session.kill_stopping()
        printer.interrupt()

    with (
        stopping_at_crash(printer.interrupt),
        handling_signals(
            {**dict.fromkeys(_STOP_SIGNALS, printer.interrupt), signal.SIGINT: control_c}
        ),
        watching_stdout(printer.reader_left),
    ):
        async with session:
            printer.begin()
            await session.commands.load()
            session.submit(prompt)
            await session.wait()
            await _wait_for_jobs(session, printer)
    return printer.conclude(schema)


async def _wait_for_jobs(session: LocalSession, printer: "_Printer") -> None:
    """Wait for the jobs that may end, and for the turns that they start. Name those left over."""
    jobs, seconds_left = session.jobs, float(JOB_WAIT_SECONDS)
    named: set[str] = set()
    while printer.is_done and jobs.awaited and seconds_left > 0:
        if new := [job_id for job_id in jobs.awaited if job_id not in named]:
            named.update(new)
            tell_line(f"Waiting up to {seconds_left:.0f} s for {', '.join(new)}.")
        seconds_left -= await wait_for_a_job(session, printer.stopped, seconds_left)
        if printer.stopped.is_set():
            printer.mark_interrupted()
    session.stop_waking()
    for description in jobs.describe_running():
        printer.notice(f"Stopped {description}")


async def wait_for_a_job(session: LocalSession, stopped: asyncio.Event, seconds: float) -> float:
    """Wait for a job's end or for `stopped`, and then for any turn that the end has started.

    Return how many of the `seconds` the first wait took.
    """
    began, waits = time.monotonic(), TaskSet()
    waits.start(session.jobs.wait_for_an_end())
    waits.start(stopped.wait())
    try:
        await asyncio.wait(waits, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await waits.cancel()
    waited_seconds = time.monotonic() - began
    await session.wait()
    return waited_seconds


def print_refusal(output: Output | None, error: str) -> None:
    """Print a failed result, so that a script gets its JSON even when nothing could start."""
    if output in ("json", "jsonl") and sys.stdout is not None:
        result = _result_json(ResultEvent(status="failed", error=error), None)
        with suppress(OSError):
            _write_json({**result, "items": []} if output == "json" else result)


class _Printer:
    """Writes a turn's events and its result in the chosen format."""

    def __init__(self, session: LocalSession, output: Output) -> None:
        self._output = output
        self._translator = Translator()
        self._items: list[Json] = []
        self._broken_code: int | None = None  # the exit code, once stdout is of no more use
        self._session = session
        self.stopped = asyncio.Event()
        session.subscribe(self._on_event)

    @property
    def is_done(self) -> bool:
        """Say whether the last turn ended well, and nobody has asked to stop."""
        status = self._translator.result(self._session.budget).status
        return status == "done" and not self.stopped.is_set()

    def interrupt(self) -> None:
        self.stopped.set()
        self._session.stop_waking()
        self._session.interrupt()

    def mark_interrupted(self) -> None:
        self._translator.on_event(events.TurnEnded(events.Outcome.INTERRUPTED))

    def notice(self, text: str) -> None:
        self._on_event(events.Noticed(text))

    def begin(self) -> None:
        if self._output == "jsonl":
            log, model = self._session.log, self._session.budget.model
            conversation = log and log.id
            self._write(
                {"version": VERSION, "type": "start", "conversation": conversation, "model": model}
            )

    def reader_left(self) -> None:
        self._stop(0)  # it has all that it wanted

    def conclude(self, schema: OutputSchema | None) -> int:
        if self._broken_code is not None:
            return self._broken_code
        result, log = self._translator.result(self._session.budget), self._session.log
        if schema and result.status == "done":
            result = evolve(result, text=schema.accepted or "")
            if schema.accepted is None:
                result = evolve(result, status="failed", error="The model gave no answer in JSON.")
        if result.error:
            tell_line(result.error)
        code = _EXIT_CODES.get(result.status, 1)
        if self._output == "text":
            return code or print_result(result.text)
        fields = _result_json(result, log.id if log and log.is_stored else None)
        if worktree := find_worktree(Path(self._session.info.workspace)):
            fields = {**fields, "worktree": str(worktree.path), "branch": worktree.branch}
        self._write({**fields, "items": self._items} if self._output == "json" else fields)
        return self._broken_code or code

    def _on_event(self, event: events.Event) -> None:
        if self._broken_code is not None:
            self._session.interrupt()  # stdout may have broken before there was a turn to stop
            return
        for told in self._translator.on_event(event):
            if isinstance(told, TextEvent) and told.type == "notice":
                tell_line(told.text)
            elif isinstance(told, CallEvent) and told.status == Status.BLOCKED:
                self._tell_blocked(told, event)
            if self._output == "jsonl":
                self._write(as_json(told))
            elif self._output == "json":
                self._items.append(as_json(told))

    def _tell_blocked(self, call: CallEvent, event: events.Event) -> None:
        name, cause = call.name, (call.error or "").removeprefix("blocked: ")
        if isinstance(event, events.CallFinished) and event.result.facts.needs_approval:
            hint = " (-p cannot ask, and no narrow --allow covers it)"
            if rules := event.result.facts.wanted_rules:
                hint = f". To let it run: {shlex.join(w for r in rules for w in ('--allow', r))}"
            tell_line(f"Blocked {name}, which {cause}{hint}")
        else:
            tell_line(f"Blocked {name}: {cause}")

    def _write(self, fields: Json) -> None:
        try:
            if sys.stdout is not None:
                _write_json(fields)
        except BrokenPipeError:
            self.reader_left()
        except OSError as error:
            tell_line(f"Could not write the output: {error.strerror}.")
            self._stop(1)

    def _stop(self, code: int) -> None:
        self._broken_code = code
        self.interrupt()


def _result_json(result: ResultEvent, conversation: str | None) -> Json:
    return {"version": VERSION, **as_json(result), "conversation": conversation}


def _write_json(fields: Json) -> None:
    """Write a line of JSON in ASCII, which every locale can carry and no terminal acts on."""
    write_line(sys.stdout, json.dumps(scrub_json(fields)))
