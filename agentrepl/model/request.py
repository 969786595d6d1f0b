"""Defines a request and its messages in no provider's format, and estimates their size."""

import json
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property

from attrs import field

from agentrepl.core.blocks import ContentBlock, MediaBlock, TextBlock, ToolResultBlock
from agentrepl.core.calls import Media
from agentrepl.core.frozen import frozen
from agentrepl.core.json_data import Json
from agentrepl.model.catalog import BYTES_PER_TOKEN

_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False)
_TOKENS_PER_PAGE = 2500  # about what a large image costs, or a page with its picture and its text

_last_head: tuple[object, int] = None, 0


def json_bytes(value: object) -> bytes:
    """Encode compact JSON. Raises `ValueError` for NaN, or for half of a surrogate pair."""
    return _ENCODER.encode(value).encode()


@frozen
class Message:
    role: str  # "user" or "assistant"
    blocks: tuple[ContentBlock, ...]
    # That of its response. It counts as thinking, and a message that is rebuilt has none.
    provider_state: Json = field(factory=dict, repr=False)

    @cached_property
    def media(self) -> tuple[Media, ...]:
        return tuple(media_in(self.blocks))

    @cached_property
    def size(self) -> int:
        """Return the size in bytes, as the log would store the blocks.

        An image or a PDF counts as the text that would cost as many tokens.
        """
        if not self.media:
            return len(json_bytes({"role": self.role, "content": [b.data for b in self.blocks]}))
        rest = replace_media(self.blocks, lambda _: ContentBlock({}))
        tokens = _TOKENS_PER_PAGE * sum(each.pages for each in self.media)
        return len(json_bytes([block.data for block in rest])) + tokens * BYTES_PER_TOKEN


@frozen
class ModelRequest:
    system: str
    tools: tuple[Json, ...]  # as `ConversationStarted` stores them
    messages: tuple[Message, ...]
    may_call: bool = True
    container: str = ""  # where the provider last ran code for this conversation
    max_tokens: int | None = None  # in place of the model's usual limit

    @cached_property
    def size(self) -> int:
        """Return the size in bytes."""
        return _head_size((self.system, self.tools)) + size_of(self.messages)


def _head_size(head: tuple[str, tuple[Json, ...]]) -> int:
    """Return the bytes of a system prompt and tools, which most requests share with the last."""
    global _last_head
    measured, size = _last_head
    if head != measured:
        _last_head = head, (size := len(json_bytes(head)))
    return size


def size_of(messages: Iterable[Message]) -> int:
    """Return the messages' total size in bytes."""
    return sum(message.size for message in messages)


def media_in(blocks: Iterable[ContentBlock]) -> Iterator[Media]:
    """Yield every image and PDF in order, including those inside results."""
    for block in blocks:
        if isinstance(block, MediaBlock):
            yield block.media
        elif isinstance(block, ToolResultBlock):
            yield from media_in(block.parts)


def replace_media(
    blocks: Iterable[ContentBlock], swap: Callable[[MediaBlock], ContentBlock]
) -> tuple[ContentBlock, ...]:
    """Replace every image and PDF with what `swap` returns, in the order of `media_in`."""

    def replace(block: ContentBlock) -> ContentBlock:
        if isinstance(block, ToolResultBlock) and block.parts:
            return block.with_content(map(replace, block.parts))
        return swap(block) if isinstance(block, MediaBlock) else block

    return tuple(map(replace, blocks))


def media_placeholder(media: Media, why: str) -> TextBlock:
    """Return the note that stands in for an image or a PDF. `why` ends its sentence."""
    return TextBlock.of(f"[{'An image' if media.is_image else 'A PDF'} {why}.]")
