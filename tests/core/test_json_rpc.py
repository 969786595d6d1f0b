import asyncio
import json

import pytest

from agentrepl.core.json_data import MAX_MESSAGE_BYTES, MAX_MESSAGE_VALUES
from agentrepl.core.json_rpc import Connection, ConnectionLost, ErrorCode, RpcError


class Peer:
    """One side of a connection, whose other side is the test."""

    def __init__(self, limit=1000):
        self.reader, self.sent = asyncio.StreamReader(limit), asyncio.Queue()
        self.heard = []
        self.connection = Connection(self.reader, self.sent.put_nowait, self)
        self.running = asyncio.create_task(self.connection.run())

    def feed(self, **message):
        self.reader.feed_data(json.dumps(message).encode() + b"\n")

    async def next_sent(self):
        return json.loads(await self.sent.get())

    async def end(self):
        self.reader.feed_eof()
        return await self.running

    async def on_request(self, method, params):
        if method == "wait":
            await asyncio.Event().wait()
        if method != "echo":
            raise RpcError(ErrorCode.METHOD_NOT_FOUND, "No such method")
        return params

    def on_notification(self, method, params):
        self.heard.append(params["text"])

    def on_noise(self, line):
        self.heard.append(line)


async def test_replies_find_their_requests_in_any_order():
    peer = Peer()
    first, second = (asyncio.create_task(peer.connection.request(m, {})) for m in "ab")
    ids = [(await peer.next_sent())["id"] for _ in range(2)]
    peer.feed(id=ids[1], error={"code": -32000, "message": "Sign in"})
    peer.feed(id=ids[0], result={"ok": True})
    assert await first == {"ok": True}
    with pytest.raises(RpcError, match="Sign in") as raised:
        await second
    assert raised.value.code == ErrorCode.AUTH_REQUIRED
    await peer.end()


async def test_a_slow_request_holds_up_no_other():
    peer = Peer()
    peer.feed(id=0, method="wait")
    peer.feed(id="x", method="echo", params={"text": "half \ud83d"})
    peer.feed(id=2, method="other")
    assert await peer.next_sent() == {"jsonrpc": "2.0", "id": "x", "result": {"text": "half �"}}
    assert (await peer.next_sent())["error"]["code"] == ErrorCode.METHOD_NOT_FOUND
    await peer.end()
    assert (await peer.next_sent())["error"]["code"] == ErrorCode.CANCELLED


async def test_noise_and_a_faulty_handler_leave_the_connection_open():
    peer = Peer()
    noise = [b"Loading...\n", b"[1]\n", b'{"a": NaN}\n', b'{"method":' + b"[" * 200 + b"\n"]
    peer.reader.feed_data(b"".join(noise) + b"\n")
    peer.feed(method="note")
    peer.feed(method="note", params={"text": "hello"})
    await peer.end()
    assert peer.heard == [*noise, "hello"]


async def test_nobody_waits_for_ever_on_a_message_that_cannot_be_stored():
    peer, deep = Peer(), json.loads("[" * 150 + "]" * 150)
    peer.feed(id=1, method="echo", params={"cost": float("nan")})
    assert (await peer.next_sent())["result"] == {"cost": None}
    peer.feed(id=2, method="echo", params={"deep": deep})
    assert (await peer.next_sent())["error"]["code"] == ErrorCode.INVALID_REQUEST
    waiting = asyncio.create_task(peer.connection.request("a", {}))
    peer.feed(id=(await peer.next_sent())["id"], result={"deep": deep})
    with pytest.raises(RpcError, match="100 levels"):
        await waiting
    await peer.end()


@pytest.mark.parametrize(("last", "cause"), [(b"", "closed its output"), (b"x" * 2000, "of over")])
async def test_the_end_of_the_input_fails_every_request(last, cause):
    peer = Peer()
    waiting = asyncio.create_task(peer.connection.request("a", {}))
    await peer.next_sent()
    peer.reader.feed_data(last)
    assert cause in await peer.end()
    for request in (waiting, peer.connection.request("b", {})):
        with pytest.raises(ConnectionLost, match=cause):
            await request


async def test_too_many_values_end_the_connection_but_the_same_text_in_a_string_does_not():
    peer, rows = Peer(MAX_MESSAGE_BYTES), [{}] * MAX_MESSAGE_VALUES
    text = '\\"' + json.dumps(rows)
    peer.feed(method="note", params={"text": text})
    peer.feed(method="note", params={"text": rows})
    assert await peer.end() == "it sent a message of over 1,000,000 JSON values"
    assert peer.heard == [text]
