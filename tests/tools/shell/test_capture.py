import re
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrepl.tools.shell.capture import Capture

PIECES = [b"a", b"\n", b"\r", b"\b", b"\x1b", b"[", b"]", b"31", b"m", b"\x07", b"\xc2", b"\x9b"]


def captured(tools, *chunks):
    capture = Capture(tools.state.new_output_file)
    for chunk in chunks:
        capture.feed(chunk)
    capture.finish()
    return capture.take()


@pytest.mark.parametrize(
    ("data", "output"),
    [
        (b"a\r\nb\r\r\n", "a\nb\n"),
        (b"1%\r100%\r", "100%"),
        (b"\x1b[32m1%\r2%\x1b[0m\n", "\x1b[32m2%\x1b[0m\n"),
        (b"wait\x1b[2K\x1b[1Gdone\n", "done\n"),
        (b"N\bNa|\b/\n", "Na/\n"),
        (b"\x1b]8;;http://x\x1b\\link\x1b]8;;\x1b\\\x1b(B", "link"),
        (b"\x1b]0;never ended\nnext", "\nnext"),
        ("é\x1b[1m\x9b2J\x1b[0m".encode(), "é\x1b[1m2J\x1b[0m"),
        (b"\x1b[1ma\x1b[3\x1b[0m1m", "\x1b[1ma\x1b[0m1m"),
        (b"a\xc3", "a\ufffd"),
    ],
)
def test_output_is_what_a_terminal_would_be_left_showing(tools, data, output):
    assert captured(tools, data).output == output


@given(st.lists(st.sampled_from(PIECES), max_size=30))
def test_only_colours_get_through_however_the_bytes_arrive(tools, pieces):
    printed = captured(tools, *pieces)
    assert printed == captured(tools, b"".join(pieces))
    assert printed.text == re.sub(r"\x1b\[[0-9]*m", "", printed.output)
    assert not re.search(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", printed.text)


@pytest.mark.parametrize("width", range(1, 8))
def test_a_cut_never_splits_a_colour(tools, width):
    data = (b"\x1b[38;5;99m" + b"x" * width) * 9000
    printed = captured(tools, data[:70_001], data[70_001:])
    kept = re.sub(r"\n\[….*…\]\n", "", printed.output)
    assert set(kept.replace("\x1b[38;5;99m", "")) == {"x"}
    assert Path(printed.output_file).read_bytes() == data


@pytest.mark.parametrize(
    "chunk",
    [b"line\n" * 13_000, b"x" * 65_000, (b"y" * 99 + b"\r") * 650],
    ids=["lines", "one line", "progress"],
)
def test_memory_stays_flat(tools, chunk):
    tracemalloc.start()
    printed = captured(tools, *[chunk] * 300)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 << 20
    assert len(printed.text) < 31_000


def test_output_survives_when_it_cannot_be_saved(tools):
    capture = Capture(lambda: tools.root / "gone" / "file")
    capture.feed(b"first\n" + b"x\n" * 40_000 + b"last\n")
    printed = capture.take()
    assert re.fullmatch(r"first\n.*could not be saved.*last\n", printed.text, re.DOTALL)
    assert (printed.output_file, printed.is_partial) == (None, True)


def test_output_without_colours_is_saved_once(tools):
    printed = captured(tools, *[b"line\n" * 10_000] * 3)
    saved = Path(printed.output_file)
    assert list(saved.parent.iterdir()) == [saved]
    assert f"All is in {saved}:" in printed.text
    assert saved.read_bytes() == b"line\n" * 30_000


def test_a_late_colour_is_kept_for_the_user_and_not_for_the_model(tools):
    lines = b"line\n" * 10_000
    printed = captured(tools, lines, b"\x1b[31mred\n", lines)
    assert Path(printed.output_file).read_bytes() == lines + b"\x1b[31mred\n" + lines
    plain = Path(re.search(r"All is in (.*): use", printed.text)[1])
    assert plain.read_bytes() == lines + b"red\n" + lines
