"""MCP servers under -p: tiny ones, and the protocol's reference server where it is installed."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest

from agentrepl.cli.options import Options
from agentrepl.cli.startup import converse
from tests.support.api_fixtures import api
from tests.support.mock_api import Reply, Thinking, Use
from tests.support.servers import living, offered, results, tiny
from tests.support.settings_files import user_file

__all__ = ["api"]

EVERYTHING = (
    Path(__file__).parents[3]
    / ".venv-node/node_modules/@modelcontextprotocol/server-everything/dist/index.js"
)
# It has no setting for its address, and would listen on every interface.
ON_LOOPBACK = """
const { Server } = require("net"), listen = Server.prototype.listen;
Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => console.log("port", this.address().port));
};
"""


@pytest.fixture
def run(tmp_path, monkeypatch, capfd):
    """In this process, which spares importing two large packages each time."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.stdin", None)

    def run(prompt, **options):
        assert converse(Options(prompt=prompt, prints=True, **options)) == 0
        return capfd.readouterr()

    return run


def test_calls_follow_the_rules_and_a_resumed_conversation_keeps_its_thinking(
    api, run, tmp_path, monkeypatch
):
    monkeypatch.setenv("GREETING", "hello")
    user_file(
        '[permissions]\nallow = ["mcp__tiny__e*", "mcp__tiny__fail"]\n'
        + tiny("stubborn", more='wait = 60\nenv = {SAID = "${GREETING} ${UNSET:-there}"}')
        + '[mcp.absent]\ncommand = "./no-such-program"\n'
        + tiny("slow", name="slow", more="wait = 0")
    )
    calls = [Use(f"mcp__tiny__{name}", {}) for name in ("env", "fail", "odd_name")]
    api.add(Reply(Thinking("Hm."), *calls), Reply("Done."), Reply("Again."))
    done = run("go")
    assert done.out == "Done.\n" and not living(tmp_path)
    assert "absent failed: ./no-such-program cannot be started" in done.err
    assert "Going on without the MCP server slow" in done.err
    assert "Blocked mcp__tiny__odd_name" in done.err
    env, fail, _ = (json.dumps(each) for each in results(api.requests[1]))
    assert "hello there" in env and "ANTHROPIC" not in env
    assert "the ledger is locked" in fail and '"is_error": true' in fail
    assert len(set(offered(api.requests[0]))) == 8

    run("more", continues=True)
    assert api.requests[2]["tools"] == api.requests[0]["tools"]
    assert "Hm." in json.dumps(api.requests[2]["messages"])


@pytest.fixture
def everything_url(tmp_path):
    if not (EVERYTHING.exists() and shutil.which("node")):
        pytest.skip("the reference server is not installed; see .ci/run")
    (tmp_path / "loopback.cjs").write_text(ON_LOOPBACK)
    command = ["node", "-r", tmp_path / "loopback.cjs", EVERYTHING, "streamableHttp"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            port = next(line.split()[1] for line in server.stdout if line.startswith("port "))
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            server.kill()


def test_the_reference_server_answers_over_stdio_and_http(api, run, everything_url):
    user_file(
        '[permissions]\nallow = ["mcp__*"]\n'
        f'[mcp.piped]\ncommand = "node"\nargs = ["{EVERYTHING}", "stdio"]\nwait = 60\n'
        f'[mcp.web]\nurl = "{everything_url}"\nwait = 60\n'
    )
    calls = {
        "echo": {"message": "hello"},
        "get-sum": {"a": 2, "b": 40},
        "get-tiny-image": {},
        "get-structured-content": {"location": "Chicago"},
        "trigger-long-running-operation": {"duration": 0.1, "steps": 2},
    }
    uses = [Use(f"mcp__{at}__{name}", calls[name]) for at in ("piped", "web") for name in calls]
    api.add(Reply(*uses), Reply("Done."))
    assert run("go").out == "Done.\n"
    told = [json.dumps(each["content"]) for each in results(api.requests[1])]
    for echo, total, image, weather, long in (told[:5], told[5:]):
        assert "Echo: hello" in echo and "42" in total and "completed" in long
        assert '"type": "image"' in image and weather.count("humidity") == 1
