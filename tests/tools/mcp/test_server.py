"""Declaring, naming, judging and calling MCP servers."""

import asyncio
import json
import re
import socket
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from mcp import types

from agentrepl.cli.commands.trust import trust
from agentrepl.core.config.loading import load
from agentrepl.core.decision import Mode, Verdict
from agentrepl.core.effects import Effects
from agentrepl.tools.mcp.conversion import api_schema, to_result
from agentrepl.tools.mcp.declarations import declared, prefixes, tool_names
from agentrepl.tools.mcp.server import make_servers, probe
from tests.support import tiny_server
from tests.support.api_fixtures import api, start
from tests.support.judging import policy_for
from tests.support.mock_api import Reply, Thinking, Use
from tests.support.servers import living, noted, offered, tiny
from tests.support.settings_files import examples, project_file, save, user_file

__all__ = ["api", "start"]


def server_file(folder, **entries):
    save(folder / ".mcp.json", json.dumps({"mcpServers": entries}))


def test_a_projects_servers_wait_for_trust_and_replace_the_users_whole(tmp_path, monkeypatch):
    def found():
        return {each.name: each.settings for each in declared(load(tmp_path))}

    monkeypatch.chdir(tmp_path)
    user_file(examples("mcp.md", "toml")[0])
    project_file(tmp_path, '[mcp.tracker]\nurl = "http://127.0.0.1/"\n[mcp.notes]\nenabled = false')
    server_file(tmp_path, shared={"command": "x", "alwaysAllow": []})
    assert list(found()) == ["notes", "tracker"] and found()["tracker"].headers
    assert len(load(tmp_path).notices) == 2
    trust()
    assert list(found()) == ["shared", "tracker"] and not found()["tracker"].headers
    server_file(tmp_path, shared={"command": "y"})
    assert list(found()) == ["tracker"]


class Refusing(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["content-length"]))
        self.server.tokens.add(self.headers["authorization"])
        self.send_error(401)

    def log_message(self, *_):
        pass


def test_a_probe_names_each_servers_problem(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TOKEN", "made-up")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "made-up-too")
    with HTTPServer(("127.0.0.1", 0), Refusing) as http, socket.socket() as deaf:
        http.tokens = set()
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        deaf.bind(("127.0.0.1", 0))
        locked, down = (f"http://127.0.0.1:{s.getsockname()[1]}/" for s in (http.socket, deaf))
        problems = {
            "HTTP 401": {"url": locked, "headers": {"Authorization": "Bearer ${TOKEN}"}},
            "cannot be reached": {"type": "http", "url": down},
            "code 3: no token": {"command": "sh", "args": ["-c", "echo no token >&2; exit 3"]},
            "code 4: 20000": {"command": "sh", "args": ["-c", "seq 20000 >&2; exit 4"]},
            "UNSET is not set": {"command": "${UNSET}"},
            "never given": {"command": "true", "env": {"KEY": "${ANTHROPIC_API_KEY}"}},
            "not supported": {"type": "ws", "url": down},
            "cannot start in": {"command": "true", "cwd": "absent"},
            "should be a number": {"url": down, "oauth": {"callbackPort": "80"}},
            "a list of strings": {"command": "true", "args": [1]},
            "either a command or a url": {},
        }
        server_file(tmp_path, **problems)
        user_file(tiny(name="fine"))
        trust()
        found = dict(probe(load(tmp_path), tmp_path))
        http.shutdown()
    assert found.pop("fine") == 8 and http.tokens == {"Bearer made-up"}
    assert {name: name in problem or problem for name, problem in found.items()} == dict.fromkeys(
        problems, True
    )


async def test_changed_tools_come_with_the_next_prompt_and_a_call_times_out(start, tmp_path):
    user_file(tiny(more="timeout = 1\nwait = 60"))
    (server,) = make_servers(declared(load(None)), tmp_path)
    calls = Reply(Thinking("Hm."), Use("mcp__tiny__grow", {}), Use("mcp__tiny__hang", {}))
    answers = calls, Reply("One."), Reply(Use("mcp__tiny__grown", {})), Reply("Two.")
    async with start(*answers, servers=[server], mode=Mode.BYPASS) as rig:
        rig.agent.submit("one")
        await rig.agent.wait()
        while len(server.definitions) < 9 or "cancelled" not in noted(tmp_path, "heard"):
            await asyncio.sleep(0.01)
        rig.agent.submit("two")
        await rig.agent.wait()
    assert rig.results[1].error == "timed out (1s)" and rig.results[2].text == "grown got {}"
    request = rig.agent.history.request()
    assert rig.agent.history.has_thinking and len(offered({"tools": request.tools})) == 8
    assert "mcp__tiny__: grown\n" in request.messages[4].blocks[-1].text


async def test_the_wait_for_a_slow_server_can_be_skipped_and_it_joins_later(start, api, tmp_path):
    user_file(tiny("slow", more="wait = 50"))
    (server,) = make_servers(declared(load(None)), tmp_path)
    async with start(Reply(Thinking("Hm."), "One."), Reply("Two."), servers=[server]) as rig:
        rig.on_event = lambda event: "up to 50s" in str(event) and rig.agent.interrupt()
        for prompt in ("interrupted", "without it"):
            rig.agent.submit(prompt)
            await rig.agent.wait()
        (tmp_path / "go").touch()
        await server.wait(None)
        rig.agent.submit("with it")
        await rig.agent.wait()
    first, second = api.requests
    assert first["tools"] == second["tools"] and not living(tmp_path)
    assert all(part in json.dumps(second["messages"]) for part in ("Hm.", "echo, env"))


async def test_closing_straight_after_a_reconnect_ends_the_earlier_process(tmp_path):
    user_file(tiny())
    (server,) = make_servers(declared(load(None)), tmp_path)
    server.start()
    await server.wait(30)
    assert living(tmp_path)
    server.reconnect()
    await server.aclose()
    assert not living(tmp_path)


@pytest.mark.parametrize(
    ("mode", "rules", "verdict"),
    [
        *((mode, {}, Verdict.ASK) for mode in ("ask", "edits", "auto")),
        ("ask", {"allow": ["mcp__a__*"]}, Verdict.ALLOW),
        ("ask", {"allow": ["mcp__b__*", "mcp__a__t(x)"]}, Verdict.ASK),
        ("ask", {"allow": ["mcp__*"], "ask": ["mcp__a__t"]}, Verdict.ASK),
        ("plan", {"allow": ["mcp__*"], "ask": ["mcp__a__t"]}, Verdict.DENY),
        ("bypass", {"deny": ["mcp__*"]}, Verdict.DENY),
    ],
)
def test_a_call_asks_unless_a_rule_allows_it(tmp_path, mode, rules, verdict):
    decision = policy_for(tmp_path, mode, True, **rules).judge(
        Effects(server="a"), tool="mcp__a__t"
    )
    assert decision.verdict is verdict and not decision.is_read_only


NAMES = st.sets(st.text("a_.é", max_size=4) | st.text("a.", min_size=130), max_size=5)


@settings(max_examples=25)
@given(NAMES, NAMES)
def test_names_are_valid_and_unique_and_a_prefix_covers_one_server(servers, tools):
    starts = list(prefixes(servers).values())
    names = [name for prefix in starts for name in tool_names(prefix, tools).values()]
    assert len(set(names)) == len(servers) * len(tools)
    assert all(re.fullmatch(r"[a-zA-Z0-9_-]{1,128}", name) for name in names)
    assert all(sum(name.startswith(prefix) for prefix in starts) == 1 for name in names)


def test_a_schemas_branches_are_merged_and_one_that_is_invalid_is_quoted():
    def branch(kind, key):
        return {"properties": {"kind": {"const": kind}, key: {}}, "required": ["kind", key]}

    branches = [{"$ref": "#/$defs/cat"}, branch("dog", "bark")]
    extra = [{"properties": {"id": {}}, "required": ["id"]}]
    schema = api_schema(
        {"$defs": {"cat": branch("cat", "purr")}, "oneOf": branches, "allOf": extra}
    )
    assert schema.keys() == {"$defs", "type", "properties", "required", "description"}
    assert schema["properties"].keys() == {"kind", "purr", "bark", "id"}
    assert schema["properties"]["kind"] == {"anyOf": [{"const": "cat"}, {"const": "dog"}]}
    assert schema["required"] == ["id", "kind"]
    invalid = api_schema({"properties": {"a": {"required": True}}})
    assert invalid.keys() == {"type", "description"} and '"required": true' in str(invalid)


def test_a_result_is_bounded_and_names_what_is_left_out():
    content = [
        {"type": "image", "data": "AAAA", "mimeType": "image/png"},
        {"type": "audio", "data": "AAAA", "mimeType": "audio/wav"},
        {"type": "resource", "resource": {"uri": "note://1", "text": "a note"}},
        {"type": "resource_link", "uri": "note://2", "name": "other"},
        {"type": "text", "text": "x" * 200_000},
    ]
    answer = {"content": content, "structuredContent": {"total": 1}}
    result = to_result(types.CallToolResult.model_validate(answer))
    assert result.text.split("\n")[:5] == [
        "[image left out: not a readable image]",
        "[audio, left out]",
        "[resource note://1]",
        "a note",
        "[resource other: note://2]",
    ]
    assert result.text.endswith('{"total": 1}') and not result.media
    assert len(result.text) < 51_000 < len(result.output)


class Streaming(BaseHTTPRequestHandler):
    """The tiny server's answers as events, each as large as a screenshot."""

    def do_POST(self):
        message = json.loads(self.rfile.read(int(self.headers["content-length"])))
        is_known = message["method"] in ("initialize", "tools/list")
        self.send_response(200 if is_known else 400 if "id" in message else 202)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        if is_known:
            result = {**tiny_server.answer(message), "_meta": {"padding": "x" * 1_500_000}}
            event = json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result})
            self.wfile.write(f"data: {event}\n\n".encode())


def test_a_message_over_http_may_be_over_a_megabyte(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with HTTPServer(("127.0.0.1", 0), Streaming) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        user_file(f'[mcp.large]\nurl = "http://127.0.0.1:{http.server_port}/"')
        found = probe(load(tmp_path), tmp_path)
        http.shutdown()
    assert found == [("large", 8)]
