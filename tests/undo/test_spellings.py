"""Undo where the file system ignores case."""

import pytest

from agentrepl.core.undo_plans import CannotUndo
from tests.support.caseless import ignore_case
from tests.support.desk import Desk


@pytest.fixture
def desk(tmp_path, monkeypatch):
    desk = Desk(tmp_path)
    ignore_case(monkeypatch, desk.root)
    return desk


@pytest.mark.parametrize(
    "command",
    ["mv notes.md NOTES.md", "mv src Src", "mv src/lib src/Lib", "mv caf\xe9 cafe\u0301"],
)
def test_a_change_of_spelling_is_undone_and_redone(desk, command):
    desk.user("mkdir -p src/lib; echo mine | tee notes.md src/a src/lib/b caf\xe9")
    before = desk.tree()
    call = desk.call(command)
    after = desk.tree()
    desk.undo(call)
    assert desk.tree() == before
    desk.redo(call)
    assert desk.tree() == after


@pytest.mark.parametrize("later", ["echo new > NOTES.md", "mkdir SRC; echo new > SRC/a"])
def test_undo_leaves_a_later_file_of_another_spelling_alone(desk, later):
    desk.user("mkdir src; echo old | tee notes.md src/a")
    call = desk.call("rm -r notes.md src")
    desk.user(later)
    before = desk.tree()
    with pytest.raises(CannotUndo, match="another spelling"):
        desk.undo(call)
    assert desk.tree() == before


def test_a_tool_and_a_command_know_a_file_by_one_name(desk):
    desk.user("mkdir Src; touch Src/Cafe\u0301.md")
    resolve = desk.files.workspace.resolve
    assert resolve("src/CAF\xc9.md") == desk.root / "Src/Cafe\u0301.md"
    assert resolve("SRC/New.md") == desk.root / "Src/New.md"


def test_where_case_matters_each_spelling_is_its_own_file(tmp_path):
    desk = Desk(tmp_path)
    desk.user("touch a A Ab")
    if len(desk.tree()) < 3:
        pytest.skip("this file system ignores case")
    for name in ("a", "A", "aB"):
        assert desk.files.workspace.resolve(name) == desk.root / name
