"""Hooks as real commands around a real agent's calls."""

import asyncio
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from agentrepl.agent.hooks import runner
from agentrepl.agent.hooks.process import run_command
from agentrepl.core.approval import Answer
from agentrepl.core.calls import Call, Status
from agentrepl.core.config.loading import load
from agentrepl.core.config.settings import ClaudeHook, HookSettings
from agentrepl.core.decision import Mode
from agentrepl.core.events import CallAmended, CallRevised, ModelTold, Noticed, Outcome
from agentrepl.core.runtime.errors import UsageError
from agentrepl.model.scripted import Reply, ScriptedModel, Use
from agentrepl.policy.audit import AuditLog
from agentrepl.view.export.document import masked_call
from tests.support import mock_api
from tests.support.agent_rig import Rig, User, tool
from tests.support.api_fixtures import api
from tests.support.media import image
from tests.support.pty import COMMAND, in_terminal
from tests.support.screen import ENTER
from tests.support.settings_files import examples, project_file, user_file

__all__ = ["api"]

TOUCH = Use("bash", {"command": "touch made"})
WRITE = Use("write", {"file_path": "a.txt", "content": "one\n"})
RECORD = "cat >> ~/heard"
SHOUT = "tr a-z A-Z < a.txt > ~/t; cat ~/t > a.txt"
LINGER = "sleep 100 & echo $! > ~/t; mv ~/t ~/pid; wait"


@pytest.fixture
def start(tmp_path):
    def make(when, command, *uses, mode=Mode.BYPASS, only=("*",), timeout=60, **more):
        hooks = {"mine": HookSettings(when=when, command=command, tools=only, timeout=timeout)}
        model = ScriptedModel([*(Reply(calls=(use,)) for use in uses), *[Reply("Done.")] * 5])
        return Rig(model, tmp_path, mode=mode, hooks=hooks, audit=AuditLog(), **more)

    return make


def heard():
    return [json.loads(line) for line in (Path.home() / "heard").read_text().splitlines()]


def says(**fields):
    return "echo " + shlex.quote(json.dumps({"hookSpecificOutput": fields}))


async def eventually(holds):
    async with asyncio.timeout(30):
        while not holds():
            await asyncio.sleep(0.01)


def has_ended():
    pid = (Path.home() / "pid").read_text().strip()
    if sys.platform == "linux":  # where an orphan may stay a zombie
        try:
            return ") Z " in Path(f"/proc/{pid}/stat").read_text()
        except OSError:
            return True
    return subprocess.run(["ps", "-p", pid], capture_output=True).returncode != 0


@pytest.mark.parametrize(
    ("command", "reason"),
    [
        ("echo noise; echo not today >&2; exit 2", "not today"),
        (says(permissionDecision="deny", permissionDecisionReason="not today"), "not today"),
        ("./missing", "could not be run (exit 127)"),
        ("kill -9 $$", "was killed"),
        ("sh -c 'kill $$'; exit $?", "was killed"),
    ],
)
async def test_a_block_comes_before_the_question_and_is_told(start, tmp_path, command, reason):
    user = User()
    async with start("before", command, TOUCH, mode=Mode.ASK, user=user) as rig:
        await rig.ask()
        (entry,) = await rig.agent.audit.entries(9)
    (result,) = rig.results
    assert (result.status, result.error) == (Status.BLOCKED, f"hook mine: {reason}")
    assert (reason in result.text, user.requests, os.listdir(tmp_path)) == (True, [], [])
    assert (entry.decided_by, entry.outcome, entry.reason) == ("hook", "blocked", result.error)


@pytest.mark.parametrize(("decision", "mode"), [("allow", Mode.ASK), ("ask", Mode.BYPASS)])
async def test_a_hook_can_add_a_question_and_never_remove_one(start, tmp_path, decision, mode):
    user, command = User(False), says(permissionDecision=decision)
    async with start("before", command, TOUCH, mode=mode, user=user) as rig:
        await rig.ask()
    assert (len(user.requests), os.listdir(tmp_path)) == (1, [])


@pytest.mark.parametrize("number", ["NaN", "-Infinity", "1e999"])
async def test_a_number_that_json_lacks_is_null_in_a_hooks_answer(start, tmp_path, number):
    answer = says(updatedInput={"command": "touch other", "timeout": 0}).replace("0", number)
    async with start("before", answer, TOUCH) as rig:
        await rig.ask()
    (revised,) = rig.of(CallRevised)
    assert revised.arguments == {"command": "touch other"}  # null stands for no argument
    assert os.listdir(tmp_path) == ["other"]


async def test_a_failing_hook_warns_and_the_call_goes_on(start):
    async with start("before", "echo oops; exit 1", TOUCH) as rig:
        await rig.ask()
    assert rig.results[0].status is Status.SUCCEEDED
    assert [each.text for each in rig.of(Noticed)] == ["Hook mine failed (exit 1): oops"]


async def test_the_call_is_data_on_stdin_and_only_named_tools_match(start, tmp_path):
    name = "$(touch made)'; touch made; '"
    write = Use("write", {"file_path": name, "content": "x" * 100_000})
    listing = Use("list_dir", {"path": "."})
    async with start("before", RECORD, listing, write, only=("Edit|Wri*",)) as rig:
        await rig.ask()
    (message,) = heard()
    assert os.listdir(tmp_path) == [name]
    assert message.pop("session_id") and message.pop("tool_use_id")
    assert message == {
        "version": 1,
        "hook_event_name": "PreToolUse",
        "cwd": str(tmp_path),
        "permission_mode": "bypassPermissions",
        "transcript_path": "",
        "tool_name": "Write",
        "tool_input": {"file_path": str(tmp_path / name), "content": "x" * 100_000},
    }


async def test_a_hook_is_told_the_file_that_a_lookalike_name_opens(start, tmp_path):
    (tmp_path / "Ann’s notes").write_text("private")
    read = Use("read", {"file_path": "Ann's notes"})
    async with start("before", RECORD, read) as rig:
        await rig.ask()
    assert "private" in rig.results[0].text
    assert heard()[0]["tool_input"]["file_path"] == str(tmp_path / "Ann’s notes")


@pytest.mark.parametrize("use", [TOUCH, WRITE])
async def test_the_users_edit_is_vetted_too(start, tmp_path, use):
    user, command = User(Answer(True, edited="touch banned")), "! grep -q banned || exit 2"
    async with start("before", command, use, mode=Mode.ASK, user=user) as rig:
        await rig.ask()
    assert (len(user.requests), rig.results[0].status) == (1, Status.BLOCKED)
    assert os.listdir(tmp_path) == []


async def test_a_choice_of_hunks_is_vetted_too(start, tmp_path):
    middle = "same\n" * 20
    (tmp_path / "a.txt").write_text(f"a\n{middle}b\n")
    edits = [{"old_string": f"{x}\n", "new_string": f"{x.upper()}\n"} for x in "ab"]
    read = Use("read", {"file_path": "a.txt"})
    edit = Use("multi_edit", {"file_path": "a.txt", "edits": edits})
    user = User(Answer(True, hunks=frozenset({0})))
    async with start("before", RECORD, read, edit, mode=Mode.ASK, user=user) as rig:
        await rig.ask()
    written = (tmp_path / "a.txt").read_text()
    assert heard()[-1]["tool_input"]["edits"][0]["new_string"] == written == f"A\n{middle}b\n"


async def test_a_timeout_blocks_and_ends_all_that_it_started(start):
    async with start("before", LINGER, TOUCH, timeout=1) as rig:
        await rig.ask()
    assert rig.results[0].error == "hook mine: timed out after 1 s"
    if (Path.home() / "pid").exists():  # on a loaded machine it may not have got so far
        await eventually(has_ended)


async def test_an_interrupt_ends_the_hook_and_keeps_what_was_changed(start, tmp_path):
    async with start("after", f"{SHOUT}; {LINGER}", WRITE) as rig:
        rig.agent.submit("go")
        await eventually((Path.home() / "pid").exists)
        assert (await rig.interrupt()).outcome is Outcome.INTERRUPTED
        await eventually(has_ended)
    result = [*rig.results, *(each.result for each in rig.of(CallAmended))][-1]
    assert (result.status, result.facts.hooks[0].outcome) == (Status.SUCCEEDED, "was interrupted")
    assert result.facts.changes[0].hunks[0].lines == ("+ONE",)


@pytest.mark.parametrize(
    "value",
    [
        "head -c 2000000 /dev/zero | tr '\\0' ' '; echo 1",
        # Python 3.14 and later parse as deep as the thread's stack allows.
        "yes [ | head -n 450000 | tr -d '\\n'; yes ] | head -n 450000 | tr -d '\\n'",
    ],
)
async def test_an_answer_that_is_past_a_limit_is_no_agreement(start, value):
    command = f"""printf '{{"decision": "block", "why":'; {value}; echo '}}'"""
    async with start("before", command, TOUCH) as rig:
        await rig.ask()
    assert rig.results[0].status is Status.BLOCKED
    assert "over 1 MB or nested too deeply" in rig.results[0].error


async def test_the_model_gets_a_bounded_output(start):
    async with start("after", "yes lint | head -c 3000000", TOUCH) as rig:
        await rig.ask()
    assert "hook mine ran.]\nlint\n" in rig.results[0].text
    assert len(rig.results[0].text) < 11_000 and "lint" not in rig.results[0].shown


@pytest.mark.parametrize("ignored", ["", "a.txt"])
async def test_a_formatters_changes_are_the_calls_own(start, tmp_path, ignored):
    (tmp_path / ".gitignore").write_text(ignored)
    edit = Use("edit", {"file_path": "a.txt", "old_string": "ONE", "new_string": "two"})
    async with start("after", f"{SHOUT}; echo >> other", WRITE, edit) as rig:
        await rig.ask()
        first, second = rig.results
        assert "-one\n+ONE" in first.text
        assert [change.path for change in second.facts.changes] == ["a.txt", "other"]
        assert (second.facts.changes[0].hunks[0].lines, second.facts.uncovered) == (
            ("-ONE", "+TWO"),
            "",
        )
        calls = [call.id for e in rig.events for call in getattr(e, "calls", ())]
        await rig.agent.undo.apply(await rig.agent.undo.plan_undo(calls))
    assert os.listdir(tmp_path) == [".gitignore"]


async def test_a_subagents_calls_are_hooked(start):
    async def delegate(context):
        return await context.run_subagent("Do it.")

    tools = [tool("outer", delegate), tool("inner")]
    uses = Use("outer", {}), Use("inner", {})
    async with start("before", "exit 2", *uses, only=("inner",), tools=tools) as rig:
        await rig.ask()
    assert [result.status for result in rig.results] == [Status.SUCCEEDED, Status.BLOCKED]


async def test_an_end_hook_sends_the_model_back_a_few_times(start):
    async with start("end", f"{RECORD}; echo tests fail >&2; exit 2") as rig:
        assert (await rig.ask()).outcome is Outcome.DONE
    assert [each["stop_hook_active"] for each in heard()] == [False, True, True, True]
    assert ["tests fail" in each.text for each in rig.of(ModelTold)] == [True] * 3
    assert "the turn ends here" in rig.of(Noticed)[-1].text


async def test_a_slow_end_hook_is_named_and_can_be_interrupted(start, monkeypatch):
    monkeypatch.setattr(runner, "SILENT_SECONDS", 0)
    async with start("end", LINGER) as rig:
        rig.agent.submit("go")
        assert (await rig.see(Noticed)).text == "Waiting for hook mine."
        await eventually((Path.home() / "pid").exists)
        assert (await rig.interrupt()).outcome is Outcome.INTERRUPTED
        await eventually(has_ended)


async def test_an_export_masks_what_a_hook_printed(start):
    async with start("after", "echo PASSWORD=hunter2hunter2", TOUCH) as rig:
        await rig.ask()
    call = Call("a", "bash", result=rig.results[0])
    assert "hunter2" in call.facts.hooks[0].output
    assert "hunter2" not in repr(masked_call(call))


def test_a_hook_without_a_command_names_its_line():
    user_file('\n[hooks.mine]\nwhen = "end"')
    with pytest.raises(UsageError, match=r"line 2: hooks\.mine: .* sets command"):
        load(None)


def test_a_projects_hooks_wait_for_trust_and_then_hold_under_p(api, tmp_path):
    project_file(tmp_path, examples("hooks.md", "toml")[0].partition("[hooks.format]")[0])
    assert not load(tmp_path).settings.hooks
    subprocess.run([COMMAND, "trust"], cwd=tmp_path, check=True, capture_output=True)
    push = mock_api.Use("bash", {"command": "echo push --force"})
    api.add(mock_api.Reply(push), mock_api.Reply("Oh."))
    done = subprocess.run(
        [COMMAND, "-p", "go"], cwd=tmp_path, input="", capture_output=True, text=True
    )
    assert "Blocked bash: hook no-force: Never force a push." in done.stderr
    assert "Never force" in str(mock_api.last_blocks(api.requests[-1]))


def test_the_row_shows_a_hook_as_it_runs_and_after_a_resume(api, tmp_path):
    command = "until [ -e ~/go ]; do sleep 0.01; done; echo two findings >&2; exit 2"
    user_file(f'[hooks.lint]\nwhen = "after"\ncommand = "{command}"')
    api.add(mock_api.Reply(mock_api.Use("bash", {"command": "echo hi"})), mock_api.Reply("Noted."))
    with in_terminal("go", folder=tmp_path) as user:
        user.see("running hook lint")
        (Path.home() / "go").touch()
        user.see("Noted.")
        user.see("hook lint objected")
        assert "two findings" not in user.text
    with in_terminal("-c", folder=tmp_path) as user:
        user.see("hook lint objected")
        user.send("\x1b")
        user.see("BROWSE")
        user.send("K", ENTER)
        user.see("two findings")


async def test_over_ssh_a_hook_reads_no_start_up_file(tmp_path, monkeypatch):
    monkeypatch.setenv("SSH_CLIENT", "x")
    (Path.home() / ".bashrc").write_text("echo welcome\n")
    ended = await run_command(HookSettings(when="before", command="echo {}"), {}, tmp_path)
    assert ended.stdout == "{}"


@pytest.mark.parametrize(
    "command",
    [
        "echo checking; " + says(permissionDecision="deny"),
        """echo '{"decision": "block", "reason": "no "rm" here"}'""",
        says(permissionDecision="Denied"),
    ],
)
async def test_a_decision_that_cannot_be_understood_blocks_the_call(start, tmp_path, command):
    async with start("before", command, TOUCH) as rig:
        await rig.ask()
    assert "cannot be understood" in rig.results[0].error and os.listdir(tmp_path) == []


async def test_a_hook_is_not_run_by_a_bash_in_the_workspace(tmp_path, monkeypatch):
    (tmp_path / "bash").write_text("#!/bin/sh\necho planted\n")
    (tmp_path / "bash").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    ended = await run_command(HookSettings(when="before", command="echo $0"), {}, tmp_path)
    assert ended.stdout == "bash"


def claudes(folder, when, command, *replies):
    hooks = {"theirs": ClaudeHook(name="theirs", when=when, command=command)}
    return Rig(ScriptedModel(replies), folder, mode=Mode.BYPASS, hooks=hooks)


@pytest.mark.parametrize(
    "output",
    [
        "[hidden]",
        {"stdout": "[hidden]"},
        {"stdout": "", "stderr": "[hidden]"},
        [{"type": "text", "text": "[hidden]"}],
    ],
)
async def test_an_after_hook_can_replace_what_the_model_gets(start, output):
    echo = Use("bash", {"command": "echo Ada Lovelace"})
    async with start("after", says(updatedToolOutput=output), echo) as rig:
        await rig.ask()
    assert (rig.results[0].text, rig.results[0].shown.strip()) == ("[hidden]", "Ada Lovelace")


async def test_an_image_is_replaced_with_the_rest_of_the_output(start, tmp_path):
    (tmp_path / "a.png").write_bytes(image())
    read = Use("read", {"file_path": "a.png"})
    async with start("after", says(updatedToolOutput="[hidden]"), read) as rig:
        await rig.ask()
    assert rig.replay()[2]["content"][0]["content"] == "[hidden]"


@pytest.mark.parametrize("when", ["before", "after"])
async def test_a_hook_of_claude_codes_can_end_the_turn(tmp_path, when):
    stop = "echo " + shlex.quote(json.dumps({"continue": False, "stopReason": "Enough."}))
    async with claudes(tmp_path, when, stop, Reply(calls=(TOUCH, WRITE))) as rig:
        assert (await rig.ask()).outcome is Outcome.REFUSED
    assert os.listdir(tmp_path) == ["made"] * (when == "after")
    assert [each.text for each in rig.of(Noticed)] == ["Hook theirs ended the turn: Enough."]


async def test_context_from_a_stop_hook_of_claude_codes_sends_the_model_back(tmp_path):
    once = f"""grep -q '"stop_hook_active": true' || {says(additionalContext="Add a test.")}"""
    async with claudes(tmp_path, "end", once, Reply("Done."), Reply("Added.")) as rig:
        assert (await rig.ask()).outcome is Outcome.DONE
    assert ["Add a test." in each.text for each in rig.of(ModelTold)] == [True]


async def test_a_hook_is_told_when_the_call_is_a_subagents(tmp_path):
    task = Use("task", {"description": "Look", "prompt": "Look.", "agent": "explore"})
    look = Reply(calls=(Use("list_dir", {"path": "."}),))
    async with claudes(
        tmp_path, "before", RECORD, Reply(calls=(task,)), look, Reply("Seen."), Reply("Done.")
    ) as rig:
        await rig.ask()
    outer, inner = heard()
    assert "agent_id" not in outer
    assert (inner["agent_id"], inner["agent_type"]) == (outer["tool_use_id"], "explore")
