"""Answers `hook`, over a socket in a folder that only this user can enter."""

import asyncio
import json
import os
import shutil
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress

from agentrepl.agent.acp.calls import Release
from agentrepl.agent.acp.hook import REFUSE, SOCKET_VARIABLE
from agentrepl.core.json_data import Json
from agentrepl.core.json_rpc import MAX_MESSAGE_BYTES, parse_object

_LONGEST_FOLDER = 70  # a socket's whole path may have about 100 bytes


class HookServer:
    """Passes each hook's event to `hold`, and replies in the form that Claude and Codex share."""

    def __init__(self, hold: Callable[[Json], Awaitable[Release]]) -> None:
        self._hold = hold
        self._folder = ""
        self._server: asyncio.Server | None = None

    async def start(self) -> dict[str, str]:
        """Listen, and return the variable that leads a hook here. Raises `OSError`."""
        if self._server is None:
            is_short = len(os.fsencode(tempfile.gettempdir())) < _LONGEST_FOLDER
            self._folder = tempfile.mkdtemp(prefix="agentrepl-", dir=None if is_short else "/tmp")
            self._server = await asyncio.start_unix_server(self._serve, f"{self._folder}/hook")
        return {SOCKET_VARIABLE: f"{self._folder}/hook"}

    def close(self) -> None:
        if self._server:
            self._server.close()
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        with closing(writer), suppress(ConnectionError):
            data = bytearray()
            while len(data) <= MAX_MESSAGE_BYTES and (more := await reader.read(1 << 16)):
                data += more
            event = parse_object(bytes(data))
            unread = Release(False, "agentrepl could not read this call.")
            writer.write(_reply(await self._hold(event) if event else unread).encode())
            await writer.drain()


def _reply(release: Release) -> str:
    if not release.is_allowed:
        return f"{REFUSE}{release.reason}"
    if release.new_input is None:
        return "0"  # no objection, so the agent's own rules still apply
    output = {
        "hookEventName": "PreToolUse",
        "permissionDecision": "allow",
        "updatedInput": release.new_input,
        "additionalContext": release.reason,
    }
    return "0" + json.dumps({"hookSpecificOutput": output})
