"""`--with NAME` through the installed command."""

import json
from pathlib import Path

import pytest

from tests.support import fake_acp_agent as steps
from tests.support.acp_rig import FakeAgent
from tests.support.command import run  # noqa: F401
from tests.support.pty import in_terminal

# ruff: noqa: F811


def declare(fake, folder=None):
    file = (folder or Path.home() / ".config") / (".agentrepl" if folder else "agentrepl")
    file.mkdir(parents=True)
    (file / "config.toml").write_text(fake.settings)


def test_a_script_gets_the_answer_and_goes_on_with_the_same_agent(run, tmp_path):
    first = [steps.run("touch blocked"), steps.run("touch b", "just", "2"), ["say", "Done."]]
    declare(fake := FakeAgent(first, [["say", "Again."]]))
    ran = run("--with", "fake", "-p", "go", "--output", "json")
    result = json.loads(ran.stdout)
    assert (result["text"], result["blocked"], result["cost_usd"]) == ("Done.", 1, None)
    assert not (tmp_path / "blocked").exists()
    assert run("-c", "-p", "more").stdout == "Again.\n"
    assert len(fake.params_of("session/new")) == 1
    assert "not held" in run("export", result["conversation"], "--format", "text").stdout


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (
            ["codex"],
            "codex-acp was not found. Install it with: npm install -g @agentclientprotocol",
        ),
        (["codx"], "No agent is named codx. Did you mean codex?"),
        (["fake"], "which is not trusted"),
        (["claude", "--max-cost", "1"], "--max-cost is for our own agent, and not for claude."),
    ],
)
def test_what_cannot_start_says_why(run, tmp_path, flags, said):
    declare(fake := FakeAgent(), tmp_path)
    ran = run("--with", *flags, "-p", "go", PATH="/usr/bin:/bin")
    assert (ran.returncode, said in ran.stderr, fake.heard) == (2, True, [])


@pytest.mark.parametrize("layout", ["--inline", "--plain"])
def test_a_layout_shows_the_turn_and_a_new_conversation_keeps_the_agent(tmp_path, layout):
    declare(fake := FakeAgent([steps.run("touch b"), ["say", "Made it."]], [["say", "Afresh."]]))
    with in_terminal("--with", "fake", layout, "--mode", "bypass", "go", folder=tmp_path) as user:
        user.see("Made it.")
        user.see("1 file")
        user.send("/mode auto\r")
        user.see("fake is outside our sandbox")
        user.send("/clear\r")
        user.see("To go back")
        user.send("hello\r")
        user.see("Afresh.")
    assert (tmp_path / "b").exists() and fake.prompts == [["go"], ["hello"]]
