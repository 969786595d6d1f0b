import re
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrepl.core.calls import FileChange, Hunk
from agentrepl.view.text.blocks import Code, Diff, Location, Markdown, Output, Styled, Text
from agentrepl.view.text.cells import clusters, line_width
from agentrepl.view.text.fragments import plain
from agentrepl.view.text.glyphs import ASCII
from agentrepl.view.text.highlight import Highlighter
from agentrepl.view.text.layout import full_text, lay_out
from agentrepl.view.text.sheet import Look
from tests.view.text.drawn import (
    CLUSTERS,
    LOOK,
    all_lines,
    all_source,
    hard_text,
    lines_of,
    shown,
    styled_as,
)

CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def diff_of(text):
    lines = tuple("-+ "[index % 3] + line for index, line in enumerate(text.split("\n")))
    return Diff(FileChange("a.py", (Hunk(98, 7, lines), Hunk(None, None, lines[:2]))))


KINDS = {
    "text": Text,
    "styled": lambda text: Styled([[("a", text[:5]), ("b", text[5:])], []]),
    "code": lambda text: Code(text, "python", first_line=98),
    "output": Output,
    "markdown": Markdown,
    "diff": diff_of,
}
each_kind = pytest.mark.parametrize("make", KINDS.values(), ids=KINDS)
widths = st.integers(1, 24) | st.sampled_from([80, 121])


@each_kind
@given(text=hard_text, width=widths, wrap=st.booleans(), split=st.booleans(), strict=st.booleans())
def test_any_text_gives_safe_lines_that_fit(make, text, width, wrap, split, strict):
    sheet = lay_out(make(text), width, LOOK, wrap=wrap, split=split, strict=strict)
    for part in range(len(sheet)):
        lines = sheet.lines(part)
        assert len(lines) >= 1 if wrap else len(lines) == 1
        sheet.location(part)
        for line in lines:
            assert line_width(line) <= width
            assert not CONTROL.search(plain(line))
            assert all(cells in (1, 2) for _, each in line for _, cells in clusters(each))


@each_kind
@given(text=hard_text, width=widths, wrap=st.booleans())
def test_the_parts_join_up_to_the_source(make, text, width, wrap):
    block = make(f"a{text}")
    assert all_source(lay_out(block, width, LOOK, wrap=wrap)) == full_text(block)


@each_kind
@given(parts=st.lists(st.sampled_from(CLUSTERS), min_size=1), width=st.integers(4, 20))
def test_no_cluster_is_split_or_lost(make, parts, width):
    parts = parts * 40
    drawn = [c for line in lines_of(make("".join(parts)), width) for c, _ in clusters(plain(line))]
    assert [c for c in drawn if c not in " -⋮0123456789"][: len(parts)] == parts


@each_kind
@pytest.mark.parametrize("unit", ["x", "word ", "日本"])
def test_a_huge_line_is_many_small_parts(make, unit):
    block = make(unit * 50_000)
    sheet = lay_out(block, 40, LOOK)
    assert all(len(sheet.lines(part)) <= 55 for part in (0, len(sheet) // 2, len(sheet) - 1))
    assert all_source(sheet) == full_text(block)


@each_kind
@pytest.mark.parametrize("options", [{}, {"wrap": False}, {"split": True}])
def test_nothing_but_ascii_is_added_with_ascii_glyphs(make, options):
    text = "a \t\x1b\x85\na\t\x1b\x85\n\n> - [x] b\n>   - c\n\n---\n|d|e|\n|-|-|\n|f|" + "g" * 200
    for width in 12, 130:
        assert "".join(shown(make(text), width, Look(ASCII), **options)).isascii()


@each_kind
def test_strict_hides_nothing(make):
    text = "rm\u200b \x1b[8m[a](b 'c')\rok"
    assert "rm<U+200B> ^[[8m[a](b 'c')^Mok" in shown(make(text), strict=True)[0]


def test_strict_keeps_the_spaces_at_a_break():
    text = "echo 'a     b' " * 3
    assert "".join(map(plain, lines_of(Text(text), 8, strict=True))) == text


def test_a_long_paragraph_shows_no_seam_between_its_parts():
    sheet = lay_out(Text("one two " * 500), 16, LOOK)
    assert len(sheet) > 1
    assert {plain(line).strip() for line in all_lines(sheet)} == {"one two one two"}


def test_without_wrapping_each_line_is_clipped():
    assert shown(Text("abcdefgh\r\n\r\nab\n"), 5, wrap=False) == ["abcd…", "", "ab"]


def test_code_is_numbered_and_knows_its_place():
    code = Code("a = 1\nb = 'two three'\n", path="src/a.py", first_line=99)
    assert shown(code, 15) == [" 99  a = 1", "100  b = 'two t", "     hree'"]
    assert lay_out(code, 15, LOOK).location(1) == Location("src/a.py", 100)
    assert styled_as(lines_of(code), "class:code.string") == ["'two three'"]


def test_a_string_keeps_its_colour_wherever_chunks_begin():
    source = 'def f():\n    """One\n\n    if two\n    """\n    return 1\n\n' * 60
    lines = lines_of(Code(source, "python"))
    assert styled_as(lines, "class:code.keyword") == ["def", "return"] * 60


def test_a_comment_keeps_its_colour_wherever_chunks_begin():
    lines = lines_of(Code("  /*\n   if one\n   if two\n   */\n  return\n" * 60, "js"))
    assert styled_as(lines, "class:code.keyword") == ["return"] * 60


def test_very_long_lines_and_unknown_languages_are_plain():
    assert not styled_as(lines_of(Code("1 + " * 101, "python")), "class:code.number")
    assert lines_of(Code("1", "no-such-language")) == [[("", "1")]]


def test_only_what_is_asked_for_is_highlighted(monkeypatch):
    look = Look()
    lexer, lexed = look.highlighter.lexer("python", ""), []
    monkeypatch.setattr(lexer, "get_tokens", lambda text: lexed.append(text) or [])
    sheet = lay_out(Code("a = 1\n" * 100_000, "python"), 80, look)
    assert plain(sheet.lines(len(sheet) - 1)[0]) == "a = 1"
    assert 0 < "".join(lexed).count("\n") < 200


@pytest.mark.parametrize(
    ("language", "path", "name"),
    [
        ("", "src/a.py", "Python"),
        ("", "a.h", "C"),
        ("", "CMakeLists.txt", "CMake"),
        ("yml", "", "YAML"),
        ("unheard-of", "a.rs", "Rust"),
    ],
)
def test_a_lexer_is_found_by_language_or_else_by_path(language, path, name):
    assert Highlighter().lexer(language, path).name == name


@pytest.mark.parametrize("unit", ["a", "日", "e" + "\u0301" * 9, "👨\u200d👩\u200d👧"])
def test_a_clipped_line_fills_its_width_however_many_characters_that_takes(unit):
    [line] = lines_of(Output(unit * 500), 41, wrap=False)
    assert plain(line) == unit * (40 // line_width([("", unit)])) + "…"


def test_a_lexer_loads_in_the_background_and_says_so():
    ready, threads = threading.Event(), []

    def on_ready():
        threads.append(threading.current_thread())
        ready.set()

    look = Look(highlighter=Highlighter(on_ready))
    assert shown(Code("return 1", path="a.py"), look=look) == ["return 1"]
    assert ready.wait(60)
    assert threads != [threading.current_thread()]
    assert styled_as(lines_of(Code("pass", path="b.py"), look=look), "class:code.keyword")
