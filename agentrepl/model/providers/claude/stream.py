"""Turns the API's stream events into deltas and, in the end, a whole response."""

import json
import re
from typing import Any

from attrs import define, field

from agentrepl.core.blocks import StopReason, TextBlock, parse_block
from agentrepl.core.events import (
    CallDelta,
    ResponseFinished,
    ServerBlockArrived,
    TextDelta,
    ThinkingDelta,
    Usage,
)
from agentrepl.core.json_data import Json, nests_deeper
from agentrepl.core.text import scrub, scrub_json
from agentrepl.model.catalog import describe
from agentrepl.model.protocol import RetryableError, encode

Delta = TextDelta | ThinkingDelta | CallDelta | ServerBlockArrived

_MAX_LEVELS = 100  # of arguments, which every reader of the log must be able to take
_STREAMED_FIELDS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "input_json_delta": "partial_json",
}


class Ids:
    """Keeps ids valid and unique, since some servers use the same one for every response."""

    def __init__(self) -> None:
        self._taken: set[str] = set()

    def claim(self, wanted: str) -> str:
        stem = unique = re.sub(r"[^a-zA-Z0-9_-]", "_", wanted)
        suffix = len(self._taken)
        while unique in self._taken:
            suffix += 1
            unique = f"{stem}_{suffix}"
        self._taken.add(unique)
        return unique


@define
class _Block:
    position: int  # cited text takes that of the text which it carries on
    fields: dict[str, Any]
    previous: "_Block | None"
    parts: list[str] = field(factory=list)


class Accumulator:
    """One attempt at a response. Blocks may overlap, and unknown ones are kept as they came."""

    def __init__(self, model: str, ids: Ids) -> None:
        self.response_id = ""
        self.is_complete = False
        self.stop_reason = "end_turn"
        self.stop_details = ""
        self._container = ""
        self._model = model
        self._ids = ids
        self._blocks: dict[int, _Block] = {}
        self._usage: dict[str, int] = {}

    @property
    def has_content(self) -> bool:
        return bool(self._blocks)

    def feed(self, event: Json) -> Delta | None:
        try:
            return self._feed(event)
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise RetryableError("The server sent a garbled response") from error

    def finish(self, stop_reason: str) -> ResponseFinished:
        broken: dict[str, str] = {}
        blocks = tuple(_whole(block, broken) for block in self._blocks.values())
        if (
            stop_reason == StopReason.INTERRUPTED
        ):  # the results that they point to are not sent again
            blocks = tuple({**b, "citations": []} if b.get("citations") else b for b in blocks)
        usage, info = _parse_usage(self._usage), describe(self._model)
        return ResponseFinished(
            self.response_id,
            tuple(parse_block(each, is_whole=False) for each in blocks),
            stop_reason,
            self._model,
            usage,
            cost_usd=info.prices.cost_usd(usage) if info.prices else None,
            context_window=info.context_window,
            broken_arguments=broken,
            container=self._container,
        )

    def _feed(self, event: Json) -> Delta | None:
        if not self.response_id:
            self.response_id = self._ids.claim(event.get("message", {}).get("id") or "msg")
        match event["type"]:
            case "content_block_delta":
                return self._extend(self._blocks[event["index"]], event["delta"])
            case "content_block_start":
                return self._start(event["index"], scrub_json(event["content_block"]))
            case "content_block_stop" if block := self._blocks.get(event.get("index", -1)):
                if block.fields["type"] == "server_tool_use" or "tool_use_id" in block.fields:
                    return ServerBlockArrived(
                        self.response_id, parse_block(_whole(block, {}), is_whole=False)
                    )
            case "message_start":
                self._model = scrub(event["message"].get("model") or self._model)
                self._count(event["message"].get("usage") or {})
            case "message_delta":
                self.stop_reason = scrub(event["delta"].get("stop_reason") or self.stop_reason)
                container = event["delta"].get("container") or {}
                self._container = scrub(container.get("id") or self._container)
                details = event["delta"].get("stop_details") or {}
                self.stop_details = scrub(
                    details.get("explanation") or details.get("category") or ""
                )
                self._count(event.get("usage") or {})
            case "message_stop":
                self.is_complete = True
        return None

    def _count(self, usage: Json) -> None:
        """Counts are cumulative, so a later one replaces an earlier one."""
        for name, value in usage.items():
            if isinstance(value, int):
                self._usage[name] = value
            elif name in ("cache_creation", "server_tool_use") and value:
                self._count(value)

    def _start(self, index: int, fields: dict[str, Any]) -> Delta | None:
        if index in self._blocks:
            raise ValueError(f"block {index} started twice")
        kind = fields["type"]
        if kind == "tool_use":
            fields["id"] = self._ids.claim(fields.get("id") or "toolu")
            fields["name"] = str(fields["name"]) or "unnamed"
        previous = next(reversed(self._blocks.values()), None)
        block = self._blocks[index] = _Block(len(self._blocks), fields, previous)
        if kind in ("text", "thinking") and fields.get(kind):
            return self._add(block, fields[kind])
        return self._add(block, "") if kind in ("tool_use", "server_tool_use") else None

    def _extend(self, block: _Block, delta: Json) -> Delta | None:
        if name := _STREAMED_FIELDS.get(delta["type"]):
            return self._add(block, delta[name]) if delta[name] else None
        if delta["type"] == "signature_delta":
            signature = block.fields.get("signature") or ""
            block.fields["signature"] = signature + scrub(delta["signature"])
        elif delta["type"] == "citations_delta":
            citations = block.fields.get("citations") or []
            block.fields["citations"] = [*citations, scrub_json(delta["citation"])]
        return None

    def _add(self, block: _Block, text: str) -> Delta | None:
        shown, fields = scrub(text), block.fields
        block.parts.append(text)  # unscrubbed: the next part may complete a surrogate pair
        match fields["type"]:
            case "text":
                if block.previous and TextBlock(fields).continues(
                    parse_block(block.previous.fields, is_whole=False)
                ):
                    block.position = block.previous.position
                return TextDelta(self.response_id, block.position, shown)
            case "thinking":
                return ThinkingDelta(self.response_id, block.position, shown)
            case "tool_use" | "server_tool_use":
                return CallDelta(
                    self.response_id, block.position, fields["id"], fields["name"], shown
                )
        return None


def _whole(block: _Block, broken: dict[str, str]) -> Json:
    kind, streamed = block.fields["type"], scrub("".join(block.parts))
    if kind in ("text", "thinking"):
        return {**block.fields, kind: streamed}
    if kind not in ("tool_use", "server_tool_use"):
        return block.fields
    source = streamed if streamed.strip() else json.dumps(block.fields.get("input") or {})
    arguments = _parse_arguments(source)
    if arguments is None:
        broken[block.fields.get("id", "")] = source
    return {**block.fields, "input": arguments or {}}


def _parse_arguments(source: str) -> Json | None:
    """Strictly: a repaired call could write half a file."""
    try:
        arguments = json.loads(source)
        encode(arguments)  # refuses NaN, and half of a surrogate pair
    except (ValueError, RecursionError):
        return None
    return (
        arguments
        if isinstance(arguments, dict) and not nests_deeper(arguments, _MAX_LEVELS)
        else None
    )


def _parse_usage(counts: dict[str, int]) -> Usage:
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
