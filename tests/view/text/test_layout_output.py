import pytest
from prompt_toolkit.styles import Style

from agentrepl.view.text import layout
from agentrepl.view.text.blocks import Output
from agentrepl.view.text.escapes import strip_escapes
from agentrepl.view.text.layout import full_text, lay_out
from tests.view.text.drawn import LOOK, all_lines, lines_of, shown, styled_as


@pytest.mark.parametrize(
    ("codes", "style"),
    [
        ("1;31", "fg:ansired bold"),
        ("97;100", "fg:ansiwhite bg:ansibrightblack"),
        ("38;5;9", "fg:ansibrightred"),
        ("38;5;208;4", "fg:#ff8700 underline"),
        ("48;5;244", "bg:#808080"),
        ("38;2;1;2;255", "fg:#0102ff"),
        ("38:2::1:2:255", "fg:#0102ff"),
        ("1;2;3;22;7;9", "italic reverse strike"),
        ("31;39;4;4:0", ""),
        ("58;5;1;2", "dim"),
        ("38;5;999", ""),
        ("38", ""),
        ("8", ""),
    ],
)
def test_colours_become_styles(codes, style):
    assert lines_of(Output(f"\x1b[{codes}mx")) == [[(style, "x")]]
    Style([]).get_attrs_for_style_str(style)


def test_a_colour_carries_across_lines_until_it_is_reset():
    lines = lines_of(Output("\x1b[32ma\nb\x1b[mc\nd"))
    assert styled_as(lines, "fg:ansigreen") == ["a", "b"]


@pytest.mark.parametrize(
    ("text", "left"),
    [
        ("a\x1b[2J\x1b[?25l\x1b(B\x1bcb", "ab"),
        ("\x1b]52;c;aGk=\x07a\x1b]8;;http://a\x1b\\b", "ab"),
        (" 10%\r 50%\r100%\r\n", "100%\n"),
        ("done\r\x1b[K", "done"),
        ("1%\r" * 5000 + "done", "done"),
    ],
    ids=["cursor", "strings", "progress", "last", "long progress"],
)
def test_other_sequences_are_dropped_and_returns_overwrite(text, left):
    assert strip_escapes(text) == left
    assert shown(Output(text)) == [left.strip()]


def test_an_unfinished_sequence_hides_nothing():
    assert shown(Output("\x1b]0;a\nb\x07")) == ["^[]0;a", "b^G"]


def test_a_sequence_survives_the_seam_of_a_long_line():
    sheet = lay_out(Output("\x1b[31ma\x1b[0mbb" * 500), 7, LOOK)
    assert "".join(styled_as(all_lines(sheet), "fg:ansired")) == "a" * 500


def test_the_file_is_shown_in_place_of_the_text(tmp_path):
    file = tmp_path / "out"
    file.write_bytes(b"\x1b[1mwhole\xff\n")
    assert shown(Output("cut", str(file))) == ["whole\ufffd"]
    assert full_text(Output("cut", str(file))) == "whole\ufffd\n"


def test_a_missing_file_falls_back_to_the_text_with_a_note(tmp_path):
    text, note = shown(Output("cut", str(tmp_path / "gone")))
    assert text == "cut"
    assert "no longer on disk" in note


def test_a_file_over_the_limit_says_where_the_rest_is(tmp_path):
    file = tmp_path / "out"
    file.write_bytes(b"x" * (layout.MAX_BYTES + 1))
    sheet = lay_out(Output("", str(file)), 500, LOOK)
    assert str(file) in sheet.lines(len(sheet) - 1)[0][0][1]
    assert len(full_text(Output("", str(file)))) == layout.MAX_BYTES
