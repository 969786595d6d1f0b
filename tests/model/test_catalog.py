import pytest

from agentrepl.core.events import Usage
from agentrepl.model.catalog import describe


@pytest.mark.parametrize(
    "name",
    ["claude-haiku-4-5-20251001", "us.anthropic.claude-haiku-4-5-v1:0", "x/claude-haiku-4.5"],
)
def test_dated_and_prefixed_ids_are_the_same_model(name):
    assert describe(name) == describe("claude-haiku-4-5") != describe("other")


@pytest.mark.parametrize(
    ("name", "thinks"),
    [("claude-opus-5-60", True), ("claude-opus-4-20250514", False), ("smol.gguf", False)],
)
def test_an_unknown_model_has_no_price_or_window(name, thinks):
    info = describe(name)
    assert (info.prices, info.context_window, info.adaptive_thinking) == (None, None, thinks)


def test_a_long_prompt_costs_haiku_five_times_as_much():
    prices = describe("claude-haiku-5-5").prices
    assert prices.cost_usd(Usage(100_000)) == pytest.approx(0.01)
    assert prices.cost_usd(Usage(200_000)) == pytest.approx(0.1)
