"""Translates to and from the Responses API's JSON. Nothing is stored at the server."""

import hashlib
import json
from collections.abc import Iterable, Iterator
from itertools import count

from attrs import define

from agentrepl.core.blocks import (
    ContentBlock,
    MediaBlock,
    StopReason,
    TextBlock,
    ThinkingBlock,
    ToolResultBlock,
    ToolUseBlock,
)
from agentrepl.core.json_data import Json
from agentrepl.core.text import scrub
from agentrepl.model import deltas
from agentrepl.model.protocol import ModelChoice
from agentrepl.model.providers.openai import encoding
from agentrepl.model.providers.table import Endpoint
from agentrepl.model.request import Message, ModelRequest, json_bytes
from agentrepl.model.response import check_call_count

_ID_CHARACTERS = 64
_LEAST_OUTPUT_TOKENS = 16
_STREAMED: dict[str, type[TextBlock | ThinkingBlock]] = {
    "response.output_text.delta": TextBlock,
    "response.refusal.delta": TextBlock,
    "response.reasoning_summary_text.delta": ThinkingBlock,
    "response.reasoning_text.delta": ThinkingBlock,
}


class ResponsesEncoder:
    """Encodes requests, reusing the bytes of each message that an earlier one held."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._history = encoding.HistoryEncoder(endpoint.row, _items)

    def encode(self, request: ModelRequest, choice: ModelChoice) -> bytes:
        row = self._endpoint.row
        fields: dict[str, object] = {"model": choice.model_id, "stream": True, "store": False}
        if limit := encoding.output_limit(choice, self._endpoint):
            fields["max_output_tokens"] = max(limit, _LEAST_OUTPUT_TOKENS)
        reasoning = {"summary": "auto"} if choice.info.adaptive_thinking else {}
        if choice.effort and choice.effort in choice.info.efforts:
            reasoning["effort"] = choice.effort
        if reasoning:
            fields["reasoning"] = reasoning
        if reasoning or choice.info.efforts:
            fields["include"] = ["reasoning.encrypted_content"]
        if row.takes_cache_key and self._endpoint.settings.caching:
            fields["prompt_cache_key"] = hashlib.sha256(request.system.encode()).hexdigest()[:32]
        if functions := list(encoding.functions(request.tools, row)):
            # A strict schema would make every optional argument a required one.
            fields["tools"] = [{"type": "function", **each, "strict": False} for each in functions]
            if not request.may_call:
                fields["tool_choice"] = "none"
        if request.system.strip():
            fields["instructions"] = request.system
        return encoding.request_body(fields, "input", self._history.encode(request, choice.name))


def _items(message: Message, state: Json) -> Iterable[Json]:
    if message.role == "user":
        return _user_items(message)
    return _own_items(message, encoding.objects_in(state.get("items"))) or _plain_items(message)


def _own_items(message: Message, items: list[Json]) -> list[Json]:
    """Return the model's items as they came, or none if they cannot stand for the message."""
    while items and items[-1].get("type") == "reasoning":  # it needs the item that followed it
        items.pop()
    calls = encoding.calls_of(message)
    names = [item.get("name") for item in items if item.get("type") == "function_call"]
    is_whole = names == [call.name for call in calls] and (
        "".join(_text_in(items).split()) == "".join(encoding.text_of(message.blocks).split())
    )
    reasoning = (item for item in items if item.get("type") == "reasoning")
    # One without its content refers to a copy at the server, which has none.
    if not is_whole or not all(r.get("encrypted_content") or r.get("content") for r in reasoning):
        return []
    blocks = iter(calls)
    return [
        _own_call(item, next(blocks)) if item.get("type") == "function_call" else item
        for item in items
    ]


def _own_call(item: Json, call: ToolUseBlock) -> Json:
    """Return a call's item, changed only if its id was not unique or its arguments were broken."""
    arguments = item.get("arguments") if call.arguments else "{}"
    return {**item, "call_id": encoding.short_id(call.id, _ID_CHARACTERS), "arguments": arguments}


def _plain_items(message: Message) -> Iterator[Json]:
    """Yield items with no `id`, since one that has it needs the reasoning that came before it."""
    if text := encoding.text_of(message.blocks):
        yield {"type": "message", "role": "assistant", "content": text}
    for call in encoding.calls_of(message):
        yield {
            "type": "function_call",
            "call_id": encoding.short_id(call.id, _ID_CHARACTERS),
            "name": call.name,
            "arguments": json_bytes(call.arguments).decode(),
        }


def _user_items(message: Message) -> Iterator[Json]:
    words = []
    for block in message.blocks:
        if isinstance(block, ToolResultBlock):
            has_media = any(isinstance(part, MediaBlock) for part in block.parts)
            output = list(map(_part_json, block.parts)) if has_media else None
            yield {
                "type": "function_call_output",
                "call_id": encoding.short_id(block.answered_id, _ID_CHARACTERS),
                "output": output or encoding.result_text(block),
            }
        else:
            words.append(_part_json(block))
    if words:
        yield {"type": "message", "role": "user", "content": words}


def _part_json(block: ContentBlock) -> Json:
    if not isinstance(block, MediaBlock):
        return {"type": "input_text", "text": encoding.text_of([block])}
    url = encoding.data_url(block.media)
    if block.media.is_image:
        return {"type": "input_image", "image_url": url, "detail": "auto"}
    return {"type": "input_file", "filename": "document.pdf", "file_data": url}


def _text_in(items: Iterable[Json]) -> str:
    return "".join(
        str(part.get("text") or part.get("refusal") or "")
        for item in items
        if item.get("type") == "message"
        for part in encoding.objects_in(item.get("content"))
    )


@define
class _Call:
    key: int
    call_id: str
    item_id: str
    output_index: int | None
    arguments: list[str]
    is_done: bool = False


class ResponsesDecoder:
    """Turns one response's events into deltas, passing over those that it does not know.

    It relies on no id or index for text, since servers leave those out or change them on the way.
    """

    def __init__(self) -> None:
        self._keys = count()
        self._open: tuple[type[ContentBlock], int] | None = None  # the text or thinking in hand
        self._has_text = False
        self._calls: list[_Call] = []
        self._done: list[Json] = []

    def decode(self, chunk: Json) -> Iterator[deltas.Delta]:
        match kind := chunk["type"]:
            case _ if kind in _STREAMED:
                yield from self._text(_STREAMED[kind], chunk["delta"])
            case "response.function_call_arguments.delta":
                call = self._streaming_call(chunk)
                call.arguments.append(chunk["delta"])
                yield deltas.TextAdded(call.key, chunk["delta"])
            case "response.reasoning_summary_part.added" if self._open:
                yield from self._text(ThinkingBlock, "\n\n")
            case "response.output_item.added":
                self._open = None
                if chunk["item"]["type"] == "function_call":
                    yield self._start(chunk["item"], chunk.get("output_index"))
            case "response.output_item.done":
                self._done.append(chunk["item"])
                if chunk["item"]["type"] == "function_call":
                    yield from self._complete(chunk["item"])
            case "response.created":
                response = chunk["response"]
                yield deltas.ResponseStarted(
                    encoding.short_id(response.get("id") or "", _ID_CHARACTERS),
                    response.get("model") or "",
                )
            case "response.completed" | "response.incomplete":
                yield from self._finish(chunk["response"], kind == "response.incomplete")

    def _text(self, kind: type[TextBlock | ThinkingBlock], text: str) -> Iterator[deltas.Delta]:
        if not text:
            return
        self._has_text |= kind is TextBlock
        if self._open is None or self._open[0] is not kind:
            self._open = kind, next(self._keys)
            yield deltas.BlockStarted(self._open[1], kind.of(""))
        yield deltas.TextAdded(self._open[1], text)

    def _start(self, item: Json, output_index: int | None) -> deltas.Delta:
        call_id = item.get("call_id") or ""
        call = _Call(next(self._keys), call_id, item.get("id") or call_id, output_index, [])
        self._calls.append(call)
        check_call_count(len(self._calls))  # each piece is looked for among them all
        stored_id = encoding.short_id(call_id or "call", encoding.STORED_ID_CHARACTERS)
        name = scrub(item["name"]) or "unnamed"
        return deltas.BlockStarted(call.key, ToolUseBlock.of(stored_id, name, {}))

    def _streaming_call(self, chunk: Json) -> _Call:
        calls = self._calls[::-1]
        found = [call for call in calls if call.item_id == chunk.get("item_id")]
        found += (call for call in calls if call.output_index == chunk.get("output_index"))
        if not calls:
            raise ValueError("arguments came before any call")
        return (found or calls)[0]

    def _complete(self, item: Json) -> Iterator[deltas.Delta]:
        """Add what has not streamed of a finished call, which may be all of it."""
        call_id = item.get("call_id") or ""
        call = next((c for c in self._calls if c.call_id == call_id and not c.is_done), None)
        if call is None:
            yield self._start(item, None)
            call = self._calls[-1]
        call.is_done = True
        streamed, whole = "".join(call.arguments), item.get("arguments") or ""
        if whole.startswith(streamed):
            yield deltas.TextAdded(call.key, whole[len(streamed) :])
        elif json.loads(whole) != json.loads(streamed):
            raise ValueError("a call's arguments are not those that were streamed")

    def _finish(self, response: Json, is_incomplete: bool) -> Iterator[deltas.Delta]:
        items = self._all_items(encoding.objects_in(response.get("output")))
        calls = [item for item in items if item["type"] == "function_call"]
        for item in calls[sum(call.is_done for call in self._calls) :]:
            yield from self._complete(item)
        if not self._has_text:
            yield from self._text(TextBlock, _text_in(items))
        stop_reason = StopReason.TOOL_USE if self._calls else StopReason.END_TURN
        counts = response.get("usage") or {}
        limit = response.get("max_output_tokens")
        is_full = not calls and limit and counts.get("output_tokens") == limit  # Ollama's only sign
        if is_incomplete or is_full or response.get("status") == "incomplete":
            why = (response.get("incomplete_details") or {}).get("reason")
            stop_reason = StopReason.REFUSAL if why == "content_filter" else StopReason.OUTPUT_LIMIT
        elif not all(call.is_done for call in self._calls):
            return  # so the response counts as cut short, and no call runs
        usage = encoding.split_usage(
            counts.get("input_tokens"),
            counts.get("output_tokens"),
            counts.get("input_tokens_details") or {},
        )
        state = {"api": "responses", "items": items} if items else None
        yield deltas.ResponseUpdated(usage, stop_reason, provider_state=state)
        yield deltas.ResponseEnded()

    def _all_items(self, listed: list[Json]) -> list[Json]:
        """Return the finished items, with what a server gives only in its list at the end."""
        if len(listed) > len(self._done):
            return listed
        encrypted = {item.get("id"): item.get("encrypted_content") for item in listed}
        return [
            {**item, "encrypted_content": late}
            if not item.get("encrypted_content") and (late := encrypted.get(item.get("id")))
            else item
            for item in self._done
        ]
