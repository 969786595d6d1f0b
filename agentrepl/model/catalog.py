"""Lists the limits, prices and capabilities of the known models, and guesses those of others."""

import re
from typing import get_args

from attrs import define

from agentrepl.core.config.settings import Effort
from agentrepl.core.events import Usage
from agentrepl.core.frozen import frozen
from agentrepl.model.names import DEFAULT_MODEL

EFFORTS: tuple[str, ...] = get_args(Effort)
MAX_OUTPUT_TOKENS = 64_000
BYTES_PER_TOKEN = 4  # for whatever the API has not counted yet

_WEB_SEARCH_USD = 0.01
_LONG_PROMPT_TOKENS = 100_000
_MAX_RESERVE_TOKENS = 100_000


@frozen
class Prices:
    """Holds a model's prices, in US dollars for a million tokens."""

    input: float
    output: float
    cache_read: float
    long_prompt_factor: float = 1

    def cost_usd(self, usage: Usage) -> float:
        written = 1.25 * usage.cache_write_5m_tokens + 2 * usage.cache_write_1h_tokens
        millionths = (
            self.input * (usage.input_tokens + written)
            + self.cache_read * usage.cache_read_tokens
            + self.output * usage.output_tokens
        )
        if usage.prompt_tokens > _LONG_PROMPT_TOKENS:
            millionths *= self.long_prompt_factor
        return millionths / 1e6 + _WEB_SEARCH_USD * usage.web_searches


@frozen
class ModelInfo:
    """Describes a model, with None for what is unknown.

    `max_tokens` is what a request asks for, within the model's limit.
    """

    prices: Prices | None
    context_window: int | None = 1_000_000
    max_tokens: int = MAX_OUTPUT_TOKENS
    adaptive_thinking: bool = True
    efforts: tuple[str, ...] = EFFORTS


KNOWN = {
    DEFAULT_MODEL: ModelInfo(Prices(4, 20, 0.20)),
    "claude-opus-5-5": ModelInfo(Prices(4, 20, 0.20)),
    "claude-sonnet-5-6": ModelInfo(Prices(2, 10, 0.10)),
    "claude-sonnet-5-5": ModelInfo(Prices(2, 10, 0.10)),
    "claude-fable-5-2": ModelInfo(Prices(8, 40, 0.20)),
    "claude-haiku-5-5": ModelInfo(Prices(0.10, 0.50, 0.01, long_prompt_factor=5)),
    "claude-haiku-4-5": ModelInfo(Prices(1, 5, 0.10), 200_000, adaptive_thinking=False, efforts=()),
}

# Finds the family and version inside dated ids and those of gateways and clouds.
_CLAUDE_ID = re.compile(r"claude-([a-z]+)-(\d{1,2})(?:[-.](\d{1,2}))?(?!\d)")


def describe(model: str) -> ModelInfo:
    """Return what is known of the model with this id.

    An unknown model is asked for little, so that it has no cause to refuse the request.
    """
    is_recent = False
    if match := _CLAUDE_ID.search(model):
        family, major, minor = match.groups("0")
        if known := KNOWN.get(f"claude-{family}-{major}-{minor}"):
            return known
        is_recent = int(major) >= 5
    return ModelInfo(None, None, 32_000, is_recent, EFFORTS if is_recent else ())


@define
class ContextWindow:
    """Holds the size of the model's window, and says when it is time to compact."""

    tokens: int | None  # from the catalogue, until a server's error says otherwise

    @property
    def compacts_at(self) -> int | None:
        """Return the count of tokens that still leaves room for one step and then a summary."""
        return self.tokens and self.tokens - min(self.tokens // 5, _MAX_RESERVE_TOKENS)
