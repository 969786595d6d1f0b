"""What a series of changes to a file comes to."""

from itertools import pairwise

from hypothesis import given, settings
from hypothesis import strategies as st

from agentrepl.core.calls import ChangeKind, FileChange, Hunk
from agentrepl.core.fs import diffs
from agentrepl.view.transcript.net_changes import net_changes

START = [f"line {number}\n" for number in range(60)]
SPLICES = st.tuples(st.integers(0, 60), st.integers(0, 4), st.integers(0, 3))


def counts(*changes):
    return [(each.added, each.removed) for each in net_changes(changes)]


def change(before, after, **more):
    return FileChange("a", diffs.hunks(before, after), **more)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.lists(SPLICES, min_size=1, max_size=3), min_size=2, max_size=6))
def test_the_net_change_is_the_diff_from_first_to_last(calls):
    lines, versions = list(START), ["".join(START)]
    for call, splices in enumerate(calls):
        for splice, (at, removed, added) in enumerate(splices):
            lines[at : at + removed] = [f"new {call} {splice} {n}\n" for n in range(added)]
        versions.append("".join(lines))
    net = counts(*(change(*pair) for pair in pairwise(versions)))
    assert net == counts(change(versions[0], versions[-1]))


def test_a_line_that_is_put_back_or_a_file_that_is_cleared_away_is_no_change():
    assert counts(change("a\nb", "a\nc\n"), change("a\nc\n", "a\nb")) == [(0, 0)]
    made = change("", "x\n", kind=ChangeKind.CREATED)
    assert counts(made, change("x\n", "y\nz\n")) == [(2, 0)]
    assert counts(made, change("x\n", "", kind=ChangeKind.DELETED)) == []


def test_changes_that_do_not_follow_on_add_up():
    assert counts(change("a\n", "b\n"), change("the user's\n", "c\n")) == [(2, 2)]
    for start in (None, 10**12):
        unplaced = FileChange("a", (Hunk(start, start, ("-b", "+c")),))
        assert counts(change("a\n", "b\n"), unplaced) == [(2, 2)]
