"""The limits, prices and capabilities of models."""

import re
from typing import get_args

from attrs import define, evolve

from agentrepl.core.config.settings import Effort
from agentrepl.core.events import Usage
from agentrepl.core.frozen import frozen
from agentrepl.core.json_data import Json

DEFAULT_MODEL = "claude-opus-5-6"
EFFORTS: tuple[str, ...] = get_args(Effort)

_MAX_OUTPUT_TOKENS = 64_000
_WEB_SEARCH_USD = 0.01
_LONG_PROMPT_TOKENS = 100_000

BYTES_PER_TOKEN = 4  # for whatever the API has not counted yet
_MAX_RESERVE_TOKENS = 100_000


@frozen
class Prices:
    """US dollars for a million tokens."""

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
    """None means unknown. `max_tokens` is what a request asks for, within the model's limit."""

    prices: Prices | None
    context_window: int | None = 1_000_000
    max_tokens: int = _MAX_OUTPUT_TOKENS
    adaptive_thinking: bool = True
    efforts: tuple[str, ...] = EFFORTS


KNOWN = {
    "claude-opus-5-6": ModelInfo(Prices(4, 20, 0.20)),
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
    """An unknown model is asked for little, so that it has no cause to refuse the request."""
    is_recent = False
    if match := _CLAUDE_ID.search(model):
        family, major, minor = match.groups("0")
        if known := KNOWN.get(f"claude-{family}-{major}-{minor}"):
            return known
        is_recent = int(major) >= 5
    return ModelInfo(None, None, 32_000, is_recent, EFFORTS if is_recent else ())


def from_listing(listing: object) -> dict[str, ModelInfo]:
    """The Models API's answer, by id. What it leaves out comes from the catalogue."""
    entries = _at(listing, "data")
    return {
        entry["id"]: _described(entry)
        for entry in (entries if isinstance(entries, list) else ())
        if isinstance(_at(entry, "id"), str) and _at(entry, "lifecycle") != "retired"
    }


def _described(entry: Json) -> ModelInfo:
    info, able = describe(entry["id"]), entry.get("capabilities")
    # The second is where llama.cpp says it.
    window = entry.get("max_input_tokens") or _at(entry, "meta", "n_ctx")
    if isinstance(window, int) and window > 0:
        info = evolve(info, context_window=window)
    if isinstance(most := entry.get("max_tokens"), int) and most > 0:
        info = evolve(info, max_tokens=min(most, _MAX_OUTPUT_TOKENS))
    if isinstance(thinks := _at(able, "thinking", "types", "adaptive", "supported"), bool):
        info = evolve(info, adaptive_thinking=thinks)
    if isinstance(_at(able, "effort", "supported"), bool):
        levels = (level for level in EFFORTS if _at(able, "effort", level, "supported"))
        info = evolve(info, efforts=tuple(levels))
    return info


def _at(value: object, *path: str) -> object:
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


@define
class ContextWindow:
    tokens: int | None  # from the catalogue, until a server's error says otherwise

    @property
    def compacts_at(self) -> int | None:
        """It leaves room for one more step, and then for the summary."""
        return self.tokens and self.tokens - min(self.tokens // 5, _MAX_RESERVE_TOKENS)
