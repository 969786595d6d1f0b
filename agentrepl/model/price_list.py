"""Looks up a model's prices and window in the offline list of the genai-prices package."""

import re
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from attrs import evolve

from agentrepl.model.catalog import ModelInfo, Prices, plain_id

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice

# The package's names for our providers.
_SELLERS = {
    "openai": "openai",
    "openrouter": "openrouter",
    "gemini": "google",
    "deepseek": "deepseek",
}
_LOCAL = ("ollama", "llamacpp")
# Behind a gateway, only a model that one maker sells can be priced by its name.
_MAKERS = {"claude-": "anthropic", r"gpt-\d|o\d": "openai", "gemini-": "google"}


def complete(model: str, info: ModelInfo) -> ModelInfo:
    """Return `info` with the prices and the window that it lacks, as far as the list has them.

    Loading the list takes a fifth of a second, so call this in a thread.
    """
    seller, name = _seller_and_name(model)
    if not seller or (info.prices and info.context_window):
        return info
    from genai_prices.data_snapshot import get_snapshot

    try:
        _, listed = get_snapshot().find_provider_model(name, None, seller, None)
    except LookupError:
        return info
    return evolve(
        info,
        prices=info.prices or _prices(listed.get_prices(datetime.now(UTC))),
        context_window=info.context_window or listed.context_window,
    )


def _seller_and_name(model: str) -> tuple[str | None, str]:
    provider, _, rest = model.partition(":")
    if provider in (*_SELLERS, *_LOCAL):
        return _SELLERS.get(provider), rest
    name = plain_id(model) or (rest or model).rpartition("/")[2]
    return next((maker for start, maker in _MAKERS.items() if re.match(start, name)), None), name


def _prices(listed: "ModelPrice") -> Prices | None:
    """Convert the prices, and those of the first tier for long prompts."""
    rates = vars(listed)
    if rates.get("input_mtok") is None or rates.get("output_mtok") is None:
        return None

    def in_tier(tier: int) -> Prices:
        def rate(name: str) -> float:
            price = rates["input_mtok"] if rates.get(name) is None else rates[name]
            steps = [getattr(price, "base", price), *(t.price for t in getattr(price, "tiers", ()))]
            return float(steps[min(tier, len(steps) - 1)])

        names = "input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok"
        input_, output, cache_read, cache_write = map(rate, names)
        return Prices(input_, output, cache_read, cache_write)

    tiers = getattr(rates["input_mtok"], "tiers", None)
    return evolve(in_tier(0), long_prompt=(tiers[0].start, in_tier(1)) if tiers else None)
