"""The dialog's choices beyond yes and no, with real calls behind them."""

import asyncio
import random
import re
import subprocess
import sys

import pytest

from agentrepl.core.decision import Mode
from agentrepl.model.scripted import Reply, Use
from agentrepl.ui.questions.question import one_of
from tests.support.clock import FakeClock
from tests.support.dialogs import SHIFT_TAB, Script, ask, open_next, run
from tests.support.screen import DARK, ENTER, ESC, TAB, on_screen, paste
from tests.support.stories import numbered

CLEAR, CTRL_G = "\x15", "\x07"


async def test_the_dialog_explains_each_part_and_what_was_checked(tmp_path):
    (tmp_path / "build").mkdir()
    for number in range(3):
        (tmp_path / "build" / f"{number}.o").touch()
    async with on_screen(model=[run("ls && rm -r build")], folder=tmp_path) as user:
        await ask(user)
        assert "RISK" in user.lines[user.y_of("╭")]
        assert user.y_of("✓ ls") < user.y_of("! rm -r build  deletes build/: 3 files")
        assert "after 120s, not sandboxed" in user.text
        await user.press("n")
        await user.idle()
    assert len(list((tmp_path / "build").iterdir())) == 3


async def test_r_gives_the_model_a_reason_and_it_goes_on(tmp_path):
    script = Script(run("touch made"))
    async with on_screen(model=script, folder=tmp_path) as user:
        await ask(user)
        await user.press("rno, you may not\r")
        await user.see("Done.")
    assert "no, you may not" in script.heard
    assert not (tmp_path / "made").exists()


async def test_an_edited_command_is_judged_again_and_is_what_runs(tmp_path):
    script = Script(run("touch made"))
    async with on_screen(model=script, folder=tmp_path) as user:
        await ask(user)
        await user.press("e", "-by-me", ENTER)
        await open_next(user)
        assert "│ touch made-by-me" in user.text
        assert not list(tmp_path.iterdir())
        await user.press("y")
        await user.see("Done.")
        assert "✓ $ touch made-by-me" in user.text
    assert [path.name for path in tmp_path.iterdir()] == ["made-by-me"]
    assert "touch made-by-me" in script.heard


async def test_content_is_edited_in_the_editor(tmp_path):
    editor, folder = tmp_path / "editor", tmp_path / "project"
    editor.write_text(f"#!{sys.executable}\nimport sys\nopen(sys.argv[1], 'a').write('mine\\n')")
    editor.chmod(0o755)
    folder.mkdir()
    write = Reply(calls=[Use("write", {"file_path": "a.txt", "content": "theirs\n"})])
    environment = {**DARK, "EDITOR": str(editor)}
    async with on_screen(model=Script(write), folder=folder, environment=environment) as user:
        await ask(user)
        user.send("e")
        await user.until(
            lambda: "mine" in str(user.tab.dialog.box and user.tab.dialog.box.question)
        )
        await open_next(user)
        await user.press("y")
        await user.see("Done.")
    assert (folder / "a.txt").read_text() == "theirs\nmine\n"


async def test_h_applies_the_chosen_hunks_alone(tmp_path):
    before = numbered("line", 30)
    (tmp_path / "a.txt").write_text(before)
    edits = [{"old_string": f"line {n}\n", "new_string": f"LINE {n}\n"} for n in (3, 25)]
    script = Script(
        Reply(calls=[Use("read", {"file_path": "a.txt"})]),
        Reply(calls=[Use("multi_edit", {"file_path": "a.txt", "edits": edits})]),
    )
    async with on_screen(model=script, folder=tmp_path) as user:
        await ask(user)
        await user.press("h")
        assert "Hunk 1 of 2" in user.text
        await user.press("n", "y")
        await user.see("Done.")
    assert (tmp_path / "a.txt").read_text() == before.replace("line 25", "LINE 25")


async def test_a_shows_the_whole_rule_and_grants_that_alone(tmp_path):
    script = Script(run("git add a.py"), run("git add b.py"), run("git add b && touch made"))
    async with on_screen(model=script, folder=tmp_path) as user:
        await ask(user)
        await user.press("a")
        assert "bash(git add *)" in user.text
        await user.press(ENTER)
        await user.see("touch made")
        await open_next(user)
        assert user.y_of("✓ git add b ") < user.y_of("! touch made")
        assert [entry.text for entry in user.agent.permissions.entries()] == ["bash(git add *)"]


async def test_a_grants_the_rule_as_edited_and_nothing_wider(tmp_path):
    script = Script(run("touch a"), run("touch a b"), run("touch c"))
    async with on_screen(model=script, folder=tmp_path) as user:
        await ask(user)
        await user.press("a", CLEAR, "bash(touch", ENTER)
        assert not list(tmp_path.iterdir())
        await user.press(" a *)", ENTER)
        await user.see("touch c")
        await open_next(user)
        await user.press("n")
        await user.idle()
        assert sorted(path.name for path in tmp_path.iterdir()) == ["a", "b"]
        await user.press("/permissions", ENTER)
        await user.see("/permissions remove N")
        assert "bash(touch a *)" in user.text
        await user.press("q", "/permissions remove 1", ENTER)
        await user.see("Removed allow bash(touch a *)")
        assert not user.agent.permissions.entries()


async def test_a_critical_command_needs_a_typed_yes(tmp_path):
    """The repository has no remote, so the push can reach nothing."""
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    async with on_screen(model=Script(run("git push --force")), folder=tmp_path) as user:
        await ask(user)
        assert "CRITICAL RISK" in user.text
        assert "always" not in user.text
        await user.press("y", "y", ENTER)
        assert "whole word" in user.text
        await user.press(paste("yes\n"))
        assert user.tab.dialog.box
        await user.press(ESC)
        user.tab.dialog.clock.advance(0.3)
        await user.press("n")
        await user.idle()
        assert "refused" in user.text


async def test_o_opens_the_request_in_the_pager_and_comes_back(tmp_path):
    command = numbered("touch file", 300)
    async with on_screen(model=Script(run(command)), folder=tmp_path, size=(40, 10)) as user:
        await ask(user)
        await user.press("o", "/", "file 299", ENTER)
        await user.see("touch file 299")
        await user.press("y", "q")
        assert "y allow" in user.text
        assert not list(tmp_path.iterdir())


async def test_o_paints_the_pager_when_the_dialog_opened_by_itself(tmp_path):
    async with on_screen(model=Script(run("touch a")), folder=tmp_path) as user:
        clock = user.tab.dialog.clock = FakeClock()
        await user.press("go", ENTER)
        await user.see("Tab to answer")
        clock.advance(1)
        await user.press("o")
        clock.advance(0.3)
        await user.see("REQUEST")


async def test_a_typed_yes_lets_a_critical_command_run(tmp_path):
    """The repository has no remote, so the push can reach nothing."""
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    script = Script(run("git push --force"))
    async with on_screen(model=script, folder=tmp_path) as user:
        await ask(user)
        await user.press("y", "yes")
        assert "Type yes" in user.text
        await user.press(ENTER)
        await user.see("Done.")
    assert "No configured push destination" in script.heard


async def test_a_read_outside_says_so_once(tmp_path):
    (tmp_path / "app").mkdir()
    async with on_screen(model=Script(run("cat /a")), folder=tmp_path / "app") as user:
        await ask(user)
        assert user.text.count("outside the workspace") == 1


@pytest.mark.parametrize("is_parked", [False, True])
async def test_a_time_limit_counts_down_whether_open_or_parked(is_parked):
    async with on_screen() as user:
        clock = user.tab.dialog.clock = FakeClock()
        steps = one_of("Which?", ["this"])
        asking = asyncio.create_task(
            user.tab.dialog.ask(steps, timeout_seconds=5, parked=is_parked)
        )
        await user.see("refused in 5s")
        clock.advance(4)
        await user.see("refused in 1s")
        assert ("Tab to answer" in user.text) is is_parked
        clock.advance(1)
        with pytest.raises(TimeoutError):
            await asking
        await user.see_no("refused in")


async def test_a_request_rings_the_bell(tmp_path):
    async with on_screen(model=Script(run("touch a")), folder=tmp_path) as user:
        await ask(user)
        without_titles = re.sub("\x1b][^\a]*\a", "", "".join(user.written))
        assert without_titles.count("\a") == 1


async def test_shift_tab_passes_through_a_mode_without_taking_it(tmp_path):
    write = Reply(calls=[Use("write", {"file_path": "a", "content": "x"})])
    async with on_screen(model=Script(write), folder=tmp_path) as user:
        clock = user.tab.dialog.clock = FakeClock()
        await user.press("go", ENTER)
        await user.see("Tab to answer")
        await user.press("x", SHIFT_TAB, SHIFT_TAB)
        clock.advance(2)  # time to read the label, on the way to auto
        await user.frame()
        assert user.agent.info.mode is Mode.ASK
        clock.advance(2)
        await user.see("blocked")
        assert user.agent.info.mode is Mode.PLAN
    assert not list(tmp_path.iterdir())


async def test_bypass_is_not_entered_without_a_yes():
    async with on_screen(mode=Mode.AUTO) as user:
        clock = user.tab.dialog.clock = FakeClock()
        for key, mode in (("n", Mode.AUTO), ("y", Mode.BYPASS)):
            await user.press(SHIFT_TAB)
            clock.advance(1)
            await user.see("Bypass Permissions")
            clock.advance(1)
            await user.press(key, ENTER)
            await user.frame()
            assert user.agent.info.mode is mode


async def test_a_plan_is_accepted_and_carried_out_in_another_mode(tmp_path):
    write = Reply(calls=[Use("write", {"file_path": "a", "content": "x"})])
    script = Script(Reply("1. Write a."), write)
    async with on_screen(model=script, folder=tmp_path, mode=Mode.PLAN) as user:
        await ask(user)
        await user.press("e")
        await user.see("Done.")
        assert "edits" in user.lines[-1]
    assert (tmp_path / "a").read_text() == "x"


async def test_a_review_is_not_offered_as_a_plan_but_the_next_answer_is(tmp_path):
    script = Script(Reply("No findings."), Reply("1. Write a."))
    async with on_screen(model=script, folder=tmp_path, mode=Mode.PLAN) as user:
        await user.press("/review the tests", ENTER)
        await user.see("No findings.")
        await user.idle()
        await user.press("go")
        assert user.tab.dialog.box is None
        await user.press(ENTER)
        await user.see("accept it?")


async def test_a_prompt_right_behind_the_mode_command_is_sent_in_that_mode(tmp_path):
    async with on_screen(model=(script := Script()), folder=tmp_path) as user:
        user.send(f"/mode plan{ENTER}go{ENTER}")
        await user.see("Done.")
    assert "plan mode on" in script.heard


@pytest.mark.parametrize("is_open", [True, False])
async def test_an_edited_plan_reaches_the_model_however_it_is_accepted(tmp_path, is_open):
    editor, script = tmp_path / "editor", Script(Reply("1. Write a."))
    editor.write_text('#!/bin/sh\necho "$(wc -l < "$1") more" >> "$1"')
    editor.chmod(0o755)
    environment = {**DARK, "EDITOR": str(editor)}
    async with on_screen(
        model=script, folder=tmp_path, mode=Mode.PLAN, environment=environment
    ) as user:
        await ask(user)
        for edits in (1, 2):
            await user.press(*[TAB] * (not is_open))
            user.send(CTRL_G)
            await user.until(lambda n=edits: user.text.count("You edited the plan.") == n)
            await user.see("Accept it as you edited it")
        user.tab.dialog.clock.advance(1)
        await user.press(*(["e"] if is_open else [TAB, "/accept edits", ENTER]))
        user.tab.dialog.clock.advance(1)
        await user.see("Done.")
    assert re.search(r"replaces yours.]\\n\\n1. Write a.\\n *1 more\\n *2 more'", script.heard)
    assert "I accept the plan" in script.heard


async def test_ctrl_g_edits_a_draft_and_an_emptied_plan_stays_as_it_was(tmp_path):
    editor, script = tmp_path / "editor", Script(Reply("1. Write a."))
    editor.write_text('#!/bin/sh\ncase "$1" in *plan.md) : > "$1";; *) echo " more" >> "$1";; esac')
    editor.chmod(0o755)
    environment = {**DARK, "EDITOR": str(editor)}
    async with on_screen(
        model=script, folder=tmp_path, mode=Mode.PLAN, environment=environment
    ) as user:
        await ask(user)
        user.send(CTRL_G)
        await user.see("The plan is as it was.")
        await user.see("Accept it, and")
        await user.press(TAB, "tell me")
        user.send(CTRL_G)
        await user.see("tell me more")
        await user.press(ENTER)
        await user.see("Done.")
    assert "edited" not in script.heard


async def test_a_part_that_a_rule_allows_names_the_rule(tmp_path):
    script = Script(run("make a"), run("make a; touch b"))
    async with on_screen(model=script, folder=tmp_path, size=(120, 30)) as user:
        await ask(user)
        await user.press("a", ENTER)
        await user.see("touch b  Tab to answer")
        await user.press(TAB)
        await user.see("allowed by bash(make")


async def test_the_row_says_why_a_call_ran(tmp_path):
    async with on_screen(model=Script(run("ls"), run("touch a")), folder=tmp_path) as user:
        await ask(user)
        await user.press("y")
        await user.see("Done.")
        await user.press(ESC, "zR")
        assert user.y_of("reads only") < user.y_of("$ touch a") < user.y_of("you allowed")


@pytest.mark.parametrize("seed", range(4))
async def test_typing_and_pasting_at_full_speed_never_answers(tmp_path, seed):
    chance = random.Random(seed)
    words = ["yes", "no", "and", "also", "run", "edit", "here", "Ah", "okay", "just", "year", "yy1"]
    async with on_screen(model=Script(run("touch made")), folder=tmp_path) as user:
        clock = user.tab.dialog.clock = FakeClock()
        user.agent.submit("go")
        await user.until(lambda: user.tab.dialog.box)
        for _ in range(12):
            clock.advance(chance.choice([0.1, 0.49, 0.5, 0.6, 0.79, 0.8, 5]))
            text = " ".join(chance.choices(words, k=2))
            pieces = [paste(text)] if chance.random() < 0.2 else text
            for piece in pieces:
                await user.press(piece)
                clock.advance(chance.uniform(0, 0.12))
            assert user.tab.draft.buffer.text == text
            await user.press(CLEAR)
        assert user.tab.dialog.box.question.choices
    assert not list(tmp_path.iterdir())
