import json
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentrepl.core.calls import Call, Facts, FileChange, Hit, Hunk, LiveOutput, Result, Status
from agentrepl.view.formatters.parts import UnexpectedArguments
from agentrepl.view.formatters.registry import FORMATTERS, Registry
from agentrepl.view.formatters.view import Fold, Formatter, View, check_view
from agentrepl.view.text.blocks import Code, Styled, Text
from agentrepl.view.text.fragments import plain
from tests.support.sample_calls import SAMPLES, ended, streaming

FUNCTIONS = {name: formatter.function for formatter in FORMATTERS for name in formatter.names}
TITLE = [("", "Mine")]


def test_the_first_extra_formatter_that_matches_wins():
    registry = Registry(
        [
            Formatter(("mcp__github__*", "read"), lambda call: View(TITLE), Fold.FULL),
            Formatter(("mcp__*",), lambda call: View([("", "Later")])),
        ]
    )
    for sample in ("mcp", "read", "read_imported"):
        assert registry.view(SAMPLES[sample]).title == TITLE
    assert registry.fold("Read") is Fold.FULL
    assert plain(registry.view(SAMPLES["edit"]).title) == "Edit File"


def test_an_alias_has_our_name_and_fold():
    registry = Registry()
    names = ["Read", "read", "exec_command", "TaskCreate", ""]
    assert [registry.canonical(n) for n in names] == ["read", "read", "bash", "TaskCreate", ""]
    folds = [registry.fold(name) for name in ("Grep", "Bash", "update_plan", "other")]
    assert folds == [Fold.LINE, Fold.PREVIEW, Fold.FULL, Fold.PREVIEW]


def test_an_orphan_shows_its_id_and_text_even_with_a_formatter_for_everything():
    view = Registry([Formatter(("*",), lambda call: View(TITLE))]).view(SAMPLES["orphan"])
    assert (plain(view.title), plain(view.argument)) == ("Orphan Result", "toolu_orphan")
    assert view.body[0].source == "3 files changed"


@pytest.mark.parametrize(
    ("function", "note"),
    [
        (lambda call: 1 / 0, "ZeroDivisionError"),
        (lambda call: None, "not a View"),
        (lambda call: View(3), "title is malformed"),
        (lambda call: View(TITLE, summary=[("", 3)]), "summary is malformed"),
        (lambda call: View(TITLE, body=[3]), "body is malformed"),
        (lambda call: View([("sparkly", "Mine")]), "'sparkly' is not a style"),
        (lambda call: View(TITLE, body=[Text("", "[ZeroWidthEscape]")]), "is not a style"),
        (lambda call: sys.exit(3), "SystemExit"),
        (lambda call: View(TITLE, body=[Code(None)]), "body is malformed"),
        (lambda call: View(TITLE, preview=[Styled([TITLE], [None, None])]), "preview is malformed"),
    ],
)
def test_a_broken_formatter_gives_the_default_view_with_a_note(function, note, caplog):
    view = Registry([Formatter(("read",), function)]).view(SAMPLES["read"])
    assert plain(view.argument) == "file_path: src/client.py"
    assert note in plain(view.summary)
    assert "Traceback" in caplog.text


def test_arguments_too_deep_to_encode_still_give_a_row():
    value = []
    for _ in range(5_000):
        value = [value]
    view = Registry().view(ended("deep", {"value": value}, "done"))
    assert (plain(view.title), view.body[0].source) == ("deep", "done")


def cut_short(value):
    """Each value that this one may be while it arrives."""
    if isinstance(value, str):
        yield from (value[:end] for end in range(0, len(value), 7))
    elif isinstance(value, dict | list):
        items = list(value.items() if isinstance(value, dict) else enumerate(value))
        for count, (key, item) in enumerate(items):
            for part in (None, *cut_short(item)):
                kept = dict([*items[:count], *([] if part is None else [(key, part)])])
                yield kept if isinstance(value, dict) else list(kept.values())
    yield value


def test_arguments_that_are_still_arriving_are_no_fault():
    registry = Registry()
    for call in SAMPLES.values():
        if call.name in FUNCTIONS:
            for arguments in cut_short(call.arguments):
                partial = streaming(call.name, arguments)
                assert registry.view(partial) == FUNCTIONS[call.name](partial), json.dumps(
                    arguments
                )


KEYS = sorted(
    {key for call in SAMPLES.values() for key in call.arguments}
    | {"content", "status", "cmd", "chars", "action", "plan", "replace_all", "workdir"}
)
texts = st.text(max_size=20) | st.sampled_from(["", "\n", "1\ta", "view", "*** Add File: ", "{}"])
numbers = st.none() | st.integers(-2, 10**9)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner),
    max_leaves=6,
)
hunks = st.builds(Hunk, numbers, numbers, st.tuples(texts))
facts = st.builds(
    Facts,
    changes=st.lists(st.builds(FileChange, texts, st.tuples(hunks)), max_size=2).map(tuple),
    hits=st.lists(st.builds(Hit, texts, st.integers(), texts), max_size=2).map(tuple),
    media_type=st.none() | texts,
    is_partial=st.booleans(),
    **dict.fromkeys(["exit_code", "first_line", "total_lines", "count", "size_bytes"], numbers),
)


@st.composite
def calls(draw):
    sample = draw(st.sampled_from(list(SAMPLES.values())))
    arguments = {key: value for key, value in sample.arguments.items() if draw(st.integers(0, 9))}
    arguments |= draw(st.dictionaries(st.sampled_from(KEYS), values, max_size=2))
    status = draw(st.sampled_from(Status))
    results = st.builds(Result, st.just(status), texts, facts, output=st.none() | texts)
    return Call(
        "id",
        draw(st.just(sample.name) | st.sampled_from(sorted(FUNCTIONS)) | texts),
        arguments,
        status,
        None if status.is_open else draw(st.none() | results),
        is_streaming=draw(st.booleans()),
        live=draw(st.none() | st.builds(LiveOutput, texts, st.integers(0))),
    )


@settings(max_examples=200)
@given(calls())
def test_any_call_has_a_view_and_only_its_arguments_can_be_at_fault(call):
    view = check_view(Registry().view(call))
    try:
        own = FUNCTIONS[call.name](call) if call.name in FUNCTIONS else view
    except UnexpectedArguments:
        assert "unexpected arguments" in plain(view.summary)
    else:
        assert view == own
        assert "formatter failed" not in plain(view.summary)
