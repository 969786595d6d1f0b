"""`agentrepl doctor`, through the installed command."""

import os

import pytest

from agentrepl.core.fs.folders import data_folder
from tests.support.api_fixtures import api
from tests.support.pty import COMMAND, in_terminal
from tests.support.settings_files import project_file, save, user_file
from tests.support.warm import run_to_end

__all__ = ["api"]

KEY = "a-dummy-of-no-known-shape"


@pytest.fixture
def doctor(tmp_path):
    def run(**environment):
        environment = {**os.environ, **environment}
        done = run_to_end([COMMAND, "doctor"], folder=tmp_path, environment=environment)
        assert (done.stderr, KEY in done.stdout, "report it" in done.stdout) == ("", False, False)
        lines = (line.split(maxsplit=2) for line in done.stdout.splitlines())
        return done.returncode, {name: f"{grade} {text}" for grade, name, text in lines}

    return run


def test_warnings_say_how_to_mend_and_do_not_fail(doctor, api, tmp_path):
    user_file('[mcp.gone]\ncommand = "no-such-server"')
    project_file(tmp_path, '[hooks.a]\nwhen = "end"\ncommand = "true"')
    save(data_folder() / "conversations" / "x" / "log.jsonl", "x" * 500)
    code, said = doctor(ANTHROPIC_API_KEY=KEY)
    assert (code, api.requests, os.listdir(tmp_path)) == (0, [], [".agentrepl"])
    assert said["credentials"] == "ok ANTHROPIC_API_KEY is set; not tried against the API"
    assert said["trust"].startswith("warn") and "agentrepl trust" in said["trust"]
    assert said["mcp"].startswith("warn gone: ")
    assert "conversations 500 B" in said["disk"]


def test_broken_settings_fail_and_the_rest_is_still_checked(doctor):
    path = user_file(f"\nkey = {KEY}")
    code, said = doctor(ANTHROPIC_API_KEY=KEY)
    assert code == 1
    assert said["settings"].startswith(f"FAIL {path}, line 2: ")
    assert said["bash"].startswith("ok GNU bash") and "disk" in said


def test_a_bare_machine_is_told_what_to_install(doctor, tmp_path_factory):
    programs = tmp_path_factory.mktemp("programs")
    save(programs / "git", "#!/bin/sh\nexit 1").chmod(0o755)
    code, said = doctor(PATH=str(programs), XDG_DATA_HOME=str(programs / "git"))
    assert code == 1
    assert [name for name in said if said[name].startswith("FAIL")] == ["credentials", "bash"]
    assert "Install ripgrep" in said["rg"] and "does not run" in said["git"]
    assert "OSC 52" in said["clipboard"] and said["sandbox"].startswith("warn")
    assert "set XDG_DATA_HOME" in said["disk"]


def test_the_terminal_is_described(api, tmp_path):
    with in_terminal("doctor", folder=tmp_path, size=(200, 30)) as user:
        assert user.exit_code() == 0
        assert "xterm-256color, 200x30, UTF-8, 256 colours" in user.text


def test_a_guard_that_does_not_hold_is_named(doctor, tmp_path):
    save(tmp_path / ".claude" / "settings.json", '{"permissions": {"deny": ["Raed(x)"]}}')
    assert doctor()[1]["guards"].startswith('warn The rule "Raed(x)" in .claude/settings.json')


def test_a_limit_in_front_matter_is_named(doctor, tmp_path):
    save(tmp_path / ".claude/commands/a.md", "---\ntools: Read\n---\nLook.")
    assert doctor()[1]["guards"].startswith("warn `tools` limits nothing in .claude/")


def test_the_credential_that_a_gateway_gets_is_named(doctor, api):
    said = doctor(ANTHROPIC_API_KEY=KEY, ANTHROPIC_AUTH_TOKEN="made-up")[1]
    assert said["credentials"].startswith("ok ANTHROPIC_AUTH_TOKEN is set")
