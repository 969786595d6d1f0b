import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st
from wcwidth import iter_graphemes, wcswidth

from agentrepl.core.calls import Status
from agentrepl.core.text import clean
from agentrepl.view.text.cells import (
    clip,
    clip_middle,
    clusters,
    cut,
    is_narrow,
    line_width,
    mark,
    pad,
    width,
    wrap,
)
from agentrepl.view.text.clean import clean_line, reveal
from agentrepl.view.text.fragments import plain
from agentrepl.view.text.glyphs import ASCII, UNICODE
from tests.view.text.drawn import CLUSTERS, FAMILY, hard_text


def test_clusters_have_the_cells_that_a_terminal_gives_them():
    assert list(clusters("".join(CLUSTERS))) == list(
        zip(CLUSTERS, [1, 1, 1, 2, 2, 2, 2, 2], strict=True)
    )


def test_the_fast_path_agrees_with_wcwidth():
    text = "".join(c for c in map(chr, range(0x3000)) if is_narrow(c) and clean(c + " ")[0] == c)
    text = text.replace("\t", "").replace("\n", "")
    assert wcswidth(text) == len(list(iter_graphemes(text))) == len(text)


def test_controls_are_spelled_out():
    text = "a\x1b[2J\r\n\tb\r\x7f\x9b\u202e\ud800\u2028"
    assert clean(text) == "a^[[2J\n\tb^M^?<U+009B><U+202E><U+D800><U+2028>"


def test_a_mark_with_no_base_is_spelled_out():
    assert clean("\u0301a\n\u200bb\u0301") == "<U+0301>a\n<U+200B>b\u0301"


def test_reveal_shows_what_is_invisible_but_leaves_emoji_whole():
    assert reveal("r\u200bm\xa0a\u200db\ufe0f\U000e0041\r\n") == (
        "r<U+200B>m<U+00A0>a<U+200D>b<U+FE0F><U+E0041>^M\n"
    )
    assert reveal(f"⚠\ufe0f {FAMILY} e\u0301") == f"⚠\ufe0f {FAMILY} e\u0301"


def test_one_line_has_tab_stops_and_marks_for_newlines():
    assert plain(clean_line([("", "日"), ("", "\tb\nc")])) == "日  b\\nc"


def test_a_cluster_across_fragments_moves_into_the_first():
    assert clean_line([("a", "⚠"), ("b", "\ufe0f!")]) == [("a", "⚠\ufe0f"), ("b", "!")]


@given(st.lists(hard_text, max_size=3), st.booleans())
def test_clean_clusters_are_one_or_two_cells(texts, strict):
    line = clean_line([("", text) for text in texts], strict=strict)
    assert {cells for _, text in line for _, cells in clusters(text)} <= {1, 2}


def test_clip_ends_in_an_ellipsis_only_when_it_cuts():
    line = [("a", "ab"), ("b", "日本")]
    assert clip(line, 6) == line
    assert clip(line, 5) == [("a", "ab"), ("b", "日…")]
    assert plain(clip(line, 4, "~")) == "ab~"
    assert clip(line, 0) == []


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (40, "src/agent/deep/folder/client.py"),
        (20, "src/agent…/client.py"),
        (11, "…/client.py"),
        (10, "…client.py"),
        (7, "cli….py"),
    ],
)
def test_a_shortened_path_keeps_its_file_name(cells, expected):
    assert clip_middle("src/agent/deep/folder/client.py", cells) == expected


def test_cut_leaves_a_space_for_half_a_cluster():
    assert plain(cut([("", "日本語")], 1, 5)) == " 本 "


def test_mark_crosses_fragments_and_covers_whole_clusters():
    marked = mark([("a", "one"), ("b", "e\u0301x")], [(2, 4), (0, 1)], "hit")
    assert marked == [("a hit", "o"), ("a", "n"), ("a hit", "e"), ("b hit", "e\u0301"), ("b", "x")]


@given(hard_text, st.integers(0, 30), st.integers(0, 30))
def test_cutting_keeps_to_its_cells(text, start, cells):
    line = clean_line([("", text)])
    assert line_width(pad(clip(line, cells), cells)) == cells
    assert width(clip_middle(plain(line), cells)) <= cells
    assert line_width(cut(line, start, start + cells)) == min(
        cells, max(0, line_width(line) - start)
    )
    assert plain(mark(line, [(start, start + cells), (cells, start)], "hit")) == plain(line)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("one two three four", ["one two", "three four"]),
        ("see abcdefghijklmnop", ["see abcdef", "ghijklmnop"]),
        ("a 日本語日本語", ["a 日本語日", "本語"]),
        ("", [""]),
    ],
)
def test_wrap_breaks_between_words_where_it_can(text, expected):
    assert list(map(plain, wrap([("", text)], 10))) == expected


def test_a_wide_cluster_in_one_cell_is_a_question_mark():
    assert list(map(plain, wrap([("", "a日\u0e33")], 1))) == ["a", "?", "\u0e33"]


@pytest.mark.parametrize("glyphs", [UNICODE, ASCII])
def test_glyphs_are_one_cell_and_statuses_distinct(glyphs):
    marks = "".join(value for value in attrs.astuple(glyphs) if isinstance(value, str))
    marks += "".join(glyphs.statuses.values())
    assert wcswidth(marks) == len(marks)
    assert marks.isascii() == (glyphs is ASCII)
    assert len({glyphs.statuses[status] for status in Status}) == len(Status)
