import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrepl.core.calls import ChangeKind, FileChange, Hunk
from agentrepl.view.text.blocks import Diff, Location
from agentrepl.view.text.cells import line_width
from agentrepl.view.text.layout import lay_out
from tests.view.text.drawn import LOOK, all_source, lines_of, shown, styled_as

NO_NEWLINE = "\\ No newline at end of file"


def diff(*lines, start=1):
    return Diff(FileChange("a.py", (Hunk(start, start, lines),)))


RETRY = diff(
    " for attempt in range(tries):",
    "-    sleep(random() * 2)",
    "+    # Spread the load.",
    "+    sleep(self.jitter() * 2)",
    " done()",
    start=104,
)


def test_lines_have_their_real_numbers_and_signs():
    assert shown(RETRY) == [
        "104   for attempt in range(tries):",
        "105 -     sleep(random() * 2)",
        "105 +     # Spread the load.",
        "106 +     sleep(self.jitter() * 2)",
        "107   done()",
    ]


def test_without_starts_there_is_no_gutter():
    assert shown(diff("-a", "+b", start=None)) == ["- a", "+ b"]


def test_changed_words_are_marked_only_between_lines_that_are_alike():
    lines = lines_of(RETRY)
    assert styled_as(lines, "class:diff.removed_word") == ["random"]
    assert styled_as(lines, "class:diff.added_word") == ["self.jitter"]


def test_syntax_colours_lie_under_a_change_colour_that_fills_the_width():
    removed = lines_of(RETRY, 50)[1]
    assert ("class:diff.removed class:code.number", "2") in removed
    assert line_width(removed) == 50
    assert len(styled_as([removed], "class:diff.removed")[0]) == 46


def test_changes_of_whitespace_and_line_ends_are_visible():
    assert shown(diff("-\ta()", "-b\r", "+  a() ", "+b", " c", "+  ")) == [
        "1 - →   a()",
        "2 - b^M",
        "1 + ··a()·",
        "2 + b",
        "3   c",
        "4 + ··",
    ]


def test_gaps_and_a_missing_newline_are_noted():
    hunks = Hunk(1, 1, ("+a",)), Hunk(20, 21, ("-z", NO_NEWLINE, "+z"))
    assert shown(Diff(FileChange("a", hunks))) == [
        " 1 + a",
        " ⋮",
        "20 - z",
        "     no newline at end of file",
        "21 + z",
    ]


@pytest.mark.parametrize(
    ("change", "note"),
    [
        (FileChange("a", is_binary=True), "binary file modified"),
        (FileChange("a", kind=ChangeKind.CREATED), "empty file created"),
        (FileChange("a"), "no lines changed"),
    ],
)
def test_a_change_with_no_lines_says_what_it_was(change, note):
    sheet = lay_out(Diff(change), 80, LOOK)
    assert shown(Diff(change)) == [note]
    assert (sheet.source(0), sheet.location(0)) == ("", Location("a"))


def test_a_wide_diff_goes_side_by_side():
    assert [(line[:60].rstrip(), line[60:]) for line in shown(RETRY, 120, split=True)] == [
        ("104   for attempt in range(tries):", "104   for attempt in range(tries):"),
        ("105 -     sleep(random() * 2)", "105 +     # Spread the load."),
        ("", "106 +     sleep(self.jitter() * 2)"),
        ("106   done()", "107   done()"),
    ]
    assert shown(RETRY, 109, split=True) == shown(RETRY, 109)


@given(st.lists(st.tuples(st.sampled_from(" -+\\"), st.sampled_from([0, 1, 3000])), min_size=1))
def test_side_by_side_loses_nothing(rows):
    block = diff(*(sign + "x" * length for sign, length in rows))
    assert sorted(all_source(lay_out(block, 120, LOOK, split=True))) == sorted(block.source)
    drawn = "".join(shown(block, 120, split=True)).count("x")
    assert drawn >= sum(length for sign, length in rows if sign != "\\")


def test_a_part_is_located_in_the_new_file():
    sheet = lay_out(RETRY, 80, LOOK)
    assert [sheet.location(part).line for part in range(5)] == [104, 105, 105, 106, 107]


@pytest.mark.parametrize(
    ("above", "strings"),
    [
        (["    Return it if it is due.", '    """'], ["    Return it if it is due.", '    """']),
        (["    It is due. '''"], ["    It is due. '''"]),
        (['    """'], ['    """']),
        (["def due():", '    """', "    Due.", '    """'], ['    """', "    Due.", '    """']),
        (['    """', "    Due.", '    """'], ['    """', "    Due.", '    """']),
        (['    """Due.', '    """'], ['    """Due.', '    """']),
        (['    query = r"""', "    due", '    """'], ['r"""', "    due", '    """']),
    ],
)
def test_a_hunk_that_begins_inside_a_docstring_still_colours_the_code_after_it(above, strings):
    hunk = diff(*(f" {line}" for line in above), "     assert ready", "+    return 1", start=40)
    lines = lines_of(hunk)
    assert styled_as(lines, "class:code.keyword")[-2:] == ["assert", "return"]
    assert [each.strip() for each in styled_as(lines, "class:code.string")] == [
        each.strip() for each in strings
    ]
