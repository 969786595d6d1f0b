import random
import shutil

import pytest

from agentrepl.core.undo_plans import CannotUndo
from agentrepl.undo import planner
from agentrepl.undo.review import patch
from agentrepl.view.transcript.net_changes import MadeChange, net_changes, without_reverted
from tests.support.desk import KINDS, Desk


@pytest.fixture
def desk(tmp_path):
    desk = Desk(tmp_path)
    desk.user("seq 40 > f")
    return desk


def shown(net):
    marked = ([line for line in hunk.lines if line[0] != " "] for hunk in net.change.hunks)
    return [(" ".join(lines), call) for lines, call in zip(marked, net.hunk_calls, strict=True)]


def test_each_hunk_has_its_call_even_where_the_text_is_the_same(desk):
    one, two, three = (desk.call(f"sed -i '/^{line}$/a same' f") for line in (20, 5, 35))
    four = desk.call("sed -i /^12$/d f")
    [net] = desk.net()
    assert shown(net) == [("+same -12", four), ("+same", one), ("+same", three)]
    assert not net.is_edited_outside
    assert shown(desk.net(two, three)[0]) == [("+same", two), ("+same", three)]


def test_outside_edits_are_not_shown_and_the_numbers_fit_the_file_now(desk):
    one = desk.call("sed -i s/^20$/a/ f")
    desk.user("sed -i -e '1i mine' -e s/^21$/mine/ f")
    two = desk.call("sed -i s/^35$/b/ f")
    desk.user("sed -i '1i mine' f")
    [net] = desk.net()
    assert (shown(net), net.is_edited_outside) == ([("-20 +a", one), ("-35 +b", two)], True)
    assert [hunk.new_start for hunk in net.change.hunks] == [19, 34]


def test_a_new_file_that_the_user_added_to_shows_the_calls_lines_alone(desk):
    call = desk.call("seq 3 > new")
    desk.user("sed -i s/2/mine/ new")
    [net] = desk.net()
    assert shown(net) == [("+1 +3", call)]
    desk.revert(net.change)
    assert (desk.words("new"), desk.net()) == ("mine", [])


def test_files_that_are_back_where_they_began_are_left_out(desk):
    desk.call("sed -i s/^2$/a/ f; echo x > g")
    desk.call("sed -i s/^a$/2/ f; rm g")
    desk.undo(desk.call("echo x > h"))
    assert desk.net() == []
    desk.call("sed -i s/^9$/a/ f")
    desk.user("seq 40 > f")
    assert desk.net() == []


def test_a_hunk_is_reverted_alone_and_a_later_edit_stays(desk):
    call = desk.call("sed -i 's/^2$/a/;s/^30$/b/' f")
    [net] = desk.net()
    desk.user("sed -i '1i mine' f")
    desk.revert(net.change, 1)
    assert desk.words().split() == ["mine", "1", "a", *map(str, range(3, 41))]
    assert shown(desk.net()[0]) == [("-2 +a", call)]
    with pytest.raises(CannotUndo, match="reverted already"):
        desk.revert(net.change, 1)
    desk.undo(call)
    assert desk.words().split() == ["mine", *map(str, range(1, 41))]


@pytest.mark.parametrize("codec", ["utf-8-sig", "latin-1", "utf-16"])
def test_reverting_a_hunk_keeps_the_encoding_and_line_ends(desk, codec):
    text = "".join(f"é{number}\r\n" for number in range(20))
    (desk.root / "f").write_bytes(text.encode(codec))
    (desk.root.parent / "new").write_bytes(f"top\r\n{text}end".encode(codec))
    desk.call("cp ../new f")
    desk.revert(desk.net()[0].change, 0)
    assert (desk.root / "f").read_bytes() == f"{text}end".encode(codec)


def test_without_snapshots_the_calls_own_hunks_are_shown_and_not_reverted(desk):
    call = desk.call("sed -i s/^2$/a/ f")
    shutil.rmtree(desk.files.objects.folder)
    [net] = desk.net()
    assert shown(net) == [("-2 +a", call)]
    with pytest.raises(CannotUndo, match="no snapshot"):
        desk.revert(net.change, 0)
    with pytest.raises(CannotUndo, match="no snapshot"):
        patch([net.change], desk.files.objects)


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
@pytest.mark.parametrize("kind", KINDS)
def test_git_applies_the_patch_of_every_kind_of_change(tmp_path, kind):
    desk = Desk(tmp_path)
    desk.user(KINDS[kind][0])
    call = desk.call(KINDS[kind][1])
    after = desk.tree()
    changes = [net.change for net in desk.net()]
    (tmp_path / "patch").write_bytes(patch(changes, desk.files.objects))
    desk.undo(call)
    desk.user("git apply ../patch")
    assert desk.tree() == after


@pytest.mark.parametrize("seed", [2, 7, 51, 129])
def test_the_calls_less_their_reverted_hunks_count_as_the_review_does(desk, seed):
    choose, reverted = random.Random(seed), {}
    desk.user("seq 120 > f")
    for turn in range(2):
        for call in range(4):
            edits = ["{}d", "{}a new{}", "{}c first{}\\nsecond{}"]
            lines = choose.sample([10, 11, 40, 70, 71, 100], 2)
            options = (choose.choice(edits).format(n, *[f"{turn}{call}{n}"] * 2) for n in lines)
            desk.call("sed -i " + " ".join(f"-e '{each}'" for each in options) + " f")
        [net] = desk.net()
        hunk = choose.randrange(len(net.change.hunks))
        desk.apply(plan := planner.plan_revert(desk.ledger, desk.files, [net.change], hunk))
        for each in plan.reverted:
            reverted.setdefault(each.call_id, {}).update(
                dict.fromkeys(each.indexes, len(desk.ledger.steps) - 1)
                | reverted.get(each.call_id, {})
            )
        made = [
            MadeChange(call.changes[0], call.place, reverted.get(id_))
            for id_, call in desk.ledger.calls.items()
        ]
        counted = [(each.added, each.removed) for each in net_changes(without_reverted(made))]
        assert counted == [(each.change.added, each.change.removed) for each in desk.net()]
