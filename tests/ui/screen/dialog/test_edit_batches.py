"""The consecutive edits of one response are one question."""

import pytest

from agentrepl.core.calls import Status
from agentrepl.model.scripted import Reply, Use
from agentrepl.policy.audit import AuditLog
from tests.support.dialogs import SHIFT_TAB, Script, ask, open_next, run
from tests.support.screen import ESC, on_screen

LINES = "".join(f"line {number}.\n" for number in range(1, 31))


def edit(name, old, new):
    return Use("edit", {"file_path": name, "old_string": old, "new_string": new})


def write(name, text="new\n"):
    return Use("write", {"file_path": name, "content": text})


@pytest.fixture
def root(tmp_path):
    (root := tmp_path / "app").mkdir()
    for name in "ab":
        (root / name).write_text(LINES)
    return root


def statuses(user):
    return [row.call.status for row in user.tab.transcript.rows.values()]


async def test_y_allows_all_and_each_is_audited_and_undone_by_itself(root):
    calls = [edit("a", "line 2.", "two"), write("c"), edit("a", "two", "2"), edit("c", "new", "3")]
    audit = AuditLog(root.parent / "audit.jsonl")
    script = Script(Reply(calls=calls))
    async with on_screen(model=script, folder=root, size=(100, 50), audit=audit) as user:
        await ask(user)
        top = user.y_of("4 Edits to 2 Files")
        assert [x.strip(" │") for x in user.lines[top + 1 : top + 3]] == [
            "a  +2 −2",
            "c  new file · +2 −1",
        ]
        await user.press("y")
        await user.see("Done.")
        assert (root / "a").read_text() == LINES.replace("line 2.", "2")
        assert [(each.decided_by, each.outcome) for each in audit.recent(9)] == [
            ("user", "allowed")
        ] * 4
        await user.press(ESC, "[", "c", "u")
        await user.see("y undo")
        user.tab.dialog.clock.advance(1)
        await user.press("y")
        await user.until(lambda: (root / "a").read_text() == LINES.replace("line 2.", "two"))
        assert (root / "c").read_text() == "3\n"


async def test_h_picks_files_and_hunks_and_the_model_goes_on(root):
    two = [{"old_string": f"line {n}.", "new_string": "x"} for n in (1, 30)]
    calls = [edit("a", "line 2.", "no"), edit("a", "line 3.", "yes")]
    calls += [Use("multi_edit", {"file_path": "b", "edits": two}), *run("touch ran").calls]
    script = Script(Reply(calls=calls))
    async with on_screen(model=script, folder=root) as user:
        await ask(user)
        await user.press("h", "y", ESC, "n", "y")
        await user.see("Edit 3 of 3")
        await user.press("h", "n", "y")
        await user.see("Done.")
    assert (root / "a").read_text() == LINES.replace("line 3.", "yes")
    assert (root / "b").read_text() == LINES.replace("line 30.", "x")
    assert "left this one out" in script.heard
    assert not (root / "ran").exists()


async def test_n_refuses_all_and_ends_the_turn(root):
    audit = AuditLog(root.parent / "audit.jsonl")
    script = Script(Reply(calls=[write("c"), write("d")]))
    async with on_screen(model=script, folder=root, audit=audit) as user:
        await ask(user)
        await user.press("n")
        await user.idle()
        assert statuses(user) == [Status.CANCELLED] * 2
        assert "Done." not in user.text
    assert [each.outcome for each in audit.recent(9)] == ["refused"] * 2
    assert sorted(path.name for path in root.iterdir()) == ["a", "b"]


@pytest.mark.parametrize("change", ["text", "link"])
async def test_an_edit_that_is_no_longer_what_was_shown_asks_again(root, change):
    script = Script(Reply(calls=[write("c"), edit("a", "ne 2.", "x")]))
    async with on_screen(model=script, folder=root) as user:
        await ask(user)
        (root / "a").unlink()
        if change == "link":
            (root / "a").symlink_to("b")
        else:
            (root / "a").write_text("mine 2. and more\n")
        await user.press("y")
        await open_next(user)
        assert "Edit File" in user.text
        assert "x" not in (root / "a").read_text()


async def test_a_risky_edit_or_one_after_a_command_has_a_question_of_its_own(root):
    calls = [write("c"), write(".envrc"), edit("a", "missing", ""), write("d")]
    script = Script(Reply(calls=[*calls, *run("ls").calls, write("e")]))
    async with on_screen(model=script, folder=root, size=(100, 40)) as user:
        await ask(user)
        question = user.tab.dialog.box.question
        assert (question.title, question.subject) == ("2 Edits to 2 Files", "c, d")
        await user.press("y")
        await open_next(user)
        assert user.tab.dialog.box.question.subject == ".envrc"
        await user.press("n")
        await user.idle()
    assert sorted(path.name for path in root.iterdir()) == ["a", "b", "c"]


async def test_shift_tab_to_edits_settles_the_whole_question(root):
    async with on_screen(model=Script(Reply(calls=[write("c"), write("d")])), folder=root) as user:
        await ask(user)
        await user.press(SHIFT_TAB)
        user.tab.dialog.clock.advance(1)
        await user.see("Done.")
        assert statuses(user) == [Status.SUCCEEDED] * 2
