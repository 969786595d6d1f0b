"""What the first frame does without."""

import json
import signal
import subprocess
import sys

import pytest

from tests.support.mock_api import MockApi, Reply
from tests.support.pty import in_terminal

_UNTIL_THE_FIRST_FRAME = """
import os, pathlib, sys
from agentrepl.cli import main
from agentrepl.ui.screen.terminal.renderer import LineRenderer

def render(*arguments, render=LineRenderer.render, **options):
    render(*arguments, **options)
    pathlib.Path("modules").write_text(" ".join(sys.modules))
    os._exit(0)

LineRenderer.render = render
main()
"""
_UNWANTED = (
    "anthropic",
    "httpx2",
    "genai_prices",
    "agentrepl.model.transport",
    "agentrepl.model.providers.routing",
    "agentrepl.model.providers.openai",
    "mcp",
    "agentrepl.cli.headless",
    "agentrepl.agent.hooks",
    "agentrepl.policy.shell",
    "agentrepl.ui.screen.inline",
    "agentrepl.agent.session",
    "agentrepl.undo",
    "agentrepl.agent.instructions",
    "agentrepl.policy.policy",
    "agentrepl.policy.sandbox",
    "agentrepl.tools.mcp",
    "agentrepl.tools.registry",
    "agentrepl.tools.state",
)


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (
            (),
            (
                "agentrepl.store.importers",
                "agentrepl.ui.screen.input.key_table",
                "agentrepl.view.export",
            ),
        ),
        (("view", "log.jsonl"), ()),
    ],
)
def test_the_first_frame_waits_for_nothing_that_it_does_not_need(tmp_path, arguments, unwanted):
    unwanted = [*unwanted, "agentrepl.model.provider", "agentrepl.model.catalog"]
    message = {"role": "user", "content": "hi"}
    record = {"type": "user", "uuid": "a", "sessionId": "s", "message": message}
    (tmp_path / "log.jsonl").write_text(json.dumps(record) + "\n")
    command = sys.executable, "-c", _UNTIL_THE_FIRST_FRAME
    environment = {"HOME": str(tmp_path), "ANTHROPIC_API_KEY": "unused"}
    with in_terminal(*arguments, command=command, folder=tmp_path, environment=environment) as user:
        assert user.exit_code() == 0
    modules = set((tmp_path / "modules").read_text().split())
    assert "agentrepl.ui.screen.app" in modules
    assert not modules & {*_UNWANTED, *unwanted}


_AN_ANSWER_AT_ONCE = """
import sys
from agentrepl.agent import startup
from agentrepl.cli import run

startup._HEAD_START_SECONDS = 600  # or a slow answer would leave time to prepare for calls
run(["-p", "hi"])
print(*sys.modules)
"""
_NOT_FOR_AN_ANSWER = """
anthropic genai_prices pydantic mcp jsonschema yaml tomlkit pathspec PIL pypdf bs4 markdownify pyte
prompt_toolkit wcwidth pygments markdown_it tree_sitter agentrepl.view.transcript.items
agentrepl.core.checks.registry agentrepl.policy.shell.syntax agentrepl.policy.shell.programs
agentrepl.model.providers.openai agentrepl.agent.acp agentrepl.agent.worktrees agentrepl.ui.screen
"""


def test_printing_an_answer_imports_nothing_heavy_that_only_calls_or_a_screen_need(tmp_path):
    command = sys.executable, "-c", _AN_ANSWER_AT_ONCE
    with MockApi(Reply("Hello.")) as api:
        environment = {"HOME": str(tmp_path), **api.environment}
        words = subprocess.check_output(
            command, cwd=tmp_path, env=environment, stdin=subprocess.DEVNULL, text=True
        ).split()
    assert words[0] == "Hello."
    assert not {*_NOT_FOR_AN_ANSWER.split()} & set(words)


_UNTIL_LET_GO = """
import pathlib, sys, time
from agentrepl.cli import main

def wait(event, details):
    if event == "import" and details[0] in ("prompt_toolkit", "agentrepl.agent.session"):
        pathlib.Path("waiting").touch()
        while not pathlib.Path(details[0]).exists():
            time.sleep(0.01)

sys.addaudithook(wait)
main()
"""


def test_letters_show_before_the_agent_has_loaded_and_other_keys_keep_their_order(tmp_path):
    command = sys.executable, "-c", _UNTIL_LET_GO
    with (
        MockApi(otherwise=Reply("Hello.")) as api,
        in_terminal(command=command, folder=tmp_path, environment=api.environment) as user,
    ):
        user.until((tmp_path / "waiting").exists)
        user.send("hx\x7fe")
        (tmp_path / "prompt_toolkit").touch()
        user.see("❯ he")
        assert b"hx" not in user.written
        user.send("lo")
        user.see("❯ helo")
        user.send("\x1b[D", "l", "\x1b\r", "\x1b[200~pasted\x1b[201~", "\r", "next")
        (tmp_path / "agentrepl.agent.session").touch()
        user.see("Hello.")
        user.see("❯ next")
    assert api.requests[0]["messages"][0]["content"][-1]["text"] == "hell\npastedo"


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("--help", "agentrepl demo"),
        ("--version", "agentrepl"),
        ("list", "conversation"),
        ("view log.jsonl", "good morning"),
        ("export log.jsonl", "good morning"),
        ("policy check ls", "allow"),
    ],
)
def test_what_sends_no_request_never_imports_the_sdk(tmp_path, arguments, words):
    record = {"type": "user", "sessionId": "s", "message": {"content": "good morning"}}
    (tmp_path / "log.jsonl").write_text(json.dumps(record) + "\n")
    (tmp_path / "anthropic.py").write_text("import os; os._exit(99)")
    environment = {"HOME": str(tmp_path), "PYTHONPATH": str(tmp_path), "ANTHROPIC_API_KEY": "x"}
    with in_terminal(
        *arguments.split(), folder=tmp_path, environment=environment, size=(100, 100)
    ) as user:
        user.see(words)
        if arguments.startswith("view"):
            user.send("q")
        assert user.exit_code() == 0


def test_being_terminated_before_the_first_frame_leaves_the_terminal_as_it_was(tmp_path):
    command, environment = (sys.executable, "-c", _UNTIL_LET_GO), {"ANTHROPIC_API_KEY": "unused"}
    with in_terminal(command=command, folder=tmp_path, environment=environment) as user:
        user.until((tmp_path / "waiting").exists)
        assert not user.is_restored
        user.process.terminate()
        assert (user.exit_code(), user.is_restored) == (-signal.SIGTERM, True)
