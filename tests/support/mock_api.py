"""A strict mock of the Messages API on loopback.

    gate = Gate()
    with MockApi(
        Reply(Thinking("Hm."), "Let me look.", Use("read", {"file_path": "a.py"})),
        HttpError(529, headers={"retry-after": "1"}),
        Reply(Text("Half of it, ", gate, "and the rest.")),
    ) as api:
        ...  # use api.url or api.environment; gate.wait_reached(); gate.open()

Each valid request takes the next answer. An answer may also be a function from the request's body
to one; `otherwise` is used once they run out. A request that the API would refuse takes none, and
makes leaving the `with` block fail unless the test has cleared `api.rejections`.

By hand, `python -m tests.support.mock_api` serves an echo.
"""

import asyncio
import json
import socket
import threading
from collections import deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from attrs import field, frozen

from tests.support.api_rules import Rejected, Rules, count_tokens, parse, turns

KEY = "dummy-key"
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}


class Gate:
    """Holds a stream until it is opened. One that is never opened is a stalled stream."""

    def __init__(self):
        self._reached, self._opened = threading.Event(), threading.Event()

    def open(self):
        self._opened.set()

    def wait_reached(self):
        assert self._reached.wait(30), "no stream reached the gate"

    async def reached(self):
        await asyncio.to_thread(self.wait_reached)

    def hold(self):
        self._reached.set()
        self._opened.wait()


@frozen
class Cut:
    """The stream ends here: the socket is dropped or, if `cleanly`, the body just ends."""

    cleanly: bool = False


@frozen
class ErrorEvent:
    kind: str = "overloaded_error"
    message: str = "busy"


@frozen
class Raw:
    """Bytes for the stream, as they are."""

    data: bytes


class Text:
    """Parts are strings, each sent in small deltas, and any of Gate, Cut, ErrorEvent and Raw."""

    def __init__(self, *parts, delta_size=16):
        self.parts, self.delta_size = parts, delta_size


class Thinking(Text):
    pass


class Use(Text):
    """A call. Its arguments are a dict, or parts as for Text that hold raw JSON."""

    kind = "tool_use"

    def __init__(self, name, *parts, id=None, delta_size=16):
        sources = [json.dumps(part) if isinstance(part, dict) else part for part in parts]
        super().__init__(*sources, delta_size=delta_size)
        self.name, self.id = name, id


class ServerUse(Use):
    kind = "server_tool_use"


class Cited(Text):
    def __init__(self, text, citation):
        super().__init__(text)
        self.citation = citation


class Reply:
    """Parts are as for Text, and Text, Thinking, Use, or a dict for a block that starts whole."""

    def __init__(self, *parts, stop=None, details=None, usage=None, id=None, container=None):
        self.parts = [Text(part) if isinstance(part, str) else part for part in parts]
        has_calls = any(type(part) is Use for part in parts)
        self.container = container and {"id": container}
        self.stop = stop or ("tool_use" if has_calls else "end_turn")
        self.details, self.usage, self.id = details, usage or {}, id


@frozen
class HttpError:
    """`body`, if given, is sent instead of the API's JSON, as a proxy would."""

    status: int
    message: str = "scripted error"
    headers: dict = field(factory=dict)
    kind: str | None = None
    error_code: str | None = None
    body: bytes | None = None


class MockApi:
    def __init__(self, *answers, otherwise=None, tls=None, keeps_requests=True):
        self.last_headers = ""
        self._tls = tls
        self.requests = [] if keeps_requests else deque(maxlen=0)  # the valid ones' bodies
        self._taken = 0
        self.rejections = []  # why each of the others was not
        self.connections = 0
        self.key_header = "authorization"  # some gateways read only x-api-key
        self.models = None  # the Models API's entries; without any it answers 404
        self._answers, self._otherwise = deque(answers), otherwise
        self._rules = Rules()
        self._lock = threading.Lock()
        self._gates, self._sockets = [], []

    def add(self, *answers):
        self._answers.extend(answers)

    def otherwise(self, answer):
        self._otherwise = answer

    @property
    def environment(self):
        return {"ANTHROPIC_BASE_URL": self.url, "ANTHROPIC_API_KEY": KEY}

    def __enter__(self):
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.api = self
        if self._tls:
            self._server.socket = self._tls.wrap_socket(self._server.socket, server_side=True)
        self.url = f"{'https' if self._tls else 'http'}://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, kind, *_):
        self._server.shutdown()
        self._server.server_close()
        for connection in self._sockets:
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        for gate in self._gates:
            gate.open()
        assert kind or not self.rejections, f"the API would refuse: {self.rejections}"

    def _take(self, raw):
        """The answer to a request, and the events of its stream."""
        with self._lock:
            try:
                body = parse(raw)
                self._rules.check(body)
            except Rejected as rejected:
                if rejected.status != 404:
                    self.rejections.append(str(rejected))
                return HttpError(rejected.status, str(rejected), kind=rejected.kind)
            self.requests.append(body)
            self._taken += 1
            answer = self._answers.popleft() if self._answers else self._otherwise
            answer = answer(body) if callable(answer) else answer
            if answer is None:
                self.rejections.append("the mock has no more answers")
                return HttpError(400, self.rejections[-1])
            if isinstance(answer, HttpError):
                return answer
            if answer.stop == "pause_turn":
                self._rules.note_pause(body)
            steps = list(_steps(answer, body, self._taken, self._rules.signer(body)))
            self._gates += [step for step in steps if isinstance(step, Gate)]
            return steps


def _steps(reply, body, number, sign):
    message = {
        "id": reply.id or f"msg_{number}",
        "type": "message",
        "role": "assistant",
        "model": body["model"],
        "content": [],
        "stop_reason": None,
        "usage": {"input_tokens": count_tokens(body), "output_tokens": 1, **reply.usage},
    }
    yield {"type": "message_start", "message": message}
    yield {"type": "ping"}
    index = 0
    for part in reply.parts:
        if isinstance(part, Text | dict):
            yield from _block_steps(part, index, f"toolu_{number}_{index}", sign)
            index += 1
        else:
            yield part
    delta = {"stop_reason": reply.stop, "stop_details": reply.details, "container": reply.container}
    usage = {"input_tokens": None, "output_tokens": reply.usage.get("output_tokens", 30)}
    yield {"type": "message_delta", "delta": delta, "usage": usage}
    yield {"type": "message_stop"}


def _block_steps(block, index, call_id, sign):
    def delta(kind, name, text):
        return {"type": "content_block_delta", "index": index, "delta": {"type": kind, name: text}}

    if isinstance(block, Use):
        start = {"type": block.kind, "id": block.id or call_id, "name": block.name, "input": {}}
        kind, name = "input_json_delta", "partial_json"
    elif isinstance(block, Thinking):
        start = {"type": "thinking", "thinking": "", "signature": ""}
        kind, name = "thinking_delta", "thinking"
    elif isinstance(block, Text):
        start, kind, name = {"type": "text", "text": ""}, "text_delta", "text"
    else:
        start = {**block, "data": sign(None)} if block["type"] == "redacted_thinking" else block
    yield {"type": "content_block_start", "index": index, "content_block": start}
    if isinstance(block, Cited):
        yield delta("citations_delta", "citation", block.citation)
    for part in getattr(block, "parts", ()):
        if isinstance(part, str):
            for at in range(0, len(part), block.delta_size):
                yield delta(kind, name, part[at : at + block.delta_size])
        else:
            yield part
    if isinstance(block, Thinking):
        thinking = "".join(part for part in block.parts if isinstance(part, str))
        yield delta("signature_delta", "signature", sign(thinking))
    yield {"type": "content_block_stop", "index": index}


def _error_json(kind, message, error_code=None):
    details = {"details": {"error_code": error_code}} if error_code else {}
    return {"type": "error", "error": {"type": kind, "message": message, **details}}


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        """Tests look at `requests` and `rejections` instead."""

    def handle(self):
        self.server.api.connections += 1
        self.server.api._sockets.append(self.connection)
        with suppress(OSError):  # the client hangs up when it is interrupted
            super().handle()

    def do_GET(self):
        if not self.path.startswith("/v1/models?") or self.server.api.models is None:
            return self._send_error(HttpError(404, "Not Found"))
        body = json.dumps({"data": self.server.api.models, "has_more": False}).encode()
        self._send_head(200, {"content-type": "application/json", "content-length": len(body)})
        return self.wfile.write(body)

    def do_POST(self):
        length = int(self.headers["content-length"])
        raw = self.rfile.read(length)
        if len(raw) < length:
            raise ConnectionResetError
        self.server.api.last_headers = str(self.headers)
        header = self.server.api.key_header
        if urlsplit(self.path).path != "/v1/messages":  # as a proxy, it is sent the whole address
            answer = HttpError(404, "Not Found")
        elif self.headers[header] != (f"Bearer {KEY}" if header == "authorization" else KEY):
            answer = HttpError(401, "invalid API key")
        else:
            answer = self.server.api._take(raw)
        if isinstance(answer, HttpError):
            self._send_error(answer)
        else:
            self._send_stream(answer)

    def _send_head(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _send_error(self, error):
        kind = error.kind or _ERROR_TYPES.get(error.status, "api_error")
        body = error.body or json.dumps(_error_json(kind, error.message, error.error_code)).encode()
        content_type = "text/html" if error.body else "application/json"
        headers = {"content-type": content_type, "content-length": len(body), **error.headers}
        self._send_head(error.status, headers)
        self.wfile.write(body)

    def _send_stream(self, steps):
        self._send_head(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        for step in steps:
            match step:
                case Gate():
                    step.hold()
                case Raw():
                    self._send_chunk(step.data)
                case ErrorEvent():
                    self._send_event(_error_json(step.kind, step.message))
                    break
                case Cut(cleanly=True):
                    break
                case Cut():
                    raise ConnectionResetError
                case _:
                    self._send_event(step)
        self._send_chunk(b"")

    def _send_event(self, event):
        self._send_chunk(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n".encode())

    def _send_chunk(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))


def last_blocks(body):
    """The blocks of a request's last turn."""
    return turns(body)[-1][1]


def _echo(body):
    last = last_blocks(body)[-1]
    if last.get("text", "").startswith("$ "):
        return Reply(Use("bash", {"command": last["text"][2:]}))
    return Reply(f"I got: {last.get('text') or last.get('content')}")


if __name__ == "__main__":
    with MockApi(otherwise=_echo) as api, suppress(KeyboardInterrupt):
        print("export", *(f"{name}={value}" for name, value in api.environment.items()))
        print("# It echoes. A prompt that starts with '$ ' becomes a bash call.", flush=True)
        threading.Event().wait()
