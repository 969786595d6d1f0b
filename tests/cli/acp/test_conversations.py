"""Opening, listing and loading conversations, several at once, and their menus."""

import asyncio
import json
import sys

import pytest

from agentrepl import cli
from agentrepl.cli.acp import server
from agentrepl.core.json_rpc import ErrorCode, RpcError
from tests.support.editor import editing
from tests.support.mock_api import Gate, Reply, Text, Use
from tests.support.servers import SCRIPT, living, offered, results, until


def folders(parent, *names):
    for name in names:
        (parent / name / ".agentrepl").mkdir(parents=True)
    return [parent / name for name in names]


def menus(reply):
    return {each["id"]: each for each in reply["configOptions"]}


async def test_two_folders_work_at_once_each_with_its_own_trust(api, tmp_path, monkeypatch):
    trusted, other = folders(tmp_path, "trusted", "other")
    for folder in (trusted, other):
        (folder / ".agentrepl/config.toml").write_text('mode = "edits"\n')
    monkeypatch.chdir(trusted)
    assert cli.run(["trust"]) == 0
    gate, write = Gate(), Use("write", {"file_path": "made", "content": "x"})
    api.add(Reply(Text("Wait", gate), write), Reply(write), Reply("Made."))
    async with editing() as editor:
        first, second = await editor.new(trusted), await editor.new(other)
        slow = asyncio.create_task(editor.prompt(first, "go"))
        await gate.reached()
        await editor.prompt(second, "go", answers="n")
        editor.cancel(second)
        gate.open()
        assert await slow == "end_turn"
        await editor.prompt(second, "/export chat.md")
    assert (trusted / "made").exists() and not (other / "made").exists()
    assert [each["sessionId"] for each in editor.questions] == [second]
    assert "agentrepl trust" in editor.text(second) and "trust" not in editor.text(first)
    assert (other / "chat.md").exists()


async def test_a_conversation_is_listed_loaded_and_goes_on(api, tmp_path, monkeypatch):
    here, there = folders(tmp_path, "here", "there")
    api.add(Reply("Writing.", Use("write", {"file_path": "a", "content": "x\n"})), Reply("Done."))
    api.otherwise(Reply("Hello."))
    async with editing(mode="edits") as editor:
        await editor.prompt(session := await editor.new(here), "write it")
        await editor.prompt(await editor.new(there), "hi")
        live = editor.calls(session)
    monkeypatch.setattr(server, "_PAGE", 1)
    place = {"sessionId": session, "cwd": str(here), "mcpServers": []}
    async with editing() as editor:
        [listed] = (await editor.request("session/list", cwd=str(here)))["sessions"]
        assert (listed["sessionId"], listed["title"]) == (session, "write it")
        cursor = (await editor.request("session/list"))["nextCursor"]
        assert await editor.request("session/list", cursor=cursor) == {"sessions": [listed]}

        await editor.request("session/load", **place)
        assert editor.text(session, "user_message_chunk") == "write it"
        assert editor.text(session) == "Writing.Done."
        assert editor.calls(session) == [live[0] | {"sessionUpdate": "tool_call"}]
        await editor.request("session/resume", **place)  # it is open, and nothing is sent again
        assert editor.text(session) == "Writing.Done."
        editor.received.clear()
        await editor.prompt(session, "/undo", answers="y")
        assert not (here / "a").exists()
        await editor.prompt(session, "more")
        assert "write it" in json.dumps(api.requests[-1]["messages"])

        async with editing() as second:
            with pytest.raises(RpcError, match="open"):
                await second.request("session/load", **place)
            await editor.request("session/close", sessionId=session)
            await second.request("session/load", **place)


async def test_the_menus_set_the_mode_model_and_effort_and_follow_commands(api, tmp_path):
    api.add(Reply("Hello."))
    async with editing() as editor:
        reply = await editor.request("session/new", cwd=str(tmp_path), mcpServers=[])
        session = reply["sessionId"]

        async def choose(name, value):
            fields = {"sessionId": session, "configId": name, "value": value}
            return menus(await editor.request("session/set_config_option", **fields))

        models = (await choose("model", menus(reply)["model"]["currentValue"]))["model"]
        names = [each["value"] for each in models["options"]]
        other = next(name for name in names if "opus" in name and name != models["currentValue"])
        await choose("model", other)
        assert (await choose("effort", "low"))["effort"]["currentValue"] == "low"
        await editor.request("session/set_mode", sessionId=session, modeId="plan")
        await editor.prompt(session, "hi")
        assert (api.requests[0]["model"], api.requests[0]["output_config"]["effort"]) == (
            other,
            "low",
        )

        with pytest.raises(RpcError, match="/mode bypass"):
            await choose("mode", "bypass")
        await editor.prompt(session, "/mode bypass", answers="y")
        modes = [each["currentModeId"] for each in editor.updates(session, "current_mode_update")]
        assert modes == ["plan", "bypass"]


async def test_commands_follow_the_reply_and_a_custom_one_runs(api, tmp_path):
    (tmp_path / ".claude/commands").mkdir(parents=True)
    (tmp_path / ".claude/commands/greet.md").write_text("Say hello to $ARGUMENTS")
    api.add(Reply("Hello."))
    async with editing() as editor:
        await editor.prompt(session := await editor.new(tmp_path), "/greet Ann")
        assert [method for method, _ in editor.received[:2]] == ["initialize", "session/new"]
        listed = editor.updates(session, "available_commands_update")[-1]["availableCommands"]
        names = {each["name"] for each in listed}
        assert {"undo", "greet"} <= names and "clear" not in names
        for name in sorted(names - {"greet", "init", "review", "compact"}):
            before = len(editor.received)
            assert await editor.prompt(session, f"/{name}", answers="n") == "end_turn"
            assert len(editor.received) > before + 1, name
        await editor.prompt(session, "/clear")
    assert "Say hello to Ann" in json.dumps(api.requests[0]["messages"])
    assert "No command /clear" in editor.text(session)
    assert "Internal error" not in editor.text(session)


async def test_the_editors_mcp_servers_are_used_and_end_with_the_conversation(api, tmp_path):
    variables = [{"name": "GIVEN", "value": "${AS_IT_IS}"}]
    tiny = {"name": "tiny", "command": sys.executable, "args": ["-IS", SCRIPT], "env": variables}
    api.add(Reply(Use("mcp__tiny__env", {})), Reply("Done."))
    async with editing() as editor:
        session = await editor.new(tmp_path, [tiny, {"name": "broken", "command": 7}])
        await editor.prompt(session, "go", answers="y")
        assert "broken failed: command should be a string" in editor.text(session)
        await editor.request("session/close", sessionId=session)
        await until(lambda: not living(tmp_path))
    assert "mcp__tiny__echo" in offered(api.requests[0])
    assert "${AS_IT_IS}" in json.dumps(results(api.requests[1]))


async def test_a_bad_request_says_why_and_the_server_goes_on(api, tmp_path, monkeypatch):
    [broken] = folders(tmp_path, "broken")
    (broken / ".agentrepl/config.toml").write_text("mode = ")
    async with editing() as editor:
        named, here = {"sessionId": await editor.new(tmp_path)}, {"cwd": str(tmp_path)}
        monkeypatch.delenv("ANTHROPIC_API_KEY")
        monkeypatch.delenv("ANTHROPIC_BASE_URL")
        for method, params, said in (
            ("session/fork", {}, "no method"),
            ("session/new", {"cwd": "relative"}, "absolute path"),
            ("session/new", {"cwd": str(tmp_path / "gone")}, "no folder"),
            ("session/new", {"cwd": str(broken)}, "config.toml"),
            ("session/new", here | {"mcpServers": [1]}, "name should be a string"),
            ("session/new", here | {"additionalDirectories": ["/"]}, "Cannot add /"),
            ("session/new", here, "ANTHROPIC_API_KEY"),
            ("session/load", here | {"sessionId": "../x"}, "No conversation"),
            ("session/list", {"cursor": "x"}, "nextCursor"),
            ("session/prompt", {"sessionId": "x", "prompt": []}, "not open"),
            ("session/prompt", named | {"prompt": "hi"}, "should be a list"),
            ("session/prompt", named | {"prompt": [{"type": "audio"}]}, "text, files and images"),
            ("session/set_config_option", named | {"configId": "x", "value": ""}, "no option x"),
        ):
            with pytest.raises(RpcError, match=said) as raised:
                await editor.request(method, **params)
            assert raised.value.code != ErrorCode.INTERNAL
