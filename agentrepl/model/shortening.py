"""Cuts messages down to a size, for a summary request that is itself too long."""

from collections.abc import Sequence
from typing import Any

from agentrepl.core.blocks import ContentBlock, TextBlock, ToolResultBlock, ToolUseBlock
from agentrepl.core.text import clip
from agentrepl.model.request import Message, json_bytes, media_placeholder, replace_media, size_of

_LEAST_CHARACTERS = 200
_MESSAGE_BYTES = 37  # about what a message takes up besides its text
_PROSE_FACTOR = 8  # what the user and the model said is worth more than what a tool printed
_GAP = TextBlock.of("[Calls and answers are left out here, for lack of room.]")


def shorten(messages: Sequence[Message], most_bytes: int) -> list[Message]:
    """Fit messages into `most_bytes` by clipping the longest texts, then dropping the oldest.

    A call stays or goes with its result. No thinking is kept, since its signature covers what has
    changed. The result is over `most_bytes` only if that is next to nothing.
    """
    cap = most_bytes
    while True:
        cap = max(cap // 2, _LEAST_CHARACTERS)
        clipped = [kept for message in messages if (kept := _clipped(message, cap)).blocks]
        if size_of(clipped) <= most_bytes:
            return clipped
        if cap == _LEAST_CHARACTERS:
            return _without_oldest(clipped, most_bytes)


def _clipped(message: Message, cap: int) -> Message:
    blocks: list[ContentBlock] = []
    for block in replace_media(message.blocks, lambda b: media_placeholder(b.media, "was here")):
        match block:
            case TextBlock():
                blocks.append(TextBlock.of(clip(block.text, cap * _PROSE_FACTOR)))
            case ToolUseBlock():
                blocks.append(block.with_arguments(_clipped_json(block.arguments, cap)))
            case ToolResultBlock():
                blocks.append(block.with_content(clip(block.text, cap)))
    return Message(message.role, tuple(blocks))


def _clipped_json(value: Any, cap: int) -> Any:
    if isinstance(value, dict):
        return {key: _clipped_json(member, cap) for key, member in value.items()}
    if isinstance(value, list):
        return [_clipped_json(member, cap) for member in value]
    return clip(value, cap) if isinstance(value, str) else value


def _without_oldest(messages: list[Message], most_bytes: int) -> list[Message]:
    """Drop the oldest exchanges. The user's words from them may keep up to half of the room."""
    start, size = len(messages), 0
    for index in reversed(range(1, len(messages))):
        size += messages[index].size
        if size > most_bytes // 2:
            break
        if messages[index].role == "assistant":
            start = index
    words = "\n\n".join(
        block.text
        for message in messages[:start]
        for block in message.blocks
        if message.role == "user" and isinstance(block, TextBlock)
    )
    room = most_bytes // 2 - _LEAST_CHARACTERS
    fitting = len(words) * room // (len(json_bytes(words)) + _MESSAGE_BYTES)
    said = [TextBlock.of(clip(words, max(fitting, _LEAST_CHARACTERS)))] if words else []
    return [Message("user", (*said, _GAP)), *messages[start:]]
