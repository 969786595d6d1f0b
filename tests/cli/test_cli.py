"""The installed command's flags, messages and exit codes."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from agentrepl import __version__
from tests.support.command import run
from tests.support.mock_api import MockApi, Reply, last_blocks
from tests.support.pty import COMMAND, in_terminal
from tests.support.screen import CTRL_C, ENTER

__all__ = ["run"]


@pytest.fixture
def api():
    with MockApi(otherwise=Reply("Hello.")) as mock:
        yield mock


@pytest.mark.parametrize(
    ("flag", "text"), [("--version", f"agentrepl {__version__}\n"), ("--help", "agentrepl demo")]
)
def test_help_and_version_import_nothing_heavy(run, flag, text):
    done = run(flag, PYTHONPROFILEIMPORTTIME="1")
    assert done.returncode == 0
    assert text in done.stdout
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "agentrepl.cli" in imported
    assert not imported & {"anthropic", "asyncio", "markdown_it", "prompt_toolkit", "pygments"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--nonsense"], "--nonsense"),
        (["--mode", "reckless"], "reckless"),
        (["demo", "more"], "more"),
        (["--tools", "read,grpe"], "Did you mean grep?"),
        (["--base-url", "nonsense"], "nonsense"),
        (["-p"], "prompt"),
        (["hello"], "needs a terminal"),
        (["demo"], "needs a terminal"),
    ],
)
def test_wrong_usage_is_named_and_exits_with_2(run, api, arguments, message):
    done = run(*arguments, **api.environment)
    assert (done.returncode, done.stdout, api.requests) == (2, "", [])
    assert message in done.stderr
    assert "Traceback" not in done.stderr


def test_flags_reach_the_request(run, api):
    flags = ["--model", "claude-haiku-4-5", "--tools", "grep,read", "--system", "Be brief."]
    key = api.environment["ANTHROPIC_API_KEY"]
    done = run("-p", "say", *flags, "--base-url", api.url, "--", "--hi", ANTHROPIC_API_KEY=key)
    assert (done.returncode, done.stdout) == (0, "Hello.\n")
    [request] = api.requests
    assert request["model"] == "claude-haiku-4-5"
    assert {tool["name"] for tool in request["tools"]} == {"grep", "read"}
    assert [block["text"] for block in request["system"]] == ["Be brief."]
    assert last_blocks(request)[-1]["text"] == "say --hi"


def test_a_wrong_key_is_one_line_and_exits_with_1(run, api):
    done = run("-p", "hello", **{**api.environment, "ANTHROPIC_API_KEY": "wrong"})
    assert (done.returncode, done.stdout) == (1, "")
    [line] = done.stderr.splitlines()
    assert "ANTHROPIC_API_KEY" in line


def test_two_dashes_make_a_commands_name_the_first_prompt(tmp_path, api):
    with in_terminal("--", "demo", folder=tmp_path, environment=api.environment) as user:
        user.see("Hello.")
    assert last_blocks(api.requests[0])[-1]["text"] == "demo"


def test_without_a_key_it_says_how_to_set_one(run):
    done = run("-p", "hello")
    assert (done.returncode, done.stdout) == (2, "")
    assert "export ANTHROPIC_API_KEY=" in done.stderr
    assert "agentrepl demo" in done.stderr


@pytest.mark.parametrize(("keys", "code"), [("n" + ENTER, 2), (CTRL_C, 130)])
def test_the_offer_of_the_demo_can_be_declined(tmp_path, keys, code):
    with in_terminal(folder=tmp_path) as user:
        user.see("Run the demo now?")
        user.send(keys)
        assert user.exit_code() == code
        assert "Traceback" not in user.text


def test_the_offered_demo_runs_and_cleans_up_even_if_the_window_closes(tmp_path):
    scratch = Path(os.environ["TMPDIR"])
    with in_terminal(folder=tmp_path) as user:
        user.see("Run the demo now?")
        user.send(ENTER)
        user.see("the model is scripted")
        assert list(scratch.iterdir())
        user.hang_up()
        assert user.exit_code() == 129
    assert not list(scratch.iterdir())
    assert not list(tmp_path.iterdir())


def test_a_fault_in_a_finalizer_goes_to_the_log_and_not_over_the_screen():
    program = (
        "from agentrepl.core.runtime.errors import log_to_file; log_to_file();"
        "type('Broken', (), {'__del__': lambda _: 1 / 0})()"
    )
    run = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    [log] = Path(os.environ["HOME"]).rglob("errors.log")
    assert (run.stderr, "ZeroDivisionError" in log.read_text()) == ("", True)


def test_with_stderr_closed_a_message_does_not_go_to_stdout(tmp_path):
    command = ["sh", "-c", '"$0" export missing.jsonl 2>&-', COMMAND]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True)
    assert (done.returncode, done.stdout) == (2, b"")
