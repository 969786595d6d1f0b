"""Fits a request to a small context window, and tells when a server has cut one without a word.

What is fitted depends on the window alone, so each request still begins as the last one did.
"""

import re
from collections.abc import Iterator

from attrs import evolve

from agentrepl.core.blocks import (
    ContentBlock,
    TextBlock,
    ToolResultBlock,
    ToolUseBlock,
    schema_of,
    tool_definition,
)
from agentrepl.core.events import Usage
from agentrepl.core.json_data import Json
from agentrepl.core.text import clip
from agentrepl.model.catalog import BYTES_PER_TOKEN
from agentrepl.model.request import Message, ModelRequest, json_bytes

SMALL_WINDOW_TOKENS = 100_000  # in a larger one, the tools' own limits are enough

_ESSENTIAL_TOOLS = ("read", "write", "edit", "bash")
_MOST_MARGIN_TOKENS = 4096
_CUT_WINDOW_TOKENS = range(1900, 132_000)  # those that local servers are given
_FIRST_SENTENCE = re.compile(r".{0,200}?(?:\.(?=\s|$)|\n|$)|.{200}")
_RUN = re.compile(r"(.)\1{3,}")  # far fewer tokens than its length suggests


def output_room(prompt_tokens: int, window_tokens: int) -> int:
    """Return the tokens that a response may take. It is never so few that no step would fit."""
    margin = min(prompt_tokens // 5, _MOST_MARGIN_TOKENS)  # the prompt's size is an estimate
    return max(window_tokens - prompt_tokens - margin, window_tokens // 8)


def fit_tools(tools: tuple[Json, ...], window_tokens: int) -> tuple[Json, ...]:
    """Fit the tools into a third of the window: by shorter descriptions, and then by fewer tools.

    The essential ones are the last to be shortened, and are never left out.
    """
    excess = len(json_bytes(tools)) - window_tokens // 3 * BYTES_PER_TOKEN
    fitted = dict(enumerate(tools))
    essential = [at for at in fitted if tools[at].get("name") in _ESSENTIAL_TOOLS]
    others = [at for at in reversed(fitted) if at not in essential]
    for at in (*others, *essential):
        if excess > 0:
            fitted[at] = _brief(tools[at])
            excess -= len(json_bytes(tools[at])) - len(json_bytes(fitted[at]))
    for at in others:
        if excess > 0:
            excess -= len(json_bytes(fitted.pop(at)))
    return tuple(fitted.values())


def _brief(tool: Json) -> Json:
    """Return a tool with one sentence about it, and none about its arguments."""
    if (schema := schema_of(tool)) is None:
        return tool
    if isinstance(properties := schema.get("properties"), dict):
        schema = {**schema, "properties": {k: _undescribed(v) for k, v in properties.items()}}
    sentence = _FIRST_SENTENCE.match(tool.get("description", "").strip())
    return tool_definition(tool["name"], sentence[0].strip() if sentence else "", schema)


def _undescribed(schema: object) -> object:
    if not isinstance(schema, dict):
        return schema
    return {key: value for key, value in schema.items() if key != "description"}


def fit_results(message: Message, window_tokens: int) -> Message:
    """Clip a message's results, so that the longest takes a quarter of the window and all a half.

    A message that already fits is returned itself.
    """
    results = sum(isinstance(block, ToolResultBlock) for block in message.blocks)
    most = window_tokens * BYTES_PER_TOKEN // max(4, 2 * results)

    def fit(block: ContentBlock) -> ContentBlock:
        if not isinstance(block, ToolResultBlock) or (text := clip(block.text, most)) == block.text:
            return block
        media = [part for part in block.parts if not isinstance(part, TextBlock)]
        return block.with_content([TextBlock.of(text), *media] if media else text)

    blocks = tuple(map(fit, message.blocks))
    return message if blocks == message.blocks else evolve(message, blocks=blocks)


def window_if_cut(request: ModelRequest, usage: Usage) -> int | None:
    """Return the server's window, if its count shows that it read only a part of the request.

    Tokenizers differ, so the count must be far too low, or low and just short of a power of two.
    A server that caches reports an overflow instead.
    """
    counted = usage.prompt_tokens
    if counted not in _CUT_WINDOW_TOKENS or counted != usage.input_tokens:
        return None
    power_of_two = 1 << (counted - 1).bit_length()
    is_at_limit = counted >= 0.96 * power_of_two
    suspect_bytes = counted * BYTES_PER_TOKEN * (1.35 if is_at_limit else 2)
    if request.size < suspect_bytes:
        return None
    if sum(len(_RUN.sub(r"\1", text)) for text in _texts(request)) < suspect_bytes:
        return None
    return counted if is_at_limit else power_of_two


def _texts(request: ModelRequest) -> Iterator[str]:
    """Yield what every server counts. Some pass over old thinking, or media."""
    yield request.system
    yield json_bytes(request.tools).decode()
    for message in request.messages:
        for block in message.blocks:
            if isinstance(block, TextBlock | ToolResultBlock):
                yield block.text
            elif isinstance(block, ToolUseBlock):
                yield json_bytes(block.arguments).decode()
