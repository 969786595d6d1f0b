"""Settings, servers and trust hold in the subfolders of the project that they belong to."""

import json
import subprocess
from pathlib import Path

import pytest

from agentrepl.cli.commands.trust import trust
from agentrepl.cli.project import open_project
from agentrepl.core.decision import Mode
from agentrepl.core.effects import Effects
from agentrepl.policy.paths import protected_paths
from agentrepl.policy.policy import Policy
from agentrepl.tools.mcp.declarations import declared
from agentrepl.tools.mcp.server import probe
from tests.support.api_fixtures import api
from tests.support.judging import verdict_in
from tests.support.mock_api import Reply, Use
from tests.support.pty import COMMAND
from tests.support.servers import noted, results, tiny
from tests.support.settings_files import project_file, save, user_file

__all__ = ["api"]


@pytest.fixture
def repo(tmp_path):
    save(tmp_path / "repo/.git/HEAD", "")
    return (tmp_path / "repo").resolve()


@pytest.fixture
def web(repo, monkeypatch):
    (repo / "apps/web").mkdir(parents=True)
    monkeypatch.chdir(repo / "apps/web")
    return repo / "apps/web"


@pytest.mark.parametrize(
    ("rule", "stopped", "spared"),
    [
        ("read(people.csv)", "people.csv", "other.csv"),
        ("read(/people.csv)", "../../people.csv", "people.csv"),
        ("read(apps/web/data/**)", "data/a", "apps/web/data/a"),
        ("read(./apps/*/a)", "../api/a", "apps/api/a"),
    ],
)
def test_a_pattern_starts_at_its_own_project(repo, web, rule, stopped, spared):
    project_file(repo, f"permissions.deny = '{rule}'")
    assert verdict_in(web, f"cat {stopped}") == "deny"
    assert verdict_in(web, f"cat {spared}") == "allow"


def test_every_level_adds_rules_and_the_nearest_setting_wins(repo, web):
    for folder in (repo, repo / "apps", web):
        project_file(folder, f"model = '{folder.name}'\npermissions.deny = 'bash({folder.name})'")
    assert open_project().configuration.settings.model is None
    assert [verdict_in(web, name) for name in ("repo", "apps", "web")] == ["deny"] * 3
    assert (
        "Ignored in ../../.agentrepl/config.toml: model" in open_project().configuration.notices[0]
    )
    trust()
    for folder in (repo, repo / "apps", web):
        configuration = open_project(folder=folder).configuration
        assert (configuration.settings.model, configuration.notices) == (folder.name, ())


def test_trust_given_at_the_root_holds_below_and_widens_no_pattern(repo, web, monkeypatch):
    project_file(repo, "permissions.allow = ['edit(src/**)', 'edit(apps/web/lib/**)']")
    monkeypatch.chdir(repo)
    trust()
    verdicts = [verdict_in(web, f"echo > {name}/a", mode="ask") for name in ("lib", "src")]
    assert verdicts == ["allow", "ask"]


async def test_a_rule_is_saved_where_it_was_granted_and_removed_from_its_own_file(repo, web):
    upper = project_file(repo, "[permissions]\nallow = ['edit(src/**)']\ndeny = ['bash(make)']\n")
    trust()
    permissions = open_project().permissions.for_session()
    permissions.grant(["edit(src/**)"])
    await permissions.save(["edit(src/**)"])
    await permissions.remove(next(each for each in permissions.entries() if each.kind == "deny"))
    assert "make" not in upper.read_text() and open_project().configuration.notices == ()
    assert verdict_in(web, "echo > src/a", mode="ask") == "allow"


def test_the_users_rule_stops_below_what_it_stops_at_the_root(repo, web):
    user_file("permissions.deny = 'read(data/**)'")
    assert [verdict_in(web, f"cat {up}data/a") for up in ("", "../../")] == ["deny", "deny"]


@pytest.mark.parametrize("above", ["a repository", "home"])
def test_a_file_outside_the_project_can_only_forbid(tmp_path, repo, monkeypatch, above):
    outer = tmp_path if above == "a repository" else Path.home()
    inner = repo if above == "a repository" else outer / "notes"
    inner.mkdir(exist_ok=True)
    hook = "[hooks.check]\nwhen = 'before'\ncommand = 'true'"
    project_file(
        outer, f"mode = 'auto'\n[permissions]\nallow = 'bash'\ndeny = 'bash(make)'\n{hook}"
    )
    monkeypatch.chdir(outer)
    trust()
    assert [verdict_in(inner, name, mode="ask") for name in ("make", "frob")] == ["deny", "ask"]
    configuration = open_project(folder=inner).configuration
    assert configuration.settings.mode is None and not configuration.settings.hooks
    assert "config.toml: hooks.check. It is outside" in configuration.notices[0]


def test_a_file_in_a_shared_folder_is_named_and_not_read(tmp_path):
    shared = project_file(tmp_path / "shared", "not even TOML").parent.parent
    shared.chmod(0o1777)
    (shared / "mine").mkdir()
    (notice,) = open_project(folder=shared / "mine").configuration.notices
    assert "config.toml is not read, as anyone can write in" in notice


@pytest.mark.parametrize(
    "name",
    [
        "../../.agentrepl/config.toml",
        "../../.claude/settings.json",
        ".claude/settings.local.json",
        ".claude",
        "linked.json",
    ],
)
def test_no_rule_lets_a_file_of_rules_be_written(repo, web, name):
    user_file("permissions.allow = 'edit(//**)'")
    (repo / ".claude").mkdir()
    (repo / ".claude/settings.local.json").symlink_to(save(web / "linked.json", "{}"))
    project = open_project()
    policy = Policy(Mode.EDITS, project.workspace, lambda _: False, project.permissions.rules)
    decision = policy.judge(Effects(writes=(project.workspace.resolve(name),)), tool="write")
    assert (decision.verdict, "protected" in decision.reason) == ("ask", True)
    assert web / "linked.json" in protected_paths(project.workspace)


def test_servers_are_found_above_and_start_in_their_own_project(repo, web):
    project_file(repo, tiny())
    servers = {"near": {"command": "far"}, "other": {"command": "x", "disabled": True}}
    save(repo / ".mcp.json", json.dumps({"mcpServers": servers}))
    save(web / ".mcp.json", json.dumps({"mcpServers": {"near": {"disabled": True}}}))
    assert declared(open_project().configuration) == []
    trust()
    assert probe(open_project().configuration, web) == [("tiny", 8)]
    assert noted(repo, "pids") and not noted(web, "pids")


def test_a_hook_from_above_runs_in_its_own_project(repo, web, api):
    project_file(repo, "[hooks.guard]\nwhen = 'before'\ncommand = './guard'")
    save(repo / "guard", '#!/bin/sh\necho "not in $CLAUDE_PROJECT_DIR." >&2; exit 2').chmod(0o755)
    trust()
    api.add(Reply(Use("bash", {"command": "ls"})), Reply("Done."))
    subprocess.run([COMMAND, "-p", "go"], stdin=subprocess.DEVNULL, capture_output=True)
    assert f"not in {repo}." in json.dumps(results(api.requests[-1]))


def test_policy_check_uses_the_rules_above(repo, web):
    project_file(repo, 'permissions.deny = ["read(people.csv)"]')
    command = [COMMAND, "policy", "check", "cat people.csv"]
    assert subprocess.check_output(command, text=True).startswith("deny ")
