"""The two formats against OpenAI's own types, and what each server does differently."""

import base64
import json
from contextlib import aclosing

import pytest

from agentrepl.core.blocks import (
    WEB_SEARCH_DEFINITION,
    MediaBlock,
    StopReason,
    TextBlock,
    ThinkingBlock,
    tool_definition,
)
from agentrepl.core.calls import Media
from agentrepl.core.config.settings import ProviderSettings, Settings
from agentrepl.core.events import Noticed, Outcome, ResponseFinished, RetryScheduled, Usage
from agentrepl.core.runtime.errors import UsageError
from agentrepl.model.protocol import GarbledResponse, RetryableError, SchemaRejected
from agentrepl.model.providers.openai.chat_api import ChatDecoder
from agentrepl.model.providers.openai.responses_api import ResponsesDecoder
from agentrepl.model.providers.registry import check_model, make_model
from agentrepl.model.providers.table import BUILT_IN, find_endpoint, split_model
from agentrepl.model.request import Message, ModelRequest
from agentrepl.model.response import ResponseBuilder, UniqueIds
from agentrepl.tools.registry import BUILT_IN_TOOLS
from tests.support.agent_rig import Rig
from tests.support.api_rules import Rejected
from tests.support.media import image, pdf
from tests.support.mock_api import ErrorEvent, HttpError, Reply, Thinking, Use
from tests.support.mock_openai import CACHED_TOKENS, MockChat
from tests.support.openai_rules import ChatRules, ResponsesRules, count_tokens
from tests.support.providers import CHAT, RESPONSES, providers

__all__ = ["providers"]


def two_reads():
    reads = Use("read", {"file_path": "a.png"}), Use("read", {"file_path": "a.pdf"})
    return Reply(Thinking("Let me think about it at length."), "I look.", *reads)


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "a.png").write_bytes(image())
    (tmp_path / "a.pdf").write_bytes(pdf(1))
    return tmp_path


async def test_the_mocks_and_the_requests_fit_openais_types(providers, folder):
    from openai.types import chat, responses
    from pydantic import TypeAdapter

    for name in (RESPONSES, CHAT):
        api = providers.mock(name)
        api.add(Reply("A", ErrorEvent()), two_reads(), Reply("Cut", stop="max_tokens"), Reply("."))
        async with Rig(providers.model(name), folder) as rig:
            assert (await rig.ask()).outcome is Outcome.DONE
        usage = rig.of(ResponseFinished)[0].usage
        assert usage.cache_read_tokens == CACHED_TOKENS
        assert usage.prompt_tokens == count_tokens(api.requests[1])

    def check(kind, values):
        adapter = TypeAdapter(kind)
        for value in values:
            adapter.validate_python(value, strict=True)

    events = {
        "response.created": responses.ResponseCreatedEvent,
        "response.output_item.added": responses.ResponseOutputItemAddedEvent,
        "response.output_item.done": responses.ResponseOutputItemDoneEvent,
        "response.output_text.delta": responses.ResponseTextDeltaEvent,
        "response.reasoning_summary_text.delta": responses.ResponseReasoningSummaryTextDeltaEvent,
        "response.function_call_arguments.delta": responses.ResponseFunctionCallArgumentsDeltaEvent,
        "response.completed": responses.ResponseCompletedEvent,
        "response.incomplete": responses.ResponseIncompleteEvent,
        "response.failed": responses.ResponseFailedEvent,
    }
    assert {event["type"] for event in providers.responses.sent} == events.keys()
    for event in providers.responses.sent:
        events[event["type"]].model_validate(event, strict=True)
    for chunk in providers.chat.sent:
        chat.ChatCompletionChunk.model_validate(chunk, strict=True)
    body = providers.responses.requests[-1]
    assert (
        body.keys() - {"stream"}
        <= responses.ResponseCreateParams.__args__[1].__annotations__.keys()
    )
    check(responses.ResponseInputItemParam, body["input"])
    check(responses.FunctionToolParam, body["tools"])
    body = providers.chat.requests[-1]
    assert body.keys() <= chat.CompletionCreateParams.__args__[1].__annotations__.keys()
    check(chat.ChatCompletionMessageParam, body["messages"])
    check(chat.ChatCompletionFunctionToolParam, body["tools"])


@pytest.mark.parametrize(
    ("provider", "model", "sent_back"),
    [
        ("gemini", "gemini-3-pro", '"thought_signature": "signed2"'),
        ("deepseek", "deepseek-v4", '"reasoning_content": "Let me think about it at length."'),
        ("openrouter", "anthropic/claude", '"signature": "sig2"'),
    ],
)
async def test_a_hosted_server_gets_what_it_demands(
    provider, model, sent_back, folder, monkeypatch
):
    answers = Reply(Use("glob", {"pattern": "*"})), two_reads(), Reply("Ok."), Reply("Again.")
    with MockChat(*answers, flavour=provider) as api:
        monkeypatch.setenv(BUILT_IN[provider].key_variable, api.key)
        settings = Settings(effort="low", providers={provider: ProviderSettings(base_url=api.url)})
        async with Rig(make_model(settings, f"{provider}:{model}"), folder) as rig:
            assert (await rig.ask()).outcome is Outcome.DONE
            rig.agent.models.set_model(f"{provider}:gpt-6.2")  # to which those calls are foreign
            assert (await rig.ask()).outcome is Outcome.DONE
    assert len(rig.results) == 3
    assert [sent_back in json.dumps(body) for body in api.requests[2:]] == [True, False]
    assert ("cache_control" in api.requests[0]) == (provider == "openrouter")


def encoded(name, request):
    model = make_model(Settings(), name)
    return json.loads(model.provider.encode(request, model.choice))


def test_schemas_are_adapted_and_a_property_named_like_a_keyword_is_kept():
    named = {"additionalProperties": {"type": "array"}, "n": {"exclusiveMinimum": 0}}
    schema = {"$schema": "x", "anyOf": [{"properties": named}], "additionalProperties": False}
    tools = tool_definition("odd", "Odd.", schema), tool_definition("bare", "Bare.", {})
    request = ModelRequest("", tools, (Message("user", (TextBlock.of("go"),)),), may_call=False)
    ResponsesRules().check(encoded("openai:gpt-6.2", request))
    body = encoded("gemini:gemini-3-pro", request)
    assert body["tool_choice"] == "none"
    assert body["tools"][0]["function"]["parameters"] == {
        "type": "object",
        "properties": {"additionalProperties": {"type": "array", "items": {}}, "n": {}},
    }


def test_a_model_that_does_not_reason_is_asked_for_no_reasoning():
    media = MediaBlock(Media("application/pdf", base64.b64encode(b"%PDF").decode()))
    tools = tuple(tool_definition(t.name, t.description, t.schema) for t in BUILT_IN_TOOLS)
    request = ModelRequest("Be brief.", tools, (Message("user", (media, TextBlock.of("go"))),))
    ResponsesRules().check(encoded("openai:plain", request))
    ChatRules().check(body := encoded("ollama:plain", request))
    assert "A PDF was left out" in body["messages"][-1]["content"]


CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
ITEM = {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}
USER = {"role": "user", "content": "go"}


@pytest.mark.parametrize(
    ("history", "why"),
    [
        (
            {"messages": [{"role": "assistant", "content": "", "tool_calls": [CALL]}, USER]},
            "without",
        ),
        ({"messages": [{"role": "tool", "tool_call_id": "c", "content": "x"}]}, "follow its call"),
        ({"messages": [{"role": "assistant", "content": ""}, USER]}, "empty"),
        ({"messages": [{"role": "assistant", "content": "x", "reasoning": "y"}, USER]}, "foreign"),
        ({"input": [ITEM]}, "No tool output"),
        ({"input": [{"type": "reasoning", "id": "rs_1"}]}, "not found"),
        ({"input": [{"type": "reasoning", "id": "rs_0", "encrypted_content": "e"}]}, "following"),
        ({"input": [{**ITEM, "id": "fc_0"}]}, "required reasoning"),
    ],
)
def test_the_mocks_refuse_what_the_apis_refuse(history, why):
    rules, body = ChatRules(), {"model": "gpt-6.2", "stream": True, **history}
    if "input" in history:
        rules, body = ResponsesRules(), {**body, "store": False}
        reasoning = {"type": "reasoning", "id": "rs_0", "encrypted_content": "e"}
        rules.issue("gpt-6.2", [reasoning, {**ITEM, "id": "fc_0"}])
    with pytest.raises(Rejected, match=why):
        rules.check(body)


def decoded(decoder, chunks):
    """The response, or None if the stream counts as cut short."""
    builder = ResponseBuilder("m", UniqueIds())
    for chunk in chunks:
        for delta in decoder.decode(chunk):
            builder.add(delta)
    return builder.finish(builder.stop_reason) if builder.is_complete else None


def piece(name=None, arguments="", **ids):
    return {**ids, "function": {"name": name, "arguments": arguments}}


@pytest.mark.parametrize(
    "pieces",
    [
        [piece("a", '{"n"', index=0), piece("b", "{}", index=1), piece(None, ":1}", index=0)],
        [piece("a", '{"n"', id="x"), piece("b", "{}", id="y"), piece(None, ":1}", id="x")],
        [piece("a", '{"n":1}', index=0, id="x"), piece("b", index=0, id="y")],
        [piece("a", '{"n"'), piece(None, ":1}"), piece("b")],
        [piece(None, '{"n"', index=0), piece("a", ":1}", index=0), piece("b", {}, index=1)],
        [piece("a", {"n": 1}, index=0, id="x"), piece("b", index=1, id="x")],
    ],
)
def test_a_chat_calls_pieces_are_matched_by_index_or_id_or_order(pieces):
    chunks = [{"choices": [{"delta": {"tool_calls": [each]}}]} for each in pieces]
    assert decoded(ChatDecoder(), chunks) is None
    response = decoded(ChatDecoder(), [*chunks, {"choices": [{"finish_reason": "stop"}]}])
    assert [(call.name, call.arguments) for call in response.calls] == [("a", {"n": 1}), ("b", {})]
    assert (response.stop_reason, len({call.id for call in response.calls})) == ("tool_use", 2)


@pytest.mark.parametrize(
    ("usage", "expected"),
    [
        ({"prompt_cache_hit_tokens": 60}, Usage(40, 5, 60)),
        (
            {"prompt_tokens_details": {"cached_tokens": 6, "cache_write_tokens": 4}},
            Usage(90, 5, 6, 4),
        ),
        ({"prompt_tokens_details": None, "total_tokens": 150}, Usage(100, 50)),
    ],
)
def test_cached_tokens_are_counted_once(usage, expected):
    counts = {"prompt_tokens": 100, "completion_tokens": 5, **usage}
    chunks = [{"choices": [{"finish_reason": "stop"}]}, {"choices": [{}], "usage": counts}]
    assert decoded(ChatDecoder(), chunks).usage == expected


def event(kind, **fields):
    return {"type": f"response.{kind}", **fields}


def test_a_response_with_no_indexes_and_a_late_encryption_is_read():
    reasoning = {"type": "reasoning", "id": "rs", "summary": []}
    start = [
        event("output_item.done", item=reasoning),
        event("output_item.added", item={**ITEM, "arguments": ""}),
        event("function_call_arguments.delta", delta='{"n"'),
    ]
    call = {**ITEM, "arguments": '{"n":1}'}
    output = [{**reasoning, "encrypted_content": "late"}, call]
    end = [event("output_item.done", item=call), event("completed", response={"output": output})]
    response = decoded(ResponsesDecoder(), [*start, *end])
    assert (response.calls[0].arguments, response.provider_state["items"]) == ({"n": 1}, output)
    assert decoded(ResponsesDecoder(), [*start, event("completed", response={})]) is None


@pytest.mark.parametrize(("tokens", "reason"), [(16, "OUTPUT_LIMIT"), (15, "END_TURN")])
def test_a_response_that_fills_its_limit_is_cut_though_it_is_called_complete(tokens, reason):
    end = event("completed", response={"max_output_tokens": 16, "usage": {"output_tokens": tokens}})
    response = decoded(ResponsesDecoder(), [event("output_text.delta", delta="Once"), end])
    assert response.stop_reason == StopReason[reason]


def test_state_that_the_log_could_not_hold_is_garbled():
    output = [{"type": "reasoning", "n": float("nan")}]
    with pytest.raises(GarbledResponse):
        decoded(ResponsesDecoder(), [event("completed", response={"output": output})])


@pytest.mark.parametrize(
    ("host", "url"),
    [
        ("0.0.0.0", "http://127.0.0.1:11434/v1"),
        (":7000", "http://127.0.0.1:7000/v1"),
        ("box", "http://box:11434/v1"),
        ("[::1]:7000", "http://[::1]:7000/v1"),
        ("https://box/ollama/", "https://box/ollama/v1"),
    ],
)
def test_ollamas_variable_is_read_as_ollama_reads_it(host, url, monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", host)
    assert find_endpoint("ollama", Settings()).row.url == url


def test_a_prefix_counts_only_if_it_names_a_provider():
    bedrock = "global.anthropic.claude-haiku-4-5-20251001-v1:0"
    assert split_model(bedrock, Settings()) == ("anthropic", bedrock)
    assert split_model("ollama:qwen3:8b", Settings()) == ("ollama", "qwen3:8b")
    assert check_model(Settings(), "anthropic:x") == "x"
    assert encoded("anthropic:openai:x", ModelRequest("", (), ()))["model"] == "openai:x"
    with pytest.raises(UsageError, match="Name a model after the colon"):
        check_model(Settings(), "openai:")


async def test_ollama_is_asked_for_its_window_before_it_can_cut_a_prompt(tmp_path, monkeypatch):
    (tmp_path / "long.txt").write_text("some plain words, as in any file.\n" * 1500)
    answers = Reply(Use("read", {"file_path": "long.txt"})), Reply("Read."), Reply("More.")
    with MockChat(*answers, key=None) as api:
        api.ollama_window, api.loaded = 4096, [{"name": "other:latest", "context_length": 99_000}]
        monkeypatch.setenv("OLLAMA_HOST", api.url)
        async with Rig(make_model(Settings(), "ollama:plain"), tmp_path) as rig:
            assert (await rig.ask()).outcome is Outcome.DONE
            assert "OLLAMA_CONTEXT_LENGTH" in rig.of(Noticed)[0].text
            api.ollama_window, api.loaded = 32_768, []  # as that notice says
            rig.agent.models.set_model("ollama:plain")
            await rig.ask()
    assert all(count_tokens(body) + body["max_tokens"] <= 4096 for body in api.requests[:2])
    assert [each.context_window for each in rig.of(ResponseFinished)] == [4096, 4096, 32_768]


def ended(reason, *contents):
    chunks = [{"choices": [{"delta": {"content": each}}]} for each in contents]
    return decoded(ChatDecoder(), [*chunks, {"choices": [{"finish_reason": reason}]}])


def test_geminis_filters_are_no_finished_answer():
    assert ended("content_filter: RECITATION", "Half a").stop_reason == StopReason.REFUSAL
    with pytest.raises(RetryableError):
        ended("function_call_filter: MALFORMED_FUNCTION_CALL")


def test_content_may_be_a_list_of_thinking_and_text():
    def thinking(text):
        return {"type": "thinking", "thinking": [{"type": "text", "text": text}]}

    first, second = [thinking("Let me")], [thinking(" see."), {"type": "text", "text": "It"}]
    response = ended("stop", "", first, second, " is.")
    assert response.blocks == (ThinkingBlock.of("Let me see."), TextBlock.of("It is."))


def test_openrouters_alias_for_claude_is_cached():
    request = ModelRequest("", (), (Message("user", (TextBlock.of("go"),)),))
    assert "cache_control" in encoded("openrouter:~anthropic/claude-sonnet-latest", request)


async def test_an_organization_that_is_refused_summaries_goes_on_without(providers, tmp_path):
    words = "Your organization must be verified to generate reasoning summaries."
    error = {"message": words, "param": "reasoning.summary", "code": "unsupported_value"}
    refusal = HttpError(400, body=json.dumps({"error": error}).encode())
    providers.responses.add(refusal, Reply("One."), Reply("Two."), refusal)
    async with Rig(providers.model(RESPONSES), tmp_path) as rig:
        assert [(await rig.ask()).outcome for _ in range(2)] == [Outcome.DONE] * 2
        assert [words[:-1] in each.text for each in rig.of(Noticed)] == [True]
        assert words[:-1] in (await rig.ask()).error
    sent = providers.responses.requests
    assert ["reasoning" in body for body in sent] == [True, False, False, False]
    assert all(body["include"] == ["reasoning.encrypted_content"] for body in sent)


@pytest.mark.parametrize("name", [CHAT, RESPONSES])
async def test_a_refused_schemas_position_is_among_the_tools_that_were_sent(providers, name):
    where = "tools[0].function_declarations[1].parameters.properties[0].value"
    providers.mock(name).add(HttpError(400, f"Unknown name \"const\" at '{where}'"))
    tools = WEB_SEARCH_DEFINITION, *(tool_definition(each, "A.", {}) for each in ("good", "odd"))
    request = ModelRequest("", tools, (Message("user", (TextBlock.of("go"),)),))
    async with aclosing(providers.model(name)) as model:
        with pytest.raises(SchemaRejected) as raised:
            await model.stream(request, print)
    assert raised.value.tool == "odd"


@pytest.mark.parametrize(
    ("name", "field", "retries"),
    [
        (CHAT, "max_completion_tokens", 0),
        ("work:deployment", "max_completion_tokens", 1),
        ("work:plain", "max_tokens", 0),
    ],
)
async def test_the_output_limit_has_the_name_that_the_model_takes(
    providers, tmp_path, name, field, retries
):
    providers.chat.otherwise(Reply("Done."))
    model = providers.model(name, max_output_tokens=900, thinking=None)
    async with Rig(model, tmp_path) as rig:
        assert [(await rig.ask()).outcome for _ in range(2)] == [Outcome.DONE] * 2
    limits = [{k: v for k, v in body.items() if "max_" in k} for body in providers.chat.requests]
    assert (limits, len(rig.of(RetryScheduled))) == ([{field: 900}] * 2, retries)


async def test_the_output_limit_is_renamed_even_after_another_retry(providers, tmp_path):
    providers.chat.otherwise(Reply("Done."))
    model = providers.model("work:deployment", max_output_tokens=900, thinking=None)
    stream, faults = model.stream, [RetryableError("Busy", wait_seconds=0)]

    async def busy_at_first(request, on_delta):
        if faults:
            raise faults.pop()
        await stream(request, on_delta)

    model.stream = busy_at_first
    async with Rig(model, tmp_path) as rig:
        assert (await rig.ask()).outcome is Outcome.DONE
    assert len(rig.of(RetryScheduled)) == 2
