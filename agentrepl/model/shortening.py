"""Cuts messages down to a size, for a summary request that is itself too long."""

from collections.abc import Sequence
from typing import Any

from agentrepl.core.json_data import Json
from agentrepl.core.text import clip
from agentrepl.model.media import left_out, replacing_media
from agentrepl.model.protocol import Message, size_of

_LEAST_CHARACTERS = 200
_PROSE_FACTOR = 8  # what the user and the model said is worth more than what a tool printed
_GAP = {"type": "text", "text": "[Calls and answers are left out here, for lack of room.]"}


def shorten(messages: Sequence[Message], most_bytes: int) -> list[Message]:
    """The longest texts are clipped first, and then the oldest exchanges go.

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
    blocks: list[Json] = []
    for block in replacing_media(message.blocks, lambda old: left_out(old.media, "was here")):
        match block["type"]:
            case "text":
                blocks.append({"type": "text", "text": clip(block["text"], cap * _PROSE_FACTOR)})
            case "tool_use":
                blocks.append({**block, "input": _clipped_json(block["input"], cap)})
            case "tool_result":
                held = block["content"]
                text = held if isinstance(held, str) else "\n".join(part["text"] for part in held)
                blocks.append({**block, "content": clip(text, cap)})
    return Message(message.role, tuple(blocks))


def _clipped_json(value: Any, cap: int) -> Any:
    if isinstance(value, dict):
        return {key: _clipped_json(member, cap) for key, member in value.items()}
    if isinstance(value, list):
        return [_clipped_json(member, cap) for member in value]
    return clip(value, cap) if isinstance(value, str) else value


def _without_oldest(messages: list[Message], most_bytes: int) -> list[Message]:
    """The user's words from the part that goes may have up to half of the room."""
    start, size = len(messages), 0
    for index in reversed(range(1, len(messages))):
        size += messages[index].size
        if size > most_bytes // 2:
            break
        if messages[index].role == "assistant":
            start = index
    words = "\n\n".join(
        block["text"]
        for message in messages[:start]
        for block in message.blocks
        if message.role == "user" and block["type"] == "text"
    )
    room = most_bytes // 2 - _LEAST_CHARACTERS
    fitting = len(words) * room // max(size_of([Message("user", ({"text": words},))]), 1)
    said = [{"type": "text", "text": clip(words, max(fitting, _LEAST_CHARACTERS))}] if words else []
    return [Message("user", (*said, _GAP)), *messages[start:]]
