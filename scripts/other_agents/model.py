"""A mock model on loopback that speaks the APIs of Anthropic, OpenAI (Responses) and Gemini.

A prompt with `[step NAME]` in it is answered with that step's calls, and their results with
`Done with NAME.` It keeps no state, so an agent's side requests, as for a title, disturb nothing.
"""

import itertools
import json
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

Use = tuple[str, dict | str]  # a tool's name, with its arguments or its free text
_STEP = re.compile(r"\[step (\w+)\]")
_RESULT = re.compile(r'"tool_result"|_call_output"|"functionResponse"')


class MockModel(ThreadingHTTPServer):
    daemon_threads = True

    def __init__(self, steps: Mapping[str, Sequence[Use]]) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.histories: list[str] = []  # of the requests that offered tools, as JSON
        self.steps = steps
        self._numbers = itertools.count(1)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def answer(self, body: dict) -> tuple[str, Sequence[Use], int]:
        history = json.dumps(body.get("messages") or body.get("input") or body.get("contents"))
        marks, number = list(_STEP.finditer(history)), next(self._numbers)
        if not (body.get("tools") and marks):
            return "A title", (), number
        self.histories.append(history)
        name = marks[-1][1]
        if _RESULT.search(history, marks[-1].end()) or not self.steps.get(name):
            return f"Done with {name}.", (), number
        return "On it.", self.steps[name], number


def _anthropic(text: str, uses: Sequence[Use], number: int, model: str) -> Iterator[dict]:
    usage = {"input_tokens": 1000, "output_tokens": 1}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": model}
    yield {"type": "message_start", "message": {**message, "content": [], "usage": usage}}
    blocks = [({"type": "text", "text": ""}, {"type": "text_delta", "text": text})] + [
        (
            {"type": "tool_use", "id": f"toolu_{number}_{n}", "name": name, "input": {}},
            {"type": "input_json_delta", "partial_json": json.dumps(arguments)},
        )
        for n, (name, arguments) in enumerate(uses)
    ]
    for index, (start, delta) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    stop = {"stop_reason": "tool_use" if uses else "end_turn"}
    yield {"type": "message_delta", "delta": stop, "usage": {"output_tokens": 20}}
    yield {"type": "message_stop"}


def _responses(text: str, uses: Sequence[Use], number: int, model: str) -> Iterator[dict]:
    response = {"id": f"resp_{number}", "model": model}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "content": []}
    yield {"type": "response.created", "response": response}
    yield {"type": "response.output_item.added", "item": message}
    yield {"type": "response.output_text.delta", "item_id": message["id"], "delta": text}
    content = [{"type": "output_text", "text": text}]
    yield {"type": "response.output_item.done", "item": {**message, "content": content}}
    for n, (name, given) in enumerate(uses):
        item = {"id": f"fc_{number}_{n}", "call_id": f"call_{number}_{n}", "name": name}
        if isinstance(given, str):
            item |= {"type": "custom_tool_call", "input": given}
        else:
            item |= {"type": "function_call", "arguments": json.dumps(given)}
        yield {"type": "response.output_item.done", "item": item}
    usage = {"input_tokens": 1000, "output_tokens": 20, "total_tokens": 1020}
    yield {"type": "response.completed", "response": {**response, "usage": usage}}


def _gemini(text: str, uses: Sequence[Use], number: int, model: str) -> Iterator[dict]:
    parts = [{"text": text}, *({"functionCall": {"name": n, "args": a}} for n, a in uses)]
    yield {
        "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": 1000,
            "candidatesTokenCount": 20,
            "totalTokenCount": 1020,
        },
    }


_APIS = {"/messages": _anthropic, "/responses": _responses, ":streamGenerateContent": _gemini}


class _Handler(BaseHTTPRequestHandler):
    server: MockModel

    def log_message(self, *_: object) -> None:
        pass

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        path = self.path.partition("?")[0]
        api = next((each for ending, each in _APIS.items() if path.endswith(ending)), None)
        with suppress(OSError):  # an agent that is interrupted hangs up
            if api is None:
                self.send_error(404)
                return
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            for event in api(*self.server.answer(body), body.get("model", "")):
                name = f"event: {event['type']}\n" if "type" in event else ""
                self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())
