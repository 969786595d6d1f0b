"""The agent's loop does the same over the Messages, Responses and Chat Completions APIs."""

import base64

import pytest

from agentrepl.core.calls import Media, Result, Status
from agentrepl.core.events import (
    CallDelta,
    Compacted,
    MediaDropped,
    Outcome,
    ResponseFinished,
    RetryScheduled,
    TextDelta,
    ThinkingDelta,
)
from tests.support.agent_rig import Rig, tool
from tests.support.media import image
from tests.support.mock_api import Cut, ErrorEvent, Gate, HttpError, Reply, Text, Thinking, Use
from tests.support.providers import CHAT, GATEWAY, RESPONSES, history_of, providers

__all__ = ["providers"]

IMAGE = Media("image/png", base64.b64encode(image()).decode())


async def echo(context, word="nothing"):
    return f"echo {word}"


async def picture(context):
    return Result(Status.SUCCEEDED, "A picture.", media=(IMAGE,))


@pytest.fixture(params=[GATEWAY, RESPONSES, CHAT])
def name(request):
    return request.param


@pytest.fixture
def api(providers, name):
    return providers.mock(name)


@pytest.fixture
def start(providers, api, name, tmp_path):
    def make(*answers):
        api.add(*answers)
        tools = [tool("echo", echo), tool("picture", picture)]
        return Rig(providers.model(name), tmp_path, tools=tools)

    return make


def streamed(rig, kind):
    return "".join(delta.text for delta in rig.of(kind))


async def test_a_response_of_too_many_calls_runs_none(start):
    async with start(Reply(*[Use("echo", "")] * 1001), Reply("Ok.")) as rig:
        assert "over 1,000 calls" in (await rig.ask()).error
        assert (await rig.ask()).outcome is Outcome.DONE
    assert rig.results == []


async def test_reasoning_text_and_calls_stream_and_go_back(start, api, name):
    calls = Use("echo", {"word": "one"}), Use("echo", {"word": "twö"}, delta_size=3)
    async with start(
        Reply(Thinking("Let me ponder this."), "I look.", *calls), Reply("Ok.")
    ) as rig:
        rig.agent.models.set_effort("high")
        assert (await rig.ask()).outcome is Outcome.DONE
    assert streamed(rig, ThinkingDelta) == "Let me ponder this."
    assert streamed(rig, TextDelta) == "I look.Ok."
    assert streamed(rig, CallDelta) == '{"word": "one"}{"word": "tw\\u00f6"}'
    assert [result.text for result in rig.results] == ["echo one", "echo twö"]
    assert all(word in history_of(api.requests[1]) for word in ("ponder", "I look.", "echo one"))
    assert "effort" in str(api.requests[0]) and "'high'" in str(api.requests[0])
    first = rig.of(ResponseFinished)[0]
    assert (first.model, first.stop_reason, first.usage.output_tokens) == (name, "tool_use", 30)


async def test_an_image_reaches_the_model_and_leaves_if_it_is_refused(start, api):
    refusal = HttpError(400, "Invalid image.")
    async with start(Reply(Use("picture", {}), Use("echo", {})), refusal, Reply("Ok.")) as rig:
        assert (await rig.ask()).outcome is Outcome.DONE
    assert [IMAGE.data in history_of(body) for body in api.requests] == [False, True, False]
    assert len(rig.of(MediaDropped)) == 1


async def test_faults_are_retried_and_a_cut_call_never_runs(start):
    faults = (
        HttpError(429, headers={"retry-after": "0"}),
        Reply(Text("Half", Cut())),
        Reply(Use("echo", {"word": "cut"}), Cut(cleanly=True)),
        Reply("Half", ErrorEvent()),
    )
    async with start(*faults, Reply("Whole.")) as rig:
        assert (await rig.ask()).outcome is Outcome.DONE
    assert len(rig.of(RetryScheduled)) == len(faults)
    assert [response.text for response in rig.of(ResponseFinished)] == ["Whole."]


async def test_an_interrupt_keeps_the_text_alone(start, api):
    cut = Reply(Thinking("Pondering."), "So far.", Use("echo", '{"word": ', gate := Gate()))
    async with start(cut, Reply("Ok.")) as rig:
        rig.agent.submit("go")
        await gate.reached()
        await rig.see(CallDelta)
        assert (await rig.interrupt()).outcome is Outcome.INTERRUPTED
        assert (await rig.ask("on")).outcome is Outcome.DONE
    sent = history_of(api.requests[1])
    assert ("So far." in sent, "Pondering" in sent, "echo" in sent) == (True, False, False)


async def test_broken_cut_and_twin_calls_are_each_answered(start):
    async with start(
        Reply(Thinking("Hm."), Use("echo", '{"word": oops}', id="same")),
        Reply(Use("echo", {"word": "a"}, id="same"), Use("echo", '{"wo'), stop="max_tokens"),
        Reply(Use("echo", {"word": "b"}, id="same"), Use("echo", {"word": "c"}, id="x" * 50)),
        Reply("Ok.", Thinking("An afterthought.")),
        Reply("Again."),
    ) as rig:
        assert [(await rig.ask()).outcome for _ in range(2)] == [Outcome.DONE] * 2
    ran = [result.text for result in rig.results if result.status is Status.SUCCEEDED]
    assert (len(rig.results), ran) == (5, ["echo b", "echo c"])


async def test_an_overflow_compacts(start, api, name):
    said = "This model's maximum context length is 9000 tokens. Yours resulted in 9100 tokens."
    words = "prompt is too long: 9100 tokens > 9000 maximum" if name == GATEWAY else said
    answers = Reply("Early words."), HttpError(400, words), Reply("The summary."), Reply("Ok.")
    async with start(*answers) as rig:
        await rig.ask()
        assert (await rig.ask()).outcome is Outcome.DONE
        assert rig.agent.window.tokens == 9000
    assert [each.summary for each in rig.of(Compacted)] == ["The summary."]
    assert "Early words" not in history_of(api.requests[-1])


async def test_rejected_reasoning_is_dropped(start, api):
    refusal = HttpError(400, "The signature of the encrypted content could not be verified.")
    async with start(Reply(Thinking("Pondering."), Use("echo", {})), refusal, Reply("Ok.")) as rig:
        assert (await rig.ask()).outcome is Outcome.DONE
    assert ["Pondering" in history_of(body) for body in api.requests] == [False, True, False]


async def test_errors_say_the_cause_and_the_next_step(start, name):
    variable = {GATEWAY: "GATEWAY_KEY", RESPONSES: "OPENAI_API_KEY", CHAT: "WORK_PASS_ID"}[name]
    async with start(HttpError(401), Reply("No.", stop="refusal")) as rig:
        assert f"Set {variable} to a valid key" in (await rig.ask()).error
        assert "declined to answer" in (await rig.ask()).error
        rig.agent.models.set_model(f"{name.split(':')[0]}:nonesuch")
        assert "has no model called nonesuch" in (await rig.ask()).error


async def test_a_redirect_is_not_followed(start, providers, name):
    other = providers.chat if name != CHAT else providers.responses
    async with start(HttpError(307, headers={"location": other.url + other.path})) as rig:
        assert "redirect" in (await rig.ask()).error
    assert other.connections == 0
