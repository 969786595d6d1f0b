"""Strict mocks of the Chat Completions and Responses APIs on loopback.

They take the answers that `mock_api.MockApi` takes, so one test can run against all three.
`sent` has every event and chunk that they have scripted, to be checked against OpenAI's types.
"""

import json
from itertools import count

from tests.support import mock_api
from tests.support.api_rules import Rejected, parse
from tests.support.mock_api import ErrorEvent, Gate, HttpError, MockApi, Raw, Text, Thinking, Use
from tests.support.openai_rules import MODELS, ChatRules, ResponsesRules, count_tokens

CACHED_TOKENS = 3
OUTPUT_TOKENS = 30


class _MockOpenAi(MockApi):
    """With `key` None it takes only requests that have no key."""

    def __init__(self, rules, *answers, key, **options):
        super().__init__(*answers, **options)
        self.rules, self.key, self.sent = rules, key, []
        self.models = [{"id": name, "object": "model", "created": 0} for name in MODELS]
        self.seen_headers = []
        self.ollama_window = None  # with one, it also has Ollama's own API
        self.loaded = []

    def __enter__(self):
        super().__enter__()
        self._server.RequestHandlerClass = _Handler
        return self

    def _take(self, raw):
        with self._lock:
            try:
                body = parse(raw)
                self.rules.check(body)
            except Rejected as rejected:
                if rejected.kind == "invalid_request_error":
                    self.rejections.append(str(rejected))
                return HttpError(rejected.status, str(rejected), error_code=rejected.kind)
            self.requests.append(body)
            self._taken += 1
            answer = self._answers.popleft() if self._answers else self._otherwise
            answer = answer(body) if callable(answer) else answer
            if answer is None:
                self.rejections.append("the mock has no more answers")
                return HttpError(400, self.rejections[-1])
            if isinstance(answer, HttpError):
                return answer
            steps = list(self._steps(answer, body, self._taken))
            self._gates += [step for step in steps if isinstance(step, Gate)]
            if isinstance(self.requests, list):  # a long run keeps neither
                self.sent += [step for step in steps if isinstance(step, dict)]
            return steps

    def _pieces(self, block, make):
        """An event for each piece of a block's text, with the gates and faults between them."""
        for part in block.parts:
            if isinstance(part, str):
                starts = range(0, len(part), block.delta_size)
                yield from (make(part[at : at + block.delta_size]) for at in starts)
            else:
                yield from self._fault(part)

    def _fault(self, part):
        if isinstance(part, ErrorEvent):
            yield self._error_event(part.message)
            yield mock_api.Cut(cleanly=True)
        elif not isinstance(part, dict):  # a block that only the Messages API has
            yield part


def _text(block):
    return "".join(part for part in block.parts if isinstance(part, str))


class MockChat(_MockOpenAi):
    path = "/v1/chat/completions"

    def __init__(self, *answers, key="chat-key-1234", flavour="", **options):
        super().__init__(ChatRules(flavour), *answers, key=key, **options)

    def _error_event(self, message):
        error = {"error": {"message": message, "type": "server_error", "code": 502}}
        return Raw(f"data: {json.dumps(error)}\n\n".encode())

    def _steps(self, reply, body, number):
        model, flavour = body["model"], self.rules.flavour
        head = {
            "id": reply.id or f"chatcmpl-{number}",
            "object": "chat.completion.chunk",
            "created": 1,
        }

        def chunk(finish_reason=None, **delta):
            choice = {"index": 0, "delta": delta, "finish_reason": finish_reason}
            return {**head, "model": model, "choices": [choice]}

        yield Raw(b": processing\n\n")
        yield chunk(role="assistant", content="")
        indexes, thoughts = count(), ""
        for part in reply.parts:
            if isinstance(part, Use):
                yield from self._call(part, next(indexes), f"{number}", model, chunk)
            elif isinstance(part, Thinking):
                thoughts += _text(part)
                yield from self._pieces(part, lambda text: chunk(**self._reasoning(text)))
            elif isinstance(part, Text):
                yield from self._pieces(part, lambda text: chunk(content=text))
            else:
                yield from self._fault(part)
        state = self._reasoning(thoughts)
        if thoughts and flavour == "openrouter":
            [detail] = state["reasoning_details"]
            yield chunk(reasoning_details=[{**detail, "text": "", "signature": f"sig{number}"}])
            state = {"reasoning_details": [{**detail, "signature": f"sig{number}"}]}
        self.rules.issued.append((model, state))
        calls = "stop" if flavour == "gemini" else "tool_calls"
        reasons = {"tool_use": calls, "max_tokens": "length", "refusal": "content_filter"}
        yield chunk(reasons.get(reply.stop, "stop"))
        if body["stream_options"]["include_usage"]:
            prompt = reply.usage.get("input_tokens", count_tokens(body))
            usage = {
                "prompt_tokens": prompt,
                "completion_tokens": OUTPUT_TOKENS,
                "total_tokens": prompt + OUTPUT_TOKENS,
                "prompt_tokens_details": {"cached_tokens": CACHED_TOKENS},
            }
            yield {**head, "model": model, "choices": [], "usage": usage}
        yield Raw(b"data: [DONE]\n\n")

    def _reasoning(self, text):
        if self.rules.flavour != "openrouter":
            return {"reasoning_content": text}
        detail = {"type": "reasoning.text", "index": 0, "text": text}
        return {"reasoning": text, "reasoning_details": [detail]}

    def _call(self, use, index, number, model, chunk):
        call = {"id": use.id or f"call_{number}_{index}", "type": "function"}
        if self.rules.flavour == "gemini":  # whole, with no index, and only the first is signed
            self.rules.issued.append((model, signature := f"signed{number}"))
            signed = (
                {} if index else {"extra_content": {"google": {"thought_signature": signature}}}
            )
            function = {"name": use.name, "arguments": _text(use)}
            yield chunk(tool_calls=[{**call, **signed, "function": function}])
            return
        start = {"index": index, **call, "function": {"name": use.name, "arguments": ""}}
        yield chunk(tool_calls=[start])
        yield from self._pieces(
            use, lambda text: chunk(tool_calls=[{"index": index, "function": {"arguments": text}}])
        )


class MockResponses(_MockOpenAi):
    path = "/v1/responses"

    def __init__(self, *answers, key="responses-key-1234", **options):
        super().__init__(ResponsesRules(), *answers, key=key, **options)

    def _error_event(self, message):
        error = {"code": "server_error", "message": message}
        return {"type": "response.failed", "response": self._response("failed", error=error)}

    def _response(self, status, **fields):
        return {**self._head, "status": status, "output": [], "error": None, **fields}

    def _steps(self, reply, body, number):
        numbers = count()
        for step in self._events(reply, body, number):
            yield {**step, "sequence_number": next(numbers)} if isinstance(step, dict) else step

    def _events(self, reply, body, number):
        self._head = {
            "id": reply.id or f"resp_{number}",
            "object": "response",
            "created_at": 1,
            "model": body["model"],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
        }
        yield {"type": "response.created", "response": self._response("in_progress")}
        items = []
        for part in reply.parts:
            if isinstance(part, Text):
                yield from self._item(part, f"{number}_{len(items)}", items, body, reply)
            else:
                yield from self._fault(part)
        self.rules.issue(body["model"], items)
        prompt = reply.usage.get("input_tokens", count_tokens(body))
        usage = {
            "input_tokens": prompt,
            "input_tokens_details": {"cached_tokens": CACHED_TOKENS, "cache_write_tokens": 0},
            "output_tokens": OUTPUT_TOKENS,
            "output_tokens_details": {"reasoning_tokens": 0},
            "total_tokens": prompt + OUTPUT_TOKENS,
        }
        why = {"max_tokens": "max_output_tokens", "refusal": "content_filter"}.get(reply.stop)
        status = "incomplete" if why else "completed"
        details = why and {"reason": why}
        response = self._response(status, output=items, usage=usage, incomplete_details=details)
        yield {"type": f"response.{status}", "response": response}

    def _item(self, block, suffix, items, body, reply):
        text, place = _text(block), {"output_index": len(items)}
        if isinstance(block, Use):
            call = {"call_id": block.id or f"call_{suffix}", "name": block.name, "arguments": ""}
            start = {"id": f"fc_{suffix}", "type": "function_call", **call, "status": "in_progress"}
            end = {"arguments": text, "status": "completed"}
            delta = {"type": "response.function_call_arguments.delta"}
        elif isinstance(block, Thinking):
            start = {"id": f"rs_{suffix}", "type": "reasoning", "summary": []}
            end = {"summary": [{"type": "summary_text", "text": text}]}
            if "reasoning.encrypted_content" in body.get("include", ()):
                end["encrypted_content"] = f"gAAAA{suffix}=="
            delta = {"type": "response.reasoning_summary_text.delta", "summary_index": 0}
        else:
            phase = "commentary" if reply.stop == "tool_use" else "final_answer"
            start = {"id": f"msg_{suffix}", "type": "message", "role": "assistant", "content": []}
            start |= {"status": "in_progress", "phase": phase}
            content = [{"type": "output_text", "text": text, "annotations": []}]
            end = {"content": content, "status": "completed"}
            delta = {"type": "response.output_text.delta", "content_index": 0, "logprobs": []}
        yield {"type": "response.output_item.added", **place, "item": start}
        yield from self._pieces(
            block, lambda piece: {**delta, **place, "item_id": start["id"], "delta": piece}
        )
        items.append({**start, **end})
        yield {"type": "response.output_item.done", **place, "item": items[-1]}


class _Handler(mock_api._Handler):
    def _refusal(self, path):
        api = self.server.api
        api.seen_headers.append(str(self.headers))
        if self.path != path:
            return HttpError(404, "Not Found")
        if self.headers["authorization"] != (api.key and f"Bearer {api.key}"):
            return HttpError(401, "Incorrect API key provided", error_code="invalid_api_key")
        return None

    def do_GET(self):
        api = self.server.api
        if api.ollama_window and self.path == "/api/ps":
            return self._send_json({"models": api.loaded})
        if refusal := self._refusal("/v1/models"):
            return self._send_error(refusal)
        return self._send_json({"object": "list", "data": api.models})

    def _send_json(self, value):
        body = json.dumps(value).encode()
        self._send_head(200, {"content-type": "application/json", "content-length": len(body)})
        return self.wfile.write(body)

    def do_POST(self):
        length = int(self.headers["content-length"])
        if len(raw := self.rfile.read(length)) < length:
            raise ConnectionResetError
        api = self.server.api
        if api.ollama_window and self.path == "/api/generate":
            name = f"{json.loads(raw)['model']}:latest"
            api.loaded.append({"name": name, "context_length": api.ollama_window})
            self._send_json({"done": True, "done_reason": "load"})
        elif isinstance(answer := self._refusal(api.path) or api._take(raw), HttpError):
            self._send_error(answer)
        else:
            self._send_stream(answer)

    def _send_error(self, error):
        kind = "server_error" if error.status >= 500 else "invalid_request_error"
        fields = {"message": error.message, "type": kind, "param": None, "code": error.error_code}
        body = error.body or json.dumps({"error": fields}).encode()
        headers = {"content-type": "application/json", "content-length": len(body)}
        self._send_head(error.status, headers | error.headers)
        self.wfile.write(body)

    def _send_event(self, event):
        name = f"event: {event['type']}\n" if "type" in event else ""
        self._send_chunk(f"{name}data: {json.dumps(event)}\n\n".encode())
