"""Images and PDFs as the API's blocks: what they weigh, and how they leave a message."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from agentrepl.core.calls import Media
from agentrepl.core.json_data import Json

_TOKENS_EACH = 2500  # about what a large image costs, or a page with its picture and its text


class MediaBlock(dict[str, Any]):
    """It remembers its `Media`, because the API's JSON has no place for a count of pages."""

    def __init__(self, media: Media) -> None:
        source = {"type": "base64", "media_type": media.media_type, "data": media.data}
        super().__init__(type="image" if media.is_image else "document", source=source)
        self.media = media


def media_in(blocks: Iterable[Json]) -> Iterator[Media]:
    for block in blocks:
        if isinstance(block, MediaBlock):
            yield block.media
        elif _holds_blocks(block):
            yield from media_in(block["content"])


def replacing_media(blocks: Iterable[Json], swap: Callable[[MediaBlock], Json]) -> list[Json]:
    """`swap` is called in the order of `media_in`."""
    return [
        swap(block)
        if isinstance(block, MediaBlock)
        else {**block, "content": replacing_media(block["content"], swap)}
        if _holds_blocks(block)
        else block
        for block in blocks
    ]


def left_out(media: Media, why: str) -> Json:
    return {"type": "text", "text": f"[{'An image' if media.is_image else 'A PDF'} {why}.]"}


def tokens_of(media: Iterable[Media]) -> int:
    """An estimate."""
    return _TOKENS_EACH * sum(each.pages for each in media)


def _holds_blocks(block: Json) -> bool:
    return block.get("type") == "tool_result" and isinstance(block["content"], list)
