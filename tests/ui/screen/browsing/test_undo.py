"""Undo, redo and the review pane, by keys, on real files."""

import errno
import subprocess
from contextlib import asynccontextmanager

import pytest

from agentrepl.agent.changes import snapshot_tracker
from agentrepl.core.decision import Mode
from agentrepl.model.scripted import Reply, Use
from agentrepl.undo.files import WorkingTree
from tests.support.clock import FakeClock
from tests.support.screen import ENTER, ESC, on_screen
from tests.support.stories import numbered

CTRL_R = "\x12"
START = numbered("line", 40)
READ = Use("read", {"file_path": "a.txt"})


def edit(number, new):
    return Use(
        "edit", {"file_path": "a.txt", "old_string": f"line {number}\n", "new_string": new + "\n"}
    )


def run(command):
    return Use("bash", {"command": command})


@pytest.fixture
def file(tmp_path):
    (tmp_path / "a.txt").write_text(START)
    return tmp_path / "a.txt"


@pytest.fixture
def after(file):
    """Each turn is a list of calls, which are made one response at a time."""

    @asynccontextmanager
    async def make(*turns, size=(100, 40)):
        script = [
            r for calls in turns for r in (*(Reply(calls=[c]) for c in calls), Reply("Done."))
        ]
        async with on_screen(model=script, folder=file.parent, mode=Mode.BYPASS, size=size) as user:
            user.tab.dialog.clock = FakeClock()
            for number in range(len(turns)):
                await user.press(f"prompt {number + 1}", ENTER)
                await user.idle()
            await user.press(ESC)
            yield user

    return make


async def agree(user, key, offer, done):
    await user.press(key)
    await user.see(f"y {offer}")
    await user.press("y")
    await user.see(done)


async def test_u_takes_back_one_call_and_keeps_what_came_after(after, file):
    async with after([READ, edit(5, "five"), edit(30, "thirty")]) as user:
        file.write_text(file.read_text() + "mine\n")
        await user.press("K", "u")
        await user.see("y undo")
        assert user.y_of("- five") + 1 == max(
            y for y, t in enumerate(user.lines) if "+ line 5" in t
        )
        assert "five" in file.read_text()
        await user.press("y")
        await user.see("Undone: 1 file")
        assert "undone" in user.at_cursor
        assert file.read_text() == START.replace("line 30", "thirty") + "mine\n"
        await agree(user, CTRL_R, "redo", "Redone")
        assert "undone" not in user.at_cursor
        assert "five" in file.read_text()


async def test_u_on_a_turns_summary_takes_back_what_it_sums_up(after, file):
    async with after([READ, edit(5, "five"), edit(30, "thirty")]) as user:
        await user.press("G")
        assert "1 file +2 −2" in user.at_cursor
        await agree(user, "u", "undo", "Undone: 1 file")
        assert file.read_text() == START and "changes undone" in user.at_cursor
        await agree(user, CTRL_R, "redo", "Redone")
        assert "five" in file.read_text() and "thirty" in file.read_text()


async def test_n_leaves_the_files_alone(after, file):
    async with after([READ, edit(5, "five")]) as user:
        await user.press("u")
        await user.see("y undo")
        await user.press("n")
        assert "five" in file.read_text()
        await user.press("K", "u")
        await user.see("Nothing to undo")


async def test_a_commands_row_says_what_it_changed_and_is_undone(after, file):
    async with after([run("mv a.txt b.txt; echo new > c.txt"), run("ls")]) as user:
        await user.press("[c")
        assert "changed 2 files +1 −0" in user.at_cursor
        await agree(user, "u", "undo", "Undone: 2 files")
    assert [path.name for path in file.parent.iterdir()] == ["a.txt"]
    assert file.read_text() == START


async def test_a_conflict_changes_nothing_and_names_the_later_call(after, file):
    async with after([READ, edit(5, "five"), run("sed -i.bak s/five/FIVE/ a.txt")]) as user:
        await user.press("K", "u")
        await user.see("Nothing Was Changed")
        assert "call 3: Run Command  sed" in user.text
    assert "FIVE" in file.read_text()


async def test_u_on_a_prompt_undoes_its_turn_alone(after, file):
    async with after([READ, edit(5, "five"), edit(9, "nine")], [edit(30, "thirty")]) as user:
        await user.press("gg")
        await agree(user, "u", "undo", "Undone")
    assert file.read_text() == START.replace("line 30", "thirty")


async def test_u_on_a_stack_undoes_all_its_members(file):
    script = [Reply(calls=[READ, *(edit(n, f"new {n}") for n in (5, 15, 25))]), Reply("Done.")]
    async with on_screen(model=script, folder=file.parent, mode=Mode.BYPASS) as user:
        user.tab.dialog.clock = FakeClock()
        await user.press("go", ENTER)
        await user.idle()
        await user.press(ESC, "gg", "j")
        assert "4 calls" in user.at_cursor
        await agree(user, "u", "undo", "Undone: 1 file")
        assert sum("Edit File" in line and "undone" in line for line in user.lines) == 3
    assert file.read_text() == START


async def test_rewinding_the_files_undoes_all_since_and_hands_the_prompt_back(after, file):
    async with after([READ, edit(5, "five")], [edit(9, "nine")], [edit(30, "thirty")]) as user:
        await user.press("2{", "R")
        await user.see("f files")
        await agree(user, "f", "undo", "❯ prompt 2\n  Undone")
    assert file.read_text() == START.replace("line 5\n", "five\n")


async def test_the_review_shows_net_changes_and_reverts_a_hunk_or_a_file(after, file):
    turns = (
        [READ, edit(5, "five"), edit(30, "thirty")],
        [run("echo new > c.txt; touch gone"), run("rm gone")],
    )
    async with after(*turns) as user:
        await user.press("D")
        await user.see("REVIEW")
        assert "in 2 files" in user.lines[0]
        await user.press("t")
        await user.see_no("thirty")
        assert "last turn" in user.lines[0] and "c.txt" in user.text
        await user.press("t")
        await user.see("thirty")
        await user.press("gg", "2J")
        await agree(user, "u", "revert", "Reverted")
        await user.see_no("thirty")
        assert file.read_text() == START.replace("line 5\n", "five\n")
        await user.press("gg", "2}")
        await agree(user, "U", "revert", "Reverted")
        await user.see_no("c.txt")
        assert not (file.parent / "c.txt").exists()
        await user.press("gg", "J", ENTER)
        assert "Edit File" in user.at_cursor
        assert user.y_of("five") > user.lines.index(user.at_cursor)


async def test_comments_go_to_the_prompt_as_one_message(after):
    async with after([READ, edit(5, "five"), edit(30, "thirty")]) as user:
        await user.press("D")
        await user.see("REVIEW")
        for word in ("thirty", "five"):
            await user.press("/", word, ENTER, "c", f"why {word[0]}?", ENTER)
        assert "line 5: why f?" in user.text
        await user.press("q")
        assert user.tab.draft.buffer.text == (
            "My comments on the changes:\n\na.txt:5\n> +five\nwhy f?\n\na.txt:30\n> +thirty\nwhy t?"
        )


async def test_the_review_is_copied_or_saved_as_a_patch_that_applies(after, file, tmp_path_factory):
    async with after([READ, edit(5, "five"), run("echo new > c.txt")]) as user:
        await user.press("D")
        await user.see("REVIEW")
        patch = await user.copy("y")
        await user.press("S", ENTER)
        await user.see("Saved changes.patch")
        await user.press("S", "a.txt", ENTER)
        await user.see("File exists")
    assert (file.parent / "changes.patch").read_text() == patch
    other = tmp_path_factory.mktemp("other")
    (other / "a.txt").write_text(START)
    subprocess.run(["git", "apply"], input=patch, text=True, cwd=other, check=True)
    assert [(other / name).read_text() for name in ("a.txt", "c.txt")] == [
        file.read_text(),
        "new\n",
    ]


async def test_ctrl_r_puts_back_reverts_and_undos_newest_first(after, file):
    async with after([READ, edit(5, "five"), edit(30, "thirty")]) as user:
        await agree(user, "u", "undo", "Undone")
        await user.press("u")
        await user.see("Ctrl-R or /redo")
        await user.press("D")
        await user.see("REVIEW")
        await user.press("J")
        await agree(user, "u", "revert", "No file has been changed")
        await agree(user, CTRL_R, "redo", "hunk 1")
        assert file.read_text() == START.replace("line 5\n", "five\n")
        await agree(user, CTRL_R, "redo", "hunk 2")
        await user.press(CTRL_R)
        await user.see("Nothing has been undone")
        await user.press("q")
        await user.see("Put back changes in a.txt")


async def test_the_row_and_the_dialog_say_what_undo_leaves(after, file):
    command = "mkfifo a-rather-long-name-for-a-pipe; ln -s a.txt link; chmod 755 a.txt"
    async with after([run(command)], size=(80, 24)) as user:
        assert "partial undo" in user.at_cursor
        await user.press("u")
        await user.see("cannot be taken back: a-rather-long")
        assert "Partial Undo: 2 Files" in user.text
        assert "link  deleted, link to a.txt" in user.text
        assert "no newline" not in user.text
        assert user.y_of("a.txt  change") < user.y_of("cannot be taken back")


@pytest.mark.parametrize(
    ("keys", "left"),
    [("y", ["x", "y"]), ("a", []), ("hly", ["x"]), ("hyn", ["made", "x", "y"])],
)
async def test_what_changed_meanwhile_is_listed_first_and_goes_only_if_asked(
    after, file, monkeypatch, keys, left
):
    monkeypatch.setattr(snapshot_tracker, "QUICK_SECONDS", 0)
    async with after(
        [run("echo 1 > made; echo 'echo 2 > x; echo 3 > y' | sh")], size=(140, 40)
    ) as user:
        assert "changed 1 file +1 −0 · 2 files changed meanwhile" in user.at_cursor
        await user.press("D")
        await user.see("x     created, 1 line  changed meanwhile")
        await user.press("q", "u")
        await user.see("y undo the rest")
        assert user.y_of("Changed meanwhile") < user.y_of("To undo")
        for number, key in enumerate(keys):
            await user.see(f"File {number} of 2" if number else "h pick")
            await user.press(key)
        await (user.see_no("File 2 of 2") if keys == "hyn" else user.see("Undone"))
        if keys == "y":
            assert "undone but for 2 files" in user.at_cursor
            await user.press("u")
            await user.see("y leave them")
    assert sorted(path.name for path in file.parent.iterdir()) == ["a.txt", *left]


async def test_enter_on_a_file_without_hunks_goes_to_its_call(after):
    async with after([run("chmod 755 a.txt"), run("ls")]) as user:
        await user.press("D")
        await user.see("REVIEW")
        await user.press("}", ENTER)
        assert "chmod" in user.at_cursor


async def test_a_failed_rollback_does_not_claim_that_nothing_changed(after, monkeypatch):
    def fail(*_):
        raise OSError(errno.EIO, "Input/output error")

    async with after([READ, edit(5, "five")]) as user:
        monkeypatch.setattr(WorkingTree, "replace", fail)
        await agree(user, "u", "undo", "Some Files Have Changed")


async def test_the_review_keeps_its_place_in_a_file_when_others_come_and_go(after):
    async with after([run("seq 30 > 0.txt")], [READ, edit(5, "five")]) as user:
        await user.press("D")
        await user.see("REVIEW")
        await user.press("/", "five", ENTER, "k")
        line = user.at_cursor
        await user.press("t")
        await user.see("last turn")
        assert user.at_cursor == line
        await user.press("t")
        await user.see_no("last turn")
        assert user.at_cursor == line


async def test_a_conflict_with_a_running_command_is_not_left_as_an_outside_edit(file):
    calls = READ, edit(5, "five"), run("echo gone > a.txt; expr 1234 + 1; sleep 60")
    script = [Reply(calls=[call]) for call in calls]
    async with on_screen(model=script, folder=file.parent, mode=Mode.BYPASS) as user:
        await user.press("go", ENTER)
        await user.see("1235")
        await user.press("/undo", ENTER)
        await user.see("may be the running call's work")


async def test_u_on_a_task_undoes_its_subagents_calls(file):
    task = Use("task", {"description": "Tidy up", "prompt": "tidy"})
    script = [*(Reply(calls=[c]) for c in (task, run("rm a.txt"), run("touch b"))), Reply("Tidy.")]
    async with on_screen(
        model=[*script, Reply("Done.")], folder=file.parent, mode=Mode.BYPASS
    ) as user:
        user.tab.dialog.clock = FakeClock()
        await user.press("go", ENTER)
        await user.idle()
        await user.press(ESC, "gg", "j")
        assert "Tidy up" in user.at_cursor
        await agree(user, "u", "undo", "Undone: 2 files")
    assert [path.name for path in file.parent.iterdir()] == ["a.txt"]


@pytest.mark.parametrize(("later", "offer"), [(1, "b undo both"), (2, "b undo all 3")])
async def test_the_calls_in_the_way_are_numbered_and_can_be_undone_too(after, file, later, offer):
    edits = [edit(5, "line 105"), edit(105, "line 205"), edit(205, "line 305")][: later + 1]
    async with after([READ, *edits]) as user:
        await user.press("2G")
        assert "#2" in user.at_cursor
        await user.press("u")
        await user.see(offer)
        assert "In the way is call 3" in user.text
        await agree(user, "b", "undo", "Undone")
        assert file.read_text() == START


@pytest.mark.parametrize("view", [[], ["s"]])
async def test_c_on_a_hunks_heading_comments_on_the_hunk(after, view):
    async with after([READ, edit(5, "five"), edit(30, "thirty")], size=(160, 40)) as user:
        await user.press("D")
        await user.see("hunk 2")
        await user.press(*view, "J", "J", "c", "why?", ENTER)
        await user.see("line 30: why?")
        await user.press("q")
        assert user.tab.draft.buffer.text.endswith("a.txt:30\n> -line 30\n> +thirty\nwhy?")


async def test_a_reviews_findings_become_comments_to_keep_or_drop(file):
    report = (
        "Three, at 10:30 today:\n- a.txt:5: Spelt out, see @a.txt\n  and wrongly.\n"
        f"2. **`{file}:6-7`** - A nit.\n- `other.py:9`: Its caller breaks."
    )
    asks = Use("task", {"description": "Review", "prompt": "a.txt", "agent": "review"})
    script = [Reply(calls=[READ]), Reply(calls=[edit(5, "five")]), Reply("Done.")]
    script += [Reply(calls=[asks]), Reply(report), Reply("Reviewed.")]
    async with on_screen(model=script, folder=file.parent, mode=Mode.EDITS, size=(100, 40)) as user:
        await user.press("go", ENTER)
        await user.idle()
        await user.press("/review", ENTER)
        await user.see("/diff shows the review's 3 findings")
        await user.press("/diff", ENTER)
        await user.see("line 5, review: Spelt out, see @a.txt and wrongly.")
        assert "3 comments" in user.lines[0] and "C next comment" in user.lines[-1]
        assert user.y_of("A nit.") < user.y_of("other lines") < user.y_of("other.py:9, review")
        await user.press("C", "C", "x")
        await user.see_no("A nit.")
        await user.press("q")
        assert user.tab.draft.buffer.text == (
            "My comments on the changes:\n\na.txt:5\nSpelt out, see \\@a.txt and wrongly."
            "\n\nother.py:9\nIts caller breaks."
        )
        await user.press(ESC, "D")
        await user.see("REVIEW")
        assert "next comment" not in user.text


async def test_findings_on_the_users_own_edits_stand_alone(file):
    asks = Use("task", {"description": "Review", "prompt": "a.txt", "agent": "review"})
    script = [Reply(calls=[asks]), Reply("- a.txt:5: A nit."), Reply("Reviewed.")]
    async with on_screen(model=script, folder=file.parent, size=(100, 40)) as user:
        await user.press("/review", ENTER)
        await user.see("/diff shows the review's 1 finding")
        await user.press("/diff", ENTER)
        await user.see("a.txt:5, review: A nit.")
        assert user.y_of("Findings") == user.y_of("a.txt:5, review") - 1
        assert "No file" not in user.text


async def test_a_moved_file_counts_as_one_rename(tmp_path):
    for name, text in {"old": "same\n" * 47, "gone": "other\n", "empty": ""}.items():
        (tmp_path / name).write_text(text)
    command = "mv old new; cp new twin; rm gone empty; touch blank"
    script = [Reply(calls=[Use("bash", {"command": command})]), Reply("Done.")]
    async with on_screen(model=script, folder=tmp_path, mode=Mode.BYPASS, size=(120, 90)) as user:
        await user.press("go", ENTER)
        await user.see("changed 5 files +47 −1")
        await user.idle()
        assert user.text.count("5 files +47 −1") == 2  # the row, and the turn's summary
        await user.press(ESC, "zR")
        await user.see("new  renamed from old")
        assert "old  deleted" not in user.text and "empty  deleted" in user.text


def summaries(user):
    return [line.split("──")[1].strip() for line in user.body if line[2:4] == "──"]


async def test_a_revert_comes_off_the_row_and_the_summary_of_the_turn_that_made_it(after, file):
    first = [READ, edit(5, "five\nmore"), edit(30, "thirty"), run("sed -i s/thirty/30/ a.txt")]
    async with after(first, [run("sed -i 's/^line 20$/twenty/' a.txt")]) as user:
        await user.press("D")
        await user.see("hunk 3")
        await user.press("2J")
        await agree(user, "u", "revert", "Reverted: 1 file")
        await user.press("q", "zM")
        assert "twenty" not in file.read_text()
        assert [each[:12] for each in summaries(user)] == ["1 file +3 −2", "changes reve"]

        await user.press("D")
        await user.see("hunk 2")
        await user.press("J")
        await agree(user, "u", "revert", "Reverted: 1 file")
        await user.press("q")
        assert summaries(user)[0].startswith("1 file +1 −1 · the rest reverted")
        assert "partly" not in user.text and "reverted · +2 −1" in user.text
        for _ in range(2):
            await agree(user, CTRL_R, "redo", "Redone")
        assert [each[:12] for each in summaries(user)] == ["1 file +3 −2", "1 file +1 −1"]


async def test_the_review_and_the_undo_dialog_show_a_move_as_one_rename(after, file):
    async with after([run("mv a.txt b.txt")]) as user:
        await user.press("u")
        await user.see("b.txt  rename to a.txt")
        assert "line 1" not in user.text and "2 Files" not in user.text
        await user.press("n", "D")
        await user.see("b.txt  renamed from a.txt")
        assert "deleted" not in user.text and "line 1" not in user.text
        await user.press("j")
        await agree(user, "U", "revert", "Reverted: 1 file")
        await user.press("q")
        assert summaries(user)[0].startswith("changes reverted")
    assert [path.name for path in file.parent.iterdir()] == ["a.txt"]
