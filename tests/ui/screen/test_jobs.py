"""Statuses, jobs and exported variables, through the running application."""

import asyncio
import random
import re
import shlex
import sys

import pytest

from agentrepl.agent import turns
from agentrepl.agent.services import AgentSpec
from agentrepl.agent.session import LocalSession
from agentrepl.cli import headless
from agentrepl.core.calls import Status
from agentrepl.core.decision import Mode
from agentrepl.core.events import CallAmended, ModelTold, ModelWoken, Noticed
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.session import ShellCommand
from agentrepl.model.scripted import Reply, ScriptedModel, Use
from agentrepl.tools.registry import BUILT_IN_TOOLS
from agentrepl.tools.shell import bash as bash_tool
from agentrepl.view.transcript.items import item_of
from tests.support.agent_rig import Rig, User
from tests.support.context import until
from tests.support.screen import ENTER, ESC, on_screen

WAIT = "until [ -e ../go ]; do sleep 0.01; done"
LISTEN = "import socket, time; s = socket.create_server(('127.0.0.1', 0)); time.sleep(99)"
SERVER = shlex.join([sys.executable, "-c", LISTEN])


@pytest.fixture
def root(tmp_path):
    (tmp_path / "project").mkdir()
    return tmp_path / "project"


def bash(command, **more):
    return Use("bash", {"command": command, **more})


def job(command):
    return bash(command, run_in_background=True)


def calls(*uses):
    return Reply(calls=uses)


def go(root):
    (root.parent / "go").touch()


def listen(user):
    events = []
    user.agent.subscribe(events.append)
    return events


def told(events):
    return "\n".join(each.text for each in events if isinstance(each, ModelTold))


async def test_a_job_row_is_live_then_fails_and_the_model_is_woken(root):
    command = f"echo compiling; {WAIT}; sh -c 'echo broke; exit 2' | cat"
    script = [calls(job(command)), Reply("Started."), Reply("I saw it fail.")]
    async with on_screen(model=script, folder=root, mode=Mode.BYPASS, size=(140, 24)) as user:
        events = listen(user)
        await user.press("build", ENTER)
        await user.see("Started.")
        await user.until(lambda: any(line.strip(" │") == "compiling" for line in user.body))
        assert re.search(r"● \$ echo.*job1 · running", user.text)
        go(root)
        await user.see("I saw it fail.")
        assert "job1 failed, so the model carries on." in user.text
        await user.until(lambda: re.search(r"✗ \$ echo.*sh: exit 2 · job1", user.text))
        assert re.search(r"job1 has failed(.|\n)*broke\n.*Stage 1", told(events))
        await user.press("/jobs", ENTER)
        await user.see("job1   sh: exit 2")


async def test_a_jobs_check_reaches_the_summary_and_the_status_and_a_failure_counts_once(root):
    (root / "sub").mkdir()
    (root / "sub/a.c").touch()
    build = f"{WAIT}; cd sub; sh -c 'echo a.c:3:1: error: no; exit 1' | tail"
    write = Use("write", {"file_path": "new", "content": "x\n"})
    look = Use("bash_output", {"id": "job1", "wait": 30_000})
    script = [calls(job("exit 7"), look, job(build), write), Reply("Started."), Reply("Seen.")]
    async with on_screen(model=script, folder=root, mode=Mode.BYPASS, size=(140, 40)) as user:
        await user.press("go", ENTER)
        await user.see("── 1 file +1 −0 · 1 job running")
        go(root)
        await user.see("── compiler: 1 error")
        assert "sub/a.c:3" in user.text
        assert "job running" not in user.text
        await user.agent.undo.apply(await user.agent.undo.plan_undo(["toolu_1_4"]))
        await user.see("── changes undone")
        await user.agent.undo.apply(await user.agent.undo.plan_redo(["toolu_1_4"]))
        await user.see("── 1 file +1 −0")
        await user.press("/status", ENTER)
        await user.see("Jobs running: none")
        assert "not fixed ✗ $ exit 7 Jobs" in " ".join(user.text.split())


async def test_a_server_shows_its_port_and_stopping_it_wakes_nobody(root):
    script = [calls(job(SERVER)), Reply("Started."), Reply("Noted.")]
    async with on_screen(model=script, folder=root, mode=Mode.BYPASS, size=(80, 24)) as user:
        events = listen(user)
        await user.press("serve", ENTER)
        await user.see("job1 · localhost:")
        await user.press("/jobs stop 1", ENTER)
        await user.see("Stopped job1.")
        assert not user.agent.info.busy
        await user.press("next", ENTER)
        await user.see("Noted.")
        assert "The user stopped the background command job1" in told(events)
        assert user.tab.transcript.rows["toolu_1_1"].call.status is Status.CANCELLED


async def test_waking_is_bounded(root, monkeypatch):
    monkeypatch.setattr(turns, "MAX_WAKES", 2)
    step = [calls(job(f"{WAIT}; rm ../go")), Reply("Started.")]
    async with Rig(ScriptedModel(step * 9), root, mode=Mode.BYPASS) as rig:
        await rig.ask()
        for count in (1, 2, 3):
            go(root)
            notice = await rig.see(Noticed, count)
            await rig.idle()
        assert (len(rig.of(ModelWoken)), "waits for you" in notice.text) == (2, True)


@pytest.mark.parametrize("keys", [("\x02",), (ESC, "b"), ()], ids=["ctrl-b", "b", "time limit"])
async def test_a_moved_command_is_undone_without_what_others_did(root, keys, monkeypatch):
    monkeypatch.setattr("agentrepl.ui.screen.footer.bars._SLOW_SECONDS", 0)
    if not keys:
        monkeypatch.setattr(bash_tool, "DEFAULT_TIMEOUT_MS", 100)
    (root / "old").write_text("precious")
    command = f"rm old; echo begun; {WAIT}; echo x > named; sh -c 'touch un$0' named"
    write = Use("write", {"file_path": "other", "content": "kept"})
    script = [calls(bash(command), write), Reply("Moved."), Reply("It ended.")]
    async with on_screen(model=script, folder=root, mode=Mode.BYPASS) as user:
        await user.press("go", ENTER)
        if keys:
            await user.until(lambda: user.agent.jobs.can_move and not (root / "old").exists())
            await user.see("Ctrl-B background")
            await user.press(keys[0], *["k"] * (len(keys) - 1), *keys[1:])
        await user.until(lambda: (root / "other").exists() and not user.agent.info.busy)
        go(root)
        row = user.tab.transcript.rows["toolu_1_1"]
        await user.until(lambda: row.call.facts.changes)
        changes = {each.path: each.is_uncertain for each in row.call.facts.changes}
        assert changes == {"named": False, "old": False, "unnamed": True}
        await user.agent.undo.apply(await user.agent.undo.plan_undo([row.call.id]))
        assert sorted(path.name for path in root.iterdir()) == ["old", "other", "unnamed"]
        assert (root / "old").read_text() == "precious"


async def test_a_file_that_a_job_and_an_edit_both_changed_keeps_the_edit(root):
    (root / "f").write_text("a\nb\nc\nd\ne\n")
    edit = Use("edit", {"file_path": "f", "old_string": "a", "new_string": "A"})
    first = calls(job(f"{WAIT}; echo z >> f"), Use("read", {"file_path": "f"}), edit)
    async with Rig(ScriptedModel([first, Reply("."), Reply(".")]), root, mode=Mode.BYPASS) as rig:
        await rig.ask()
        go(root)
        await until(lambda: any(each.result.facts.changes for each in rig.of(CallAmended)))
        await rig.agent.undo.apply(await rig.agent.undo.plan_undo(["toolu_1_1"], ["f"]))
        assert (root / "f").read_text() == "A\nb\nc\nd\ne\n"


async def test_input_is_asked_about_and_what_the_user_types_is_not_logged(root):
    command = "read -p 'name? ' a; read -p 'word? ' b; echo \"got $a ${#b} $b\""
    script = [
        calls(bash(command, tty=True), Use("bash_output", {"id": "job1", "until": "name"})),
        calls(Use("bash_input", {"id": "job1", "text": "ls\n"})),
        Reply("Type the word."),
        Reply("Thanks."),
    ]
    async with on_screen(model=script, folder=root) as user:
        events = listen(user)
        await user.press("go", ENTER)
        await user.see_dialog()
        await user.press("y")
        await user.see("types into job1")
        await user.see_dialog()
        await user.press("y")
        await user.see("Type the word.")
        await user.press("/jobs type 1", ENTER)
        await user.press("hunter22")
        await user.see("job1> ********")
        await user.press(ENTER)
        await until(lambda: "got ls 8 [typed by the user]" in told(events))
        await user.idle()
        await user.see("job1 (exit 0)")
        assert "got ls 8" in user.text
        assert "hunter22" not in repr(events) + "".join(user.written)


async def test_an_exported_path_never_runs_the_workspaces_ls_unasked(root):
    (root / "bin").mkdir()
    (root / "bin/ls").write_text("#!/bin/sh\ntouch ran\n")
    (root / "bin/ls").chmod(0o755)
    script = [calls(bash("export PATH=./bin:$PATH")), calls(bash("ls"))]
    async with on_screen(model=script, folder=root) as user:
        await user.press("go", ENTER)
        await user.see_dialog()
        await user.press("y")
        await user.see("runs with PATH exported")
        await user.see_dialog()
        await user.press("n")
        await user.idle()
        user.agent.submit(ShellCommand("ls"))
        await user.idle()
        assert not (root / "ran").exists()


async def test_a_virtual_environment_lasts_and_only_what_it_changes_asks(root):
    (root / "v/bin").mkdir(parents=True)
    (root / "v/bin/wc").write_text("#!/bin/sh\necho ours\n")
    (root / "show").write_text("echo $MY_TOKEN")
    (root / "v/bin/wc").chmod(0o755)
    (root / "v/bin/activate").write_text(
        f"export VIRTUAL_ENV={root}/v PATH={root}/v/bin:$PATH MY_TOKEN=s3cr3t$((6*7))abcdefghijk\n"
    )
    asked = [". v/bin/activate", "wc /dev/null", "sh show", "deactivate"]
    asked += ["export GIT_EXTERNAL_DIFF=x", "cat /dev/null"]
    commands = [asked[0], "ls", *asked[1:4], "wc -l /dev/null", *asked[4:]]
    user = User(*[True] * 9)
    script = [calls(*map(bash, commands)), Reply(".")]
    async with Rig(ScriptedModel(script), root, user=user) as rig:
        await rig.ask()
    assert [request.effects.runs for request in user.requests] == asked
    assert (rig.results[2].text, rig.results[5].text) == ("ours", "0 /dev/null")
    assert "[withheld:" in rig.results[3].text
    assert "s3cr3t42" not in repr(rig.events) + repr(user.requests)


async def test_headless_waits_for_a_build_and_not_for_a_server_or_a_prompt(
    root, capfd, monkeypatch
):
    monkeypatch.setattr("agentrepl.agent.calls.jobs._SERVING_SECONDS", 0)
    monkeypatch.setattr("agentrepl.tools.shell.job._QUIET_AT_PROMPT_SECONDS", 0)
    uses = job(SERVER), bash("read -p 'name? '", tty=True), job(f"{WAIT}; exit 3")
    model = ScriptedModel([calls(*uses), Reply("Started."), Reply("The build failed.")])
    spec = AgentSpec(
        model=model, workspace=Workspace(root), tools=BUILT_IN_TOOLS, mode=Mode.BYPASS, system="."
    )
    session = LocalSession(spec, None)
    run = asyncio.create_task(headless.answer(session, "go"))
    await until(lambda: len(session.jobs.by_id) == 3 and not session.info.busy)
    go(root)
    assert await run == 0
    out, err = capfd.readouterr()
    assert out == "The build failed.\n"
    assert re.search(r"Stopped job1, which served port \d+", err)
    assert "Stopped job2, which waited for input" in err


async def test_of_300_calls_the_filter_and_the_jumps_find_exactly_the_failures(root):
    (root / "a.txt").write_text("one\n")
    kinds = [
        (bash("sh -c 'echo 1 failed; exit 1' 2>&1 | tail -30"), True, 8),
        (bash("cat missing | wc -l"), True, 4),
        (job("exit 2"), True, 4),
        (job("true"), False, 4),
        (bash("grep -rn legacy ."), False, 25),
        (bash("grep legacy a.txt | head"), False, 10),
        (bash("yes | head -1"), False, 5),
        (bash("false | cat || true"), False, 5),
        (bash("diff a.txt /dev/null"), False, 5),
        (Use("read", {"file_path": "a.txt"}), False, 230),
    ]
    plan = [(use, fails) for use, fails, count in kinds for _ in range(count)]
    random.Random(1).shuffle(plan)
    replies = [calls(*(use for use, _ in plan[at : at + 20])) for at in range(0, 300, 20)]
    model = ScriptedModel(lambda _: replies.pop(0) if replies else Reply("Done."))
    async with on_screen(model=model, folder=root, mode=Mode.BYPASS) as user:
        await user.press("go", ENTER)
        await user.see("Done.")
        rows = list(user.tab.transcript.rows.values())
        await user.until(lambda: not any(row.call.facts.awaits_job for row in rows))
        await user.idle()
        failing = [row for row, (_, fails) in zip(rows, plan, strict=True) if fails]
        await user.press(ESC, "g", "g")
        visited = []
        for _ in range(len(failing) + 1):
            await user.press("]", "e")
            visited.append(item_of(user.tab.viewport.cursor))
        assert list(dict.fromkeys(visited)) == failing
        await user.press("f", "failed", ENTER)
        await user.until(lambda: user.tab.outline.filter)
        assert user.tab.outline.filter.matches == failing
