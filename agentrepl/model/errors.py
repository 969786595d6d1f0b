"""Defines the ways in which a request can fail. The class tells the agent what might repair it."""


class ModelError(Exception):
    """Reports that a request got no usable response.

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


class RetryableError(ModelError):
    """Reports a fault that often clears by itself."""

    def __init__(self, cause: str, wait_seconds: float | None = None) -> None:
        super().__init__(cause, "Try again in a while.", max_attempts=8, wait_seconds=wait_seconds)


class GarbledResponse(RetryableError):
    """Reports a stream that does not follow its format."""

    def __init__(self) -> None:
        super().__init__("The server sent a garbled response")


class TooLong(ModelError):
    """Reports that the request's `tokens` do not fit the `window`. Not every server gives them."""

    def __init__(self, cause: str, tokens: int | None, window: int | None) -> None:
        super().__init__(cause, "Shorten the prompt, or start a new conversation.")
        self.tokens = tokens
        self.window = window


class ThinkingRejected(ModelError):
    """Reports that the API no longer takes the thinking blocks of this history."""


class MediaRejected(ModelError):
    """Reports a refused image or PDF. `blocks` are those the API named, as (message, block)."""

    def __init__(self, cause: str, advice: str, blocks: tuple[tuple[int, int], ...]) -> None:
        super().__init__(cause, advice)
        self.blocks = blocks


class ContainerGone(ModelError):
    """Reports that the API no longer has the container that the request names."""


class ToolRefused(ModelError):
    """Reports that the organization, the model or the server refuses a tool that runs there."""

    def __init__(self, cause: str, tool: str) -> None:
        super().__init__(cause, f"Set {tool} = false under [api], or start a new conversation.")
        self.tool = tool


def phrase_of(error: Exception) -> str:
    """Return a library's message on one line and without its full stop, to be a `cause`."""
    return " ".join(str(error).split()).rstrip(".")
