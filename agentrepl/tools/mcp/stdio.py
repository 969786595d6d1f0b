"""A server as a child process, with a message on each line.

The package's own transport tells of no exit, takes seconds to end a server that is stuck, and
leaves a server's children running.
"""

import asyncio
import os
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
from agentrepl.tools.mcp.stderr_log import StderrLog

LONGEST_MESSAGE_MB = 32
_GRACE_SECONDS = 0.3
_BREATH_SECONDS = 0.002  # so that a flood leaves the event loop to the keys
# Its input ends when we do, even by SIGKILL.
_GUARD = 'read _; kill -s TERM -- "-$0" && sleep 1 && kill -s KILL -- "-$0"'


@asynccontextmanager
async def transport(
    settings: McpSettings, folder: Path, chatter: StderrLog, on_end: Callable[[str], None]
) -> AsyncIterator[tuple[Any, Any]]:
    """`on_end` is given the cause if the server goes of its own accord."""
    async with AsyncExitStack() as afterwards:
        process = await _start(settings, folder)
        afterwards.callback(_kill, process)
        guard = await asyncio.create_subprocess_exec(
            *("/bin/sh", "-c", _GUARD, str(process.pid)),
            stdin=PIPE,
            stdout=DEVNULL,
            stderr=DEVNULL,
            env={"PATH": os.defpath},
            start_new_session=True,
        )
        heard, incoming = anyio.create_memory_object_stream[SessionMessage]()
        outgoing, said = anyio.create_memory_object_stream[SessionMessage]()
        for stream in (heard, incoming, outgoing, said):
            afterwards.callback(stream.close)
        overhearing = asyncio.create_task(_overhear(process, chatter))
        tasks = [
            asyncio.create_task(_listen(process, heard, overhearing, chatter, on_end)),
            asyncio.create_task(_speak(process, said)),
            overhearing,
        ]
        try:
            yield incoming, outgoing
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            await _end(process, guard)


class _Pipes(SubprocessStreamProtocol):
    """A dead server's children go with it, or they would keep its output open and hide that."""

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
        raise ServerError(f"{settings.command} cannot be started: {error.strerror}") from None
    return Process(child, pipes, loop)


async def _listen(
    process: Process,
    heard: MemoryObjectSendStream[SessionMessage],
    overhearing: asyncio.Task[None],
    chatter: StderrLog,
    on_end: Callable[[str], None],
) -> None:
    assert process.stdout
    with heard:
        try:
            while line := await process.stdout.readline():
                if message := _parsed(line):
                    await heard.send(message)
                else:
                    chatter.add(line)
                    await asyncio.sleep(_BREATH_SECONDS)
        except ValueError:
            on_end(f"it sent a message of over {LONGEST_MESSAGE_MB} MB")
            return
        if await _has_ended(process):  # its last words may still be in the pipe
            await asyncio.wait([overhearing], timeout=_GRACE_SECONDS)
        code, words = process.returncode, chatter.last_line
        cause = "it closed its output" if code is None else f"it exited with code {code}"
        on_end(f"{cause}: {words}" if words else cause)


def _parsed(line: bytes) -> SessionMessage | None:
    try:
        text = line.decode(errors="replace")
        return SessionMessage(types.jsonrpc_message_adapter.validate_json(text, by_name=False))
    except ValueError:
        return None


async def _speak(process: Process, said: MemoryObjectReceiveStream[SessionMessage]) -> None:
    assert process.stdin
    async for each in said:
        text = each.message.model_dump_json(by_alias=True, exclude_unset=True)
        if not process.stdin.is_closing():
            process.stdin.write(f"{text}\n".encode())  # undrained: a deaf server holds nobody up


async def _overhear(process: Process, chatter: StderrLog) -> None:
    assert process.stderr
    while data := await process.stderr.read(64 * 1024):
        chatter.add(data)
        await asyncio.sleep(_BREATH_SECONDS)


async def _end(process: Process, guard: Process) -> None:
    assert process.stdin
    try:
        process.stdin.close()
        if not await _has_ended(process):
            _signal(process.pid, signal.SIGTERM)
            await _has_ended(process)
    finally:
        _kill(process)
        _kill(guard)
    with suppress(TimeoutError):  # reading to the end lets asyncio close the pipes
        async with asyncio.timeout(_GRACE_SECONDS):
            await asyncio.gather(process.communicate(), guard.wait())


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
