"""Runs a server as a child process, with a message on each line.

The package's own transport tells of no exit, takes seconds to end a server that is stuck, and
leaves a server's children running.
"""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import Any

import anyio
from anyio.streams.memory import MemoryObjectReceiveStream, MemoryObjectSendStream
from mcp import types
from mcp.shared.message import SessionMessage

from agentrepl.core.config.settings import McpSettings
from agentrepl.core.json_data import TOO_MANY_BYTES, limit_passed
from agentrepl.core.runtime.child_process import YIELD_SECONDS, ChildProcess, StderrLog
from agentrepl.tools.mcp.declarations import ServerError, without_credentials

_ESCAPE = re.compile(rb"\\\\|\\u(?i:d[89ab]..\\ud[c-f]..|(d[89a-f]..))")


@asynccontextmanager
async def transport(
    settings: McpSettings, folder: Path, stderr_log: StderrLog, on_end: Callable[[str], None]
) -> AsyncIterator[tuple[Any, Any]]:
    """Start a server, and yield its two streams of messages.

    `on_end` is given the cause if the server goes of its own accord.
    """
    async with AsyncExitStack() as cleanup:
        process = await _start(settings, folder, stderr_log)
        cleanup.push_async_callback(process.aclose)
        to_client, incoming = anyio.create_memory_object_stream[SessionMessage]()
        outgoing, from_client = anyio.create_memory_object_stream[SessionMessage]()
        for stream in (to_client, incoming, outgoing, from_client):
            cleanup.callback(stream.close)
        tasks = [
            asyncio.create_task(_read_messages(process, to_client, stderr_log, on_end)),
            asyncio.create_task(_write_messages(process, from_client)),
        ]
        try:
            yield incoming, outgoing
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)


async def _start(settings: McpSettings, folder: Path, stderr_log: StderrLog) -> ChildProcess:
    argv = [settings.command or "", *settings.args]
    environment = {**without_credentials(os.environ), **settings.env}
    try:
        return await ChildProcess.start(argv, folder, environment, stderr_log)
    except OSError as error:
        if str(error.filename) == str(folder):
            raise ServerError(f"it cannot start in {folder}: {error.strerror}") from None
        raise ServerError(f"{settings.command} cannot be started: {error.strerror}") from None


async def _read_messages(
    process: ChildProcess,
    to_client: MemoryObjectSendStream[SessionMessage],
    stderr_log: StderrLog,
    on_end: Callable[[str], None],
) -> None:
    with to_client:
        try:
            while line := await process.stdout.readline():
                if limit := limit_passed(line):
                    on_end(f"it sent a message of {limit}")
                    return
                if message := _parsed(line):
                    await to_client.send(message)
                else:
                    stderr_log.add(line)
                    await asyncio.sleep(YIELD_SECONDS)
        except ValueError:
            on_end(f"it sent a message of {TOO_MANY_BYTES}")
            return
        on_end(await process.why_it_ended())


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
    process: ChildProcess, from_client: MemoryObjectReceiveStream[SessionMessage]
) -> None:
    async for each in from_client:
        text = each.message.model_dump_json(by_alias=True, exclude_unset=True)
        process.write(f"{text}\n".encode())
