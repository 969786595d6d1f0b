import json

import pytest

from agentrepl.agent.context.system_prompt import PLAN_BEGINS
from agentrepl.core.calls import Status
from agentrepl.core.decision import Mode
from agentrepl.core.events import (
    Compacted,
    CompactionStarted,
    Noticed,
    Outcome,
    PromptSent,
    ResponseFinished,
    TextDelta,
    TurnEnded,
)
from agentrepl.view.transcript.activity import Activity
from agentrepl.view.transcript.transcript import Transcript
from tests.support.agent_rig import tool
from tests.support.api_rules import count_tokens
from tests.support.mock_api import Cut, Gate, HttpError, Reply, Text, Thinking, Use

HAIKU = "claude-haiku-4-5"  # its window is 200,000 tokens
FULL = {"input_tokens": 950_000}
TOO_LONG = HttpError(400, "prompt is too long: 1000001 tokens > 1000000 maximum")


async def _pour(context, size=1):
    return "head " + "x" * size + " tail"


async def _delegate(context):
    return await context.run_subagent("look around")


TOOLS = [tool("pour", _pour), tool("task", _delegate)]


def sent(body):
    return json.dumps(body["messages"], ensure_ascii=False)


def texts(body):
    blocks = (each for m in body["messages"] for each in m["content"])
    return [block["text"] for block in blocks if "text" in block]


def is_summary_request(body):
    return "Write that summary now" in sent(body)


async def compact(rig, focus=""):
    rig.agent.context.compact(focus)
    return await rig.idle()


def fold(rig):
    transcript, activity = Transcript(lambda _: False), Activity()
    for event in rig.events:
        transcript.apply(event)
        activity.apply(event)
    return transcript, activity


async def test_near_the_limit_a_turn_compacts_and_carries_on(start, api):
    first = Reply(Thinking("Hm."), Use("pour"), usage=FULL)
    async with start(first, Reply("THE SUMMARY"), Reply("Done."), tools=TOOLS) as rig:
        assert (await rig.ask("fix {it}, exactly so")).outcome is Outcome.DONE
    _, summary, after = api.requests
    assert summary["messages"][1]["content"][0]["thinking"] == "Hm."
    assert "tool_choice" not in summary  # which would miss the cache
    (text,) = texts(after)
    assert "THE SUMMARY" in text
    assert "fix {it}, exactly so" in text
    assert after["messages"][1]["content"] == summary["messages"][1]["content"][1:]
    assert after["messages"][2]["content"] == summary["messages"][2]["content"][:-1]
    assert (after["system"], after["tools"]) == (summary["system"], summary["tools"])
    assert rig.replay()[:-1] == after["messages"]
    assert "".join(delta.text for delta in rig.of(TextDelta)) == "Done."
    transcript, activity = fold(rig)
    assert len(transcript.rows) == 1
    (compacted,) = rig.of(Compacted)
    assert compacted.tokens_before > 950_000 > 1000 > compacted.tokens_after
    responses = sum(event.cost_usd for event in rig.of(ResponseFinished))
    assert activity.usage.cost_usd == pytest.approx(responses + compacted.cost_usd)
    assert compacted.cost_usd > 0


async def test_a_waiting_prompt_and_plan_mode_survive_two_compactions(start, api):
    replies = Reply("One.", usage=FULL), Reply("S1"), Reply("Two."), Reply("S2"), Reply("Three.")
    async with start(*replies, mode=Mode.PLAN) as rig:
        await rig.ask("first")
        await rig.ask("my second prompt")
        await compact(rig)
        await rig.ask("third")
    assert "my second prompt" not in sent(api.requests[1])
    for body, prompt in ((api.requests[2], "my second prompt"), (api.requests[4], "third")):
        summary, *_, last = texts(body)
        assert (last, summary.count(PLAN_BEGINS)) == (prompt, 1)
    assert "S1" not in sent(api.requests[4])


async def test_plan_mode_that_has_ended_is_not_brought_back(start, api):
    async with start(*map(Reply, ("One.", "Two.", "S", "Three.")), mode=Mode.PLAN) as rig:
        await rig.ask()
        rig.agent.modes.set_mode(Mode.ASK)
        await rig.ask()
        await compact(rig)
        await rig.ask()
    assert "plan mode" not in sent(api.requests[-1])


@pytest.mark.parametrize(
    "overflow",
    [
        TOO_LONG,
        HttpError(413, body=b"<html>too big</html>"),
        HttpError(500, "no room", kind="exceed_context_size_error"),
        Reply("Half", Use("pour"), stop="model_context_window_exceeded"),
    ],
)
async def test_an_overflow_compacts_and_tries_again(start, api, overflow):
    async with start(Reply("One."), overflow, Reply("S"), Reply("Two."), tools=TOOLS) as rig:
        await rig.ask("first")
        ended = await rig.ask("second")
    assert (ended.outcome, len(rig.of(Compacted))) == (Outcome.DONE, 1)
    assert "second" in sent(api.requests[3])
    assert "One." not in sent(api.requests[3])


async def test_a_summary_request_that_is_too_long_is_trimmed_until_it_fits(start, api):
    def within_a_proxys_limit(body):
        if len(sent(body)) > 9000:
            return HttpError(413)
        return Reply("S" if is_summary_request(body) else "Done.")

    steps = [Reply(Thinking("Hm."), Use("pour", {"size": 3000}), Use("pour")) for _ in range(30)]
    async with start(*steps, *[within_a_proxys_limit] * 12, tools=TOOLS) as rig:
        assert (await rig.ask("the goal")).outcome is Outcome.DONE
    fitted = api.requests[-2]
    assert fitted["tool_choice"] == {"type": "none"}
    assert "the goal" in sent(fitted)
    assert rig.of(ResponseFinished)[29].calls[0].id in sent(fitted)
    assert "in part" in rig.of(Noticed)[0].text
    assert len(fold(rig)[0].rows) == 60


async def test_an_oversize_result_is_clipped_for_the_summary_and_less_so_after_it(start, api):
    first = Reply(Use("pour", {"size": 2_000_000}), usage={"input_tokens": 170_000})
    async with start(first, Reply("S"), Reply("Done."), tools=TOOLS, model=HAIKU) as rig:
        assert (await rig.ask()).outcome is Outcome.DONE
    short, long = (body["messages"][-1]["content"][0]["content"] for body in api.requests[1:])
    assert (short[:5], short[-5:], "left out" in short) == ("head ", " tail", True)
    assert 55_000 < len(short) < 60_000 < 390_000 < len(long) < 400_000


@pytest.mark.parametrize("has_history", [False, True])
async def test_an_oversize_prompt_is_handed_back_and_costs_no_history(start, api, has_history):
    huge = "word " * 200_000
    async with start(Reply("One."), Reply("Two."), model=HAIKU) as rig:
        if has_history:
            await rig.ask("first")
        ended = await rig.ask(huge)
        assert (ended.outcome, ended.unsent) == (Outcome.FAILED, (huge,))
        assert "prompt alone is too long" in ended.error
        assert (await rig.ask("small")).outcome is Outcome.DONE
        api.rejections.clear()
    assert not rig.of(CompactionStarted)
    assert texts(api.requests[-1]) == ["first", "One."] * has_history + ["small"]


async def test_an_oversize_prompt_that_was_interrupted_does_not_wedge(start, api):
    async with start(Reply("Hi."), model=HAIKU) as rig:
        rig.agent.submit("word " * 200_000)
        await rig.interrupt()
        assert (await rig.ask("small")).outcome is Outcome.DONE
        api.rejections.clear()
    assert texts(api.requests[-1])[-1] == "small"
    assert "withdrawn" in rig.of(Noticed)[0].text


@pytest.mark.parametrize(
    ("bad", "words", "is_charged"),
    [
        (Reply(Thinking("only")), "empty", True),
        (Reply("Half a summ", stop="max_tokens"), "cut short", True),
        (Reply("No.", stop="refusal"), "declined", True),
        (HttpError(403), "denied", False),
    ],
)
async def test_a_failed_summary_loses_nothing(start, api, bad, words, is_charged):
    async with start(Reply(Thinking("Hm."), "One."), TOO_LONG, bad, Reply("Two.")) as rig:
        await rig.ask("first")
        before, cost = rig.replay(), fold(rig)[1].usage.cost_usd
        ended = await rig.ask("second")
        assert (ended.outcome, ended.unsent) == (Outcome.FAILED, ("second",))
        assert words in ended.error
        assert (fold(rig)[1].usage.cost_usd > cost) == is_charged
        await rig.ask("again")
    assert api.requests[-1]["messages"][:-1] == before
    assert "Half" not in "".join(item.text for item in fold(rig)[0].items)


async def test_a_summary_that_breaks_off_or_calls_a_tool_is_asked_for_again(start, api):
    tries = Reply(Text("Half", Cut())), Reply(Use("pour")), Reply("Whole.")
    async with start(Reply("One."), *tries, tools=TOOLS) as rig:
        await rig.ask()
        await compact(rig)
    assert api.requests[-1]["tool_choice"] == {"type": "none"}
    assert (rig.of(Compacted)[0].summary, rig.results) == ("Whole.", [])


async def test_an_early_compaction_that_fails_is_not_tried_at_every_step(start):
    step = Reply(Use("pour"), usage=FULL)
    async with start(step, Reply(), step, Reply("Done."), tools=TOOLS) as rig:
        assert (await rig.ask()).outcome is Outcome.DONE
    assert len(rig.of(CompactionStarted)) == 1
    assert "Could not compact" in rig.of(Noticed)[0].text


async def test_a_compaction_that_frees_nothing_is_not_repeated(start):
    step = Reply(Use("pour"), usage=FULL)
    async with start(step, Reply("S"), step, step, Reply("Done."), tools=TOOLS) as rig:
        assert (await rig.ask()).outcome is Outcome.DONE
    assert len(rig.of(CompactionStarted)) == 1


async def test_a_window_that_fills_at_every_step_ends_the_turn(start):
    cycle = Reply(Use("pour")), TOO_LONG, Reply("S")
    async with start(*cycle * 4, tools=TOOLS) as rig:
        assert "each of 3 compactions" in (await rig.ask()).error


async def test_a_server_that_takes_nothing_is_given_up_on(start, api):
    async with start(Reply("One."), *[TOO_LONG] * 12) as rig:
        await rig.ask("first")
        ended = await rig.ask("second")
    assert (ended.outcome, ended.unsent) == (Outcome.FAILED, ("second",))
    assert [message["role"] for message in rig.replay()] == ["user", "assistant"]


async def test_a_small_window_is_learned_from_the_servers_error(start, api):
    overflows = []

    def llama(body):
        if (tokens := count_tokens(body)) > 4096:
            overflows.append(len(api.requests))
            said = f"request ({tokens} tokens) exceeds the available context size (4096 tokens)"
            return HttpError(400, said, kind="exceed_context_size_error")
        if is_summary_request(body):
            return Reply("S")
        return Reply(Use("pour", {"size": 800})) if len(api.requests) < 60 else Reply("Done.")

    async with start(*[llama] * 70, tools=TOOLS) as rig:
        assert (await rig.ask()).outcome is Outcome.DONE
    assert len(rig.of(Compacted)) >= 2
    assert overflows[-1] - overflows[0] <= 2  # all at the first compaction
    assert fold(rig)[1].context_window == 4096


async def test_a_subagent_compacts_its_own_history(start, api):
    inner = Reply(Use("pour"), usage=FULL), Reply("S"), Reply("Found.")
    async with start(Reply(Use("task")), *inner, Reply("Done."), tools=TOOLS) as rig:
        await rig.ask("outer")
    (compacted,) = rig.of(Compacted)
    assert "look around" in sent(api.requests[3])
    assert rig.replay(compacted.parent_id)[:-1] == api.requests[3]["messages"]
    assert len(api.requests[4]["messages"]) == 3
    assert rig.results[0].text == "Found."


async def test_a_prompt_waits_for_a_compaction_on_request(start, api):
    gate = Gate()
    async with start(Reply("One."), Reply(Text("S", gate)), Reply("Two.")) as rig:
        await rig.ask()
        rig.agent.context.compact("the parser")
        await gate.reached()
        rig.agent.submit("next")
        assert (rig.agent.info.busy, fold(rig)[1].doing) == (True, "Compacting")
        gate.open()
        await rig.see(TurnEnded, 3)
    assert "the parser" in sent(api.requests[1])
    assert texts(api.requests[2])[1:] == ["next"]
    assert rig.of(Compacted)[0].seq < rig.of(TurnEnded)[1].seq < rig.of(PromptSent)[1].seq


async def test_an_interrupted_compaction_changes_nothing(start):
    gate = Gate()
    async with start(Reply("One."), Reply(Text("Half", gate))) as rig:
        await rig.ask()
        before = rig.replay()
        rig.agent.context.compact()
        await gate.reached()
        assert (await rig.interrupt()).outcome is Outcome.INTERRUPTED
    assert rig.replay() == before


async def test_a_file_must_be_read_again_before_it_is_overwritten(start, tmp_path):
    (tmp_path / "a").write_text("old")
    read = Reply(Use("read", {"file_path": "a"}))
    write = Reply(Use("write", {"file_path": "a", "content": "new"}))
    replies = read, Reply("Read."), Reply("S"), write, read, write, Reply("Done.")
    async with start(*replies, mode=Mode.EDITS) as rig:
        await rig.ask()
        await compact(rig)
        await rig.ask()
    assert [result.status is Status.FAILED for result in rig.results] == [False, True, False, False]
    assert (tmp_path / "a").read_text() == "new"
