"""Whatever a model asks for and a tool answers, its row fits and is harmless."""

import logging
import unicodedata

from attrs import evolve
from hypothesis import given, settings
from hypothesis import strategies as st
from wcwidth import wcswidth

from agentrepl.core.calls import (
    Call,
    ChangeKind,
    Facts,
    FileChange,
    Hit,
    Hunk,
    LiveOutput,
    Progress,
    Result,
    Source,
    Status,
)
from agentrepl.view.formatters.registry import FORMATTERS
from agentrepl.view.formatters.view import Fold
from agentrepl.view.text.cells import clusters
from agentrepl.view.text.fragments import plain
from agentrepl.view.text.glyphs import ASCII
from tests.support.sample_calls import SAMPLES, START
from tests.view.rows.drawn_calls import DrawnCalls
from tests.view.text.drawn import hard_text

NAMES = sorted({name for formatter in FORMATTERS for name in formatter.names} | {"", "mcp__a__b"})
KEYS = sorted({key for call in SAMPLES.values() for key in call.arguments})
LEAST_WIDTH = 12  # the margins of a stacked row, and a few cells of text
ASCII_PIECES = ["a", "word ", "src/", "x" * 70, "\n", "\t", "\r", "\x1b[31m", "\x07", "- ", "|"]
ascii_text = st.lists(st.sampled_from(ASCII_PIECES), max_size=30).map("".join)


def calls(text):
    number = st.none() | st.integers(0, 10**7)
    leaves = st.none() | st.booleans() | st.integers() | st.floats() | text
    values = leaves | st.lists(leaves, max_size=2) | st.dictionaries(text, leaves, max_size=2)
    diff_lines = st.lists(st.tuples(st.sampled_from(" +-"), text).map("".join), max_size=4)
    hunks = st.tuples(st.builds(Hunk, number, number, diff_lines.map(tuple)))
    facts = st.builds(
        Facts,
        changes=st.just(())
        | st.tuples(st.builds(FileChange, text, hunks, st.from_type(ChangeKind))),
        hits=st.just(()) | st.tuples(st.builds(Hit, text, st.integers(1, 999), text)),
        sources=st.just(()) | st.tuples(st.builds(Source, text, text)),
        job_id=st.none() | text,
        media_type=st.none() | text,
        **dict.fromkeys(("exit_code", "first_line", "last_line", "total_lines", "count"), number),
    )

    @st.composite
    def call(draw):
        """Arguments mostly keep a sample's shape, or only the default formatter would see them."""
        sample = draw(st.sampled_from(list(SAMPLES.values())))
        name = draw(st.just(sample.name) | st.just(sample.name) | st.sampled_from(NAMES) | text)
        arguments = {
            key: draw(text) if isinstance(value, str) else value
            for key, value in sample.arguments.items()
        }
        arguments |= draw(st.dictionaries(st.sampled_from(KEYS) | text, values, max_size=1))
        status = draw(st.from_type(Status))
        call = Call("toolu_1", name, arguments, status, started_at=START)
        if status.is_open:
            return evolve(
                call,
                is_streaming=draw(st.booleans()),
                live=draw(st.none() | st.builds(LiveOutput, text, st.integers(0, 999))),
                progress=draw(st.none() | st.builds(Progress, st.integers(0, 9), number, text)),
            )
        output, error = draw(st.none() | text), draw(st.just("") | text)
        result = Result(status, draw(text), draw(facts), output=output, error=error)
        return evolve(call, result=result, finished_at=START + 2)

    return call()


def every_line(call, width, is_stacked, **options):
    neighbours = [SAMPLES["read"]] * 3 if is_stacked else []
    drawn_calls = DrawnCalls(call, *neighbours, **options)
    lines = [line for fold in Fold for line in drawn_calls.lines(fold, width)]
    lines += drawn_calls.lines(Fold.FULL, width, is_pane=True, is_split=True, shows_arguments=True)
    lines += drawn_calls.lines(Fold.FULL, width, is_pane=True, is_wrapped=False)
    return [plain(line) for line in lines]


@settings(max_examples=150)
@given(calls(hard_text), st.integers(LEAST_WIDTH, 170), st.booleans(), st.booleans())
def test_a_row_fits_and_holds_no_control_character(caplog, call, width, is_stacked, timestamps):
    for line in every_line(call, width, is_stacked, timestamps=timestamps):
        assert not {"Cc", "Cs", "Zl", "Zp"} & set(map(unicodedata.category, line)), line
        assert "\u202e" not in line
        assert sum(wcswidth(cluster) for cluster, _ in clusters(line)) <= width, line
    # The registry hides a formatter's crash behind the default view, and logs it.
    assert [record for record in caplog.records if record.levelno >= logging.ERROR] == []


@settings(max_examples=100)
@given(calls(ascii_text), st.integers(LEAST_WIDTH, 170), st.booleans())
def test_ascii_glyphs_add_nothing_but_ascii(call, width, is_stacked):
    for line in every_line(call, width, is_stacked, glyphs=ASCII):
        assert line.isascii(), line


def test_every_sample_can_be_drawn_in_ascii():
    for call in SAMPLES.values():
        for width in (39, 79, 169):
            lines = every_line(call, width, False, glyphs=ASCII)
            assert [line for line in lines if not line.isascii()] == []
