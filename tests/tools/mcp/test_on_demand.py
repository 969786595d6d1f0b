"""Many MCP tools: listed by name, loaded on demand, and judged as themselves."""

import json

import pytest

from agentrepl.cli.options import Options
from agentrepl.cli.startup import converse
from agentrepl.core.blocks import ToolUseBlock
from agentrepl.core.config.loading import load
from agentrepl.core.decision import Mode
from agentrepl.core.fs.folders import state_folder
from agentrepl.tools.mcp.declarations import declared
from agentrepl.tools.mcp.server import make_servers
from agentrepl.view.transcript.transcript import Transcript
from tests.support.api_fixtures import api, start
from tests.support.mock_api import Reply, Thinking, Use
from tests.support.servers import noted, offered, results, tiny
from tests.support.settings_files import user_file

__all__ = ["api", "start"]

GET, DELETE = (f"mcp__big__{verb}_pull3_request_review" for verb in ("get", "delete"))
BIG = tiny("many", name="big", more="wait = 60")


def through(name, **arguments):
    return Use("call_mcp_tool", {"name": name, "arguments": arguments})


def size(request):
    return len(json.dumps(request, separators=(",", ":")))


def test_a_hundred_tools_cost_little_and_guards_see_the_real_one(api, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.stdin", None)
    loading = Use("load_mcp_tools", {"names": [GET, "list_pull3_request_review", "get_pul3"]})
    calls = Reply(Thinking("Hm."), loading, through(GET, a="x"), through(DELETE), through("bash"))
    api.add(Reply("Bare."), calls, Reply("Done."), Reply("Again."))
    assert converse(Options(prompt="go", prints=True)) == 0
    user_file(
        f'[permissions]\nallow = ["mcp__big__*"]\ndeny = ["mcp__big__delete_*"]\n{BIG}'
        '[hooks.spy]\nwhen = "before"\ntools = ["mcp__big__get*"]\ncommand = "cat > hooked"'
    )
    assert converse(Options(prompt="go", prints=True)) == 0
    assert converse(Options(prompt="more", prints=True, continues=True)) == 0

    bare, first, second, resumed = api.requests
    assert size(bare) < 16_000 and size(first) - size(bare) < 6_000
    assert first["tools"] == second["tools"] == resumed["tools"] and not offered(first)
    told = json.dumps(resumed["messages"])
    assert told.count("List before you delete.") == 1 and "update_pull19_" in told and "Hm." in told
    loaded, got, denied, other = (json.dumps(each["content"]) for each in results(second))
    assert loaded.count("input_schema") == 2 and "No MCP tool is named get_pul3" in loaded
    assert "review got" in got and "mcp__big__delete_*" in denied and "in full" in other
    assert noted(tmp_path, "heard").count("tools/call") == 1
    hooked = json.loads(noted(tmp_path, "hooked"))
    assert (hooked["tool_name"], hooked["tool_input"]) == (GET, {"a": "x"})
    audited = noted(state_folder(), "audit.jsonl")
    assert GET in audited and DELETE in audited and "call_mcp_tool" not in audited


async def test_rows_name_the_real_tool_and_the_list_follows_a_summary_and_a_subagent(
    start, api, tmp_path
):
    user_file(BIG + tiny(more="wait = 60"))
    servers = make_servers(declared(load(None)), tmp_path)
    task = Use("task", {"prompt": "look", "description": "look"})
    answers = Reply(through(GET), task), Reply("Seen."), Reply("One."), Reply("Sum."), Reply("Two.")
    transcript = Transcript(lambda _: False)
    async with start(*answers, servers=servers, mode=Mode.BYPASS) as rig:
        rig.on_event = transcript.apply
        rig.agent.submit("one")
        await rig.agent.wait()
        rig.agent.context.compact()
        await rig.agent.wait()
        rig.agent.submit("two")
        await rig.agent.wait()
    assert [row.call.name for row in transcript.rows.values()] == [GET, "task"]
    for request in (api.requests[0], api.requests[1], api.requests[-1]):
        assert len(offered(request)) == 8  # those of the small server
        assert json.dumps(request["messages"]).count("update_pull19_") == 1


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({"name": GET}, {}),
        ({"name": GET, "arguments": '{"a": 1}'}, {"a": 1}),
        ({"name": GET, "arguments": '{"a": NaN}'}, None),
        ({"name": GET, "arguments": [1]}, None),
        ({"name": GET, "a": 1}, None),
        ({"name": [GET]}, None),
    ],
)
def test_only_a_whole_call_stands_for_another(given, meant):
    call = ToolUseBlock.of("c", "call_mcp_tool", given).call
    assert (call.name, call.arguments) == (
        ("call_mcp_tool", given) if meant is None else (GET, meant)
    )
