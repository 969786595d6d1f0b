"""Where a model's window and prices come from, and how a small window is kept to."""

from typing import get_args

import pytest
from anthropic.types import Model
from attrs import evolve

from agentrepl.core.blocks import TextBlock
from agentrepl.core.config.schema import structure
from agentrepl.core.config.settings import ApiSettings
from agentrepl.core.events import Compacted, Noticed, Outcome, ResponseFinished, Usage
from agentrepl.model import price_list
from agentrepl.model.catalog import KNOWN, describe
from agentrepl.model.fitting import window_if_cut
from agentrepl.model.provider import RemoteModel
from agentrepl.model.providers.claude.provider import ClaudeProvider
from agentrepl.model.request import Message, ModelRequest
from tests.support import api_rules
from tests.support.agent_rig import Rig, tool
from tests.support.api_rules import count_tokens
from tests.support.mock_api import HttpError, Reply, Thinking, Use, last_blocks

WORDS = "some plain words, as in any file. "


@pytest.fixture
def local(api, tmp_path, monkeypatch):
    """`async with local(*answers, settings={...}) as rig`, on a model that no list has."""
    monkeypatch.setitem(api_rules.MODELS, "local", (1_000_000, 32_000))

    def make(*answers, settings=(), **options):
        api.add(*answers)
        provider = ClaudeProvider(api=structure(ApiSettings, dict(settings)))
        return Rig(RemoteModel(provider, "local"), tmp_path, **options)

    return make


def listed(name):
    return price_list.complete(name, describe(name))


@pytest.mark.parametrize("name", get_args(get_args(Model)[0]))
def test_every_model_that_the_sdk_names_is_known(name):
    info = listed(name)
    assert info.prices.output > info.prices.input > info.prices.cache_read > 0
    assert info.context_window == (200_000 if "4-5" in name else 1_000_000)
    assert info.adaptive_thinking == ("4-5" not in name)
    assert ("high" in info.efforts) == ("haiku-4-5" not in name)


@pytest.mark.parametrize("name", KNOWN)
@pytest.mark.parametrize("tokens", [1000, 300_000])
def test_the_prices_that_we_keep_agree_with_the_list(name, tokens):
    theirs = price_list.complete(name, evolve(KNOWN[name], prices=None)).prices
    usage = Usage(tokens, 2000, 3000, 400, 500, 1)
    assert KNOWN[name].prices.cost_usd(usage) == pytest.approx(theirs.cost_usd(usage))


def test_a_model_is_priced_by_its_seller_and_never_when_it_is_local():
    assert listed("openai:gpt-5").context_window == 400_000
    assert listed("openai:gpt-5").prices == listed("work:gpt-5").prices is not None
    assert listed("ollama:gpt-5").prices is listed("work:deepseek-chat").prices is None


async def test_prices_may_come_from_the_settings(local):
    reply = Reply("Hi.", usage={"input_tokens": 1_000_000, "output_tokens": 2_000_000})
    async with local(reply, settings={"input_price": 0.5, "output_price": 2}) as rig:
        rig.agent.budget.limit(None, 10)
        await rig.ask()
    assert rig.of(ResponseFinished)[0].cost_usd == 4.5


@pytest.mark.parametrize("source", ["settings", "list", "error"])
async def test_the_output_is_fitted_to_what_the_window_has_left(local, api, source):
    if source == "list":
        api.models = [{"id": "any.gguf", "meta": {"n_ctx": 32_000}}]
    if source == "error":
        api.add(HttpError(400, "This model's maximum context length is 32000 tokens."))
    settings = {"context_window": 32_000} if source == "settings" else {}
    async with local(Reply("One."), Reply("Two."), settings=settings) as rig:
        await rig.ask(WORDS * 1000)
        await rig.ask(WORDS * 1000)
    for body in api.requests[-2:]:
        assert 27_000 < count_tokens(body) + body["max_tokens"] <= 32_000
    assert not rig.of(Compacted)


async def test_tools_and_results_are_fitted_to_a_small_window(local, api, tmp_path):
    (tmp_path / "long.txt").write_text(f"{WORDS}\n" * 1500)
    reading = Reply(Thinking("Hm."), Use("read", {"file_path": "long.txt"}))
    async with local(reading, Reply("A."), Reply("B."), settings={"context_window": 3000}) as rig:
        assert [(await rig.ask()).outcome for _ in range(2)] == [Outcome.DONE] * 2
    names = [each["name"] for each in api.requests[0]["tools"]]
    assert {"read", "write", "edit", "bash"} <= set(names)
    assert "ask_user" not in names
    assert "characters left out" in last_blocks(api.requests[1])[0]["content"]
    assert all(count_tokens(body) + body["max_tokens"] <= 3000 for body in api.requests)
    (notice,) = rig.of(Noticed)
    assert "goes without" in notice.text


async def test_a_server_that_cuts_the_prompt_is_noticed_and_then_kept_within(local, api):
    def cutting(body):
        return Reply("Done.", usage={"input_tokens": min(count_tokens(body), 4000)})

    async with local(*[cutting] * 3, tools=[tool("look")]) as rig:
        await rig.ask(WORDS * 5200)
        assert "OLLAMA_CONTEXT_LENGTH" in rig.of(Noticed)[0].text
        assert (await rig.ask()).outcome is Outcome.DONE
        assert "The prompt alone is too long" in (await rig.ask(WORDS * 5200)).error
    assert count_tokens(api.requests[0]) > 44_000
    assert all(count_tokens(body) <= 4000 for body in api.requests[1:])


@pytest.mark.parametrize(
    ("text", "usage", "window"),
    [
        (WORDS * 720, Usage(4096), 4096),
        (WORDS * 2000, Usage(3000), 4096),  # it dropped whole messages
        (WORDS * 720, Usage(4500), None),  # a better tokenizer
        (WORDS * 2000, Usage(1000, cache_read_tokens=3000), None),
        (WORDS * 2000, Usage(0), None),
        (" " * 100_000, Usage(4000), None),
    ],
    ids=range(6),
)
def test_only_a_count_that_nothing_else_explains_means_a_cut(text, usage, window):
    request = ModelRequest("", (), (Message("user", (TextBlock.of(text),)),))
    assert window_if_cut(request, usage) == window
