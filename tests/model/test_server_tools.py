"""Web search and code execution, which run at the API."""

import pytest

from agentrepl.cli.script_events import Translator
from agentrepl.cli.wiring import server_tools
from agentrepl.core.config.settings import ApiSettings, Settings
from agentrepl.core.events import Noticed
from agentrepl.model.names import DEFAULT_MODEL
from agentrepl.model.providers.registry import make_model
from agentrepl.policy.permissions import Origin, Permissions, RuleEntry
from agentrepl.store import codec
from agentrepl.tools.registry import BUILT_IN_TOOLS, SERVER_TOOLS
from agentrepl.view.transcript.transcript import Transcript
from tests.support.claude import claude_model
from tests.support.mock_api import (
    Cited,
    Cut,
    Gate,
    HttpError,
    Reply,
    ServerUse,
    Text,
    Thinking,
    Use,
)
from tests.support.screen import ENTER, on_screen

TOOLS = [*BUILT_IN_TOOLS, *SERVER_TOOLS]
PAGES = [
    {"type": "web_search_result", "url": url, "title": title, "encrypted_content": "e"}
    for url, title in [("https://a.example/tea", "On [tea](x)"), ("https://b.example", "Other")]
]
CITATION = {**PAGES[0], "type": "web_search_result_location", "encrypted_index": "i"}
SEARCH = ServerUse("web_search", {"query": "tea"}, id="srvtoolu_1")
FOUND = {"type": "web_search_tool_result", "tool_use_id": "srvtoolu_1", "content": PAGES}
ERROR = {"type": "web_search_tool_result_error", "error_code": "too_many_requests"}
ANSWER = "Tea is ", Cited("a leaf", CITATION), ", they say."


def ran(number, code):
    result = {"stdout": "42\n", "stderr": "", "return_code": code}
    id_ = f"srvtoolu_{number}"
    return (
        ServerUse("bash_code_execution", {"command": "echo 42"}, id=id_),
        {"type": "bash_code_execution_tool_result", "tool_use_id": id_, "content": result},
    )


@pytest.fixture
def screen(api, tmp_path):
    return lambda: on_screen(model=claude_model(DEFAULT_MODEL), folder=tmp_path, tools=TOOLS)


async def test_a_search_is_live_and_its_answer_is_whole_with_its_sources(screen, api):
    searching, writing = Gate(), Gate()
    usage = {"server_tool_use": {"web_search_requests": 1}}
    api.add(Reply(SEARCH, searching, FOUND, *ANSWER, writing, usage=usage), Reply("Bye."))
    async with screen() as user:
        await user.press("go", ENTER)
        await user.see('"tea"')
        await user.until(lambda: user.tab.transcript.rows["srvtoolu_1"].call.status == "running")
        searching.open()
        await user.see("Tea is a leaf, they say.")
        assert "2 results" in user.text
        writing.open()
        await user.see("2 results · 1 cited")
        assert user.y_of("Sources:") < user.y_of("https://a.example/tea")
        assert user.tab.activity.usage.cost_usd > 0.01
        await user.press("more", ENTER)
        await user.see("Bye.")
    sent = api.requests[1]["messages"][1]["content"]
    assert (sent[1], sent[3]["citations"]) == (FOUND, [CITATION])


async def test_a_refused_tool_is_left_out_and_a_failed_run_shows(screen, api):
    off = HttpError(400, "Web search is not enabled for your organization")
    api.add(Reply(Thinking("Hm."), "Hello."), off, Reply(*ran(1, 3), "It failed."))
    async with screen() as user:
        await user.press("hi", ENTER)
        await user.see("Hello.")
        await user.press("go", ENTER)
        await user.see("It failed.")
        assert "Going on without web_search" in user.text
        assert "exit 3" in user.text
    assert [tool["name"] for tool in api.requests[2]["tools"] if "type" in tool] == [
        "code_execution"
    ]


@pytest.mark.parametrize(
    ("replies", "status"),
    [
        ([Reply(SEARCH, stop="pause_turn"), Reply(FOUND, *ANSWER)], "succeeded"),
        ([Reply(SEARCH, Use("list_dir")), Reply(FOUND, *ANSWER)], "succeeded"),
        ([Reply(SEARCH, {**FOUND, "content": ERROR}, "No luck.")], "failed"),
        (
            [Reply(SEARCH, {**FOUND, "content": ERROR}, Text("x", Cut())), Reply(SEARCH, FOUND)],
            "succeeded",
        ),
    ],
)
async def test_a_search_ends_the_same_live_replayed_and_in_a_script(start, replies, status):
    async with start(*replies, tools=TOOLS) as rig:
        assert not (await rig.ask()).error
    stored = [codec.decode(codec.encode(each)) for each in rig.events if each.is_durable]
    folds = []
    for events in (rig.events, stored):
        transcript = Transcript(lambda _: False)
        for event in events:
            transcript.apply(event)
        folds.append([getattr(item, "call", None) or item.text for item in transcript.items])
        assert transcript.rows["srvtoolu_1"].call.status == status
        assert len(transcript.failures) == (status == "failed")
    assert folds[0] == folds[1]
    translator = Translator()
    told = [each for event in rig.events for each in translator.on_event(event)]
    assert [e.status for e in told if getattr(e, "name", "") == "web_search"] == [status]


async def test_a_container_is_used_again_until_it_has_expired(start, api):
    gone = HttpError(400, "Container c1 has expired")
    async with start(Reply(*ran(1, 0), ".", container="c1"), gone, Reply("."), tools=TOOLS) as rig:
        await rig.ask()
        assert not (await rig.ask()).error
    assert [body.get("container") for body in api.requests] == [None, "c1", None]
    assert "expired" in rig.of(Noticed)[0].text


@pytest.mark.parametrize(
    ("given", "offered"),
    [
        ({}, ["web_search"]),
        ({"url": "http://127.0.0.1:1"}, []),
        ({"url": "http://127.0.0.1:1", "server": {"web_search": True}}, ["web_search"]),
        ({"server": {"web_search": False, "code_execution": True}}, ["code_execution"]),
        ({"named": "read,code_execution"}, ["code_execution"]),
        ({"kept": ["read"]}, []),
        ({"deny": ["web_search"]}, []),
    ],
)
def test_which_are_offered(given, offered):
    settings = Settings(api=ApiSettings(**given.get("server", {})))
    rules = [RuleEntry("deny", rule, Origin.CONVERSATION) for rule in given.get("deny", [])]
    model = make_model(settings, None, given.get("url"))  # it is never sent anything
    specs = server_tools(settings, Permissions(rules), model, given.get("named"), given.get("kept"))
    assert [spec.name for spec in specs] == offered
