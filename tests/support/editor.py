"""An editor for `agentrepl acp`, in this process. It holds all that it gets to the schema."""

import asyncio
import os
import socket
from collections import deque
from contextlib import asynccontextmanager

from acp import schema

from agentrepl.cli.acp.server import EditorServer
from agentrepl.cli.options import Options
from agentrepl.core.json_data import MAX_MESSAGE_BYTES
from agentrepl.core.json_rpc import Connection

_SCHEMAS = {
    "initialize": schema.InitializeResponse,
    "session/new": schema.NewSessionResponse,
    "session/load": schema.LoadSessionResponse,
    "session/resume": schema.ResumeSessionResponse,
    "session/list": schema.ListSessionsResponse,
    "session/close": schema.CloseSessionResponse,
    "session/prompt": schema.PromptResponse,
    "session/set_mode": schema.SetSessionModeResponse,
    "session/set_config_option": schema.SetSessionConfigOptionResponse,
    "session/update": schema.SessionNotification,
    "session/request_permission": schema.RequestPermissionRequest,
    "$/cancel_request": schema.CancelRequestNotification,
}


def check(method, fields):
    """The models drop what they cannot read, so the fields must come out as they went in."""
    parsed = _SCHEMAS[method].model_validate(fields)
    assert parsed.model_dump(mode="json", by_alias=True, exclude_unset=True) == fields


class Editor:
    """Each question takes the next of `answers`: an option's id, a whole reply, or an error.

    With none left, it stays open.
    """

    def __init__(self):
        self.connection = None
        self.answers, self.questions, self.received = deque(), [], []

    async def request(self, method, **params):
        result = await self.connection.request(method, params)
        self.received.append((method, result))
        return result

    async def new(self, folder, servers=()):
        reply = await self.request("session/new", cwd=str(folder), mcpServers=list(servers))
        return reply["sessionId"]

    async def prompt(self, session, *blocks, answers=()):
        self.answers += answers
        blocks = [{"type": "text", "text": b} if isinstance(b, str) else b for b in blocks]
        reply = await self.request("session/prompt", sessionId=session, prompt=blocks)
        return reply["stopReason"]

    def cancel(self, session):
        self.connection.notify("session/cancel", {"sessionId": session})

    def updates(self, session, *kinds):
        own = [each for method, each in self.received if method == "session/update"]
        updates = [each["update"] for each in own if each["sessionId"] == session]
        return [each for each in updates if each["sessionUpdate"] in kinds]

    def text(self, session, kind="agent_message_chunk"):
        return "".join(each["content"]["text"] for each in self.updates(session, kind))

    def calls(self, session):
        """Each call as its updates leave it."""
        calls = {}
        for update in self.updates(session, "tool_call", "tool_call_update"):
            assert (update["sessionUpdate"] == "tool_call") != (update["toolCallId"] in calls)
            calls.setdefault(update["toolCallId"], {}).update(update)
        return list(calls.values())

    async def on_request(self, method, params):
        self.received.append((method, params))
        self.questions.append(params)
        answer = self.answers.popleft() if self.answers else await asyncio.Future()
        if isinstance(answer, Exception):
            raise answer
        is_id = isinstance(answer, str)
        return {"outcome": {"outcome": "selected", "optionId": answer}} if is_id else answer

    def on_notification(self, method, params):
        self.received.append((method, params))

    def on_noise(self, line):
        self.received.append(("noise", line))


@asynccontextmanager
async def editing(**flags):
    ours, theirs = socket.socketpair()
    with theirs:
        serving = asyncio.create_task(
            EditorServer(Options(**flags)).run(os.dup(theirs.fileno()), theirs.fileno())
        )
        reader, writer = await asyncio.open_connection(sock=ours, limit=MAX_MESSAGE_BYTES)
        editor = Editor()
        editor.connection = Connection(reader, writer.write, editor)
        reading = asyncio.create_task(editor.connection.run())
        try:
            await editor.request("initialize", protocolVersion=1)
            yield editor
        finally:
            writer.write_eof()
            code = await serving
            writer.close()
            await reading
    assert code == 0
    for method, fields in editor.received:
        check(method, fields)
