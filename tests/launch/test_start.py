"""What the first frame does without."""

import json
import sys

import pytest

from tests.support.pty import in_terminal

_UNTIL_THE_FIRST_FRAME = """
import os, pathlib, sys
from agentrepl.cli import main
from agentrepl.ui.renderer import LineRenderer

def render(*arguments, render=LineRenderer.render, **options):
    render(*arguments, **options)
    pathlib.Path("modules").write_text(" ".join(sys.modules))
    os._exit(0)

LineRenderer.render = render
main()
"""
_NEVER = (
    "anthropic",
    "mcp",
    "agentrepl.headless.printing",
    "agentrepl.ui.inline",
)
_NOT_TO_VIEW = (
    "agentrepl.agent.agent",
    "agentrepl.changes",
    "agentrepl.instructions",
    "agentrepl.policy.judge",
    "agentrepl.policy.sandbox",
    "agentrepl.servers",
    "agentrepl.tools.registry",
)


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [((), ("agentrepl.importers",)), (("view", "log.jsonl"), _NOT_TO_VIEW)],
)
def test_the_first_frame_waits_for_nothing_that_it_does_not_need(tmp_path, arguments, unwanted):
    message = {"role": "user", "content": "hi"}
    record = {"type": "user", "uuid": "a", "sessionId": "s", "message": message}
    (tmp_path / "log.jsonl").write_text(json.dumps(record) + "\n")
    command = sys.executable, "-c", _UNTIL_THE_FIRST_FRAME
    environment = {"HOME": str(tmp_path), "ANTHROPIC_API_KEY": "unused"}
    with in_terminal(*arguments, command=command, folder=tmp_path, environment=environment) as user:
        assert user.exit_code() == 0
    modules = set((tmp_path / "modules").read_text().split())
    assert "agentrepl.ui.app" in modules
    assert not modules & {*_NEVER, *unwanted}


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
