"""However records are laid out, cut into pieces or damaged, the whole ones come out."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrepl.store.importers.json_records import RecordSplitter

TEXT = st.text('a"\\{}[],: \n\r\u2028\ufeff\x1aé🙂', max_size=6)
SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
)
VALUES = st.recursive(
    SCALARS | TEXT,
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(TEXT | st.sampled_from(["id", "role", "messages"]), inner, max_size=2)
    ),
    max_leaves=5,
)
RECORDS = st.lists(st.fixed_dictionaries({"role": TEXT, "content": VALUES}), min_size=1, max_size=4)
STYLES = st.fixed_dictionaries(
    {"ensure_ascii": st.booleans(), "indent": st.sampled_from([None, 1])}
)
SIZES = st.lists(st.integers(1, 40), min_size=1, max_size=4)
DAMAGE = st.lists(st.sampled_from([*'{}[]",:\\ 1e\0', "tru", '"role"', '"messages":[']), max_size=4)


def split(text, sizes=(1 << 20,), *, pauses=False):
    splitter, records, turn = RecordSplitter(), [], 0
    while text:
        size = sizes[(turn := turn + 1) % len(sizes)]
        records += splitter.feed(text[:size])
        records += splitter.pause() if pauses else ()
        text = text[size:]
    return [record.value for record in (*records, *splitter.pause(is_final=True))]


def layouts(records, style):
    yield "\n".join(json.dumps(record, **style) for record in records)
    yield json.dumps(records, **style)
    yield json.dumps({"messages": records}, **style)


@given(RECORDS, STYLES, SIZES, st.booleans())
def test_records_come_out_as_they_went_in(records, style, sizes, pauses):
    for text in layouts(records, style):
        assert split(text, sizes, pauses=pauses) == records


@given(RECORDS, STYLES, st.data())
def test_a_cut_gives_the_first_records_and_none_that_was_never_written(records, style, data):
    for text in layouts(records, style):
        found = split(text[: data.draw(st.integers(0, len(text)))])
        whole = [each for each in found if isinstance(each, dict) and "content" in each]
        assert whole == records[: len(whole)]


@given(RECORDS, DAMAGE.map("".join), st.data())
def test_a_damaged_line_costs_no_other(records, damage, data):
    lines = [json.dumps(record) for record in records]
    at = data.draw(st.integers(0, len(lines) - 1))
    start, end = sorted(data.draw(st.integers(0, len(lines[at]))) for _ in range(2))
    lines[at] = lines[at][:start] + damage + lines[at][end:]
    found = iter(split("\n".join([*lines, "{}\n"])))
    assert all(record in found for record in records[:at] + records[at + 1 :])


@pytest.mark.parametrize("start", ['[{"text":"a"}]},"uuid":"b"}', '[{"text":"a', '{"messages":[]'])
def test_a_first_line_that_was_cut_to_look_like_a_document_costs_no_other(start):
    records = [{"type": "user", "message": {"role": "user"}}, {"type": "summary"}]
    found = split("\n".join([start, *map(json.dumps, records)]) + "\n")
    assert [each for each in found if each in records] == records
