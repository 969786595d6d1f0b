import shutil

import pytest

from agentrepl.core.calls import Facts, FileChange, Result
from agentrepl.core.events import CallAmended, CallFinished
from agentrepl.core.undo_plans import CannotUndo
from agentrepl.undo.ledger import Ledger
from tests.support.desk import KINDS, Desk, tree


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


def refusal(desk, *call_ids):
    before = desk.tree()
    with pytest.raises(CannotUndo) as caught:
        desk.undo(*call_ids)
    assert desk.tree() == before
    return str(caught.value), caught.value.call_id


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_change_is_undone_and_redone(desk, kind):
    desk.user(KINDS[kind][0])
    before = desk.tree()
    call = desk.call(KINDS[kind][1])
    after = desk.tree()
    desk.undo(call)
    assert desk.tree() == before
    desk.redo(call)
    assert desk.tree() == after


def test_later_work_on_the_next_lines_stays_and_so_does_a_later_mode(desk):
    desk.user("seq 3 > f")
    call = desk.call("sed -i s/2/two/ f")
    desk.call("sed -i s/1/one/ f")
    desk.user("sed -i s/3/mine/ f; chmod 600 f")
    desk.undo(call)
    assert desk.tree() == {"f": (0o100600, b"one\n2\nmine\n")}
    desk.user("echo more >> f")
    desk.redo(call)
    assert desk.words() == "one two mine more"


def test_a_conflict_names_the_call_in_the_way_and_changes_no_file(desk):
    desk.user("seq 9 | tee a f")
    first = desk.call("sed -i s/2/two/ a f")
    culprit = desk.call("sed -i s/two/TWO/ f")
    desk.call("sed -i s/9/nine/ f")
    message = "Cannot undo f: a later call changed it. Undo that first."
    assert refusal(desk, first) == (message, culprit)
    desk.undo(first, culprit)
    assert desk.words() == "1 2 3 4 5 6 7 8 nine"


@pytest.mark.parametrize(
    ("start", "command", "outside"),
    [
        ("seq 3 > f", "sed -i s/2/two/ f", "sed -i s/two/mine/ f"),
        ("seq 3 > f", "echo 4 >> f", "rm f"),
        (":", "echo new > f", "echo mine >> f"),
        (":", ": > f", "echo mine >> f"),
        ("echo old > f", "rm f", "echo mine > f"),
        ("echo old > f", "rm f", "mkdir f; echo mine > f/g"),
        ("mkdir d; echo old > d/f", "rm -r d", "echo mine > d"),
        (r"printf '\0\n1\n2\n3\n' > f", "sed -i s/1/x/ f", "echo mine >> f"),
        ("ln -s a f", "ln -sfn b f", "ln -sfn mine f"),
    ],
)
def test_an_outside_edit_in_the_way_is_named_and_kept(desk, start, command, outside):
    desk.user(start)
    call = desk.call(command)
    desk.user(outside)
    message, culprit = refusal(desk, call)
    assert "an outside edit" in message
    assert culprit is None


@pytest.mark.parametrize("command", ["echo y >> d/f", "rm d/f", "echo y > d/new"])
def test_a_parent_that_became_a_link_leads_no_write_elsewhere(desk, tmp_path, command):
    desk.user("mkdir d; echo x > d/f")
    call = desk.call(command)
    plan = desk.plan(call)
    desk.user("mv d ../elsewhere; ln -s ../elsewhere d")
    before = tree(tmp_path / "elsewhere")
    assert "an outside edit put d there" in refusal(desk, call)[0]
    with pytest.raises(CannotUndo):
        desk.apply(plan)
    assert tree(tmp_path / "elsewhere") == before


def test_a_folder_that_a_later_call_filled_is_in_the_way(desk):
    desk.user("echo x > f")
    first, second = desk.call("rm f"), desk.call("mkdir f; echo y > f/g")
    assert refusal(desk, first)[1] == second
    assert "put f there" in refusal(desk, first, desk.call("rm -r f"))[0]


def test_a_folder_with_other_files_stays(desk):
    call = desk.call("mkdir -p a/b; echo x > a/b/f")
    desk.user("echo mine > a/g")
    desk.undo(call)
    assert sorted(desk.tree()) == ["a", "a/g"]


def test_hard_links_stay_joined(desk):
    desk.user("echo x > f; ln f g; ln f ../h")
    desk.undo(desk.call("echo y >> f"))
    assert (desk.words("../h"), (desk.root / "g").stat().st_nlink) == ("x", 3)


@pytest.mark.parametrize("command", ["echo y >> f", "rm f"])
def test_a_missing_snapshot_is_an_error(desk, command):
    desk.user("echo x > f")
    call = desk.call(command)
    shutil.rmtree(desk.files.objects.folder)
    assert refusal(desk, call)[0] == "Cannot undo f: its snapshot is gone."


def test_a_change_with_no_snapshot_is_no_creation(desk):
    desk.user("echo x > f")
    desk.ledger.apply(CallFinished("old", Result.succeeded("", Facts(changes=(FileChange("f"),)))))
    assert refusal(desk, "old")[0] == "Cannot undo f: no snapshot of it was kept."


def test_changes_that_are_told_late_keep_their_calls_place(desk):
    first = desk.call("echo 1 > f")
    late = Result.succeeded("", Facts(changes=desk.ledger.calls[first].changes))
    desk.ledger = Ledger()
    desk.ledger.apply(CallFinished(first, Result.succeeded("")))
    second = desk.call("echo 2 > f")
    desk.ledger.apply(CallAmended(first, late))
    desk.undo(first, second)
    assert desk.tree() == {}


def test_calls_come_in_any_order_and_idle_or_undone_ones_are_skipped(desk):
    one, two, three = (desk.call(f"echo {number} >> f") for number in range(3))
    idle = desk.call(":", uncovered="build/ is ignored")
    assert refusal(desk, idle)[0] == "Nothing to undo: build/ is ignored."
    desk.undo(three)
    assert refusal(desk, three)[0] == "That is undone already."
    plan = desk.plan(two, idle, three, one, "unknown")
    assert (plan.call_ids, plan.caveats) == ((one, two), ("build/ is ignored",))
    desk.apply(plan)
    assert (desk.tree(), desk.ledger.last_undone) == ({}, (one, two))
    with pytest.raises(CannotUndo, match="another undo changed it"):
        desk.redo(three)
    desk.redo(one)
    assert (desk.words(), desk.ledger.last_undone) == ("0", (two,))
    desk.redo(three, two)
    assert (desk.words(), desk.ledger.last_undone) == ("0 1 2", ())
