import pytest

from agentrepl.core.calls import Progress, Status
from agentrepl.core.effects import Effects
from agentrepl.core.events import (
    CallConfirming,
    CallFinished,
    CallProgressed,
    CallStarted,
    Outcome,
    ResponseFinished,
)
from tests.support.agent_rig import User, tool
from tests.support.mock_api import HttpError, Reply, Use, last_blocks


async def delegate(context):
    return await context.run_subagent("sub")


TASK_TOOLS = [tool("task", delegate), tool("look"), tool("change", writes=["a"])]


@pytest.mark.parametrize(
    ("answers", "granted", "outcome"),
    [
        ([True], "True", Outcome.DONE),
        ([False], "False", Outcome.REFUSED),
        (None, "False", Outcome.DONE),
    ],
)
async def test_an_effect_found_on_the_way_goes_through_the_policy(start, answers, granted, outcome):
    async def widen(context):
        outside = context.workspace.resolve("../elsewhere")
        assert not context.may_read(outside / "file")
        assert await context.authorize(Effects(reads=(context.workspace.root,)))
        is_granted = await context.authorize(Effects(reads=(outside,)))
        assert context.may_read(outside / "file") is is_granted
        return is_granted

    user = answers and User(*answers)
    async with start(
        Reply(Use("widen")), Reply("."), tools=[tool("widen", widen)], user=user
    ) as rig:
        assert (await rig.ask()).outcome is outcome
    assert rig.results[0].text == granted
    assert type(rig.of(CallConfirming | CallStarted)[-1]) is CallStarted


async def test_a_link_out_of_the_workspace_may_not_be_read(start, tmp_path):
    (tmp_path / "link").symlink_to(tmp_path.parent)

    async def look(context):
        return [context.may_read(tmp_path / name) for name in ("file", "link/file")]

    async with start(
        Reply(Use("look")), Reply("."), tools=[tool("look", look, reads=["."])]
    ) as rig:
        await rig.ask()
    assert rig.results[0].text == "[True, False]"


@pytest.mark.parametrize(("user", "choice"), [(User("tea"), "tea"), (None, "None")])
async def test_a_tool_can_show_progress_and_ask_the_user(start, user, choice):
    async def offer(context):
        context.show_progress(Progress(1, 2))
        return await context.ask_user("Which?", ["tea", "coffee"])

    async with start(
        Reply(Use("offer")), Reply("."), tools=[tool("offer", offer)], user=user
    ) as rig:
        await rig.ask()
    assert rig.results[0].text == choice
    assert rig.of(CallProgressed)[0].progress == Progress(1, 2)


async def test_a_subagent_has_its_own_history_and_its_events_nest(start, api):
    replies = Reply(Use("task", id="t")), Reply(Use("look")), Reply("Found."), Reply("Done.")
    async with start(*replies, tools=TASK_TOOLS) as rig:
        await rig.ask("main")
    assert [event.parent_id for event in rig.of(ResponseFinished)] == [None, "t", "t", None]
    assert [last["messages"][0]["content"][0]["text"] for last in api.requests[2:]] == [
        "sub",
        "main",
    ]
    assert last_blocks(api.requests[3])[0]["content"] == "Found."
    assert rig.replay("t")[:-1] == api.requests[2]["messages"]
    assert rig.replay()[:-1] == api.requests[3]["messages"]


async def test_a_subagent_that_fails_or_nests_fails_only_that_call(start):
    replies = Reply(Use("task")), Reply(Use("task")), HttpError(400, "bad"), Reply("Done.")
    async with start(*replies, tools=TASK_TOOLS) as rig:
        assert (await rig.ask()).outcome is Outcome.DONE
    outer, inner = rig.results
    assert "(bad)" in outer.error
    assert inner.error == "nested too deep"


async def test_a_refusal_in_a_subagent_ends_the_whole_turn(start):
    async with start(
        Reply(Use("task")), Reply(Use("change")), tools=TASK_TOOLS, user=User(False)
    ) as rig:
        assert (await rig.ask()).outcome is Outcome.REFUSED
    assert [result.error for result in rig.results] == ["refused"] * 2


async def test_an_interrupt_finishes_a_subagents_calls_before_its_own(start):
    replies = Reply(Use("task", id="t")), Reply(Use("change"), Use("change"))
    async with start(*replies, tools=TASK_TOOLS, user=User()) as rig:
        rig.agent.submit("go")
        await rig.see(CallConfirming)
        await rig.interrupt()
    assert [event.parent_id for event in rig.of(CallFinished)] == ["t", "t", None]
    assert {result.status for result in rig.results} == {Status.CANCELLED}
