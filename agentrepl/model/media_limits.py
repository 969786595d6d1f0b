"""Which images and PDFs must leave a history. A position counts them from the request's start."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import TypeVar

from attrs import evolve

from agentrepl.core.calls import Result
from agentrepl.core.events import Attachment, MediaDropped
from agentrepl.core.json_data import Json
from agentrepl.model.media import MediaBlock, left_out, media_in, replacing_media
from agentrepl.model.protocol import Message, ModelRequest

MAX_BYTES = 30_000_000  # the API takes 32 MB
_SMALL_WINDOW_TOKENS = 200_000

_Holder = TypeVar("_Holder", Result, Attachment)


def over_limits(request: ModelRequest, window_tokens: int | None) -> tuple[int, ...]:
    """The oldest go. Each drop costs the cache, so those already seen go until half is free."""
    media = [each for message in request.messages for each in message.media]
    if not media:
        return ()
    most = 600 if (window_tokens or 0) > _SMALL_WINDOW_TOKENS else 100
    size = request.size + sum(len(each.data) for each in media)
    pages, seen = sum(each.pages for each in media), len(media) - len(request.messages[-1].media)
    gone = 0
    for each in media:
        if max(size / MAX_BYTES, pages / most) <= (0.5 if 0 < gone < seen else 1):
            break
        size, pages, gone = size - len(each.data), pages - each.pages, gone + 1
    return tuple(range(gone))


def refused(request: ModelRequest, blocks: Sequence[tuple[int, int]]) -> tuple[int, ...]:
    """Those in the blocks that the API named, or else in the last message that has any."""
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
    """Pass all that holds media through it, in the request's order."""

    def __init__(self, event: MediaDropped) -> None:
        self._why = event.why
        self._goes: Iterator[bool] = map(frozenset(event.positions).__contains__, count())

    def message(self, message: Message) -> Message:
        def swap(block: MediaBlock) -> Json:
            return left_out(block.media, self._why) if next(self._goes) else block

        if not message.media:
            return message
        return Message(message.role, tuple(replacing_media(message.blocks, swap)))

    def holder(self, holder: _Holder) -> _Holder:
        kept, lines = [], [holder.text]
        for media in holder.media:
            if next(self._goes):
                lines.append(left_out(media, self._why)["text"])
            else:
                kept.append(media)
        return evolve(holder, text="\n".join(lines), media=tuple(kept))
