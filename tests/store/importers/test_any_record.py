"""A record of any shape costs only itself, and what comes of it can be drawn."""

import copy
import io
import logging

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentrepl.core.events import PromptSent, ResponseFinished
from agentrepl.store.importers.reader import BadLog, LogReader
from agentrepl.view.formatters.registry import Registry
from tests.store.importers.samples import RECORDS, TEXTS, calls, event, lines, only, pi, texts, user

LAST = {
    "claude": user("The end"),
    "codex": event("user_message", message="The end"),
    "gemini": {"id": "end", "type": "user", "content": "The end"},
    "pi": pi("user", content="The end"),
    "messages": {"role": "user", "content": "The end"},
}
ODD = [
    None,
    True,
    -1,
    10**30,
    1e300,
    "",
    "\0/..",
    "text",
    "user",
    [],
    [None],
    [[]],
    {},
    {"type": []},
]


def places(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def read(data):
    reader, events = LogReader(io.BytesIO(data)), []
    while not reader.is_at_end:
        events += reader.read()
    return events + reader.finish()


def assert_sound(events, caplog):
    ids = [call.id for response in only(ResponseFinished, events) for call in response.calls]
    assert len(ids) == len(set(ids))
    registry = Registry()
    for call in calls(events).values():
        assert not call.status.is_open
        registry.view(call)
    assert not [record for record in caplog.records if record.levelno >= logging.ERROR]


@pytest.mark.parametrize("name", RECORDS)
@settings(max_examples=150)
@given(random=st.randoms(use_true_random=True))
def test_any_field_may_hold_anything(name, random, caplog):
    records = copy.deepcopy(RECORDS[name])
    spots = list(places(records))
    for holder, key in random.sample(spots, 8):
        other, other_key = random.choice(spots)
        holder[key] = copy.deepcopy(random.choice([*ODD, other[other_key]]))
    events = read(lines([RECORDS[name][0], *records, LAST[name]]).encode())
    assert texts(PromptSent, events)[-1] == "The end"
    assert_sound(events, caplog)


@pytest.mark.parametrize("name", TEXTS)
@settings(max_examples=60)
@given(random=st.randoms(use_true_random=True))
def test_any_bytes_may_be_damaged(name, random, caplog):
    data = bytearray(TEXTS[name].encode())
    for _ in range(3):
        start = random.randrange(len(data))
        data[start : start + random.randrange(30)] = random.choice(
            [b"", b"]", b"}", b'"', b"\xff\n"]
        )
    try:
        assert_sound(read(bytes(data)), caplog)
    except BadLog as refusal:
        assert "JSON" in str(refusal)
