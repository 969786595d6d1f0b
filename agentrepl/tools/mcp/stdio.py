"""Runs a server as a child process, with a message on each line.

The package's own transport tells of no exit, takes seconds to end a server that is stuck, and
leaves a server's children running.
"""

import asyncio
import os
import re
import signal
from asyncio.subprocess import DEVNULL, PIPE, Process, SubprocessStreamProtocol
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any, cast

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp import types
from mcp.shared.message import SessionMessage

from agentrepl.core.config.settings import McpSettings
from agentrepl.tools.mcp.declarations import ServerError, without_credentials

_MAX_BYTES = 1024 * 1024
_TAIL_BYTES = 2000

LONGEST_MESSAGE_MB = 32
_ESCAPE = re.compile(rb"\\\\|\\u(?i:d[89ab]..\\ud[c-f]..|(d[89a-f]..))")
_GRACE_SECONDS = 0.3
_YIELD_SECONDS = 0.002  # so that a flood leaves the event loop to the keys
# Its input ends when we do, even by SIGKILL.
_REAPER_SCRIPT = 'read _; kill -s TERM -- "-$0" && sleep 1 && kill -s KILL -- "-$0"'


class StderrLog:
    """Keeps what a server prints beside its messages. That goes to a file, never to the screen."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._tail = b""

    @property
    def last_line(self) -> str:
        """Return the last line that speaks of an error, or else the very last.

        A runtime may sign off with its name.
        """
        lines = self._tail.decode(errors="replace").strip().splitlines()
        telling = [line for line in lines if "error" in line.lower()] or lines
        return telling[-1].strip()[:200] if telling else ""

    def add(self, data: bytes) -> None:
        self._tail = (self._tail + data[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        with suppress(OSError):
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
            with open(os.open(self.path, flags, 0o600), "ab") as file:
                if file.tell() + len(data) > _MAX_BYTES:
                    file.truncate(0)
                file.write(data[-_MAX_BYTES:])


@asynccontextmanager
async def transport(
    settings: McpSettings, folder: Path, stderr_log: StderrLog, on_end: Callable[[str], None]
) -> AsyncIterator[tuple[Any, Any]]:
    """Start a server, and yield its two streams of messages.

    `on_end` is given the cause if the server goes of its own accord.
    """
    async with AsyncExitStack() as cleanup:
        process = await _start(settings, folder)
        cleanup.callback(_kill, process)
        reaper = await asyncio.create_subprocess_exec(
            *("/bin/sh", "-c", _REAPER_SCRIPT, str(process.pid)),
            stdin=PIPE,
            stdout=DEVNULL,
            stderr=DEVNULL,
            env={"PATH": os.defpath},
            start_new_session=True,
        )
        to_client, incoming = anyio.create_memory_object_stream[SessionMessage]()
        outgoing, from_client = anyio.create_memory_object_stream[SessionMessage]()
        for stream in (to_client, incoming, outgoing, from_client):
            cleanup.callback(stream.close)
        stderr_reader = asyncio.create_task(_read_stderr(process, stderr_log))
        tasks = [
            asyncio.create_task(
                _read_messages(process, to_client, stderr_reader, stderr_log, on_end)
            ),
            asyncio.create_task(_write_messages(process, from_client)),
            stderr_reader,
        ]
        try:
            yield incoming, outgoing
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await _end(process, reaper)


class _Pipes(SubprocessStreamProtocol):
    """Kills a dead server's children, which would keep its output open and hide its end."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._group = cast(asyncio.SubprocessTransport, transport).get_pid()

    def process_exited(self) -> None:
        _signal(self._group, signal.SIGKILL)
        super().process_exited()


async def _start(settings: McpSettings, folder: Path) -> Process:
    loop = asyncio.get_running_loop()
    try:
        child, pipes = await loop.subprocess_exec(
            lambda: _Pipes(LONGEST_MESSAGE_MB * 1024 * 1024, loop),
            settings.command or "",
            *settings.args,
            cwd=folder,
            env={**without_credentials(os.environ), **settings.env},
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            start_new_session=True,
        )
    except OSError as error:
        if str(error.filename) == str(folder):
            raise ServerError(f"it cannot start in {folder}: {error.strerror}") from None
        raise ServerError(f"{settings.command} cannot be started: {error.strerror}") from None
    return Process(child, pipes, loop)


async def _read_messages(
    process: Process,
    to_client: MemoryObjectSendStream[SessionMessage],
    stderr_reader: asyncio.Task[None],
    stderr_log: StderrLog,
    on_end: Callable[[str], None],
) -> None:
    assert process.stdout
    with to_client:
        try:
            while line := await process.stdout.readline():
                if message := _parsed(line):
                    await to_client.send(message)
                else:
                    stderr_log.add(line)
                    await asyncio.sleep(_YIELD_SECONDS)
        except ValueError:
            on_end(f"it sent a message of over {LONGEST_MESSAGE_MB} MB")
            return
        if await _has_ended(process):  # its last words may still be in the pipe
            await asyncio.wait([stderr_reader], timeout=_GRACE_SECONDS)
        code, words = process.returncode, stderr_log.last_line
        cause = "it closed its output" if code is None else f"it exited with code {code}"
        on_end(f"{cause}: {words}" if words else cause)


def without_half_pairs(text: bytes) -> bytes:
    """Replace each lone surrogate in JSON, which the package would refuse the message for.

    A server in JavaScript makes one whenever it cuts a text in the middle of an emoji.
    """
    if b"\\ud" not in text and b"\\uD" not in text:
        return text
    return _ESCAPE.sub(lambda match: rb"\ufffd" if match[1] else match[0], text)


def _parsed(line: bytes) -> SessionMessage | None:
    try:
        text = without_half_pairs(line).decode(errors="replace")
        return SessionMessage(types.jsonrpc_message_adapter.validate_json(text, by_name=False))
    except ValueError:
        return None


async def _write_messages(
    process: Process, from_client: MemoryObjectReceiveStream[SessionMessage]
) -> None:
    assert process.stdin
    async for each in from_client:
        text = each.message.model_dump_json(by_alias=True, exclude_unset=True)
        if not process.stdin.is_closing():
            process.stdin.write(f"{text}\n".encode())  # undrained: a deaf server holds nobody up


async def _read_stderr(process: Process, stderr_log: StderrLog) -> None:
    assert process.stderr
    while data := await process.stderr.read(64 * 1024):
        stderr_log.add(data)
        await asyncio.sleep(_YIELD_SECONDS)


async def _end(process: Process, reaper: Process) -> None:
    assert process.stdin
    try:
        process.stdin.close()
        if not await _has_ended(process):
            _signal(process.pid, signal.SIGTERM)
            await _has_ended(process)
    finally:
        _kill(process)
        _kill(reaper)
    with suppress(TimeoutError):  # reading to the end lets asyncio close the pipes
        async with asyncio.timeout(_GRACE_SECONDS):
            await asyncio.gather(process.communicate(), reaper.wait())


async def _has_ended(process: Process) -> bool:
    with suppress(TimeoutError):
        await asyncio.wait_for(process.wait(), _GRACE_SECONDS)
    return process.returncode is not None


def _kill(process: Process) -> None:
    if process.returncode is None:  # or the number may be a stranger's
        _signal(process.pid, signal.SIGKILL)


def _signal(group: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)
