"""/model and /effort, and the settings for a server that lacks something."""

import asyncio
import json

import pytest
from attrs import evolve

from agentrepl import cli
from agentrepl.model.catalog import DEFAULT_MODEL, describe
from agentrepl.store.log import Log
from tests.support.claude import claude_model
from tests.support.mock_api import Gate, Reply, Text, Thinking
from tests.support.screen import ENTER, on_screen
from tests.support.settings_files import project_file, user_file

HAIKU = "claude-haiku-4-5-20251001"
LISTED = [
    {"id": DEFAULT_MODEL, "capabilities": None, "max_tokens": None},
    {"id": "claude-old-1", "lifecycle": "retired"},
    {"id": HAIKU, "max_input_tokens": 150_000, "max_tokens": 8000},
]


@pytest.fixture
def screen(api, tmp_path):
    return lambda: on_screen(model=claude_model(DEFAULT_MODEL), folder=tmp_path, size=(100, 30))


@pytest.fixture
def run(api, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("agentrepl.cli.startup.read_prompt", lambda prompt: prompt)

    def run(*arguments):
        api.add(Reply("Done."))
        assert cli.run(["-p", *arguments, "go"]) == 0
        return api.requests[-1]

    return run


async def test_a_model_is_picked_in_mid_conversation_with_the_servers_limits(screen, api):
    api.models = LISTED
    api.add(Reply(Thinking("Hm."), "One."), Reply("Two."))
    async with screen() as user:
        await user.press("/effort max", ENTER)
        await user.see("Effort: max")
        await user.press("go", ENTER)
        await user.idle()
        await user.press("/model", ENTER)
        await user.see(f"2  {HAIKU}  150k tokens, $1.00 in, $5.00 out")
        await user.see_dialog()
        await user.press("2")
        await user.until(lambda: "haiku-4-5" in user.lines[-1], "the status line")
        await user.press("go", ENTER)
        await user.see("Two.")
        assert user.tab.activity.context_window == 150_000
        await user.press("/effort low", ENTER)
        await user.see("has no effort to set")
        await user.press("/model nonesuch", ENTER)
        await user.see("lists no model called nonesuch")
    first, second = api.requests
    assert first["output_config"] == {"effort": "max"}
    assert (second["model"], second["max_tokens"]) == (HAIKU, 8000)
    assert "thinking" not in json.dumps(second["messages"])


async def test_without_a_listing_the_catalogue_serves_but_not_during_a_turn(screen, api):
    api.add(Reply(Text("Hm", gate := Gate())))
    async with screen() as user:
        await user.press("/model", ENTER)
        await user.see("built-in list")
        await user.see_dialog()
        await user.press("n")
        await user.see_no("built-in list")
        await user.press("/model sonnet", ENTER)
        await user.see("The model is now claude-sonnet-5-6")
        await user.press("go", ENTER)
        await gate.reached()
        await user.press("/model haiku", ENTER)
        await user.see("The agent is working")


def test_the_model_its_limits_and_the_effort_come_back_on_resume(start, run):
    async def converse():
        async with start(Reply(Thinking("Hm."), "One."), log=log) as rig:
            await rig.ask()
            info = evolve(describe("claude-sonnet-5-6"), max_tokens=9000)
            rig.agent.models.set_model("claude-sonnet-5-6", info)
            rig.agent.models.set_effort("low")

    log = Log()
    asyncio.run(converse())
    log.close()
    body = run("-r", log.id)
    assert (body["model"], body["max_tokens"]) == ("claude-sonnet-5-6", 9000)
    assert body["output_config"] == {"effort": "low"}


def test_settings_leave_out_what_a_gateway_lacks_but_not_an_untrusted_projects(run, tmp_path):
    lacks = "thinking = false\ncaching = false\neager_streaming = false\nmax_output_tokens = 500"
    user_file(f'effort = "high"\n[api]\n{lacks}')
    project_file(tmp_path, 'effort = "max"\n[api]\ncode_execution = true')
    body = run("--tools", "read,web_search")
    assert (body["max_tokens"], body["output_config"]) == (500, {"effort": "high"})
    assert [tool["name"] for tool in body["tools"]] == ["read", "web_search"]
    assert not any(word in json.dumps(body) for word in ('"thinking"', "cache_control", "eager_"))
    assert not any("type" in tool for tool in run()["tools"])
