"""Chooses the images and PDFs that must leave a history, and takes them out.

A position counts them from the request's start.
"""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import TypeVar

from attrs import evolve

from agentrepl.core.blocks import ContentBlock, MediaBlock
from agentrepl.core.calls import Result
from agentrepl.core.events import Attachment, MediaDropped
from agentrepl.model.request import (
    Message,
    ModelRequest,
    media_in,
    media_placeholder,
    replace_media,
)

MAX_BYTES = 30_000_000  # the API takes 32 MB
_SMALL_WINDOW_TOKENS = 200_000

_Holder = TypeVar("_Holder", Result, Attachment)


def over_limits(
    request: ModelRequest, window_tokens: int | None, max_bytes: int | None = None
) -> tuple[int, ...]:
    """Return the positions of the oldest media, as many as must go for the request to fit.

    Each drop costs the cache, so those that the model has already seen go until half is free.
    """
    media = [each for message in request.messages for each in message.media]
    if not media:
        return ()
    most = 600 if (window_tokens or 0) > _SMALL_WINDOW_TOKENS else 100
    most_bytes = max_bytes or MAX_BYTES
    size = request.size + sum(len(each.data) for each in media)
    pages, seen = sum(each.pages for each in media), len(media) - len(request.messages[-1].media)
    gone = 0
    for each in media:
        if max(size / most_bytes, pages / most) <= (0.5 if 0 < gone < seen else 1):
            break
        size, pages, gone = size - len(each.data), pages - each.pages, gone + 1
    return tuple(range(gone))


def refused(request: ModelRequest, blocks: Sequence[tuple[int, int]]) -> tuple[int, ...]:
    """Return the positions of the media to blame for a refusal.

    They are those in the blocks that the API named, or else in the last message that has any.
    """
    places = [
        (at, index)
        for at, message in enumerate(request.messages)
        for index, block in enumerate(message.blocks)
        for _ in media_in([block])
    ]
    named = tuple(position for position, place in enumerate(places) if place in blocks)
    return named or tuple(
        position for position, (at, _) in enumerate(places) if at == places[-1][0]
    )


class MediaFilter:
    """Replaces the media that an event drops with notes.

    It counts as it goes, so pass it all that holds media, in the request's order.
    """

    def __init__(self, event: MediaDropped) -> None:
        self._why = event.why
        self._goes: Iterator[bool] = map(frozenset(event.positions).__contains__, count())

    def filter_message(self, message: Message) -> Message:
        def swap(block: MediaBlock) -> ContentBlock:
            return media_placeholder(block.media, self._why) if next(self._goes) else block

        if not message.media:
            return message
        return Message(message.role, replace_media(message.blocks, swap))

    def filter_holder(self, holder: _Holder) -> _Holder:
        """Return a result or an attachment with the notes added to its text."""
        kept, lines = [], [holder.text]
        for media in holder.media:
            if next(self._goes):
                lines.append(media_placeholder(media, self._why).text)
            else:
                kept.append(media)
        return evolve(holder, text="\n".join(lines), media=tuple(kept))
