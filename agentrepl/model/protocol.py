"""What the agent asks of a model, and how a model says that it could not answer."""

import json
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Protocol

from agentrepl.core.calls import Media
from agentrepl.core.frozen import frozen
from agentrepl.core.json_data import Json
from agentrepl.model.catalog import BYTES_PER_TOKEN
from agentrepl.model.media import media_in, replacing_media, tokens_of

_ENCODER = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False)


def encode(value: object) -> bytes:
    return _ENCODER.encode(value).encode()


@frozen
class Message:
    role: str
    blocks: tuple[Json, ...]

    def as_json(self) -> Json:
        return {"role": self.role, "content": list(self.blocks)}

    @cached_property
    def encoded(self) -> bytes:
        """Every later request sends this message again, so it is encoded once."""
        return encode(self.as_json())

    @cached_property
    def media(self) -> tuple[Media, ...]:
        return tuple(media_in(self.blocks))

    @cached_property
    def size(self) -> int:
        """In bytes. An image or a PDF counts as the text that would cost as many tokens."""
        if not self.media:
            return len(self.encoded)
        words = encode(replacing_media(self.blocks, lambda _: {}))
        return len(words) + tokens_of(self.media) * BYTES_PER_TOKEN


def size_of(messages: Iterable[Message]) -> int:
    """In bytes."""
    return sum(message.size for message in messages)


@frozen
class ModelRequest:
    system: str
    tools: tuple[Json, ...]
    messages: tuple[Message, ...]
    may_call: bool = True
    container: str = ""

    @property
    def size(self) -> int:
        """In bytes."""
        return len(encode([self.system, self.tools])) + size_of(self.messages)


class ModelError(Exception):
    """A request got no usable response.

    `cause` is a phrase and `advice` a sentence. `max_attempts` is how often the request is worth
    sending in all, and `wait_seconds` how long the server asked us to leave between two.
    """

    def __init__(
        self,
        cause: str,
        advice: str,
        *,
        max_attempts: int = 1,
        wait_seconds: float | None = None,
    ) -> None:
        super().__init__(f"{cause}. {advice}")
        self.cause = cause
        self.max_attempts = max_attempts
        self.wait_seconds = wait_seconds


def phrase_of(error: Exception) -> str:
    """A library's message, fit to be a `cause`."""
    return " ".join(str(error).split()).rstrip(".")


class ThinkingRejected(ModelError):
    """The API no longer takes the thinking blocks of this history."""


class MediaRejected(ModelError):
    """The API refuses an image or a PDF. `blocks` are those it named, as (message, block)."""

    def __init__(self, cause: str, advice: str, blocks: tuple[tuple[int, int], ...]) -> None:
        super().__init__(cause, advice)
        self.blocks = blocks


class ContainerGone(ModelError):
    """The API no longer has the container that the request names."""


class ToolRefused(ModelError):
    """The organization, the model or the server does not take a tool that would run there."""

    def __init__(self, cause: str, tool: str) -> None:
        super().__init__(cause, f"Set {tool} = false under [api], or start a new conversation.")
        self.tool = tool


class TooLong(ModelError):
    """The request's `tokens` do not fit the `window`. Not every server says what they are."""

    def __init__(self, cause: str, tokens: int | None, window: int | None) -> None:
        super().__init__(cause, "Shorten the prompt, or start a new conversation.")
        self.tokens = tokens
        self.window = window


class RetryableError(ModelError):
    """A fault that often clears by itself."""

    def __init__(self, cause: str, wait_seconds: float | None = None) -> None:
        super().__init__(cause, "Try again in a while.", max_attempts=8, wait_seconds=wait_seconds)


class Model(Protocol):
    @property
    def name(self) -> str: ...

    async def warm_up(self) -> None:
        """Get ready for the first request. What goes wrong here is reported by that request."""

    async def stream(self, request: ModelRequest, receive: Callable[[Json], None]) -> None:
        """Send the request once, and pass on the API's stream events. Raises `ModelError`."""

    async def aclose(self) -> None: ...
