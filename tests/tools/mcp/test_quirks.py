"""Servers that are older, or that bend the protocol."""

import json
import sys
from types import SimpleNamespace

import pytest

from agentrepl.cli.commands.trust import trust
from agentrepl.core.calls import ToolError
from agentrepl.core.config.loading import load
from agentrepl.tools.mcp import connection
from agentrepl.tools.mcp.declarations import declared
from agentrepl.tools.mcp.server import ServerState, make_servers, probe
from tests.support import tiny_server
from tests.support.servers import SCRIPT, noted, tiny, until
from tests.support.settings_files import save, user_file
from tests.support.web_server import web_server

NOBODY = SimpleNamespace(can_ask=False, show_progress=lambda _: None)
MENDED = "cut \ufffd, whole \U0001f600, \\ud83d"


def test_a_server_that_exits_on_the_newer_greeting_or_ignores_it_connects(tmp_path, monkeypatch):
    monkeypatch.setattr(connection, "_DISCOVER_SECONDS", 0.2)
    with web_server() as web:
        user_file(
            tiny("exits", name="exits")
            + tiny("ignores", name="ignores")
            + f'[mcp.lost]\nurl = "{web.url}/elsewhere?key=made-up"'
        )
        found = probe(load(None), tmp_path)
    assert found == [("exits", 8), ("ignores", 8), ("lost", "HTTP 404: Not Found")]


async def test_odd_schemas_results_lists_and_entries_cost_nothing_else(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (inner := tmp_path / "inner").mkdir()
    entry = {
        "command": sys.executable,
        "args": ["-IS", SCRIPT, "odd"],
        "cwd": "${CLAUDE_PROJECT_DIR}/inner",
        "env": {"PORT": 8080, "DEBUG": True},
    }
    save(tmp_path / ".mcp.json", json.dumps({"mcpServers": {"x": entry}}))
    trust()
    (server,) = make_servers(declared(load(tmp_path)), tmp_path)
    try:
        environment = json.loads((await server.call("mcp__x__env", {}, NOBODY)).text)
        assert (environment["PORT"], environment["DEBUG"]) == ("8080", "true")
        assert environment["CLAUDE_PROJECT_DIR"] == str(tmp_path) and noted(inner, "pids")

        schemas = {each["name"][8:]: each["input_schema"] for each in server.definitions}
        assert len(schemas) == 6 and schemas["empty"] == {"type": "object"}
        assert schemas["letters"]["properties"] == {
            "word": {"description": r"It must match ^\p{L}+$"}
        }
        assert (await server.call("mcp__x__half", {}, NOBODY)).text == MENDED

        await until(lambda: server.resources)
        assert (await server.call("mcp__x__flaky", {}, NOBODY)).text == "flaky got {}"
        await until(lambda: server.error == "no tools/list")
        assert server.state is ServerState.CONNECTED and len(server.definitions) == 6
    finally:
        await server.aclose()


@pytest.mark.parametrize("path", ["mcp", "sse"])
async def test_a_session_that_the_server_has_forgotten_is_begun_again(tmp_path, monkeypatch, path):
    monkeypatch.setattr(tiny_server, "QUIRKS", {"odd"})
    with web_server() as web:
        user_file(f'[mcp.x]\nurl = "{web.url}/{path}"')
        (server,) = make_servers(declared(load(None)), tmp_path)
        try:
            assert (await server.call("mcp__x__half", {}, NOBODY)).text == MENDED
            await until(lambda: server.resources)
            web.sessions.clear()
            web.end_streams()
            await until(lambda: path == "mcp" or server._connection._http.has_expired)
            assert (await server.call("mcp__x__empty", {}, NOBODY)).text == "empty got {}"
        finally:
            await server.aclose()
    assert (web.methods.count("initialize"), web.methods.count("tools/call")) == (2, 2)


@pytest.mark.parametrize("path", ["", "mcp", "sse"])
async def test_a_message_of_too_many_values_fails_the_call_at_once(tmp_path, path):
    with web_server() as web:
        user_file(f'[mcp.x]\nurl = "{web.url}/{path}"' if path else tiny(name="x"))
        (server,) = make_servers(declared(load(None)), tmp_path)
        try:
            with pytest.raises(ToolError, match="over 1,000,000 JSON values"):
                await server.call("mcp__x__echo", {"flood": 1_000_000}, NOBODY)
        finally:
            await server.aclose()
