"""Checks on their rows, the summary of a turn and the status pane, with real commands."""

import json
import re
import sys
from pathlib import Path

import pytest

from agentrepl.core.calls import Result
from agentrepl.core.decision import Mode
from agentrepl.core.events import PromptSent, TextDelta
from agentrepl.model.scripted import Reply, Use
from agentrepl.store.importers import reader
from tests.core.test_checks import SAMPLES, sample
from tests.support.screen import DARK, ENTER, ESC, on_screen
from tests.support.stories import finished, response

CTRL_R = "\x12"
RUN = f"{sys.executable} -B -m unittest -v"
TESTS = """\
import unittest
class Calc(unittest.TestCase):
    def test_old(self): self.assertEqual(4, 3)
    def test_fresh(self): self.assertEqual(1, 1)
for n in range(MANY): setattr(Calc, f"test_{n}", lambda self: None)
"""


def bash(command, **more):
    return Reply(calls=[Use("bash", {"command": command, **more})])


def edit(old, new):
    arguments = {"file_path": "test_calc.py", "old_string": old, "new_string": new}
    return Reply(calls=[Use("read", {"file_path": "test_calc.py"}), Use("edit", arguments)])


@pytest.fixture
def screen(tmp_path):
    def screen(*replies, many=0, size=(110, 50), **options):
        (tmp_path / "test_calc.py").write_text(TESTS.replace("MANY", str(many)))
        script = [*replies, Reply("Finished.")]
        return on_screen(model=script, folder=tmp_path, mode=Mode.BYPASS, size=size, **options)

    return screen


async def run_turn(user):
    user.send("go" + ENTER)
    await user.see("Finished.")
    await user.idle()
    await user.frame()


def words(user):
    return " ".join(user.text.split())


def results(user):
    return [row.call.result for row in user.tab.transcript.rows.values()]


async def test_a_row_lists_failures_as_new_or_old_and_e_opens_them(screen, tmp_path_factory):
    opened = tmp_path_factory.mktemp("editor") / "opened"
    editor = opened.with_name("vi")
    editor.write_text(f'#!/bin/sh\necho "$@" >> {opened}\n')
    editor.chmod(0o755)
    again = bash(RUN, description="check the change")
    environment = {**DARK, "EDITOR": str(editor)}
    async with screen(bash(RUN), edit("(1, 1)", "(1, 2)"), again, environment=environment) as user:
        await run_turn(user)
        assert "1 failed · 1 passed" in user.text
        assert (
            "check the change ✗ test_calc.py:4 test_fresh AssertionError: 1 != 2 new "
            "✗ test_calc.py:3 test_old AssertionError: 4 != 3 failed before"
        ) in words(user)
        assert re.search("── 1 file .1 −1 · unittest: 2 failing.* ── D review · S sta", user.text)
        await user.press(ESC, "e")
        await user.until(lambda: opened.exists() and "+4 " in opened.read_text())
        await user.frame()
        user.send("2e")
        await user.until(lambda: "+3 " in opened.read_text())
        await user.resize(40, 24)
        assert "✗ test_calc.py:3 failed before" in words(user)


@pytest.mark.parametrize("many", [100, 1500])
async def test_the_model_gets_the_failures_and_the_path_of_the_whole(screen, many):
    async with screen(bash(RUN), many=many) as user:
        await run_turn(user)
        (result,) = results(user)
        whole = Path(re.search(r"All is in ([^\s:\]]+)", result.text)[1]).read_text()
    assert "AssertionError: 4 != 3" in result.text
    assert f"Ran {many + 2} tests" in result.text
    assert ("... ok" in result.text, whole.count("... ok")) == (False, many + 1)


async def test_a_secret_in_a_failure_is_masked_everywhere(screen, tmp_path):
    secret = "hunter2-" + "x9Qz" * 6
    (tmp_path / "url").write_text(f"https://me:{secret}@example.com/db")
    leak = edit("assertEqual(4, 3)", "fail(open('url').read())")
    async with screen(leak, bash(RUN), many=30) as user:
        await run_turn(user)
        result = results(user)[-1]
        whole = Path(re.search(r"All is in ([^\]]+)", result.text)[1]).read_text()
        assert "[withheld:" in result.facts.checks[0].failures[0].message
        assert secret not in whole + repr(result) + user.text


async def test_the_status_lists_what_stands_and_enter_goes_to_the_row(screen):
    todos = [
        {"content": "Find it", "status": "completed", "activeForm": "Finding"},
        {"content": "Write the docs", "status": "pending", "activeForm": "Writing"},
    ]
    replies = [
        bash(f"{RUN} -k fresh"),
        bash("ls missing"),
        bash("ls later"),
        edit("(1, 1)", "(2, 2)"),
        bash(RUN),
        bash("mkdir later"),
        bash("ls later"),
        bash(f"{RUN} -k fresh"),
        Reply(calls=[Use("todo_write", {"todos": todos})]),
    ]
    async with screen(*replies, size=(140, 50)) as user:
        await run_turn(user)
        assert "unittest: 1 failing" in user.text  # the narrower run that passed does not hide it
        user.send("/status" + ENTER)
        await user.see("Enter its call")
        assert "✗ unittest: 1 failed · 1 passed" in user.text
        assert "1 file changed since it last passed: test_calc.py" in user.text
        assert "Other failures not fixed ✗ $ ls missing" in words(user)
        assert "ls later" not in user.text
        assert "Open todos ○ Write the docs Cannot be undone" in words(user)
        await user.press("/", *"ls missing", ENTER, ENTER)
        assert "ls missing" in user.at_cursor
        assert "Open todos" not in user.text
        await user.press("S")
        await user.see("Open todos")


async def test_undoing_what_a_passed_check_saw_is_a_change_since_it_passed(screen):
    async with screen(edit("(1, 1)", "(2, 2)"), bash(f"{RUN} -k fresh")) as user:
        await run_turn(user)
        for command, is_stale in (("undo", True), ("redo", False)):
            user.send(f"/{command}" + ENTER)
            await user.see_dialog()
            user.send("y")
            await user.see(f"{command.capitalize()}ne: 1 file")
            user.send("/status" + ENTER)
            await user.see("Enter its call")
            assert ("1 file changed since it last passed: test_calc.py" in user.text) == is_stale
            await user.press("q")


async def test_reverting_a_hunk_that_a_passed_check_saw_is_a_change_since_it_passed(screen):
    async with screen(edit("(1, 1)", "(2, 2)"), bash(f"{RUN} -k fresh")) as user:
        await run_turn(user)
        await user.press(ESC)
        for key, done, is_stale in (("u", "Reverted", True), (CTRL_R, "Redone", False)):
            await user.press("D")
            await user.see("REVIEW")
            await user.press("J", key)
            await user.see_dialog()
            user.send("y")
            await user.see(f"{done}: 1 file")
            await user.see("No file has been changed" if is_stale else "hunk 1")
            await user.press("q", "S")
            await user.see("Open todos")
            assert ("1 file changed since it last passed: test_calc.py" in user.text) == is_stale
            await user.press("q")


async def test_a_compiler_that_falls_silent_has_passed(screen, tmp_path):
    (tmp_path / "build").write_text(f"test -e fixed || {{ cat {SAMPLES}/tsc-fail.txt; exit 2; }}")
    async with screen(bash("sh build"), bash("touch fixed"), bash("sh build")) as user:
        await run_turn(user)
        assert "2 errors" in user.text
        assert "tsc: no errors" in user.text


async def test_a_turn_that_only_looked_has_no_summary(screen):
    async with screen(bash("echo hello")) as user:
        await run_turn(user)
        assert "exit 0" in user.text
        assert "S status" not in user.text


async def test_what_undo_says_outlasts_a_clean_exit(screen):
    async with screen(bash(f"echo {'long ' * 12} > new.txt"), size=(70, 24)) as user:
        await run_turn(user)
        assert "changed 1 file" in user.text
        assert "exit 0" not in user.text


async def test_another_agents_log_shows_its_checks_and_keeps_its_statuses(tmp_path):
    use = {"type": "tool_use", "id": "a", "name": "Bash", "input": {"command": "cd app && make"}}
    result = {"type": "tool_result", "tool_use_id": "a", "content": sample("pytest-colour")}
    messages = [("user", "Test it."), ("assistant", [use]), ("user", [result])]
    log = tmp_path / "log.json"
    log.write_text(json.dumps([{"role": role, "content": said} for role, said in messages]))
    events = reader.load(log)
    async with on_screen(*events, size=(120, 24)) as user:
        assert "✓ $ cd app && make 3 failed · 3 passed · 1 skipped" in words(user)
        assert "✗ app/tests/test_calc.py:6 test_add assert 4 == 3 new" in words(user)


async def test_the_summary_and_the_stats_count_the_net_change(screen):
    edits = edit("(4, 3)", "(5, 3)"), edit("(5, 3)", "(3, 3)"), bash("echo x > t"), bash("rm t")
    async with screen(*edits) as user:
        await run_turn(user)
        assert "── 1 file +1 −1" in user.text
        await user.press("/stats", ENTER)
        await user.see("1 file changed")
        assert "test_calc.py 2 +1 -1" in words(user)


async def test_the_status_and_the_filter_follow_the_checks_that_ran(screen, tmp_path):
    (tmp_path / "old.txt").write_text(sample("pytest-fail"))
    runs = bash(f"{RUN} 2>&1 | sed -n 1p"), bash(f"{RUN} 2>&1; echo $?"), edit("(4, 3)", "(3, 3)")
    async with screen(*runs, bash(f"{RUN} 2>&1 | tail"), bash("cat old.txt")) as user:
        await run_turn(user)
        assert re.search(r"── 1 file .1 −1 · unittest: 2 passed(?! · pytest)", user.text)
        assert [row.number for row in user.tab.transcript.failures] == [1, 2]
        await user.press("/status", ENTER)
        await user.see("Other failures not fixed: none")


@pytest.mark.parametrize("width", [80, 60, 40])
async def test_tallies_that_the_header_has_no_room_for_go_beneath_it(screen, width):
    outputs = " ".join(
        f"{SAMPLES}/{name}.txt" for name in ("mypy-fail", "pytest-pass", "ruff-pass")
    )
    async with screen(bash(f"sh -c 'cat {outputs}'; touch new"), size=(width, 30)) as user:
        await run_turn(user)
        row = words(user).partition("Finished.")[0]
        for mark in ("mypy: 3 errors", "pytest: 3 passed", "ruff: no errors", "changed 1 file"):
            assert row.count(mark) == 1


async def test_another_agents_todos_stay_in_sight_without_those_that_it_cancelled():
    steps = [{"description": s, "status": s} for s in ("completed", "cancelled", "pending")]
    call = finished("write_todos", {"todos": steps}, Result.succeeded(""))
    story = [PromptSent("go", time=1), *response(call), TextDelta("r", 0, "more\n\n" * 30)]
    async with on_screen(*story) as user:
        await user.see("1/2 ○ pending")
        assert "cancelled" not in user.text
