"""The habits of other servers that speak the Messages API."""

import json

import pytest

from agentrepl.core.blocks import ThinkingBlock
from agentrepl.core.config.settings import Settings
from agentrepl.core.events import MediaDropped, Noticed, Outcome, ResponseFinished
from agentrepl.core.usage import UsageTotals
from agentrepl.model.errors import ModelServer, explain_status
from agentrepl.model.protocol import OutputLimitTooHigh, SchemaRejected, TooLong
from agentrepl.model.providers.claude.endpoints import BEDROCK, plain_headers
from agentrepl.model.providers.claude.messages_api import StreamDecoder
from agentrepl.model.providers.claude.provider import ClaudeProvider
from agentrepl.model.providers.registry import check_model, make_model
from tests.support import api_rules
from tests.support.agent_rig import tool
from tests.support.media import image
from tests.support.mock_api import HttpError, Raw, Reply, Thinking, Use

LOOK = [tool("look")]


def event(kind, **fields):
    return Raw(f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode())


def explain(message, status=400):
    server = ModelServer("http://host", "Messages API", "KEY", "--base-url")
    return explain_status(status, {}, {"error": {"message": message}}, "m", server)


def cost_usd(rig):
    totals = UsageTotals()
    for each in rig.events:
        totals.apply(each)
    return totals.cost_usd


async def test_whole_calls_run_though_the_response_says_that_the_turn_ended(start):
    async with start(Reply(Use("look"), stop="end_turn"), Reply("Done."), tools=LOOK) as rig:
        assert (await rig.ask()).outcome is Outcome.DONE
    assert [result.text for result in rig.results] == ["ok"]


@pytest.mark.parametrize(
    "refusal",
    [
        HttpError(500, "image input is not supported - hint: provide the mmproj"),
        HttpError(404, "No endpoints found that support image input"),
    ],
)
async def test_a_refused_image_leaves_the_history_and_the_turn_goes_on(
    start, api, tmp_path, refusal
):
    (tmp_path / "a.png").write_bytes(image((8, 8)))
    async with start(Reply(Use("read", {"file_path": "a.png"})), refusal, Reply("Done.")) as rig:
        assert (await rig.ask()).outcome is Outcome.DONE
    assert len(rig.of(MediaDropped)) == 1
    assert ['"image"' in json.dumps(body["messages"]) for body in api.requests[1:]] == [True, False]


async def test_unsigned_thinking_goes_back_to_any_server_but_anthropics(start, api, monkeypatch):
    monkeypatch.setattr(api_rules.Rules, "_check_thinking", lambda self, body: None)
    unsigned = {"type": "thinking", "thinking": "Hm.", "signature": ""}
    async with start(Reply(unsigned, Use("look")), Reply("Done."), tools=LOOK) as rig:
        await rig.ask()
    assert api.requests[1]["messages"][1]["content"][0] == unsigned
    anthropic = ClaudeProvider(base_url="https://api.anthropic.com")
    assert not anthropic.history_rules.can_send(ThinkingBlock(unsigned))


@pytest.mark.parametrize(
    ("message", "tokens", "window"),
    [
        ("Your request exceeded model token limit", None, None),
        ("Your request exceeded model token limit: 262144 (requested: 270000)", 270_000, 262_144),
        (
            "This model's maximum context length is 32768 tokens. However, you requested 36000 "
            "tokens (4000 in the messages, 32000 in the completion).",
            4000,
            32_768,
        ),
        (
            "input length and `max_tokens` exceed context limit: 190000 + 64000 > 200000",
            190_000,
            200_000,
        ),
        (
            "The input token count (9000) exceeds the maximum number of tokens allowed (8192)",
            9000,
            8192,
        ),
    ],
)
def test_an_overflow_is_known_in_each_servers_words(message, tokens, window):
    error = explain(message)
    assert (type(error), error.tokens, error.window) == (TooLong, tokens, window)


@pytest.mark.parametrize(
    "message",
    [
        "max_tokens: 32000 > 8192, which is the maximum allowed number of output tokens",
        "max_tokens is too large: 32000. This model supports at most 8192 completion tokens",
        "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]",
    ],
)
def test_a_lower_output_limit_is_known_in_each_servers_words(message):
    error = explain(message)
    assert (type(error), error.most) == (OutputLimitTooHigh, 8192)


@pytest.mark.parametrize(
    ("message", "advice"),
    [
        ("/responses: Invalid model name passed in model=m. Call `/v1/models`", "Choose another"),
        ("No connected db.", "Set KEY to a valid key."),
    ],
)
def test_litellms_words_for_a_wrong_model_or_key_are_known(message, advice):
    assert advice in str(explain(message))


async def test_a_lower_output_limit_is_kept_to_from_then_on(start, api):
    refusal = HttpError(400, "max_tokens: 64000 > 8192, which is the maximum allowed")
    async with start(refusal, Reply("One."), Reply("Two.")) as rig:
        await rig.ask()
        await rig.ask()
    assert [body["max_tokens"] for body in api.requests] == [64_000, 8192, 8192]


async def test_a_gateway_gets_the_key_in_x_api_key_too(start, api):
    api.key_header = "x-api-key"
    async with start(Reply("Hi.")) as rig:
        assert (await rig.ask()).outcome is Outcome.DONE
    assert "x-api-key" not in plain_headers("https://api.anthropic.com")


def test_a_zero_at_the_end_does_not_replace_the_count_of_the_start():
    decoder, usage = StreamDecoder(), {"input_tokens": 0, "output_tokens": 5}
    list(decoder.decode({"type": "message_start", "message": {"usage": {"input_tokens": 200_000}}}))
    (update,) = decoder.decode({"type": "message_delta", "delta": {}, "usage": usage})
    assert (update.usage.input_tokens, update.usage.output_tokens) == (200_000, 5)


@pytest.mark.parametrize(
    ("flag", "variables", "expected"),
    [
        ("sonnet", {"ANTHROPIC_MODEL": "haiku"}, "claude-sonnet-5-6"),
        (None, {"ANTHROPIC_MODEL": "haiku"}, "claude-haiku-5-5"),
        (None, {"ANTHROPIC_MODEL": " "}, "from-settings"),
        ("sonnet", {"ANTHROPIC_DEFAULT_SONNET_MODEL": "ours"}, "ours"),
    ],
)
def test_a_family_names_its_newest_model_and_the_variable_is_read(
    monkeypatch, flag, variables, expected
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    settings = Settings(model="from-settings")
    assert check_model(settings, flag) == make_model(settings, flag).name == expected


async def test_a_refusal_after_a_result_is_paid_for_and_offers_the_way_back(start):
    free = Reply(Use("look"), usage={"input_tokens": 0, "output_tokens": 0})
    refusal = Reply("No", stop="refusal", usage={"input_tokens": 1_000_000})
    async with start(free, refusal, tools=LOOK) as rig:
        assert "/rewind" in (await rig.ask()).error
    assert cost_usd(rig) == pytest.approx(4, abs=0.01)


@pytest.mark.parametrize(("second", "outcome"), [("Done.", Outcome.DONE), ("", Outcome.FAILED)])
async def test_thinking_that_fills_the_limit_gets_one_more_try(start, api, second, outcome):
    filled = Reply(Thinking("Hm."), stop="max_tokens")
    async with start(filled, Reply(second) if second else filled) as rig:
        assert (await rig.ask()).outcome is outcome
    assert [body["max_tokens"] for body in api.requests] == [64_000, 128_000]
    assert api.requests[0]["messages"] == api.requests[1]["messages"]


async def test_a_need_for_data_retention_names_a_model_without_it(start):
    async with start(HttpError(400, "This model requires 30-day data retention.")) as rig:
        assert "such as claude-opus-5-5" in (await rig.ask()).error


@pytest.mark.parametrize(
    ("model", "is_old"),
    [
        ("claude-haiku-4-5", True),
        ("us.anthropic.claude-opus-4-6-v1", True),
        ("claude-sonnet-4-20250514", True),
        ("claude-opus-4-7", False),
        ("claude-opus-5-6", False),
    ],
)
def test_bedrock_is_asked_for_an_older_model_in_the_older_way(model, is_old):
    tools = [{"name": "look", "eager_input_streaming": True}]
    fields = BEDROCK.request(json.dumps({"model": model, "tools": tools}).encode())
    assert fields.get("anthropic_version") == ("bedrock-2023-05-31" if is_old else None)
    assert ("eager_input_streaming" in fields["tools"][0]) != is_old


def test_a_request_to_bedrock_stays_under_its_limit():
    model = make_model(Settings(provider="bedrock"), None)
    assert model.history_rules.max_request_bytes() < 20_000_000


@pytest.mark.parametrize(
    "message",
    [
        "tools.1.custom.input_schema: JSON schema is invalid",
        "Invalid schema for function 'odd': 'uri' is not a valid format",
        "GenerateContentRequest.tools[0].function_declarations[1].parameters: unknown name",
    ],
)
async def test_a_tool_whose_schema_is_refused_is_left_out(start, api, message):
    assert type(explain(message)) is SchemaRejected
    async with start(HttpError(400, message), Reply("Hi."), tools=[*LOOK, tool("odd")]) as rig:
        assert (await rig.ask()).outcome is Outcome.DONE
    assert [each["name"] for each in api.requests[1]["tools"]] == ["look"]
    assert rig.of(Noticed)[0].text.startswith("Going on without odd.")


async def test_the_limit_and_the_totals_agree_on_a_model_that_a_gateway_renames(start):
    renamed = event("message_start", message={"model": "ours", "usage": {"input_tokens": 500_000}})
    async with start(Reply(renamed, Use("look")), tools=LOOK) as rig:
        rig.agent.budget.limit(None, 1)
        error = (await rig.ask()).error
    assert rig.of(ResponseFinished)[0].model == "ours"
    assert f"${cost_usd(rig):.4f} is spent" in error
