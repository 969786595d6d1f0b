"""A guard that cannot hold is named at the start, in every layout."""

import json

import pytest

import agentrepl
from agentrepl.agent.hooks.messages import select_hooks
from agentrepl.agent.instructions import library
from agentrepl.cli.commands.trust import trust
from agentrepl.cli.project import open_project
from agentrepl.core.config.settings import API_TOOLS, CLAUDE_NAMES, HookSettings
from agentrepl.core.effects import Effects
from agentrepl.tools.mcp.server import probe
from agentrepl.tools.registry import BUILT_IN_TOOLS, SERVER_TOOLS
from tests.support import tiny_server
from tests.support.api_fixtures import api
from tests.support.command import run
from tests.support.judging import verdict_in
from tests.support.mock_api import Reply, Use
from tests.support.pty import in_terminal
from tests.support.servers import noted, results, tiny
from tests.support.settings_files import project_file, save, user_file

__all__ = ["api", "run"]

SHOP = "[mcp.shop]\nenabled = false\n"


@pytest.fixture(autouse=True)
def in_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def notices():
    return open_project().configuration.guard_notices


def hook(tools):
    return f"[hooks.guard]\nwhen = 'before'\ncommand = 'true'\ntools = {json.dumps(tools)}\n"


def test_the_table_of_names_has_every_tool():
    assert {*CLAUDE_NAMES} == {library.SKILL_TOOL, *(spec.name for spec in BUILT_IN_TOOLS)}
    assert {*API_TOOLS} == {spec.name for spec in SERVER_TOOLS}


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        ("bsah(rm *)", "try bash"),
        ("shell*", "no tool has that name"),
        ("todo_write(a)", "as a whole"),
        ("mcp__shop__buy(a)", "as a whole"),
        ("mcp__Shop__*", "try mcp__shop__"),
        ("mcp__other__*", "no server is named other"),
        ("read($HOME/mail/**)", "no variable"),
        ("read(/usr/bin/**)", "write //"),
    ],
)
def test_a_rule_that_can_match_nothing_is_reported(tmp_path, rule, cause):
    project_file(tmp_path, f"permissions.ask = '{rule}'\n{SHOP}")
    (notice,) = notices()
    assert f'"{rule}" in .agentrepl/config.toml' in notice and cause in notice


def test_sound_rules_are_not_reported():
    rules = ["*", "mcp__*", "*delete*", "mcp__elsewhere__*", "web_search", "grep(a)", "read(/a/**)"]
    user_file(f"permissions.deny = {json.dumps(rules)}\n{SHOP}")
    assert notices() == ()


@pytest.mark.parametrize(
    ("matcher", "covered", "spared"),
    [
        ("mcp__shop__.*", "mcp__shop__buy", "mcp__shops__buy"),
        ("mcp__shop__*", "mcp__shop__buy", "mcp__shop_admin__buy"),
        ("mcp__.*__(buy|sell)", "mcp__shop__sell", "mcp__shop__list"),
        ("^Bash$", "bash", "bash_output"),
        ("^(Bash|PowerShell)$", "bash", "read"),
        ("Bash,Edit", "edit", "write"),
        ("Bash , mcp__shop__.*", "bash", "read"),
        ("Edit|Write|NotebookEdit", "multi_edit", "todo_write"),
        ("Agent", "task", "bash"),
        ("read*", "read", "mcp__shop__thread"),
    ],
)
def test_a_hook_runs_for_the_tools_that_its_matcher_means(matcher, covered, spared):
    hooks = {"guard": HookSettings(when="before", command="true", tools=(matcher,))}
    assert select_hooks(hooks, "before", covered) and not select_hooks(hooks, "before", spared)
    user_file(hook(matcher) + SHOP)
    assert notices() == ()


@pytest.mark.parametrize(
    ("tools", "cause"),
    [
        ("Bash|Wrtie", "try write"),
        ("^Shell$", "no tool has that name"),
        ("NotebookEdit", "no tool has that name"),
        ("Bash(git push*)", "name alone"),
        ("^(Bash", "not a regular expression"),
        ("WebSearch", "runs at the API"),
        ("mcp__shopp__.*", "try mcp__shop__"),
        ([], "empty"),
    ],
)
def test_a_matcher_that_can_match_no_tool_is_reported(tools, cause):
    user_file(hook(tools) + SHOP)
    (notice,) = notices()
    assert "The hook guard in ~/.config/agentrepl/config.toml never" in notice and cause in notice


def test_a_guard_that_a_project_overrides_is_reported(tmp_path):
    user_file(hook("bash"))
    project_file(tmp_path, hook("read"))
    trust()
    assert "is overridden by the one in .agentrepl/config.toml" in notices()[0]


def test_a_guard_that_matches_none_of_a_servers_tools_is_reported(run, api):
    rules = "permissions.deny = ['mcp__tiny__grwo', 'mcp__tiny__hang']\n"
    user_file(rules + hook("mcp__tiny__drop.*") + tiny(more="wait = 60"))
    api.add(Reply("Done."))
    for said in (run("-p", "go").stderr, run("doctor").stdout):
        assert "Did you mean mcp__tiny__grow?" in said and "mcp__tiny__hang" not in said
        assert 'In the hook guard, "mcp__tiny__drop.*" matches no tool' in said


def test_the_keys_of_a_server_are_obeyed_or_named(tmp_path):
    (tmp_path / "inner").mkdir()
    started = {"command": "python3", "args": ["-IS", tiny_server.__file__]}
    servers = {
        "off": {**started, "disabled": True},
        "also-off": {**started, "enabled": False},
        "unsure": {**started, "disabled": "true"},
        "on": {**started, "cwd": "inner", "disabledTools": ["hang"], "includeTools": [], "//": 1},
    }
    save(tmp_path / ".mcp.json", json.dumps({"mcpServers": servers}))
    trust()
    found = probe(open_project().configuration, tmp_path)
    assert found == [("on", 7), ("unsure", '"disabled" should be true or false')]
    assert noted(tmp_path / "inner", "pids") and not noted(tmp_path, "pids")
    (notice,) = notices()
    assert notice.startswith('Ignored for the server on in .mcp.json: "includeTools".')


def test_a_python_callers_rules_are_checked_against_its_own_tools(api):
    def deploy() -> None:
        """Ship it."""

    api.add(Reply("Done."))
    events = agentrepl.run("go", tools=[deploy], deny=["deploy", "delpoy"])
    (notice,) = (event.text for event in events if event.type == "notice")
    assert notice == 'The rule "delpoy" does not hold: no tool has that name; try deploy.'


@pytest.mark.parametrize("layout", [(), ("--inline",), ("--plain",), ("-p", "go")])
def test_the_report_reaches_every_layout_with_no_escape_sequence(tmp_path, api, layout):
    rules = {"permissions": {"deny": ["Raed(\x1b]0;x\x07\x9b)"]}}
    save(tmp_path / ".claude/settings.json", json.dumps(rules))
    api.add(Reply("Done."))
    with in_terminal(*layout, folder=tmp_path, size=(200, 30)) as user:
        user.see("in .claude/settings.json does not hold")
        assert b"\x1b]0;x" not in user.written and "\x9b".encode() not in user.written


@pytest.mark.parametrize(
    ("rule", "call"),
    [
        ("bash(git push*)", "git push origin main"),
        ("bash(*--force*)", "git push --force origin"),
        ("bash(rm -rf ~)", "rm -rf ~"),
        ("bash(eval *)", "eval ls"),
        ("bash(export *)", "export A=1"),
        ("bash(cd *)", "cd .."),
        ("network(*.example.com)", Effects(connects="a.example.com:443")),
        ("web_fetch(example.com.)", Effects(fetches=("https://example.com/",))),
    ],
)
def test_a_rule_that_is_not_reported_holds(tmp_path, rule, call):
    user_file(f"permissions.deny = '{rule}'")
    tool = rule.partition("(")[0]
    assert (verdict_in(tmp_path, call, tool=tool), notices()) == ("deny", ())


def test_a_tool_with_no_effects_can_be_denied(run, api, tmp_path):
    save(tmp_path / ".claude/settings.json", '{"permissions": {"deny": ["Agent", "TodoWrite"]}}')
    calls = Use("task", {"description": "a", "prompt": "b"}), Use("todo_write", {"todos": []})
    api.add(Reply(*calls), Reply("Done."))
    run("-p", "go", "--mode", "bypass")
    told = [json.dumps(each) for each in results(api.requests[-1])]
    assert "(rule Agent)" in told[0] and "(rule TodoWrite)" in told[1]
