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

_HIGHEST_OUTPUT_TOKENS = 128_000  # of every Claude model with a window of a million
_WEB_SEARCH_USD = 0.01
_MAX_RESERVE_TOKENS = 100_000


@frozen
class Prices:
    """Holds a model's prices, in US dollars for a million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float | None = None  # for five minutes, and by default as Anthropic prices it
    long_prompt: "tuple[int, Prices] | None" = None  # what holds for a prompt of more tokens

    def cost_usd(self, usage: Usage) -> float:
        if self.long_prompt and usage.prompt_tokens > self.long_prompt[0]:
            return self.long_prompt[1].cost_usd(usage)
        cache_write = 1.25 * self.input if self.cache_write is None else self.cache_write
        millionths = (
            self.input * (usage.input_tokens + 2 * usage.cache_write_1h_tokens)
            + cache_write * usage.cache_write_5m_tokens
            + self.cache_read * usage.cache_read_tokens
            + self.output * usage.output_tokens
        )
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


# These prices are kept here because `price_list` takes as long to load as all the rest of `-p`.
KNOWN = {
    DEFAULT_MODEL: ModelInfo(Prices(4, 20, 0.20)),
    "claude-opus-5-5": ModelInfo(Prices(4, 20, 0.20)),
    "claude-sonnet-5-6": ModelInfo(Prices(2, 10, 0.10)),
    "claude-sonnet-5-5": ModelInfo(Prices(2, 10, 0.10)),
    "claude-fable-5-2": ModelInfo(Prices(8, 40, 0.20)),
    "claude-haiku-5-5": ModelInfo(
        Prices(0.10, 0.50, 0.01, long_prompt=(100_000, Prices(0.50, 2.50, 0.05)))
    ),
    "claude-haiku-4-5": ModelInfo(Prices(1, 5, 0.10), 200_000, adaptive_thinking=False, efforts=()),
}

_NO_XHIGH = ("low", "medium", "high", "max")
# These are still served but not offered. `price_list` has the prices that are missing here.
_OTHERS = {
    "claude-mythos-5-2": ModelInfo(None),
    "claude-mythos-5-1": ModelInfo(Prices(10, 50, 0.25)),
    "claude-mythos-5": ModelInfo(Prices(10, 50, 1)),
    "claude-fable-5-1": ModelInfo(None),
    "claude-fable-5": ModelInfo(None),
    "claude-sonnet-5": ModelInfo(None),
    "claude-opus-5": ModelInfo(None),
    "claude-opus-4-8": ModelInfo(None),
    "claude-opus-4-7": ModelInfo(None),
    "claude-opus-4-6": ModelInfo(None, efforts=_NO_XHIGH),
    "claude-sonnet-4-6": ModelInfo(None, efforts=_NO_XHIGH),
    "claude-opus-4-5": ModelInfo(None, 200_000, adaptive_thinking=False, efforts=_NO_XHIGH[:3]),
}

# Finds the family and version inside dated ids and those of gateways and clouds.
_CLAUDE_ID = re.compile(r"claude-([a-z]+)-(\d{1,2})(?:[-.](\d{1,2}))?(?!\d)")


def plain_id(model: str) -> str | None:
    """Return Anthropic's undated id for a Claude model, by whatever id it goes."""
    match = _CLAUDE_ID.search(model)
    return "-".join(filter(None, ("claude", *match.groups()))) if match else None


def describe(model: str) -> ModelInfo:
    """Return what is known of the model with this id, without asking a server or the price list.

    An unknown model is asked for little, so that it has no cause to refuse the request.
    """
    name = plain_id(model) or ""
    if known := KNOWN.get(name) or _OTHERS.get(name):
        return known
    is_recent = bool(name) and int(name.split("-")[2]) >= 5
    return ModelInfo(None, None, 32_000, is_recent, EFFORTS if is_recent else ())


def highest_output_tokens(model: str) -> int | None:
    """Return the most that a request may ask of the model, if that is more than it usually asks."""
    return _HIGHEST_OUTPUT_TOKENS if describe(model).context_window == 1_000_000 else None


@define
class ContextWindow:
    """Holds the size of the model's window, and says when it is time to compact."""

    tokens: int | None  # from the catalogue, until a server's error says otherwise
    cut_at: int | None = None  # the window at which a server was seen to cut a prompt silently

    @property
    def compacts_at(self) -> int | None:
        """Return the count of tokens that still leaves room for one step and then a summary."""
        return self.tokens and self.tokens - min(self.tokens // 5, _MAX_RESERVE_TOKENS)
