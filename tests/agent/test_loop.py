import asyncio

import pytest

from agentrepl.agent.turns import INTERRUPTION_NOTE
from agentrepl.core.blocks import StopReason
from agentrepl.core.calls import Status
from agentrepl.core.decision import Mode
from agentrepl.core.events import (
    CallConfirming,
    CallDelta,
    CallFinished,
    CallPrinted,
    CallStarted,
    Noticed,
    Outcome,
    PromptSent,
    QueueChanged,
    ResponseFinished,
    TextDelta,
    ThinkingDelta,
    TurnEnded,
)
from agentrepl.core.session import ShellCommand
from tests.support.agent_rig import User, tool
from tests.support.mock_api import Gate, HttpError, Reply, Text, Thinking, Use, last_blocks

LOOK = [tool("look")]
SEARCH = {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": []}


def last_words(request):
    return [block.get("text", block["type"]) for block in last_blocks(request)]


def bash(command, **arguments):
    return Use("bash", {"command": command, **arguments})


async def test_a_prompt_is_on_screen_at_once_and_the_agent_is_idle_when_its_turn_ends(start):
    async with start(Reply("Hi.")) as rig:
        seen = []
        rig.on_event = lambda event: seen.append((type(event), rig.agent.info.busy))
        rig.agent.submit(" \n")
        rig.agent.interrupt()
        rig.agent.submit("go")
        assert seen == [(PromptSent, True)]
        await rig.idle()
    assert seen[-1] == (TurnEnded, False)


async def test_a_queued_prompt_goes_in_after_the_next_results(start, api):
    gate = Gate()
    async with start(Reply(gate, Use("look")), Reply("Done."), tools=LOOK) as rig:
        rig.agent.submit("first")
        await gate.reached()
        rig.agent.submit("second")
        rig.agent.submit("third")
        gate.open()
        await rig.idle()
    assert last_words(api.requests[1]) == ["tool_result", "second", "third"]
    assert [event.prompts for event in rig.of(QueueChanged)] == [
        ("second",),
        ("second", "third"),
        (),
    ]
    assert len(rig.of(TurnEnded)) == 1


async def test_a_prompt_still_queued_at_the_end_starts_the_next_turn(start, api):
    async with start(Reply("One."), Reply("Two.")) as rig:
        rig.agent.submit("first")
        rig.agent.submit("second")
        await rig.idle()
    assert [last_words(request) for request in api.requests] == [["first"], ["second"]]
    assert [ended.unsent for ended in rig.of(TurnEnded)] == [(), ()]
    assert rig.of(QueueChanged)[-1].prompts == ()


async def test_an_interrupt_hands_back_the_queue_but_not_what_is_sent_after_it(start, api):
    async with start(Reply("Hi.")) as rig:
        rig.agent.submit("first")
        rig.agent.submit("queued")
        rig.agent.interrupt()
        rig.agent.submit("instead")
        await rig.idle()
    assert [(ended.outcome, ended.unsent) for ended in rig.of(TurnEnded)] == [
        (Outcome.INTERRUPTED, ("queued",)),
        (Outcome.DONE, ()),
    ]
    assert last_words(api.requests[0]) == ["first", INTERRUPTION_NOTE, "instead"]


async def test_a_failure_in_mid_turn_hands_back_only_unanswered_prompts(start, api):
    async with start(Reply(Use("look")), HttpError(400), Reply("Hi."), tools=LOOK) as rig:
        rig.agent.submit("answered")
        assert (await rig.ask("unanswered")).unsent == ("unanswered",)
        await rig.ask("again")
    assert last_words(api.requests[2]) == ["tool_result", "again"]


async def test_an_interrupt_in_the_second_of_three_calls_keeps_the_first_result(start, api):
    calls = Reply(bash("true"), bash("echo so far; sleep 99"), bash("touch never"))
    async with start(calls, Reply("Ok."), mode=Mode.BYPASS) as rig:
        rig.agent.submit("go")
        await rig.see(CallPrinted)
        rig.agent.interrupt()
        await rig.interrupt()
        await rig.ask("next")
    first, second, third = rig.results
    assert [first.status, second.status, third.status] == ["succeeded", "cancelled", "cancelled"]
    assert "so far" in second.text
    assert (third.error, len(rig.of(CallStarted))) == ("interrupted", 2)
    assert last_words(api.requests[1]) == [*["tool_result"] * 3, INTERRUPTION_NOTE, "next"]


async def test_an_interrupt_in_mid_thinking_sends_only_signed_blocks_back(start, api):
    signed = Reply(Thinking("one"), {"type": "redacted_thinking"}, Thinking(), Use("look"))
    async with start(signed, Reply(Thinking("two", Gate())), Reply("Ok."), tools=LOOK) as rig:
        rig.agent.submit("go")
        await rig.see(ThinkingDelta, 2)
        await rig.interrupt()
        await rig.ask("next")
    whole, stopped, _ = rig.of(ResponseFinished)
    assert (stopped.stop_reason, stopped.blocks[0].text) == (StopReason.INTERRUPTED, "two")
    _, assistant, _ = api.requests[2]["messages"]
    assert assistant["content"] == [block.data for block in whole.blocks]


async def test_the_calls_of_an_interrupted_stream_are_cancelled_and_its_text_is_kept(start, api):
    streaming = Reply("Let me.", Use("look"), Use("look", '{"at": "a', Gate()))
    async with start(streaming, Reply("Ok."), tools=LOOK) as rig:
        rig.agent.submit("go")
        await rig.see(CallDelta, 3)
        await rig.interrupt()
        await rig.ask("next")
    assert [result.status for result in rig.results] == [Status.CANCELLED] * 2
    assert api.requests[1]["messages"][1]["content"] == [{"type": "text", "text": "Let me."}]


async def test_nothing_starts_after_an_interrupt(start):
    async with start(Reply(Use("look")), tools=LOOK) as rig:
        rig.on_event = lambda event: isinstance(event, ResponseFinished) and rig.agent.interrupt()
        await rig.ask()
    assert not rig.of(CallStarted)


async def test_leaving_withdraws_an_open_question(start, tmp_path):
    async with start(Reply(bash("touch never")), user=User()) as rig:
        rig.agent.submit("go")
        await rig.see(CallConfirming)
    assert rig.results[0].status is Status.CANCELLED
    assert not (tmp_path / "never").exists()
    assert asyncio.all_tasks() == {asyncio.current_task()}


async def test_a_call_cut_off_by_the_output_limit_never_runs(start, api, tmp_path):
    (tmp_path / "a.py").write_text("intact")
    cut = Use("write", '{"file_path":"a.py","content":"def f(')
    async with start(
        Reply(bash("touch b"), cut, stop="max_tokens"), Reply("Ok."), mode=Mode.BYPASS
    ) as rig:
        assert (await rig.ask()).outcome is Outcome.DONE
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("a.py", "intact")]
    assert ["cut off" in block["content"] for block in last_blocks(api.requests[1])] == [True] * 2


@pytest.mark.parametrize(("stop", "requests"), [("max_tokens", 4), ("pause_turn", 11)])
async def test_an_unfinished_answer_goes_on_a_bounded_number_of_times(start, stop, requests):
    async with start(*[Reply(Thinking("hm"), "more", stop=stop)] * requests, Reply("Ok.")) as rig:
        assert f"{requests} times in a row" in (await rig.ask()).error
        assert (await rig.ask()).outcome is Outcome.DONE


async def test_queued_words_wait_for_an_open_server_call(start, api):
    replies = Reply(SEARCH, stop="pause_turn"), Reply(Use("look")), Reply(FOUND, Use("look"))
    async with start(*replies, Reply("Ok."), tools=LOOK) as rig:
        rig.agent.submit("go")
        await rig.ask("queued")
    assert [last_words(request) for request in api.requests[1:]] == [
        ["server_tool_use"],
        ["tool_result"],
        ["tool_result", "queued"],
    ]


async def test_a_server_call_left_open_is_removed_before_new_words(start, api):
    paused = Reply(Thinking("kept"), "So.", SEARCH, Thinking("gone"), "And.", stop="pause_turn")
    async with start(paused, HttpError(400), Reply("Ok.")) as rig:
        await rig.ask()
        assert (await rig.ask()).outcome is Outcome.DONE
    blocks = api.requests[2]["messages"][1]["content"]
    assert [block.get("thinking") or block["text"] for block in blocks] == ["kept", "So.", "And."]


@pytest.mark.parametrize(
    ("stop", "outcome"),
    [
        ("stop_sequence", Outcome.DONE),
        ("something_new", Outcome.DONE),
    ],
)
async def test_calls_do_not_run_after_an_odd_stop(start, stop, outcome):
    async with start(Reply(Use("look"), stop=stop), Reply("Ok."), tools=LOOK) as rig:
        assert (await rig.ask()).outcome is outcome
        assert (await rig.ask()).outcome is Outcome.DONE
    assert not rig.of(CallStarted)
    assert stop in rig.results[0].error


async def test_empty_things_never_reach_a_later_request(start):
    replies = Reply(), Reply(Thinking("only")), Reply(Text(" \n"), bash("false"), bash("true"))
    async with start(*replies, Reply(stop="tool_use"), Reply("Ok."), mode=Mode.BYPASS) as rig:
        assert [(await rig.ask()).outcome for _ in range(4)] == [Outcome.DONE] * 4
    assert ["without an answer" in notice.text for notice in rig.of(Noticed)] == [True] * 3


@pytest.mark.parametrize("kind", [TextDelta, ResponseFinished, CallConfirming, CallStarted])
async def test_a_crash_leaves_the_agent_usable(start, kind):
    def crash(event):
        if isinstance(event, kind):
            raise KeyError("ours")

    async with start(Reply("So.", bash("touch a")), *[Reply("Ok.")] * 2, user=User(True)) as rig:
        rig.on_event = crash
        ended = await rig.ask()
        assert "KeyError: 'ours'" in (ended.error or rig.results[0].error)
        rig.on_event = None
        assert (await rig.ask()).outcome is Outcome.DONE


async def test_a_users_command_that_cannot_run_fails_its_row_alone(start):
    async with start(Reply("Yes.")) as rig:
        rig.agent.submit(ShellCommand("echo \0"))
        rig.agent.submit("still there?")
        assert (await rig.idle()).outcome is Outcome.DONE
    assert "NUL" in rig.of(CallFinished)[0].result.error
