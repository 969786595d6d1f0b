import pytest

from agentrepl.agent.budget import Limit
from agentrepl.core.events import Outcome
from tests.support.agent_rig import tool
from tests.support.mock_api import HttpError, Reply, Use


async def _delegate(context):
    return await context.run_subagent("look around")


TOOLS = [tool("look"), tool("task", _delegate)]
LOOK = Reply(Use("look"), usage={"input_tokens": 100_000})  # 40 cents


@pytest.mark.parametrize(
    ("limits", "reached"), [((3, None), Limit.TURNS), ((None, 0.5), Limit.COST)]
)
async def test_a_subagent_spends_from_the_same_budget(start, api, limits, reached):
    async with start(Reply(Use("task")), *[LOOK] * 9, tools=TOOLS) as rig:
        rig.agent.budget.limit(*limits)
        assert (await rig.ask()).outcome is Outcome.FAILED
    assert (len(api.requests), rig.agent.budget.reached) == (3, reached)


async def test_a_retry_is_not_a_turn(start):
    async with start(HttpError(529), Reply("Done.")) as rig:
        rig.agent.budget.limit(1, None)
        assert (await rig.ask()).outcome is Outcome.DONE


async def test_a_summary_is_a_turn(start, api):
    full = Reply(Use("look"), usage={"input_tokens": 950_000})
    async with start(full, Reply("S"), tools=TOOLS) as rig:
        rig.agent.budget.limit(2, None)
        assert "limit of 2" in (await rig.ask()).error


async def test_a_server_that_reports_no_usage_cannot_run_past_a_cost_limit(start):
    async with start(Reply(Use("look"), usage={"input_tokens": 0}), tools=TOOLS) as rig:
        rig.agent.budget.limit(None, 5)
        assert "no usage" in (await rig.ask()).error
