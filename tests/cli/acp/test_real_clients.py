"""The installed `agentrepl acp`, driven by acpx, by our own client, and through bare pipes."""

import json
import shlex
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from tests.support.command import run
from tests.support.mock_api import Gate, Reply, Text, Use
from tests.support.pty import COMMAND
from tests.support.settings_files import user_file

__all__ = ["run"]

ACPX = Path(__file__).parents[3] / ".venv-node/node_modules/acpx/dist/cli.js"
READ = Reply(Use("read", {"file_path": "a.txt"}))
EDIT = Reply(Use("edit", {"file_path": "a.txt", "old_string": "old", "new_string": "new"}))


@pytest.fixture
def file(tmp_path):
    (file := tmp_path / "a.txt").write_text("old\n")
    return file


@pytest.fixture
def acpx(tmp_path):
    if not (ACPX.exists() and shutil.which("node")):
        pytest.skip("acpx is not installed; see .ci/run")

    def start(policy):
        agent = shlex.join([COMMAND, "acp"])
        words = ["node", ACPX, "--agent", agent, policy, "--format", "json", "exec", "go"]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
        return subprocess.Popen(words, cwd=tmp_path, text=True, **pipes)

    return start


def wire(process):
    """What acpx saw: the number of questions, the last status of a call, and the stop reason."""
    messages = [json.loads(line) for line in process.communicate()[0].splitlines()]
    asked = sum(each.get("method") == "session/request_permission" for each in messages)
    statuses = [each.get("params", {}).get("update", {}).get("status") for each in messages]
    stops = [each.get("result", {}).get("stopReason") for each in messages]
    return asked, [None, *filter(None, statuses)][-1], [*filter(None, stops)]


def test_acpx_approves_an_edit(api, acpx, file):
    api.add(READ, EDIT, Reply("Done."))
    assert wire(acpx("--approve-all")) == (1, "completed", ["end_turn"])
    assert file.read_text() == "new\n"


def test_acpx_refuses_an_edit(api, acpx, file):
    api.add(READ, EDIT)
    assert wire(acpx("--deny-all")) == (1, "failed", ["end_turn"])
    assert file.read_text() == "old\n"


def test_acpx_cancels_a_turn(api, acpx):
    api.add(Reply(Text("Half", gate := Gate())))
    process = acpx("--approve-all")
    gate.wait_reached()
    process.send_signal(signal.SIGINT)
    assert wire(process) == (0, None, ["cancelled"])


def test_our_client_drives_our_agent_and_resumes_it(api, run, file):
    user_file(f'[acp.own]\ncommand = {json.dumps(COMMAND)}\nargs = ["acp"]\n')
    api.add(READ, EDIT, Reply("Done."), Reply(Use("bash", {"command": "rm a.txt"})))
    ran = run("--with", "own", "--mode", "edits", "-p", "go", "--output", "json")
    result = json.loads(ran.stdout)
    assert (result["text"], file.read_text()) == ("Done.", "new\n")
    exported = run("export", result["conversation"], "--format", "text").stdout
    assert "new" in exported and "```" not in exported
    ran = run("-r", result["conversation"], "-p", "remove it")
    assert "Blocked bash" in ran.stderr and file.exists()
    assert "Done." in json.dumps(api.requests[-1]["messages"])


def test_stdout_has_the_protocol_alone(run):
    hello = {"jsonrpc": "2.0", "id": "a", "method": "initialize", "params": {"protocolVersion": 2}}
    lines = f"not JSON\n{json.dumps(hello)}\n"
    ran = subprocess.run([COMMAND, "acp"], input=lines, capture_output=True, text=True)
    assert (ran.returncode, json.loads(ran.stdout)["result"]["protocolVersion"]) == (0, 1)
    assert "not JSON" in ran.stderr
    by_hand = run("acp")
    assert (by_hand.returncode, by_hand.stdout) == (2, "") and "editor" in by_hand.stderr
