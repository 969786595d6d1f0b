"""Translates to and from the Chat Completions API's JSON."""

import json
from collections.abc import Iterator
from itertools import count
from typing import Any

from attrs import define, field

from agentrepl.core.blocks import (
    ContentBlock,
    MediaBlock,
    StopReason,
    TextBlock,
    ThinkingBlock,
    ToolResultBlock,
    ToolUseBlock,
)
from agentrepl.core.events import Usage
from agentrepl.core.json_data import Json, as_count
from agentrepl.core.text import scrub
from agentrepl.model import deltas
from agentrepl.model.protocol import ModelChoice, RetryableError
from agentrepl.model.providers.claude.messages_api import cache_mark
from agentrepl.model.providers.openai import encoding
from agentrepl.model.providers.table import Endpoint, matches
from agentrepl.model.request import Message, ModelRequest, json_bytes
from agentrepl.model.response import check_call_count

_ID_CHARACTERS = 40
_REASONING_FIELDS = ("reasoning_content", "reasoning", "reasoning_text")
_STOP_REASONS = {"length": StopReason.OUTPUT_LIMIT, "content_filter": StopReason.REFUSAL}
# The last is how Gemini ends, with nothing said, when its model has written a malformed call.
_FAILURES = ("error", "insufficient_system_resource", "function_call_filter")
# What Gemini takes in place of a signature, for a call that another model made.
_UNSIGNED = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}


class ChatEncoder:
    """Encodes requests, reusing the bytes of each message that an earlier one held."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._row = endpoint.row
        self._history = encoding.HistoryEncoder(endpoint.row, self._translate)

    def encode(self, request: ModelRequest, choice: ModelChoice) -> bytes:
        row = self._row
        fields: dict[str, object] = {
            "model": choice.model_id,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        if limit := encoding.output_limit(choice, self._endpoint):
            is_renamed = matches(row.completion_limit_models, choice.model_id)
            fields["max_completion_tokens" if is_renamed else "max_tokens"] = limit
        if choice.effort in choice.info.efforts and row.nests_effort:
            fields["reasoning"] = {"effort": choice.effort}
        elif choice.effort in choice.info.efforts:
            fields["reasoning_effort"] = choice.effort
        if matches(row.cache_mark_models, choice.model_id):
            fields.update(cache_mark(self._endpoint.settings))
        if functions := list(encoding.functions(request.tools, row)):
            fields["tools"] = [{"type": "function", "function": each} for each in functions]
            if not request.may_call:
                fields["tool_choice"] = "none"
        messages = self._history.encode(request, choice.name)
        if request.system.strip():
            messages.insert(0, json_bytes({"role": "system", "content": request.system}))
        return encoding.request_body(fields, "messages", messages)

    def _translate(self, message: Message, state: Json) -> Iterator[Json]:
        if message.role == "user":
            return _user_messages(message)
        return self._assistant_messages(message, state)

    def _assistant_messages(self, message: Message, state: Json) -> Iterator[Json]:
        text, calls = encoding.text_of(message.blocks), encoding.calls_of(message)
        if not (text or calls):
            return
        sent: dict[str, object] = {"role": "assistant", "content": text}
        if needed := self._row.needs_reasoning_field:
            sent[needed] = ""
        for name in (*_REASONING_FIELDS, "reasoning_details"):
            if name in state:
                sent[name] = state[name]
        extras = encoding.objects_in(state.get("calls"))
        if len(extras) != len(calls):
            extras = [_UNSIGNED if self._row.needs_call_signature else {}] * len(calls)
        if calls:
            sent["tool_calls"] = list(map(_call_json, calls, extras))
        yield sent


def _call_json(call: ToolUseBlock, extra: Json) -> Json:
    function = {"name": call.name, "arguments": json_bytes(call.arguments).decode()}
    call_id = encoding.short_id(call.id, _ID_CHARACTERS)
    return {**extra, "id": call_id, "type": "function", "function": function}


def _user_messages(message: Message) -> Iterator[Json]:
    """Yield each result, and then one message with their media and the user's own words."""
    rest: list[ContentBlock] = []
    for block in message.blocks:
        if isinstance(block, ToolResultBlock):
            call_id = encoding.short_id(block.answered_id, _ID_CHARACTERS)
            yield {"role": "tool", "tool_call_id": call_id, "content": encoding.result_text(block)}
            if media := [part for part in block.parts if isinstance(part, MediaBlock)]:
                rest += [TextBlock.of(f"[From the result of {call_id}:]"), *media]
        else:
            rest.append(block)
    if any(isinstance(block, MediaBlock) for block in rest):
        yield {"role": "user", "content": list(map(_part_json, rest))}
    elif rest:
        yield {"role": "user", "content": encoding.text_of(rest)}


def _part_json(block: ContentBlock) -> Json:
    if not isinstance(block, MediaBlock):
        return {"type": "text", "text": encoding.text_of([block])}
    url = encoding.data_url(block.media)
    if block.media.is_image:
        return {"type": "image_url", "image_url": {"url": url}}
    return {"type": "file", "file": {"filename": "document.pdf", "file_data": url}}


@define
class _Call:
    index: int | None
    id: str
    key: int | None = None  # of its block, which starts once its name is known
    held: str = ""  # arguments that came before its name
    extra: dict[str, Any] = field(factory=dict)


class ChatDecoder:
    """Turns one response's chunks into deltas. A stream with no `finish_reason` never ends."""

    def __init__(self) -> None:
        self._has_started = False
        self._keys = count()
        self._open: tuple[type[ContentBlock], int] | None = None  # the text or thinking in hand
        self._calls: list[_Call] = []
        self._reasoning_field = ""
        self._reasoning: list[str] = []
        self._details: list[dict[str, Any]] = []

    def decode(self, chunk: Json) -> Iterator[deltas.Delta]:
        if not self._has_started:
            self._has_started = True
            yield deltas.ResponseStarted(chunk.get("id") or "", chunk.get("model") or "")
        for choice in (chunk.get("choices") or [])[:1]:
            yield from self._content(choice.get("delta") or {})
            if reason := choice.get("finish_reason"):
                yield from self._finish(reason.partition(":")[0])  # Gemini adds its own word
        if usage := chunk.get("usage"):
            yield deltas.ResponseUpdated(_usage(usage))

    def _content(self, delta: Json) -> Iterator[deltas.Delta]:
        if name := next(filter(delta.get, _REASONING_FIELDS), None):
            self._reasoning_field = name
            self._reasoning.append(delta[name])
            yield from self._text(ThinkingBlock, delta[name])
        for detail in delta.get("reasoning_details") or ():
            self._add_detail(detail)
        yield from self._parts(TextBlock, delta.get("content") or delta.get("refusal"))
        for piece in delta.get("tool_calls") or ():
            yield from self._call_piece(piece)

    def _parts(self, kind: type[TextBlock | ThinkingBlock], content: Any) -> Iterator[deltas.Delta]:
        """Read text, which Mistral's reasoning models send as a list of parts."""
        if isinstance(content, list):
            for part in content:
                yield from self._parts(ThinkingBlock, part.get("thinking"))
                yield from self._parts(kind, part.get("text"))
        elif content:
            yield from self._text(kind, content)

    def _text(self, kind: type[TextBlock | ThinkingBlock], text: str) -> Iterator[deltas.Delta]:
        if self._open is None or self._open[0] is not kind:
            self._open = kind, next(self._keys)
            yield deltas.BlockStarted(self._open[1], kind.of(""))
        yield deltas.TextAdded(self._open[1], text)

    def _add_detail(self, detail: Json) -> None:
        """Put together a detail of the reasoning, whose text comes in pieces as any other does."""
        last = self._details[-1] if self._details else {}
        name = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(detail["type"])
        if name and all(last.get(key) == detail.get(key) for key in ("type", "index")):
            text = (last.get(name) or "") + (detail.get(name) or "")
            last.update({key: value for key, value in detail.items() if value}, **{name: text})
        else:
            self._details.append(dict(detail))

    def _call_piece(self, piece: Json) -> Iterator[deltas.Delta]:
        function = piece.get("function") or {}
        call = self._call_for(piece.get("index"), piece.get("id") or "", function.get("name"))
        if extra := piece.get("extra_content"):
            call.extra["extra_content"] = extra
        arguments = function.get("arguments") or ""
        call.held += arguments if isinstance(arguments, str) else json.dumps(arguments)
        if call.key is None and function.get("name"):
            yield self._start(call, function["name"])
        if call.key is not None and call.held:
            yield deltas.TextAdded(call.key, call.held)
            call.held = ""

    def _call_for(self, index: int | None, call_id: str, name: str | None) -> _Call:
        """Find the call that a piece continues: by its index, else by its id, else the last."""
        for call in reversed(self._calls):
            if index is not None and call.index != index:
                continue
            is_another = call_id and call.id and call_id != call.id and (name or index is None)
            is_next = name and call.key is not None and index is None and not call_id
            if not (is_another or is_next):
                call.id = call.id or call_id
                return call
        self._calls.append(_Call(index, call_id))
        check_call_count(len(self._calls))  # each piece is looked for among them all
        return self._calls[-1]

    def _start(self, call: _Call, name: str) -> deltas.Delta:
        call.key, self._open = next(self._keys), None
        call_id = encoding.short_id(call.id or "call", encoding.STORED_ID_CHARACTERS)
        return deltas.BlockStarted(call.key, ToolUseBlock.of(call_id, scrub(name), {}))

    def _finish(self, reason: str) -> Iterator[deltas.Delta]:
        if reason in _FAILURES:
            raise RetryableError("The server failed in the middle of its response")
        if any(call.key is None for call in self._calls) and reason not in _STOP_REASONS:
            raise ValueError("a call has no name")
        # Calls run because they are there: some servers end them with "stop".
        usual = StopReason.TOOL_USE if self._calls else StopReason.END_TURN
        stop_reason = _STOP_REASONS.get(reason, usual)
        yield deltas.ResponseUpdated(stop_reason=stop_reason, provider_state=self._state())
        yield deltas.ResponseEnded()

    def _state(self) -> Json | None:
        state: dict[str, object] = {}
        if self._details:
            state["reasoning_details"] = self._details
        elif self._reasoning:
            state[self._reasoning_field] = "".join(self._reasoning)
        if any(call.extra for call in self._calls):
            state["calls"] = [call.extra for call in self._calls]
        return {"api": "chat", **state} if state else None


def _usage(usage: Json) -> Usage:
    details = {
        "cached_tokens": usage.get("prompt_cache_hit_tokens"),  # DeepSeek's
        **(usage.get("prompt_tokens_details") or {}),
    }
    prompt, output = as_count(usage.get("prompt_tokens")), as_count(usage.get("completion_tokens"))
    # Gemini counts its thinking only in the total.
    return encoding.split_usage(
        prompt, max(output, as_count(usage.get("total_tokens")) - prompt), details
    )
