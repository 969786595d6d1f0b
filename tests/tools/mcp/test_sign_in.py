"""Signing in to a server, against an authorization server on loopback."""

import json
import socket
import sys
from types import SimpleNamespace

import pytest
from mcp.client.oauth import OAuthError

from agentrepl.cli.commands.trust import trust
from agentrepl.core.approval import Answer
from agentrepl.core.calls import ToolError
from agentrepl.core.config.loading import load
from agentrepl.core.config.settings import McpSettings
from agentrepl.core.decision import Mode, Verdict
from agentrepl.core.effects import Effects
from agentrepl.core.fs.folders import mcp_tokens_folder
from agentrepl.tools.mcp.declarations import declared
from agentrepl.tools.mcp.oauth import authorizer
from agentrepl.tools.mcp.server import make_servers
from agentrepl.tools.mcp.token_store import TokenStore
from tests.support.agent_rig import User
from tests.support.api_fixtures import api, start
from tests.support.judging import policy_for
from tests.support.mock_api import Reply, Use
from tests.support.released import install_v1
from tests.support.screen import ENTER, on_screen
from tests.support.settings_files import save, user_file
from tests.support.web_server import web_server

__all__ = ["api", "start"]

NOBODY = SimpleNamespace(can_ask=False, show_progress=lambda _: None)
RELEASED = "https://tracker.example.com/mcp"
VISIT = """\
import os, sys, time, urllib.request as web
while not os.path.exists(sys.argv[0] + ".go"):
    time.sleep(0.01)
web.build_opener(web.ProxyHandler({})).open(sys.argv[1])
"""


@pytest.fixture
def go_on(tmp_path, monkeypatch):
    """Sets up a browser, which follows its address to the end once this is called."""
    save(tmp_path / "browser.py", VISIT)
    monkeypatch.setenv("BROWSER", f"{sys.executable} -IS {tmp_path}/browser.py %s")
    yield (tmp_path / "browser.py.go").touch
    (tmp_path / "browser.py.go").touch()


async def test_tokens_are_private_refreshed_withheld_and_revoked(start, tmp_path, go_on):
    with web_server(is_locked=True) as web:
        user_file(f'[mcp.web]\nurl = "{web.url}/mcp"\nwait = 60')
        servers = make_servers(declared(load(None)), tmp_path)
        async with on_screen(folder=tmp_path, servers=servers, size=(120, 30)) as user:
            servers[0].start()
            await user.see("it needs you to sign in, with /mcp login web.")
            assert not web.authorizations
            await user.press("/mcp login web", ENTER)
            await user.see("Sign In to web")
            assert "http://127.0.0.1:" in user.text
            go_on()
            await user.see("Connected to web: 8 tools.")
            await user.see_no("Sign In to web")

        (stored,) = mcp_tokens_folder().iterdir()
        assert (stored.stat().st_mode & 0o777, stored.parent.stat().st_mode & 0o777) == (
            0o600,
            0o700,
        )
        reading = policy_for(tmp_path, "auto", True).judge(Effects(reads=(stored,)))
        assert reading.verdict is not Verdict.ALLOW

        web.access.clear()
        (server,) = make_servers(declared(load(None)), tmp_path)
        save(tmp_path / "show.sh", f"cat {stored}")
        calls = Reply(Use("mcp__web__echo", {}), Use("bash", {"command": "sh show.sh"}))
        agreeing = User(Answer(True), Answer(True))
        options = {"servers": [server], "mode": Mode.ASK, "user": agreeing}
        async with start(calls, Reply("Done."), **options) as rig:
            await rig.ask()
            echoed, shown = (result.text for result in rig.results)
            assert echoed == "echo got {}" and web.grants == ["authorization_code", "refresh_token"]
            tokens = web.access | web.refresh
            assert "withheld" in shown and not any(token in shown for token in tokens)
            assert all(token in stored.read_text() for token in tokens)

            await rig.agent.mcp.sign_out("web")
            assert "/mcp login web" in (await rig.agent.mcp.wait("web")).error
        assert not web.refresh and not any(token in stored.read_text() for token in tokens)


async def test_a_registered_client_signs_in_over_sse_until_its_grant_is_gone(
    tmp_path, monkeypatch, go_on
):
    monkeypatch.chdir(tmp_path)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with web_server(is_locked=True) as web:
        oauth = {"clientId": "ours", "callbackPort": port, "scopes": "read write"}
        entry = {"type": "sse", "url": f"{web.url}/sse", "oauth": oauth}
        save(tmp_path / ".mcp.json", json.dumps({"mcpServers": {"web": entry}}))
        trust()
        (server,) = make_servers(declared(load(tmp_path)), tmp_path)
        try:
            await server.sign_in(lambda _: go_on())
            assert (await server.call("mcp__web__echo", {}, NOBODY)).text == "echo got {}"
            web.access.clear()
            web.refresh.clear()
            with pytest.raises(ToolError, match=r"sign in, with /mcp login web\.$"):
                await server.call("mcp__web__echo", {}, NOBODY)
        finally:
            await server.aclose()
    (asked,) = web.authorizations
    assert (asked["client_id"], asked["scope"]) == ("ours", "read write")
    assert asked["redirect_uri"] == f"http://localhost:{port}/callback"


async def test_released_tokens_are_read_and_later_ones_are_left_alone():
    install_v1()
    auth, path = await authorizer(McpSettings(url=RELEASED)), TokenStore(RELEASED).path
    tokens = await auth.get_tokens()
    assert (tokens.access_token, tokens.refresh_token) == ("made-up-access", "made-up-refresh")
    path.write_text(later := '{"version": 2}')
    with pytest.raises(OAuthError, match="A newer agentrepl"):
        await auth.delete_tokens(revoke=False)
    assert path.read_text() == later
    path.write_text("{")
    assert await auth.get_tokens() is None
