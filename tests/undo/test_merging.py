import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrepl.undo.merge import Conflict, merge_text, merge_with_markers


def merged(*sides, **options):
    texts = ("".join(f"{letter}\n" for letter in side) for side in sides)
    return merge_text(*texts, **options).replace("\n", "")


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "expected"),
    [
        ("abc", "Abc", "aBc", "ABc"),
        ("abc", "abXc", "aBc", "aBXc"),
        ("abc", "aXbc", "ac", "aXc"),
        ("ac", "aC", "abc", "abC"),
        ("ac", "Ac", "abc", "Abc"),
        ("abc", "aBcX", "aBc", "aBcX"),
    ],
)
def test_neighbouring_and_equal_edits_merge(base, ours, theirs, expected):
    assert merged(base, ours, theirs) == expected


@pytest.mark.parametrize(
    "sides",
    [("abc", "aXc", "aBc"), ("ac", "aXc", "abc"), ("abcd", "abXcd", "ad"), ("ab", "a", "aB")],
)
def test_overlapping_edits_conflict(sides):
    with pytest.raises(Conflict):
        merged(*sides)


def test_two_lines_never_run_together():
    with pytest.raises(Conflict):
        merge_text("a\n", "a\nmine\n", "a")


LETTERS = st.text("abc", max_size=8)


@given(LETTERS, LETTERS, LETTERS, st.integers(0, 8), st.booleans())
def test_a_line_of_ours_is_never_lost(base, ours, theirs, at, is_lenient):
    with contextlib.suppress(Conflict):
        assert (
            merged(base, f"{ours[:at]}X{ours[at:]}", theirs, is_lenient=is_lenient).count("X") == 1
        )


@given(LETTERS, LETTERS)
def test_a_change_on_one_side_is_taken_whole(base, other):
    assert merged(base, base, other) == merged(base, other, base) == other
    assert merged(base, other, other) == other


TEXTS = st.lists(st.sampled_from(["a\n", "b\n", "c\n", "d\n"]), max_size=6).map("".join)


@given(TEXTS, TEXTS, TEXTS)
def test_markers_leave_a_clean_merge_as_it_is_and_lose_no_line(base, ours, theirs):
    marked = merge_with_markers(base, ours, theirs, labels=("ours", "theirs"))
    with contextlib.suppress(Conflict):
        assert merge_text(base, ours, theirs) == marked
    for side in (ours, theirs):  # no line that either side brought is lost
        assert set(side.split()) - set(base.split()) <= set(marked.split())
