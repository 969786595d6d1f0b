"""MCP servers behind the installed command, in a real terminal."""

import json
import signal
import sys

from agentrepl.core.fs.folders import state_folder
from tests.support.api_fixtures import api
from tests.support.mock_api import Reply, Use
from tests.support.pty import in_terminal
from tests.support.screen import CTRL_C, ENTER
from tests.support.servers import SCRIPT, living, noted, results
from tests.support.settings_files import save, user_file

__all__ = ["api"]

SIZE = (140, 50)


def takes_answers(user, choice):
    y, x = next((y, line.index(choice)) for y, line in enumerate(user.lines) if choice in line)
    key, label = (user.screen.buffer[y][at]._replace(data="") for at in (x, x + 2))
    return key != label


def test_a_noisy_server_is_trusted_asked_about_stopped_reconnected_and_ended(api, tmp_path):
    entry = {"command": sys.executable, "args": [SCRIPT, "${QUIRK:-noisy}", "stubborn"]}
    save(tmp_path / ".mcp.json", json.dumps({"mcpServers": {"tiny": entry}}))
    user_file('[permissions]\nallow = ["mcp__tiny__hang", "mcp__tiny__die"]')
    echo = Use("mcp__tiny__echo", {"word": "hi"})
    api.add(Reply(echo), Reply(echo), Reply(Use("mcp__tiny__hang", {})))
    api.add(Reply(Use("mcp__tiny__die", {})), Reply("It died."), Reply(echo), Reply("It is back."))
    with in_terminal("go", folder=tmp_path, size=SIZE) as user:
        user.see("Trust This Project's MCP Servers?")
        user.until(lambda: takes_answers(user, "y trust"))
        assert not noted(tmp_path, "pids")
        user.send("y")
        user.see("always: mcp__tiny__echo")  # although the server says that it only reads
        user.see_dialog()
        assert "tools/call" not in noted(tmp_path, "heard")
        user.send("a")
        user.see("Enter grant")
        user.send(ENTER)
        user.see("2 of 7")
        user.send(CTRL_C)
        user.until(lambda: "notifications/cancelled" in noted(tmp_path, "heard"))
        user.send("again", ENTER)
        user.see("It died.")
        user.see("See /mcp.")
        user.send("/mcp reconnect tiny", ENTER)
        user.see("Connected to tiny: 8 tools.")
        user.send("once more", ENTER)
        user.see("It is back.")
        user.send("/mcp", ENTER)
        user.see("tiny: connected, 8 tools")
        assert "Last error: it exited" in user.text and "mcp__tiny__grow" in user.text
        assert b"junk on" not in user.written and len(living(tmp_path)) == 2
        user.process.send_signal(signal.SIGKILL)
        user.until(lambda: not living(tmp_path))
    assert len({json.dumps(request["tools"]) for request in api.requests}) == 1
    assert not (state_folder() / "errors.log").exists()
    told = [json.dumps(each["content"]) for each in results(api.requests[-1])]
    assert "echo got" in told[0] and "/mcp reconnect tiny" in told[3] and "echo got" in told[4]
    log = (state_folder() / "mcp" / "tiny.log").read_bytes()
    assert b"junk on stdout" in log and b"noise on stderr" in log
