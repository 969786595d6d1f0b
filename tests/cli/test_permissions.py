"""Rules, trust and `policy check`, through the installed command."""

import os

import pytest

from agentrepl.core.config.loading import load
from agentrepl.core.fs.folders import state_folder
from tests.support.api_fixtures import api
from tests.support.command import run
from tests.support.mock_api import Gate, Reply, Text, Use
from tests.support.pty import in_terminal
from tests.support.screen import ENTER
from tests.support.settings_files import examples, project_file, user_file

__all__ = ["api", "run"]

TOUCH = Reply(Use("bash", {"command": "touch made"}))
ALLOWING = '[permissions]\nallow = ["bash(touch *)"]\n'


@pytest.mark.parametrize(
    ("arguments", "verdict"),
    [
        (["git log --oneline | head -5"], "allow"),
        (["touch made"], "ask"),
        (["touch made", "--mode", "plan"], "deny"),
        (["--mode", "bypass", "touch made"], "allow"),
        (["pytest -x"], "allow"),
        (["cat .env", "--mode", "bypass"], "deny"),
    ],
)
def test_policy_check_uses_the_settings_and_runs_nothing(run, tmp_path, arguments, verdict):
    user_file(examples("permissions.md", "toml")[0])
    done = run("policy", "check", *arguments, PYTHONPROFILEIMPORTTIME="1")
    assert (done.returncode, done.stdout.split()[0], os.listdir(tmp_path)) == (0, verdict, [])
    assert "| anthropic" not in done.stderr and "prompt_toolkit" not in done.stderr
    assert not state_folder().exists()


@pytest.mark.parametrize("kind", ["allow", "deny"])
@pytest.mark.parametrize("is_users", [True, False])
def test_a_malformed_rule_exits_2_naming_its_line(run, tmp_path, kind, is_users):
    text = f'[permissions]\n{kind} = [\n  "read",\n  "bash(rm *",\n]'
    path = user_file(text) if is_users else project_file(tmp_path, text)
    done = run("trust")
    assert (done.returncode, done.stdout) == (2, "")
    assert f"{path}, line 4: permissions.{kind}: 'bash(rm *' is not a rule" in done.stderr


def test_a_projects_rules_wait_for_trust_and_for_trust_in_a_change(run, api, tmp_path):
    project_file(tmp_path, ALLOWING)
    api.add(TOUCH, Reply("."), TOUCH, Reply("."))
    ignored, blocked = run("-p", "go").stderr.splitlines()
    assert "permissions.allow" in ignored and "agentrepl trust" in ignored
    assert "Blocked" in blocked and not (tmp_path / "made").exists()
    assert ALLOWING in run("trust").stdout
    assert (run("-p", "go").stderr, (tmp_path / "made").exists()) == ("", True)
    assert len((state_folder() / "audit.jsonl").read_text().splitlines()) == 2
    project_file(tmp_path, ALLOWING + "notify = ['bash']")
    assert run("policy", "check", "touch made").stdout.startswith("ask ")


@pytest.mark.parametrize("answer", ["y", "n"])
def test_a_launch_asks_for_trust_and_the_answer_counts(api, tmp_path, answer):
    project_file(tmp_path, 'model = "claude-haiku-5-5"')
    api.add(Reply("Hello."))
    with in_terminal("--plain", "go", folder=tmp_path, size=(200, 24)) as user:
        user.see("(y/n)")
        assert 'model = "claude-haiku-5-5"' in user.text
        user.send(answer + ENTER)
        user.see("Hello.")
    assert (api.requests[0]["model"] == "claude-haiku-5-5") is (answer == "y")
    assert (not load(tmp_path).untrusted) is (answer == "y")


@pytest.mark.parametrize("answer", ["y", "n"])
def test_the_trust_dialog_shows_the_file_and_its_answer_counts(api, tmp_path, answer):
    project_file(tmp_path, ALLOWING)
    api.add(TOUCH, Reply("Done."))
    with in_terminal("go", folder=tmp_path) as user:
        user.see('allow = ["bash(touch *)"]')
        user.until(lambda: takes_answers(user, "y trust"))
        user.send(answer)
        user.see("Done." if answer == "y" else "Run Command")
    assert (tmp_path / "made").exists() is (not load(tmp_path).untrusted) is (answer == "y")


def takes_answers(user, choice):
    """Its key is then no longer muted like its words."""
    rows = [(y, line.find(choice)) for y, line in enumerate(user.lines) if choice in line]
    cells = [(user.screen.buffer[y][x], user.screen.buffer[y][x + 2]) for y, x in rows]
    return any(key._replace(data="") != word._replace(data="") for key, word in cells)


def test_a_rule_saved_at_the_dialog_holds_in_the_next_run_and_is_audited(run, api, tmp_path):
    api.add(TOUCH, Reply("Done."))
    with in_terminal("go", folder=tmp_path) as user:
        user.see_dialog()
        user.send("A")
        user.see("Save this rule for the project")
        user.send(ENTER)
        user.see("Done.")
        user.see("Esc browse")
        user.send("/audit", ENTER)
        user.see("by you: writes made")
        assert "allowed    bash touch made" in user.text
    assert "bash(touch *)" in (tmp_path / ".agentrepl/config.toml").read_text()
    assert run("policy", "check", "touch other").stdout.startswith("allow ")


@pytest.mark.parametrize("draft", ["", "half a thought"])
def test_confirm_timeout_refuses_a_question_that_is_open_or_parked(api, tmp_path, draft):
    user_file("[permissions]\nconfirm_timeout = 1")
    gate = Gate()
    api.add(Reply(Text("Wait.", gate), Use("bash", {"command": "touch made"})))
    with in_terminal("go", folder=tmp_path) as user:
        user.see("Wait.")
        user.send(draft)
        user.see(draft)
        gate.open()
        user.see("no answer in time")
        assert draft in user.text
    assert not (tmp_path / "made").exists()
    assert '"decided_by": "timeout"' in (state_folder() / "audit.jsonl").read_text()


def test_base_url_yields_to_the_environment_and_waits_for_trust(run, api, tmp_path):
    api.add(Reply("One."), Reply("Two."))
    user_file(f'base_url = "{api.url}"')
    path = project_file(tmp_path, 'base_url = "nonsense"')
    assert run("-p", "go", ANTHROPIC_BASE_URL="").stdout == "One.\n"
    run("trust")
    assert run("-p", "go").stdout == "Two.\n"
    assert f"{path}, line 1: base_url" in run("-p", "go", ANTHROPIC_BASE_URL="").stderr
