"""The flags that a CI job needs: rules, added folders, the system prompt, effort and a schema."""

import json
import shlex

import pytest

from agentrepl.agent.output_schema import OutputSchema
from agentrepl.core.runtime.errors import UsageError
from tests.support.api_fixtures import api
from tests.support.mock_api import Reply, Use
from tests.support.pty import COMMAND
from tests.support.settings_files import save
from tests.support.warm import run_to_end

__all__ = ["api"]

SCHEMA = {
    "type": "object",
    "properties": {"bugs": {"$ref": "#/$defs/count"}},
    "required": ["bugs"],
    "$defs": {"count": {"type": "integer"}},
}


@pytest.fixture
def run(api, tmp_path):
    def run(*arguments):
        (folder := tmp_path / "app").mkdir(exist_ok=True)
        argv = [COMMAND, "-p", "hi", *arguments]
        done = run_to_end(argv, folder=folder, typed="")
        return done.returncode, done.stdout, done.stderr

    return run


def bash(*commands):
    return Reply(*(Use("bash", {"command": each}) for each in commands))


def test_the_flags_in_a_blocked_calls_line_let_it_run_unless_it_is_denied(run, api, tmp_path):
    commands = 'touch a && cp a "it\'s  b"', "touch c", "echo > .git/config"
    api.add(bash(*commands), Reply("Done."), bash(*commands), Reply("Done."))
    _, out, err = run("--output", "json")
    first, _, protected = err.splitlines()
    assert json.loads(out)["blocked"] == 3 and "no narrow --allow" in protected
    flags = shlex.split(first.partition("To let it run: ")[2])
    _, out, err = run("--output", "json", *flags, "--deny", "Bash(touch c:*)")
    assert json.loads(out)["blocked"] == 2 and "Bash(touch c:*)" in err
    assert {each.name for each in (tmp_path / "app").iterdir()} == {"a", "it's  b"}


@pytest.mark.parametrize(
    ("flag", "value", "cause"),
    [
        ("--deny", "bash(rm", "is not a rule"),
        ("--add-dir", "../nowhere", "no such folder"),
        ("--add-dir", "~", "whole home folder"),
        ("--output-schema", "none.json", "there is no file"),
    ],
)
def test_a_bad_value_stops_the_start_with_its_cause(run, api, flag, value, cause):
    code, out, err = run(flag, value, "--output", "json")
    assert (code, api.connections, json.loads(out)["status"]) == (2, 0, "failed")
    assert flag in err and cause in err


def test_added_text_folders_and_effort_reach_the_model_once_also_on_resuming(run, api, tmp_path):
    (tmp_path / "lib").mkdir()
    write = Use("write", {"file_path": "../lib/new.txt", "content": "new"})
    api.add(Reply(write), Reply("One."), Reply("Two."))
    flags = "--append-system", "Speak Welsh.", "--mode", "edits", "--add-dir", "../lib"
    assert run(*flags, "--effort", "low") == (0, "One.\n", "")
    assert run(*flags, "-c", "--effort", "high") == (0, "Two.\n", "")
    assert (tmp_path / "lib/new.txt").read_text() == "new"
    first, _, last = api.requests
    system = json.dumps(last["system"])
    assert first["system"] == last["system"] and system.count("Speak Welsh.") == 1
    assert f"workspace too: {tmp_path / 'lib'}" in system and "# Answering" in system
    assert [each["output_config"]["effort"] for each in (first, last)] == ["low", "high"]


def test_resuming_without_an_added_folder_tells_the_user_and_the_model(run, api, tmp_path):
    for name in ("lib", "a, b"):
        (tmp_path / name).mkdir()
    api.add(Reply("One."), Reply("Two."))
    run("--add-dir", "../lib", "--add-dir", "../a, b")
    code, _, err = run("-c", "--add-dir", "../lib")
    (warning,) = err.splitlines()
    assert code == 0 and warning.endswith(f"resume with --add-dir '{tmp_path}/a, b'")
    assert "a, b is no longer part of the workspace" in json.dumps(api.requests[1]["messages"])


def test_an_answer_that_misses_the_schema_is_sent_back(run, api, tmp_path):
    save(tmp_path / "s.json", json.dumps(SCHEMA))
    api.add(Reply("Two bugs."), Reply('{"bugs": "2"}'), Reply('Here:\n```json\n{"bugs": 2}\n```'))
    assert run("--output-schema", "../s.json") == (0, '{"bugs": 2}\n', "")
    told = [json.dumps(each["messages"][-1]) for each in api.requests]
    assert "$defs" in told[0] and "not JSON" in told[1] and "$.bugs: '2' is not" in told[2]


def test_an_answer_that_never_fits_fails_and_is_not_printed(run, api, tmp_path):
    save(tmp_path / "s.json", json.dumps(SCHEMA))
    api.add(Reply("{}"), Reply('{"bugs": NaN}'), Reply("[]"))
    code, out, err = run("--output-schema", "../s.json")
    assert (code, out, len(api.requests)) == (1, "", 3) and "did not fit the schema" in err


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "line 1"),
        ("[]", "should look like"),
        ('{"type": "text"}', r"\$.type"),
        ('{"items": {"$ref": "other.json"}}', "other.json leads to nothing"),
        ('{"items": {"$ref": "#/none"}}', "leads to nothing"),
        pytest.param('{"not":' * 5000 + "{}" + "}" * 5000, "recursion", id="deep"),
    ],
)
def test_a_schema_that_cannot_be_used_is_refused(tmp_path, text, cause):
    with pytest.raises(UsageError, match=cause):
        OutputSchema(save(tmp_path / "s.json", text))


def test_a_schema_may_begin_with_a_byte_order_mark(tmp_path):
    schema = OutputSchema(save(tmp_path / "s.json", "\ufeff" + json.dumps(SCHEMA)))
    assert (schema.check('{"bugs": 1}'), schema.accepted) == ("", '{"bugs": 1}')
