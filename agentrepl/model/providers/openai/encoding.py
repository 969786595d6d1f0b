"""Holds what the encoders of both APIs need: text, media, ids, tool schemas and the body itself."""

import hashlib
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any

from agentrepl.core.blocks import (
    ContentBlock,
    MediaBlock,
    TextBlock,
    ToolResultBlock,
    ToolUseBlock,
    schema_of,
)
from agentrepl.core.calls import Media
from agentrepl.core.events import Usage
from agentrepl.core.json_data import Json, as_count
from agentrepl.model.protocol import ModelChoice
from agentrepl.model.provider import MessageCache
from agentrepl.model.providers.table import Endpoint, ProviderRow
from agentrepl.model.request import (
    Message,
    ModelRequest,
    json_bytes,
    media_placeholder,
    replace_media,
)

STORED_ID_CHARACTERS = 56  # Claude takes 64, and an id that is not unique gets a suffix

_NOT_AT_TOP = ("anyOf", "oneOf", "allOf", "enum", "not")
_HOLD_SCHEMAS = ("items", "prefixItems", "anyOf", "oneOf", "allOf", "additionalProperties", "not")
_NAME_SCHEMAS = ("properties", "$defs", "definitions")


class HistoryEncoder:
    """Encodes a request's messages as the members of a JSON array, each message once.

    `translate` returns the members that stand for one message, given its private state.
    """

    def __init__(
        self, row: ProviderRow, translate: Callable[[Message, Json], Iterable[Json]]
    ) -> None:
        self._row = row
        self._translate = translate
        self._model = ""
        self._cache = MessageCache(self._encode)

    def encode(self, request: ModelRequest, model: str) -> list[bytes]:
        if model != self._model:
            self._model, self._cache = model, MessageCache(self._encode)
        return [members for members in self._cache.encode(request.messages) if members]

    def _encode(self, message: Message) -> bytes:
        state = message.provider_state
        is_ours = (state.get("model"), state.get("api")) == (self._model, self._row.api)
        if message.media:
            message = Message(message.role, replace_media(message.blocks, self._if_taken))
        return b",".join(map(json_bytes, self._translate(message, state if is_ours else {})))

    def _if_taken(self, block: MediaBlock) -> ContentBlock:
        is_taken = self._row.takes_images if block.media.is_image else self._row.takes_pdfs
        why = "was left out here, as this model cannot be sent one"
        return block if is_taken else media_placeholder(block.media, why)


def request_body(fields: Json, array: str, members: Iterable[bytes]) -> bytes:
    """Return the JSON of `fields` and one more, an array whose members are already encoded."""
    return b"".join([json_bytes(fields)[:-1], f',"{array}":['.encode(), b",".join(members), b"]}"])


def output_limit(choice: ModelChoice, endpoint: Endpoint) -> int | None:
    """Return the limit to ask for, or None to leave it to a server that might refuse ours."""
    is_wanted = endpoint.row.needs_output_limit or endpoint.settings.max_output_tokens
    return choice.info.max_tokens if is_wanted else None


def text_of(blocks: Iterable[ContentBlock]) -> str:
    """Join the text blocks, and leave out all else. Pieces of one cited answer run together."""
    pieces: list[str] = []
    last: TextBlock | None = None
    for block in blocks:
        if isinstance(block, TextBlock):
            pieces += ["" if last is None or block.continues(last) else "\n\n", block.text]
            last = block
    return "".join(pieces)


def calls_of(message: Message) -> list[ToolUseBlock]:
    return [block for block in message.blocks if type(block) is ToolUseBlock]


def result_text(result: ToolResultBlock) -> str:
    """Return a result's text, which must itself say so if the call failed: there is no flag."""
    return f"Error: {result.text}" if result.is_error else result.text


def data_url(media: Media) -> str:
    return f"data:{media.media_type};base64,{media.data}"


def short_id(call_id: str, most_characters: int) -> str:
    """Return an id that is short enough, and always the same one for a call and its result."""
    if len(call_id) <= most_characters:
        return call_id
    return f"call_{hashlib.sha256(call_id.encode(errors='replace')).hexdigest()[:24]}"


def functions(tools: Iterable[Json], row: ProviderRow) -> Iterator[Json]:
    """Yield the tools that are ours to run, each with a schema that the server takes."""
    for tool in tools:
        if (schema := schema_of(tool)) is not None:
            yield {
                "name": tool["name"],
                "description": tool.get("description", ""),
                "parameters": _object_schema(_adapted(schema, row.refused_schema_keys)),
            }


def _object_schema(schema: Json) -> Json:
    """Return a plain object's schema. The properties of its alternatives become optional ones."""
    properties: dict[str, Any] = {}
    alternatives = (schema.get(key) for key in ("anyOf", "oneOf", "allOf"))
    for each in (*(one for group in alternatives for one in objects_in(group)), schema):
        properties |= each["properties"] if isinstance(each.get("properties"), dict) else {}
    kept = {key: value for key, value in schema.items() if key not in _NOT_AT_TOP}
    return {**kept, "type": "object", "properties": properties}


def _adapted(schema: Any, refused: Collection[str]) -> Any:
    """Copy a schema without the refused keywords, and with `items` for every array."""
    if isinstance(schema, list):
        return [_adapted(each, refused) for each in schema]
    if not isinstance(schema, dict):
        return schema
    adapted = {key: value for key, value in schema.items() if key not in refused}
    for key, value in adapted.items():
        if key in _HOLD_SCHEMAS:
            adapted[key] = _adapted(value, refused)
        elif key in _NAME_SCHEMAS and isinstance(value, dict):
            adapted[key] = {name: _adapted(each, refused) for name, each in value.items()}
    return {"items": {}, **adapted} if adapted.get("type") == "array" else adapted


def objects_in(value: object) -> list[Json]:
    """Return the objects of a JSON array, or none if the value is no array."""
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def split_usage(prompt: object, output: object, details: Json) -> Usage:
    """Count each token once. These APIs' count of the prompt includes what the cache held."""
    read = as_count(details.get("cached_tokens"))
    written = as_count(details.get("cache_write_tokens"))
    return Usage(max(as_count(prompt) - read - written, 0), as_count(output), read, written)
