from agentrepl.core.events import Outcome, ResponseFinished, TextDelta, ThinkingDelta
from agentrepl.model.scripted import Reply, ScriptedModel, Use
from tests.support.agent_rig import Rig, tool


async def test_streams_its_replies_in_order_and_says_when_they_run_out(tmp_path):
    first = Reply("A sentence of several deltas.", "Hm.", [Use("look", {"at": "a"})])
    async with Rig(ScriptedModel([first, Reply("Done.")]), tmp_path, tools=[tool("look")]) as rig:
        assert (await rig.ask()).outcome is Outcome.DONE
        assert "no more replies" in (await rig.ask()).error
    response = rig.of(ResponseFinished)[0]
    assert (response.text, response.calls[0].arguments) == (first.text, {"at": "a"})
    assert (response.model, response.cost_usd) == ("scripted", None)
    assert (len(rig.of(ThinkingDelta)), len(rig.of(TextDelta))) == (1, 4)


async def test_a_function_sees_the_messages(tmp_path):
    model = ScriptedModel(lambda messages: Reply(messages[-1].blocks[-1].text.upper()))
    async with Rig(model, tmp_path) as rig:
        await rig.ask("echo")
    assert rig.of(ResponseFinished)[0].text == "ECHO"
