"""A server's prompts and resources, and its requests for roots and for the user's input."""

import json
from types import SimpleNamespace

import pytest
from mcp import UrlElicitationRequiredError, types
from pydantic import BaseModel

from agentrepl.cli.options import Options
from agentrepl.cli.startup import converse
from agentrepl.core.calls import Status
from agentrepl.core.config.loading import load
from agentrepl.core.decision import Mode
from agentrepl.model.names import DEFAULT_MODEL
from agentrepl.tools.mcp.declarations import declared
from agentrepl.tools.mcp.elicitation import elicit
from agentrepl.tools.mcp.server import make_servers
from tests.support.api_fixtures import api
from tests.support.claude import claude_model
from tests.support.mock_api import Reply, Use
from tests.support.screen import ENTER, on_screen
from tests.support.servers import results, tiny, until
from tests.support.settings_files import user_file

__all__ = ["api"]

STAGE = {"type": "string", "title": "Stage", "enum": ["test", "live"]}
FORM = {"type": "object", "properties": {"stage": STAGE}, "required": ["stage"]}
ASKING = {"method": "elicitation/create", "params": {"message": "Where?", "requestedSchema": FORM}}


def replies(request):
    return [json.loads(each["content"])["result"] for each in results(request)]


def test_a_script_gets_prompts_resources_and_roots_and_declines_questions(
    api, tmp_path, monkeypatch, capfd
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.stdin", None)
    user_file('[permissions]\nallow = ["mcp__*"]\n' + tiny("odd", more="wait = 60"))
    calls = Use("mcp__tiny__ask", {"method": "roots/list"}), Use("mcp__tiny__ask", ASKING)
    api.add(Reply(*calls), Reply("Done."))
    prompt = '/mcp__tiny__review "PR 7" it\'s (@tiny:note://plans/1), not @tiny:note://2'
    assert converse(Options(prompt=prompt, prints=True)) == 0
    told = "\n".join(block["text"] for block in api.requests[0]["messages"][0]["content"])
    assert 'Review {"pr": "PR 7", "focus": "it\'s (@' in told and "Ship on Friday." in told
    assert "Not attached: tiny:note://2: no such method." in capfd.readouterr().err
    roots, answer = replies(api.requests[1])
    assert [root["uri"] for root in roots["roots"]] == [tmp_path.as_uri()]
    assert answer == {"action": "decline"}


async def test_the_screen_offers_them_and_asks_the_servers_question(api, tmp_path):
    user_file(tiny("odd", more="wait = 60"))
    servers = make_servers(declared(load(None)), tmp_path)
    asks = Reply(Use("mcp__tiny__ask", ASKING))
    api.add(asks, asks)
    model = claude_model(DEFAULT_MODEL, base_url=api.url)
    options = {"model": model, "folder": tmp_path, "mode": Mode.BYPASS, "size": (120, 30)}
    async with on_screen(servers=servers, **options) as user:
        servers[0].start()
        await until(lambda: servers[0].resources)
        await user.press("/mcp__")
        await user.see("PR [FOCUS]")
        await user.press("tiny__review", ENTER)
        await user.see("it takes PR [FOCUS]")
        assert not api.requests
        await user.press(" 7 @tiny:pla")
        await user.see("The plan")
        await user.press("\t", ENTER)
        await user.see("The MCP server tiny asks: Where?")
        await user.see_dialog()
        await user.press("2")
        await until(lambda: len(api.requests) == 2)
        await user.see("The MCP server tiny asks: Where?")
        user.agent.interrupt()
        await user.see_no("The MCP server tiny asks")
        await user.idle()
    assert "Ship on Friday." in json.dumps(api.requests[0]["messages"])
    assert replies(api.requests[1]) == [{"action": "accept", "content": {"stage": "live"}}]


FIELDS = {
    "count": {"type": "integer", "minimum": 1},
    "email": {"type": "string", "format": "email"},
    "loud": {"type": "boolean"},
    "note": {"type": "string"},
    "ratio": {"type": "number", "default": 0.5},
    "tags": {
        "type": "array",
        "items": {"anyOf": [{"const": "a", "title": "Alpha"}, {"const": "b"}]},
    },
}
ANSWERS = ["x", "0", "3", "me", "me@example.com", "no", "leave it out", "0.5", "c", "alpha, b"]
CONTENT = {"count": 3, "email": "me@example.com", "loud": False, "ratio": 0.5, "tags": ["a", "b"]}


@pytest.mark.parametrize(("last", "content"), [("send", CONTENT), ("decline", None), (None, None)])
async def test_a_form_is_asked_until_it_fits_and_shown_before_it_is_sent(last, content):
    answers, asked = iter([*ANSWERS, last]), []

    async def ask(question, choices):
        asked.append(question)
        return next(answers)

    schema = {"type": "object", "properties": FIELDS, "required": ["count"]}
    form = types.ElicitRequestFormParams(message="Tell me.", requested_schema=schema)
    result = await elicit("x", form, ask)
    assert (result.action, result.content) == ("accept" if content else "decline", content)
    assert "x is not a whole number" in asked[1] and "minimum of 1" in asked[2]
    assert "count: 3" in asked[-1]


@pytest.mark.parametrize(
    ("url", "choice", "is_opened"),
    [
        ("https://example.com/pay", 0, True),
        ("https://example.com", 1, False),
        ("file:///x", 0, False),
    ],
)
async def test_a_web_page_is_opened_only_if_the_user_says_so(monkeypatch, url, choice, is_opened):
    opened = []

    async def ask(question, choices):
        assert f"visit example.com:\n{url}" in question
        return choices[choice]

    async def open_browser(url):
        opened.append(url)

    monkeypatch.setattr("agentrepl.tools.mcp.elicitation.open_browser", open_browser)
    result = await elicit("x", types.ElicitRequestURLParams(message="Pay.", url=url), ask)
    assert (result.action == "accept", opened) == (is_opened, [url] * is_opened)


async def test_a_call_that_is_refused_until_a_page_is_visited_offers_that_page(
    tmp_path, monkeypatch
):
    opened, picks = [], iter([1, 0])

    async def ask_user(question, choices):
        assert "Link your account." in question
        return choices[next(picks)]

    async def open_browser(url):
        opened.append(url)

    monkeypatch.setattr("agentrepl.tools.mcp.elicitation.open_browser", open_browser)
    page = types.ElicitRequestURLParams(
        message="Link your account.", url="https://example.com/link", elicitation_id="1"
    )
    error = UrlElicitationRequiredError([page]).error.model_dump()
    user_file(tiny())
    (server,) = make_servers(declared(load(None)), tmp_path)
    context = SimpleNamespace(can_ask=True, ask_user=ask_user, show_progress=None)
    try:
        declined = await server.call("mcp__tiny__echo", {"error": error}, context)
        assert not opened and "The page was not opened" in declined.text
        accepted = await server.call("mcp__tiny__echo", {"error": error}, context)
    finally:
        await server.aclose()
    assert opened == [page.url] and accepted.status is Status.FAILED
    assert "Call again" in accepted.text and page.url not in accepted.text


async def test_a_field_that_may_be_null_is_asked_as_an_optional_one():
    class Form(BaseModel):
        note: str | None = None
        count: int | None = None
        loud: bool | None = None

    answers, offered = iter(["hello", "3", "yes", "send"]), []

    async def ask(question, choices):
        offered.append(choices)
        return next(answers)

    form = types.ElicitRequestFormParams(message="?", requested_schema=Form.model_json_schema())
    assert (await elicit("x", form, ask)).content == {"note": "hello", "count": 3, "loud": True}
    assert offered[0] == ["leave it out"]
