"""Defines all that the agent knows of a model: how to ask it, choose another, and how it fails."""

from collections.abc import Awaitable, Callable
from typing import NamedTuple, Protocol

from attrs import evolve

from agentrepl.core.config.settings import ApiSettings
from agentrepl.core.text import scrub
from agentrepl.model.catalog import ModelInfo, Prices, describe
from agentrepl.model.deltas import OnDelta
from agentrepl.model.history import HistoryRules
from agentrepl.model.request import ModelRequest


class Route(NamedTuple):
    """Says what a model's name stands for at its provider."""

    name: str  # as the user knows it, with its provider unless that is the default one
    model_id: str  # as the provider knows it
    info: ModelInfo
    api: ApiSettings


class ModelList(NamedTuple):
    models: dict[str, dict[str, ModelInfo]]  # by provider and then by name, newest first
    problems: list[str]  # a sentence for each provider that did not give its list


class ModelChoice:
    """Holds the model and the effort that the next request asks for.

    `route` turns to the provider of a name, and `list_models` returns what there is to choose from.
    """

    def __init__(
        self,
        name: str,
        effort: str | None,
        route: Callable[[str, ModelInfo], Route],
        list_models: Callable[[], Awaitable[ModelList]],
    ) -> None:
        self.effort = effort  # it is sent only to a model that has it
        self.list_models = list_models
        self._route = route
        self.select(name, describe(name))

    @property
    def set_prices(self) -> Prices | None:
        """Return the prices that the user's settings give, if they give any."""
        api = self._api
        if api.input_price is None or api.output_price is None:
            return None
        cache_read = api.input_price if api.cache_read_price is None else api.cache_read_price
        return Prices(api.input_price, api.output_price, cache_read)

    @property
    def settings(self) -> ApiSettings:
        """Return the user's settings for this model's provider."""
        return self._api

    @property
    def has_set_output_limit(self) -> bool:
        return self._api.max_output_tokens is not None

    def select(self, name: str, info: ModelInfo) -> None:
        """Change the model. The user's settings for the server override its `info`.

        Raises `UsageError`, and changes nothing, if the model's provider cannot be used.
        """
        self.name, self.model_id, info, api = self._route(scrub(name), info)
        self._api = api
        self.info = evolve(
            info,
            prices=self.set_prices or info.prices,
            context_window=api.context_window or info.context_window,
            max_tokens=api.max_output_tokens or info.max_tokens,
            adaptive_thinking=info.adaptive_thinking if api.thinking is None else api.thinking,
        )


class Model(Protocol):
    """Answers requests. A conversation shares one with its subagents, so streams may overlap."""

    @property
    def name(self) -> str: ...

    @property
    def choice(self) -> ModelChoice | None:
        """Return the means to change the model and its effort, or None if they are fixed."""

    @property
    def history_rules(self) -> HistoryRules: ...

    async def warm_up(self) -> None:
        """Get ready for the first request. What goes wrong here is reported by that request."""

    async def stream(self, request: ModelRequest, on_delta: OnDelta) -> None:
        """Send the request once, and pass on the response as it comes. Raises `ModelError`."""

    async def aclose(self) -> None: ...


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


class OutputLimitTooHigh(ModelError):
    """Reports that the request asks for more output than the `most` that the model gives."""

    def __init__(self, cause: str, most: int) -> None:
        super().__init__(cause, f"Set max_output_tokens = {most} in the provider's settings.")
        self.most = most


class MaxTokensRefused(ModelError):
    """Reports that the model takes its output limit only as `max_completion_tokens`."""


class ThinkingRejected(ModelError):
    """Reports that the API no longer takes the thinking blocks of this history."""


class SummaryRefused(ModelError):
    """Reports that the organization or the model is not given summaries of reasoning."""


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


class SchemaRejected(ModelError):
    """Reports a refused schema. `tool` is its tool's name, or its position in the request."""

    def __init__(self, cause: str, tool: str | int) -> None:
        super().__init__(cause, "Leave that tool out with --tools, or try another model.")
        self.tool = tool


def phrase_of(error: Exception) -> str:
    """Return a library's message on one line and without its full stop, to be a `cause`."""
    return " ".join(str(error).split()).rstrip(".")
