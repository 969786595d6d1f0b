"""`agentrepl export`, as installed."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.pty import COMMAND
from tests.support.warm import run_to_end

TOKEN = "ghp_" + "a1B2" * 9


def messages(output):
    call = {"type": "tool_use", "id": "t1", "name": "bash", "input": {"command": "env"}}
    result = {"type": "tool_result", "tool_use_id": "t1", "content": output}
    return json.dumps(
        [
            {"role": "user", "content": "héllo"},
            {"role": "assistant", "content": [call]},
            {"role": "user", "content": [result]},
        ]
    )


@pytest.fixture(autouse=True)
def log(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("log.json").write_text(messages(TOKEN))
    return Path("log.json")


def export(*arguments, stdin="", **environment):
    return run_to_end(
        [COMMAND, "export", *arguments], environment={**os.environ, **environment}, typed=stdin
    )


def test_markdown_goes_to_stdout_masked_and_without_the_sdk_or_the_screen():
    done = export("log.json", PYTHONPROFILEIMPORTTIME="1", PYTHONIOENCODING="ascii")
    assert done.returncode == 0
    assert "> héllo" in done.stdout and "```\n[masked]\n```" in done.stdout
    assert "anthropic" not in done.stderr and "prompt_toolkit" not in done.stderr


def test_a_log_is_read_from_stdin_and_unmasked_on_request(log):
    done = export("-", "--format", "json", "--no-mask", stdin=log.read_text())
    assert json.loads(done.stdout)["items"][1]["output"] == TOKEN


def test_the_format_follows_the_suffix_unless_it_is_given():
    assert export("log.json", "-o", "out.HTML").stdout == ""
    assert Path("out.HTML").read_text().startswith("<!doctype html>")
    for name, start in (("json", '{\n  "version"'), ("text", "User:")):
        assert export("log.json", "-o", "out.HTML", "--format", name).returncode == 0
        assert Path("out.HTML").read_text().startswith(start)


def test_the_users_formatters_and_settings_apply():
    folder = Path.home() / ".config/agentrepl"
    (folder / "formatters").mkdir(parents=True)
    (folder / "config.toml").write_text('[tools.bash]\ntitle = "Shell"\n')
    (folder / "formatters/mine.py").write_text(
        "from agentrepl import View, formatter\n"
        "@formatter('bash')\n"
        "def mine(call):\n"
        "    return View('Mine', summary='my way')\n"
    )
    assert "**Shell** (succeeded, my way)" in export("log.json").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["log.json", "-o", "log.json"], "log.json is a conversation's log"),
        (["-", "-o", "link.md"], "link.md is a conversation's log"),
        (["log.json", "-o", "."], "it is a folder"),
        (["log.json", "-o", "none/out.md"], "there is no folder none"),
        (["none.jsonl", "-o", "notes.txt"], "no such file"),
        (["notes.txt"], "Cannot read notes.txt"),
        (["abc123"], "No conversation has the id abc123"),
    ],
)
def test_bad_input_is_one_line_and_changes_no_file(log, arguments, cause):
    Path("link.md").symlink_to(log)
    Path("notes.txt").write_text("notes")
    done = export(*arguments, stdin=messages(TOKEN))
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert cause in done.stderr
    assert (log.read_text(), Path("notes.txt").read_text()) == (messages(TOKEN), "notes")


def test_a_closed_pipe_is_quiet(log):
    log.write_text(messages("line\n" * 100_000))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([COMMAND, "export", "log.json"], **pipes) as process:
        process.stdout.read(1)
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)
