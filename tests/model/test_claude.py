import asyncio
import json
import socket
import time
from email.utils import formatdate

import pytest

from agentrepl.core.events import (
    CallDelta,
    Outcome,
    ResponseDiscarded,
    ResponseFinished,
    RetryScheduled,
    TextDelta,
    ThinkingDelta,
    ThinkingDropped,
    Usage,
)
from agentrepl.model import http_client, transport
from agentrepl.model.providers.claude.endpoints import BadBaseUrl
from tests.support.agent_rig import tool
from tests.support.claude import claude_model
from tests.support.mock_api import (
    Cut,
    ErrorEvent,
    Gate,
    HttpError,
    Raw,
    Reply,
    Text,
    Thinking,
    Use,
)

pytestmark = pytest.mark.usefixtures("client")

LOOK = [tool("look")]


def raw(kind, **fields):
    return Raw(f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n".encode())


async def test_streams_thinking_text_and_arguments(start):
    first = Reply(
        Thinking("Let me think about it."), "I will look now.", Use("look", {"at": "é" * 9})
    )
    async with start(first, Reply("Done."), tools=LOOK) as rig:
        await rig.ask()
    assert [delta.text for delta in rig.of(ThinkingDelta)] == ["Let me think abo", "ut it."]
    assert [(d.index, d.text) for d in rig.of(TextDelta)] == [(1, "I will look now."), (0, "Done.")]
    assert json.loads("".join(delta.text for delta in rig.of(CallDelta))) == {"at": "é" * 9}
    assert rig.of(ResponseFinished)[0].calls[0].arguments == {"at": "é" * 9}


async def test_requests_are_cached_and_share_a_socket(start, api, monkeypatch):
    monkeypatch.setattr(transport, "_LINGER_SECONDS", 30)
    async with start(Reply(Use("look")), Reply("Done."), tools=LOOK) as rig:
        await rig.ask()
    first, second = api.requests
    assert first["cache_control"] == first["system"][0]["cache_control"] == {"type": "ephemeral"}
    assert first["thinking"] == {"type": "adaptive", "display": "summarized"}
    assert first["tools"][0]["eager_input_streaming"]
    assert {**second, "messages": second["messages"][:1]} == first
    assert api.connections == 1


@pytest.mark.parametrize("model", ["claude-haiku-4-5", "claude-haiku-4-5-20251001"])
async def test_a_model_without_adaptive_thinking_is_not_asked_for_it(start, model):
    async with start(Reply("Hi."), model=model, system="", tools=[]) as rig:
        assert (await rig.ask()).outcome is Outcome.DONE
    assert rig.of(ResponseFinished)[0].context_window == 200_000


async def test_counts_tokens_and_cost(start):
    usage = {
        "input_tokens": 1000,
        "output_tokens": 2000,
        "cache_read_input_tokens": 10_000,
        "cache_creation_input_tokens": 700,
        "cache_creation": {"ephemeral_5m_input_tokens": 400, "ephemeral_1h_input_tokens": 300},
        "server_tool_use": {"web_search_requests": 2},
    }
    async with start(Reply("Hi.", usage=usage)) as rig:
        await rig.ask()
    (response,) = rig.of(ResponseFinished)
    assert response.usage == Usage(1000, 2000, 10_000, 400, 300, 2)
    assert response.cost_usd == pytest.approx(0.004 + 0.04 + 0.002 + 0.002 + 0.0024 + 0.02)


async def test_overlapping_blocks_and_unknown_things_are_taken(start, api):
    call = {"type": "tool_use", "id": "call:1", "name": "look"}
    novel = {"type": "novel", "field": 1}
    overlap = raw("content_block_start", index=7, content_block=call), raw("novel_event")
    async with start(
        Reply(Text("a", *overlap, "b"), novel, stop="tool_use"), Reply("."), tools=LOOK
    ) as rig:
        await rig.ask()
    assert api.requests[1]["messages"][1]["content"] == [
        {"type": "text", "text": "ab"},
        {**call, "id": "call_1", "input": {}},
        novel,
    ]
    assert rig.of(CallDelta)[0].index == 1


async def test_ids_stay_unique_when_a_server_repeats_them(start):
    same = Reply(Use("look", id="call"), Use("look", id="call"), id="msg")
    async with start(same, same, Reply("Done.", id="msg"), tools=LOOK) as rig:
        assert (await rig.ask()).outcome is Outcome.DONE
    responses = rig.of(ResponseFinished)
    assert len({response.response_id for response in responses}) == 3
    assert len({call.id for response in responses for call in response.calls}) == 4


async def test_a_character_split_between_deltas_is_joined(start):
    async with start(Reply(Text("\ud83d", "\ude00 \ud83d")), Reply("Yes.")) as rig:
        await rig.ask("odd \udce9")
        assert (await rig.ask()).outcome is Outcome.DONE
    assert rig.of(ResponseFinished)[0].text == "😀 \ufffd"


@pytest.mark.parametrize(
    "fault",
    [
        ErrorEvent(),
        Cut(),
        Cut(cleanly=True),
        Raw(b"event: content_block_delta\ndata: {not json\n\n"),
        Raw(b"event: content_block_delta\ndata: \xff\n\n"),
        Raw(b"event: content_block_delta\ndata: [1]\n\n"),
        Raw(b"event: content_block_delta\ndata: " + b"[" * 100_000 + b"\n\n"),
        Raw(b"event: content_block_delta\ndata: null\n\n"),
        raw("content_block_delta", index=9, delta={"type": "text_delta", "text": "x"}),
        raw("content_block_delta", index=0, delta={"type": "text_delta", "text": 5}),
    ],
)
async def test_a_broken_stream_is_discarded_and_nothing_counts_twice(start, fault):
    replies = Reply("Half", Use("look"), fault), Reply("Whole", Use("look")), Reply("Done.")
    async with start(*replies, tools=LOOK) as rig:
        assert (await rig.ask()).outcome is Outcome.DONE
    assert [event.response_id for event in rig.of(ResponseDiscarded)] == ["msg_1"]
    assert [response.text for response in rig.of(ResponseFinished)] == ["Whole", "Done."]
    assert (len(rig.of(RetryScheduled)), len(rig.results)) == (1, 1)


@pytest.mark.parametrize(
    "answer", [Reply(Raw(b"data: " + b"a" * (2 << 20))), HttpError(500, body=b"a" * (2 << 20))]
)
async def test_a_response_that_is_past_the_limit_ends_the_turn(start, monkeypatch, answer):
    monkeypatch.setattr(http_client, "MAX_MESSAGE_BYTES", 1 << 20)
    async with start(answer, Reply("Ok.")) as rig:
        assert "a response of over" in (await rig.ask()).error
        assert (await rig.ask()).outcome is Outcome.DONE


async def test_a_silent_stream_is_ended_and_retried(start, monkeypatch):
    monkeypatch.setattr(http_client, "IDLE_SECONDS", 0.3)
    async with start(Reply(Text("A few words", Gate())), *[Reply("Whole.")] * 7) as rig:
        await rig.ask()
    assert [response.text for response in rig.of(ResponseFinished)] == ["Whole."]


async def test_retries_are_visible_and_bounded(start):
    async with start(*[HttpError(529)] * 8) as rig:
        ended = await rig.ask("mine")
    retries = rig.of(RetryScheduled)
    assert [(retry.attempt, retry.max_attempts) for retry in retries] == [
        (n, 8) for n in range(2, 9)
    ]
    assert retries[-1].delay_seconds > 10 * retries[0].delay_seconds
    assert (ended.error, ended.unsent) == (
        "The API is overloaded. Try again in a while.",
        ("mine",),
    )


@pytest.mark.parametrize(
    ("error", "seconds"),
    [
        (HttpError(429, headers={"retry-after": "200"}), 200),
        (HttpError(503, headers={"retry-after": "1", "retry-after-ms": "90500"}), 90.5),
        (HttpError(400, headers={"retry-after": "99", "x-should-retry": "true"}), 99),
    ],
)
async def test_waits_as_long_as_the_server_asks_until_interrupted(start, api, error, seconds):
    async with start(error) as rig:
        rig.agent.submit("go")
        assert (await rig.see(RetryScheduled)).delay_seconds == seconds
        assert (await rig.interrupt()).outcome is Outcome.INTERRUPTED
    assert len(api.requests) == 1


async def test_retry_after_may_be_a_date_or_nonsense(start):
    values = "soon", "nan", formatdate(time.time() + 200, usegmt=True)
    async with start(*[HttpError(429, headers={"retry-after": value}) for value in values]) as rig:
        rig.agent.submit("go")
        assert 100 < (await rig.see(RetryScheduled, 3)).delay_seconds <= 200


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (HttpError(401), "Set ANTHROPIC_API_KEY"),
        (HttpError(402), "billing"),
        (HttpError(403), "may use claude-opus-5-6"),
        (HttpError(404, body=b"<html>\nnope</html>"), "no Messages API at that address. Check"),
        (HttpError(400, "prompt is too long: 9 tokens > 8 maximum"), "start a new conversation"),
        (HttpError(400, "two\nlines"), "(two lines)"),
        (HttpError(400, "invalid signature in thinking block"), "invalid signature"),
        (HttpError(429, error_code="enforced_spend_limit_reached"), "spend limit"),
        (HttpError(429, headers={"retry-after": "3600"}), "Try again in 60 minutes"),
        (HttpError(500, headers={"x-should-retry": "false"}), "status 500"),
        (Reply("Half", ErrorEvent("invalid_request_error", "bad")), "(bad)"),
        (Reply("Half", Use("look"), stop="refusal", details={"explanation": "no"}), "declined"),
        (Reply(Use("look"), stop="schema_enforcement_failed"), "schema"),
    ],
)
async def test_a_lasting_failure_is_one_line_and_hands_the_prompt_back(start, api, answer, words):
    async with start(answer, Reply("Hi."), tools=LOOK) as rig:
        ended = await rig.ask("mine")
        assert (ended.outcome, ended.unsent) == (Outcome.FAILED, ("mine",))
        assert words in ended.error
        assert "\n" not in ended.error
        await rig.ask("next")
    assert api.requests[1]["messages"] == [
        {"role": "user", "content": [{"type": "text", "text": "next"}]}
    ]
    assert not rig.of(RetryScheduled)
    assert not rig.results


async def test_an_unknown_model_is_named(start):
    async with start(model="claude-opus") as rig:
        assert "no model called claude-opus. Choose another with /model" in (await rig.ask()).error


async def test_a_web_page_is_not_taken_for_an_answer(start):
    async with start(*[HttpError(200, body=b"<html>Log in</html>")] * 3) as rig:
        assert "not a Messages API stream" in (await rig.ask()).error


async def test_an_unreachable_server_is_named_without_its_password(start):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        host = f"127.0.0.1:{closed.getsockname()[1]}"
        async with start(base_url=f"http://me:secret@{host}") as rig:
            ended = await rig.ask("mine")
    assert ended.error.startswith(f"Could not reach {host} (connection refused).")
    assert (ended.unsent, len(rig.of(RetryScheduled))) == (("mine",), 2)


@pytest.mark.parametrize(
    ("variables", "words"),
    [
        ({"ANTHROPIC_API_KEY": ""}, "There is no API key"),
        ({"ANTHROPIC_API_KEY": "wrong"}, "key was rejected"),
        ({"ANTHROPIC_API_KEY": "sec’ret"}, "unusual character"),
        ({"ANTHROPIC_API_KEY": "sec\nret"}, "ANTHROPIC_API_KEY"),
        ({"ANTHROPIC_API_KEY": "", "ANTHROPIC_PROFILE": "absent"}, "absent"),
    ],
)
async def test_bad_credentials_are_explained(start, monkeypatch, variables, words):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    async with start() as rig:
        await rig.agent.warm_up()
        error = (await rig.ask()).error
    assert words in error
    assert "sec" not in error


async def test_rejected_thinking_is_dropped_for_good(start, api):
    rejection = HttpError(400, "this block is bound to a different conversation")
    replies = Reply(Thinking("old"), "A"), rejection, Reply(Thinking("new"), "B"), Reply("C")
    async with start(*replies) as rig:
        outcomes = [(await rig.ask()).outcome for _ in range(3)]
    blocks = [block for message in api.requests[-1]["messages"] for block in message["content"]]
    assert [block["thinking"] for block in blocks if "thinking" in block] == ["new"]
    assert (outcomes, len(rig.of(ThinkingDropped))) == ([Outcome.DONE] * 3, 1)


@pytest.mark.parametrize("ending", ["/", "/v1", "/v1/", "/v1/messages"])
async def test_a_base_url_may_include_the_api_path(start, api, ending):
    async with start(Reply("Hi."), base_url=api.url + ending) as rig:
        assert (await rig.ask()).outcome is Outcome.DONE


@pytest.mark.parametrize(
    "url", ["localhost:8080", "ftp://h", "http://", "http://h:port", "http://[::1", "me:secret@h"]
)
def test_a_malformed_base_url_is_refused_at_once(url, monkeypatch):
    with pytest.raises(BadBaseUrl, match="--base-url must look like") as raised:
        claude_model("m", base_url=url)
    assert "secret" not in str(raised.value)
    monkeypatch.setenv("ANTHROPIC_BASE_URL", url)
    with pytest.raises(BadBaseUrl, match="ANTHROPIC_BASE_URL"):
        claude_model("m")


async def test_an_interrupt_at_any_step_of_a_request_ends_it(start, api):
    for ticks in range(40):
        async with start(Reply(Gate())) as rig:
            await rig.agent.warm_up()
            rig.agent.submit("go")
            for _ in range(ticks):
                await asyncio.sleep(0)
            assert (await rig.interrupt()).outcome is Outcome.INTERRUPTED
