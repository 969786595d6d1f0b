"""One prompt and its answer, without the screen. Only the answer goes to stdout."""

import asyncio
import codecs
import os
import select
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TextIO

from agentrepl.agent.loop import Agent
from agentrepl.agent.results import NEEDS_APPROVAL
from agentrepl.calls import Status
from agentrepl.events import (
    CallFinished,
    Emit,
    Event,
    Noticed,
    Outcome,
    ResponseFinished,
    RetryScheduled,
    TurnEnded,
)
from agentrepl.render.clean import clean

QUIET_STDIN_SECONDS = 1.0
MOST_STDIN_BYTES = 8 * 1024 * 1024  # more than any model's context holds
_STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


async def answer(agent_factory: Callable[[Emit], Agent], prompt: str) -> int:
    """Returns the exit code."""
    if not prompt.strip():
        _tell("The prompt is empty. Give one after -p, or on stdin.")
        return 2
    report = _Report()
    agent = agent_factory(report.hear)
    loop = asyncio.get_running_loop()
    # A signal that the caller ignores, as nohup does, stays ignored.
    handled = [number for number in _STOP_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    for number in handled:
        loop.add_signal_handler(number, agent.interrupt)
    try:
        async with agent:
            agent.submit(prompt)
            await agent.wait()
    finally:
        for number in handled:
            loop.remove_signal_handler(number)
    return report.conclude()


class _Report:
    def __init__(self) -> None:
        self._answer = ""
        self._answer_goes_on = False
        self._call_names: dict[str, str] = {}
        self._has_hinted = False
        self._ending = TurnEnded(Outcome.INTERRUPTED)

    def hear(self, event: Event) -> None:
        match event:
            case ResponseFinished():
                self._call_names.update((call.id, call.name) for call in event.calls)
                if event.parent_id is None:
                    self._keep_answer(event)
            case CallFinished(result=result) if result.status is Status.BLOCKED:
                self._tell_blocked(self._call_names[event.call_id], result.error)
            case RetryScheduled():
                attempt = f"attempt {event.attempt} of {event.max_attempts}"
                _tell(f"{event.reason}. Retrying in {event.delay_seconds:.1f} s, {attempt}.")
            case Noticed():
                _tell(event.text)
            case TurnEnded():
                self._ending = event

    def _tell_blocked(self, name: str, cause: str) -> None:
        if cause.startswith(NEEDS_APPROVAL):
            hint = "" if self._has_hinted else " (-p cannot ask; add a rule or choose a --mode)"
            self._has_hinted = True
            _tell(f"Blocked {name}, which {cause}{hint}")
        else:
            _tell(f"Blocked {name}: {cause}")

    def _keep_answer(self, response: ResponseFinished) -> None:
        self._answer = (self._answer if self._answer_goes_on else "") + response.text
        is_unfinished = response.stop_reason in ("max_tokens", "pause_turn")
        self._answer_goes_on = is_unfinished and not response.calls

    def conclude(self) -> int:
        if self._ending.outcome is Outcome.INTERRUPTED:
            _tell("Interrupted.")
            return 130
        if self._ending.outcome is not Outcome.DONE:
            _tell(self._ending.error)
            return 1
        return print_result(self._answer)


def print_result(text: str) -> int:
    """Returns the exit code."""
    if not text.strip() or sys.stdout is None:
        return 0
    try:
        _write_line(sys.stdout, clean(text) if sys.stdout.isatty() else text)
    except BrokenPipeError:
        pass  # the reader has all that it wanted
    except OSError as error:
        _tell(f"Could not write the answer: {error.strerror}.")
        return 1
    return 0


def _tell(message: str) -> None:
    if sys.stderr is not None:
        with suppress(OSError):
            _write_line(sys.stderr, f"agentrepl: {' '.join(clean(message).splitlines())}")


def _write_line(stream: TextIO, text: str) -> None:
    line = text if text.endswith("\n") else text + "\n"
    try:
        stream.write(line.encode(stream.encoding, "replace").decode(stream.encoding))
        stream.flush()
    except OSError:
        # Or Python would flush again as it exits, and complain.
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), stream.fileno())
        raise


def read_prompt(prompt: str) -> str:
    """The prompt, then whatever is piped in. Exits with code 2 if that cannot be used."""
    if sys.stdin is None or sys.stdin.isatty():
        return prompt
    try:
        data = _read_all(sys.stdin.fileno())
    except OSError:
        return prompt  # nohup leaves a stdin that cannot be read
    is_utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    piped = data.decode("utf-16" if is_utf16 else "utf-8-sig", "replace")
    return "\n\n".join(part for part in (prompt, piped) if part.strip())


def _read_all(descriptor: int) -> bytes:
    data = bytearray()
    patience: float | None = QUIET_STDIN_SECONDS
    while len(data) <= MOST_STDIN_BYTES:
        if not select.select([descriptor], [], [], patience)[0]:
            _tell("Waiting for stdin to end, to add it to the prompt. To skip it, add </dev/null.")
            patience = None
        elif chunk := os.read(descriptor, 1 << 16):
            data += chunk
        else:
            return bytes(data)
    _tell(
        f"Stdin is over {MOST_STDIN_BYTES >> 20} MB. Save it to a file and name that in the prompt."
    )
    raise SystemExit(2)
