"""Translates to and from the Messages API's JSON, and holds its rules on a history."""

from collections.abc import Collection, Iterator, Sequence

from attrs import evolve

from agentrepl.core.blocks import (
    CallBlock,
    ContentBlock,
    ThinkingBlock,
    is_thinking,
    parse_block,
    schema_of,
)
from agentrepl.core.config.settings import ApiSettings
from agentrepl.core.events import Usage
from agentrepl.core.json_data import Json, as_count, at
from agentrepl.core.text import scrub_json
from agentrepl.model import deltas
from agentrepl.model.catalog import EFFORTS, MAX_OUTPUT_TOKENS, ModelInfo, describe
from agentrepl.model.history import HistoryRules, message_if_any, without_thinking
from agentrepl.model.protocol import ModelChoice
from agentrepl.model.provider import MessageCache
from agentrepl.model.request import Message, ModelRequest, json_bytes

MESSAGES_PATH = "/v1/messages"
MODELS_PATH = "/v1/models?limit=1000"

_STREAMED_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "input_json_delta": "partial_json",
}


class ClaudeHistoryRules(HistoryRules):
    """Keeps thinking valid: its signature covers all that came before it.

    Anthropic refuses thinking without one. Other servers sign none, and want theirs back.
    """

    def __init__(self, *, needs_signatures: bool = True, max_bytes: int | None = None) -> None:
        self._max_bytes = max_bytes
        self._needs_signatures = needs_signatures

    def max_request_bytes(self) -> int | None:
        return self._max_bytes

    def can_send(self, block: ContentBlock) -> bool:
        is_unsigned = type(block) is ThinkingBlock and not block.signature
        return not (is_unsigned and self._needs_signatures)

    def after_edit(self, messages: Sequence[Message]) -> list[Message]:
        return without_thinking(messages)

    def abandon_server_calls(
        self, messages: Sequence[Message], call_ids: Collection[str]
    ) -> list[Message]:
        """Remove the calls, which the API refuses without a result, and all thinking after them."""
        remaining: list[Message] = []
        has_changed = False
        for message in messages:
            kept = []
            for block in message.blocks:
                if isinstance(block, CallBlock) and block.id in call_ids:
                    has_changed = True
                elif not (has_changed and is_thinking(block)):
                    kept.append(block)
            remaining += message_if_any(message.role, kept)
        return remaining


class RequestEncoder:
    """Encodes requests, reusing the bytes of all that has not changed since an earlier one."""

    def __init__(self, api: ApiSettings) -> None:
        self._api = api
        self._head: tuple[Json, bytes] = {}, b""  # all of the last request but its messages
        self._messages = MessageCache(lambda message: json_bytes(message_json(message)))

    def encode(self, request: ModelRequest, choice: ModelChoice) -> bytes:
        fields = self._fields(request, choice)
        if fields != self._head[0]:
            self._head = fields, json_bytes(fields)[:-1] + b',"messages":['
        # One join, because each copy of a long history is a large allocation.
        parts = [b","] * (2 * len(request.messages))
        parts[::2] = self._messages.encode(request.messages)
        return b"".join([self._head[1], *parts[:-1], b"]}"])

    def _fields(self, request: ModelRequest, choice: ModelChoice) -> Json:
        cached = cache_mark(self._api)
        eager = {"eager_input_streaming": True} if self._api.eager_streaming else {}
        fields: dict[str, object] = {
            "model": choice.model_id,
            "max_tokens": choice.info.max_tokens,
            "stream": True,
            **cached,
        }
        if choice.info.adaptive_thinking:
            fields["thinking"] = {"type": "adaptive", "display": "summarized"}
        if choice.effort in choice.info.efforts:
            fields["output_config"] = {"effort": choice.effort}
        if request.container:
            fields["container"] = request.container
        if request.tools:
            fields["tools"] = [
                tool if schema_of(tool) is None else {**tool, **eager} for tool in request.tools
            ]
            if not request.may_call:
                fields["tool_choice"] = {"type": "none"}
        if request.system.strip():
            fields["system"] = [{"type": "text", "text": request.system, **cached}]
        return fields


def cache_mark(api: ApiSettings) -> Json:
    """Return the field that asks Claude to cache all up to its place, or none."""
    ttl = {"ttl": "1h"} if api.cache_ttl == "1h" else {}
    return {"cache_control": {"type": "ephemeral", **ttl}} if api.caching else {}


def message_json(message: Message) -> Json:
    """Return a message as the API takes it. Its blocks have the log's own shape."""
    return {"role": message.role, "content": [block.data for block in message.blocks]}


def is_last(chunk: Json) -> bool:
    return chunk.get("type") == "message_stop"


class StreamDecoder:
    """Turns one response's stream events into deltas, passing over those that it does not know."""

    def __init__(self) -> None:
        self._counts: dict[str, int] = {}

    def decode(self, chunk: Json) -> Iterator[deltas.Delta]:
        match chunk["type"]:
            case "content_block_delta":
                yield _block_delta(chunk["index"], chunk["delta"])
            case "content_block_start":
                yield deltas.BlockStarted(chunk["index"], _started_block(chunk["content_block"]))
            case "content_block_stop":
                yield deltas.BlockEnded(chunk.get("index", -1))
            case "message_start":
                message = chunk["message"]
                yield deltas.ResponseStarted(
                    message.get("id") or "", message.get("model") or "", self._usage(message)
                )
            case "message_delta":
                delta = chunk["delta"]
                details = delta.get("stop_details") or {}
                yield deltas.ResponseUpdated(
                    self._usage(chunk),
                    delta.get("stop_reason") or "",  # the API's words are the stored ones
                    details.get("explanation") or details.get("category") or "",
                    (delta.get("container") or {}).get("id") or "",
                )
            case "message_stop":
                yield deltas.ResponseEnded()

    def _usage(self, holder: Json) -> Usage:
        self._count(holder.get("usage") or {})
        counts = self._counts
        for_an_hour = counts.get("ephemeral_1h_input_tokens", 0)
        written = counts.get("cache_creation_input_tokens", 0)
        return Usage(
            input_tokens=counts.get("input_tokens", 0),
            output_tokens=counts.get("output_tokens", 0),
            cache_read_tokens=counts.get("cache_read_input_tokens", 0),
            cache_write_5m_tokens=max(
                written - for_an_hour, counts.get("ephemeral_5m_input_tokens", 0)
            ),
            cache_write_1h_tokens=for_an_hour,
            web_searches=counts.get("web_search_requests", 0),
        )

    def _count(self, usage: Json) -> None:
        """Note the counts. They are cumulative, so a later one replaces an earlier one.

        A zero does not: some gateways end with one for each count that they gave at the start.
        """
        for name, value in usage.items():
            if isinstance(value, int):
                self._counts[name] = as_count(value) or self._counts.get(name, 0)
            elif name in ("cache_creation", "server_tool_use") and value:
                self._count(value)


def _started_block(sent: Json) -> ContentBlock:
    fields = scrub_json(sent)
    if fields["type"] == "tool_use":
        fields.setdefault("id", "")
        fields["name"] = str(fields["name"]) or "unnamed"
    elif fields["type"] == "server_tool_use" and not {"id", "name"} <= fields.keys():
        raise ValueError("a server's call has no id or no name")
    return parse_block(fields, is_whole=False)


def _block_delta(index: int, delta: Json) -> deltas.Delta:
    kind = delta["type"]
    if kind == "signature_delta":
        return deltas.SignatureAdded(index, delta["signature"])
    if kind == "citations_delta":
        return deltas.CitationAdded(index, delta["citation"])
    return deltas.TextAdded(index, delta[name] if (name := _STREAMED_FIELDS.get(kind)) else "")


def parse_model_list(listing: object) -> dict[str, ModelInfo]:
    """Return the Models API's answer by id. What it leaves out comes from the catalogue."""
    entries = at(listing, "data")
    return {
        entry["id"]: _model_info(entry)
        for entry in (entries if isinstance(entries, list) else ())
        if isinstance(at(entry, "id"), str) and at(entry, "lifecycle") != "retired"
    }


def _model_info(entry: Json) -> ModelInfo:
    info, able = describe(entry["id"]), entry.get("capabilities")
    # The second is where llama.cpp says it.
    window = as_count(entry.get("max_input_tokens") or at(entry, "meta", "n_ctx"))
    if window:
        info = evolve(info, context_window=window)
    if most := as_count(entry.get("max_tokens")):
        info = evolve(info, max_tokens=min(most, MAX_OUTPUT_TOKENS))
    if isinstance(thinks := at(able, "thinking", "types", "adaptive", "supported"), bool):
        info = evolve(info, adaptive_thinking=thinks)
    if isinstance(at(able, "effort", "supported"), bool):
        levels = (level for level in EFFORTS if at(able, "effort", level, "supported"))
        info = evolve(info, efforts=tuple(levels))
    return info
