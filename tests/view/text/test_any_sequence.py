"""Whatever a program prints, only text and colours come of it."""

import re
import unicodedata

import pyte
from hypothesis import given
from hypothesis import strategies as st

from agentrepl.core.escapes import Cleaner, drop_sequences, without_colours
from agentrepl.core.text import clean
from agentrepl.view.text.clean import clean_line, reveal
from agentrepl.view.text.escapes import coloured, sequence_end, strip_escapes
from agentrepl.view.text.fragments import plain, unknown_style_word

PIECES = [
    *"a é日\n\r\t\b\0\a\x1b\x1b\x7f\x9b\x9d\u0301\u200d\u202e\ufe0f[]\\;:mGP(?1",
    *("\x1b[", "\x1b]", "\x1b\\", "\x1b[31m", "\x1b[38;5;", "\x1b[48:2:", "300", "\x1b[0m"),
]
TEXTS = st.lists(st.sampled_from(PIECES), max_size=20).map("".join)
WHOLE_SEQUENCES = st.sampled_from(
    ["\x1b[1;31m", "\x1b[m", "\x1b[?25l", "\x1b]0;title\a", "\x1b]2;t\x1b\\", "\x1b(B", "\x1b7"]
)


def controls(text):
    return {each for each in text if unicodedata.category(each) == "Cc" or each == "\u202e"}


def streamed(data, size):
    cleaner = Cleaner()
    text = "".join(cleaner.feed(data[at : at + size]) for at in range(0, len(data), size))
    cleaner.finish()
    return text + cleaner.flush()


@given(TEXTS, TEXTS, st.booleans())
def test_no_control_survives_cleaning_and_a_second_changes_nothing(text, more, strict):
    for cleaned in (clean(text), reveal(text)):
        assert controls(cleaned) <= {"\n", "\t"}
        assert clean(cleaned) == cleaned
    assert not controls(plain(clean_line([("", text), ("bold", more)], strict=strict)))


@given(TEXTS, st.integers(0, 40))
def test_colours_are_styles_and_the_text_is_the_same_wherever_it_is_cut(text, offset):
    cut = sequence_end(text, min(offset, len(text)))
    fragments = coloured(text, 0, cut) + coloured(text, cut, len(text))
    assert plain(fragments) == drop_sequences(text)
    assert not any(unknown_style_word(style) for style, _ in fragments)


@given(TEXTS, st.integers(1, 9))
def test_a_commands_output_is_clean_for_the_row_and_the_model_alike(text, size):
    output = streamed(text.encode(), size)
    assert output == streamed(text.encode(), 1000) == streamed(output.encode(), size)
    assert strip_escapes(output) == without_colours(output)
    assert controls(without_colours(output)) <= {"\n", "\t", "\u202e"}
    assert output.count("\n") == text.count("\n")


@given(st.lists(WHOLE_SEQUENCES | st.sampled_from(["a", "m", "[1", ";", "\r\n"]), max_size=12))
def test_the_words_are_those_that_a_terminal_shows(pieces):
    text, screen = "".join(pieces), pyte.Screen(30, 13)
    pyte.Stream(screen).feed(text)
    shown = re.sub(" ", "", "\n".join(screen.display)).rstrip("\n")
    assert strip_escapes(text).rstrip("\n") == shown
    assert without_colours(streamed(text.encode(), 3)).rstrip("\n") == shown
