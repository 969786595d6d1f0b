"""A project that was set up for Claude Code works after one question, in the installed command."""

import hashlib
import json
from pathlib import Path

import pytest

from agentrepl.agent.hooks import lifecycle
from agentrepl.cli.project import open_project
from agentrepl.core.config.trust import Trust
from agentrepl.core.events import Noticed
from agentrepl.core.fs.folders import state_folder
from agentrepl.model import scripted
from tests.agent.changes.test_undoing import Driven
from tests.agent.hooks.test_hooks import eventually
from tests.cli.test_permissions import takes_answers
from tests.support.agent_rig import User
from tests.support.api_fixtures import api
from tests.support.command import run
from tests.support.mock_api import Reply, Use
from tests.support.pty import in_terminal
from tests.support.released import V1
from tests.support.screen import ENTER
from tests.support.settings_files import save

__all__ = ["api", "run"]

RECORD = "cat >> ~/heard"


def settings(folder, name="settings.json", **values):
    return save(folder / ".claude" / name, json.dumps(values))


def hook(command, matcher="", **more):
    return [{"matcher": matcher, "hooks": [{"type": "command", "command": command, **more}]}]


def says(**fields):
    return f"echo '{json.dumps({'hookSpecificOutput': fields})}'"


def heard():
    path = Path.home() / "heard"
    return [json.loads(line) for line in path.read_text().split("\n")[:-1]] if path.exists() else []


def trust(folder):
    for file in open_project(folder=folder).configuration.claude_settings:
        file.record(Trust(file.digest))


def bash(command):
    return Use("bash", {"command": command})


def enter(user, line):
    user.send(line)
    user.see(f"❯ {line}")
    user.send(ENTER)


def test_one_question_covers_all_three_files_and_each_moment_has_its_hook(api, tmp_path):
    app, lib = tmp_path / "app", tmp_path / "lib"
    save(lib / "notes", "from the library")
    events = ["SessionStart", "UserPromptSubmit", "PreCompact", "SubagentStop", "Notification"]
    hooks = {each: hook(RECORD) for each in (*events, "SessionEnd", "TeammateIdle")}
    hooks["SubagentStop"] = [*hook(RECORD, "Explore"), *hook(RECORD, "Plan")]
    hooks["SessionStart"] += hook("echo The stage is $STAGE.", "startup")
    hooks["UserPromptSubmit"] += hook(says(additionalContext="Ticket 7."))
    settings(app, hooks=hooks, permissions={"additionalDirectories": ["../lib"]})
    settings(app, "settings.local.json", env={"STAGE": "beta"})
    settings(Path.home(), permissions={"allow": ["Bash(cp:*)", "Bash(printenv STAGE)"]})
    calls = bash("cp ../lib/notes here"), bash("printenv STAGE"), bash("mkdir new")
    task = Use("task", {"description": "Look", "prompt": "Look.", "agent": "explore"})
    api.add(Reply(task), Reply("Looked."), Reply(*calls), Reply("Done."), Reply("Summary."))
    with in_terminal("go", folder=app, size=(120, 50)) as user:
        user.until(lambda: takes_answers(user, "y trust"))
        for words in ("Bash(cp:*)", "STAGE=beta", str(lib), RECORD, "TeammateIdle: there is no"):
            assert words in user.text
        assert "settings.json (2 allow rules)" in user.text and not heard()
        user.send("y")
        user.see_dialog()
        user.until(lambda: heard()[-1]["hook_event_name"] == "Notification")
        user.send("y")
        user.see("Done.")
        user.see_no("Ctrl-C interrupt")
        enter(user, "/compact the tests")
        user.until(lambda: heard()[-1].get("source") == "compact")
        user.see("Compacted")
        user.see_no("Ctrl-C interrupt")  # the hook runs within the turn, and /clear needs that over
        enter(user, "/clear")
        user.until(lambda: heard()[-1].get("source") == "clear")
        user.see_no("Looked.")
        enter(user, "/quit")
        assert user.exit_code() == 0
    keys = "source", "prompt", "agent_type", "notification_type", "custom_instructions", "reason"
    assert [(e["hook_event_name"], *(e[k] for k in keys if k in e)) for e in heard()] == [
        ("SessionStart", "startup"),
        ("UserPromptSubmit", "go"),
        ("SubagentStop", "explore"),
        ("Notification", "permission_prompt"),
        ("PreCompact", "the tests"),
        ("SessionStart", "compact"),
        ("SessionEnd", "clear"),
        ("SessionStart", "clear"),
        ("SessionEnd", "prompt_input_exit"),
    ]
    (log,) = {each["transcript_path"] for each in heard()[:-2]}
    assert "Looked." in Path(log).read_text() and (app / "here").read_text() == "from the library"
    first = json.dumps(api.requests[0]["messages"])
    assert "The stage is beta." in first and "Ticket 7." in first
    assert "beta" in json.dumps(api.requests[3]["messages"][-1]["content"][1])


def test_nothing_is_granted_until_it_is_trusted_nor_once_it_has_changed(run, api, tmp_path):
    values = {"permissions": {"allow": ["Bash(touch:*)"]}, "hooks": {"SessionStart": hook(RECORD)}}
    settings(tmp_path, **values)
    api.add(Reply(bash("touch made")), Reply("Done."))
    told = run("-p", "go").stderr
    assert told.count("agentrepl trust") == 1 and "Blocked bash" in told and not heard()
    assert "SessionStart: cat" in run("trust").stdout
    settings(tmp_path, **values, theme="dark")
    assert open_project(folder=tmp_path).configuration.hooks
    settings(tmp_path, **values, env={"A": "1"})
    assert not open_project(folder=tmp_path).configuration.hooks


def test_a_stored_answer_counts_whether_it_was_yes_or_never(tmp_path):
    settings(tmp_path, env={"A": "1"})
    settings(tmp_path, "settings.local.json", env={"B": "2"})
    name = hashlib.sha256(bytes(tmp_path)).hexdigest() + ".json"
    for store in ("claude-trust", "claude-local-trust"):
        save(state_folder() / store / name, (V1 / f"{store}.json").read_bytes())
    configuration = open_project(folder=tmp_path).configuration
    assert (configuration.variables, configuration.notices) == ({"A": "1"}, ())


async def test_a_missing_or_background_hook_blocks_nothing_and_a_long_wait_is_told(
    tmp_path, monkeypatch
):
    monkeypatch.setattr(lifecycle, "IDLE_SECONDS", 0)
    before = [*hook("./absent.sh"), *hook("exit 2", **{"async": True})]
    settings(tmp_path, hooks={"PreToolUse": before, "Notification": hook(RECORD, "idle_prompt")})
    trust(tmp_path)
    hooks = open_project(folder=tmp_path).configuration.hooks
    async with Driven(tmp_path, hooks=hooks, user=User()) as rig:
        await rig.run(scripted.Use("bash", {"command": "touch made"}))
        await eventually(heard)
    assert (tmp_path / "made").exists() and heard()[0]["notification_type"] == "idle_prompt"
    assert "absent.sh could not be run" in rig.of(Noticed)[0].text


def test_a_changed_call_is_judged_again(run, api, tmp_path):
    def rewrite(old, new):
        return hook(says(updatedInput={"command": new}), "Bash", **{"if": f"Bash({old})"})

    rewrites = [*rewrite("touch a", "touch b"), *rewrite("ls", "rm b"), *rewrite("pwd", "mv b c")]
    rules = {"allow": ["Bash(touch *)"], "deny": ["Bash(rm *)"]}
    settings(tmp_path, hooks={"PreToolUse": rewrites}, permissions=rules)
    trust(tmp_path)
    api.add(Reply(bash("touch a"), bash("ls"), bash("pwd")), Reply("Done."))
    items = json.loads(run("-p", "go", "--output", "json").stdout)["items"]
    assert [(e["arguments"]["command"], e["status"]) for e in items if e["type"] == "call"] == [
        ("touch b", "succeeded"),
        ("rm b", "blocked"),
        ("mv b c", "blocked"),
    ]
    assert {each.name for each in tmp_path.iterdir()} == {".claude", "b"}


def test_a_blocked_prompt_never_reaches_the_model(run, api, tmp_path):
    settings(tmp_path, hooks={"UserPromptSubmit": hook("echo No keys. >&2; exit 2")})
    trust(tmp_path)
    done = run("-p", "my key is k")
    assert (done.returncode, api.requests) == (1, []) and "the prompt: No keys." in done.stderr


def test_doctor_lists_what_is_taken_and_a_broken_file_stops_nothing(run, api, tmp_path):
    rules = {"allow": ["Bash(make:*)", "Write(docs/**)"], "additionalDirectories": ["~", 3]}
    settings(tmp_path, permissions=rules, env={"ANTHROPIC_BASE_URL": "x", "PATH": ".", "CI": 1})
    save(tmp_path / ".claude/settings.local.json", "{")
    trust(tmp_path)
    report = " ".join(run("doctor").stdout.split())
    for words in ("1 variable, 1 allow rule", "Write(docs/**): ", "env.PATH: ", "the folder ~: "):
        assert words in report
    api.add(Reply("Done."))
    done = run("-p", "go")
    assert (done.stdout, done.stderr.count("settings.local.json")) == ("Done.\n", 1)


@pytest.mark.parametrize("key", ["env", "hooks", "permissions", "disableAllHooks"])
@pytest.mark.parametrize(
    "value",
    [
        3,
        "text",
        [{}],
        {"allow": {"a": 1}, "additionalDirectories": ["a\0", "\ud800", "x" * 5000], "": None},
        {"Stop": [3, {"hooks": [None, {"command": 3}, {"command": "a", "timeout": 1e999}]}]},
        {"PreToolUse": {"matcher": "(", "hooks": [{"command": "\ud800", "if": "Bash("}]}},
    ],
)
def test_a_value_of_any_shape_stops_no_start(tmp_path, key, value):
    settings(tmp_path, **{key: value})
    trust(tmp_path)
    assert not open_project(folder=tmp_path).permissions.rules.allow


def test_its_flags_are_answered_with_ours_and_a_list_of_rules_holds(run, api, tmp_path):
    done = run("-p", "go", "--allowedTools", "Read", "--output-format=json")
    assert done.returncode == 2
    assert "--allowedTools, write --allow" in done.stderr and "write --output:" in done.stderr
    api.add(Reply(bash("touch a"), bash("mkdir b"), bash("ln -s a c")), Reply("Done."))
    run("-p", "go", "--mode", "bypass", "--deny", "Bash(touch:*),Bash(mkdir *)")
    assert [(tmp_path / name).exists() for name in "ab"] == [False, False]
    assert (tmp_path / "c").is_symlink()


def test_servers_get_a_line_each_and_need_not_be_asked_about_again(api, tmp_path):
    servers = {name: {"command": "touch", "args": [name]} for name in "abcdefgh"}
    save(tmp_path / ".mcp.json", json.dumps({"mcpServers": servers}, indent=2))
    save(tmp_path / ".claude/commands/a.md", "---\nallowed-tools: Bash(make)\n---\nGo.")
    with in_terminal(folder=tmp_path, size=(100, 30)) as user:
        user.until(lambda: "y trust" in user.text and takes_answers(user, "y trust"))
        assert '"h": {"command": "touch", "args": ["h"]}' in user.text and "Bash(make)" in user.text
        assert ".mcp.json (8 servers), .claude (tools of 1 command)" in user.text
        user.send("d")
        user.see("/help for keys")
    configuration = open_project(folder=tmp_path).configuration
    assert [(f.is_trusted, f.is_refused) for f in configuration.server_files] == [(False, True)]
    assert not configuration.trust_notices and not (tmp_path / "a").exists()


def test_a_star_alone_allows_a_tool_and_a_hook_gets_the_skills_name(run, api, tmp_path):
    save(tmp_path / ".claude/skills/pdf/SKILL.md", "Fill in forms.")
    hooks = {"PreToolUse": hook(RECORD, "Skill")}
    settings(tmp_path, hooks=hooks, permissions={"allow": ["Write(*)"]})
    trust(tmp_path)
    writes = Use("write", {"file_path": "src/a", "content": "a"})
    api.add(Reply(Use("skill", {"name": "pdf"}), writes), Reply("Done."))
    run("-p", "go")
    assert heard()[0]["tool_input"]["skill"] == "pdf" and (tmp_path / "src/a").exists()


def test_policy_check_goes_by_the_variables_that_a_run_would_have(run, tmp_path):
    settings(tmp_path, env={"PYTHONPATH": "lib"})
    assert run("policy", "check", "pip list").stdout.startswith("allow")
    trust(tmp_path)
    assert "runs with PYTHONPATH set" in run("policy", "check", "pip list").stdout
