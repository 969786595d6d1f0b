"""`-p` as a script meets it: the installed command against the mock."""

import json
import os
import subprocess

import pytest

from agentrepl.core.config.loading import user_file
from tests.support.api_fixtures import api
from tests.support.mock_api import Gate, HttpError, Reply, Text, Thinking, Use
from tests.support.pty import COMMAND
from tests.support.settings_files import save
from tests.support.warm import run_to_end

__all__ = ["api"]

LIST = Reply(Use("list_dir", {"path": "."}), usage={"input_tokens": 100_000})  # 40 cents


@pytest.fixture
def run(api, tmp_path):
    def run(*arguments, stdin=None):
        argv = [COMMAND, *arguments]
        done = run_to_end(argv, folder=tmp_path, stdin=stdin)
        return done.returncode, done.stdout, done.stderr

    return run


def test_json_is_one_object_with_these_fields(run, api):
    usage = {"input_tokens": 1000, "cache_read_input_tokens": 5000, "output_tokens": 100}
    calls = Use("bash", {"command": "echo é"}, id="a"), Use("bash", {"command": "touch x"}, id="b")
    api.add(Reply(Thinking("Hm."), "Well.", *calls, usage=usage), Reply("A\x9b.", usage=usage))
    code, out, err = run("-p", "hi", "--output", "json")
    result = json.loads(out)
    assert (code, out.isascii(), "Blocked bash" in err) == (0, True, True)
    blocked = result["items"].pop(3)
    assert (blocked["status"], blocked["error"][:23]) == ("blocked", "blocked: needs approval")
    assert result == {
        "version": 1,
        "type": "result",
        "status": "done",
        "text": "A\x9b.",
        "error": None,
        "conversation": result["conversation"],
        "turns": 2,
        "input_tokens": 12_000,
        "output_tokens": 200,
        "cost_usd": 0.014,
        "blocked": 1,
        "items": [
            {"type": "prompt", "text": "hi"},
            {"type": "answer", "text": "Well."},
            {
                "type": "call",
                "id": "a",
                "name": "bash",
                "arguments": {"command": "echo é"},
                "status": "succeeded",
                "output": "é\n",
                "exit_code": 0,
            },
            {"type": "answer", "text": "A\x9b."},
        ],
    }


@pytest.mark.parametrize(
    ("flag", "value", "words"),
    [("--max-turns", "2", "limit of 2 model requests"), ("--max-cost", "0.5", "limit of $0.5")],
)
def test_a_limit_stops_the_work_and_the_conversation_can_be_resumed(run, api, flag, value, words):
    api.add(LIST, LIST, Reply("Done."))
    code, out, err = run("-p", "hi", "--output", "jsonl", flag, value)
    start, *items, result = map(json.loads, out.splitlines())
    assert (code, len(api.requests), err.count("\n"), words in err) == (1, 2, 1, True)
    assert [item["type"] for item in (start, *items)] == ["start", "prompt", "call", "call"]
    assert (result["status"], result["turns"]) == (flag[2:].replace("-", "_"), 2)
    assert start["conversation"] == result["conversation"]
    assert run("-p", "go on", "-r", result["conversation"], flag, value)[:2] == (0, "Done.\n")
    assert len(api.requests[2]["messages"]) == 5


def test_a_failure_is_an_object_with_its_error(run, api):
    api.add(HttpError(401))
    code, out, err = run("-p", "hi", "--output", "json")
    result = json.loads(out)
    assert (code, result["status"], err) == (1, "failed", f"agentrepl: {result['error']}\n")


def test_a_cost_limit_is_refused_where_it_could_not_be_enforced(run, api):
    code, out, err = run("-p", "hi", "--max-cost", "1", "--model", "local", "--output", "json")
    assert (code, api.connections) == (2, 0)
    assert "prices of local are not known" in json.loads(out)["error"] in err


@pytest.mark.parametrize(
    "words",
    [
        "--output json",
        "--max-turns 1",
        "--output-schema a.json",
        "--max-cost 1",
        "-p --output xml",
        "-p --max-turns 0",
        "-p --max-turns 1.5",
        "-p --max-cost nan",
        "-p --max-cost inf",
        "-p --max-cost -1",
    ],
)
def test_a_misused_flag_is_named(run, words):
    code, out, err = run("hi", *words.split())
    assert (code, out) == (2, "")
    assert words.split()[-2] in err.splitlines()[-1]


def test_endless_input_is_refused(run):
    with open("/dev/zero") as endless:
        code, _, err = run("-p", "hi", stdin=endless)
    assert (code, "over 8 MB" in err) == (2, True)


@pytest.mark.parametrize("output", ["text", "jsonl"])
def test_a_reader_that_leaves_stops_the_work_quietly(api, tmp_path, output):
    gate = Gate()
    api.add(Reply(Text("Half", gate)))
    reader, writer = os.pipe()
    streams = {"stdin": subprocess.DEVNULL, "stdout": writer, "stderr": subprocess.PIPE}
    with subprocess.Popen([COMMAND, "-p", "hi", "--output", output], cwd=tmp_path, **streams) as it:
        os.close(writer)
        gate.wait_reached()
        os.close(reader)
        assert (it.communicate()[1], it.returncode) == (b"", 0)


def test_nobody_is_asked_and_a_reminder_can_be_turned_off_and_loses_no_answer(run, api):
    plan = Reply(Use("todo_write", {"todos": [{"content": "Fix it", "status": "pending"}]}))
    api.add(plan, Reply("Half done."), Reply(Thinking("I have said it.")))
    code, out, err = run("-p", "hi")
    assert (code, out) == (0, "Half done.\n") and "Reminded the model: 1 open todo." in err
    assert "ask_user" not in [tool["name"] for tool in api.requests[0]["tools"]]
    save(user_file(), "remind_loose_ends = false\n")
    api.add(plan, Reply("Half done."))
    assert run("-p", "hi") == (0, "Half done.\n", "")
