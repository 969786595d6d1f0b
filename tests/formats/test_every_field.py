"""Each field that a log can hold is in a frozen sample. For a new one, add a line to it."""

import json
from enum import Enum
from typing import get_args

import attrs

from agentrepl.core.calls import Status
from agentrepl.core.events import Event, ModelTold, NoteKind
from agentrepl.store import index, lines
from agentrepl.store.codec import encode
from tests.support.released import V1
from tests.support.stored import contents_of

SAMPLE = V1 / "every_field"


def kinds_within(hint):
    if isinstance(hint, type) and (attrs.has(hint) or issubclass(hint, Enum)):
        yield hint
    for inner in [f.type for f in attrs.fields(hint)] if attrs.has(hint) else get_args(hint):
        yield from kinds_within(inner)


def own_fields(kind):
    """The stamps, which every event inherits, count once."""
    return {f"{'Event' if f.inherited else kind.__name__}.{f.name}": f for f in attrs.fields(kind)}


def default_of(field):
    return field.default.factory() if isinstance(field.default, attrs.Factory) else field.default


def used_in(value):
    if isinstance(value, Enum):
        yield value
    elif isinstance(value, tuple):
        for each in value:
            yield from used_in(each)
    elif attrs.has(type(value)):
        yield type(value)
        for name, field in own_fields(type(value)).items():
            held = getattr(value, field.name)
            yield from used_in(held)
            if held != default_of(field):
                yield name


KINDS = {inner for kind in get_args(Event) if kind.is_durable for inner in kinds_within(kind)}
RECORDS = {kind for kind in KINDS if attrs.has(kind)}
FIELDS = {name: field for kind in RECORDS for name, field in own_fields(kind).items()}


def test_the_sample_reads_back_as_it_was_written():
    data = (SAMPLE / "log.jsonl").read_bytes()
    header, *written = map(json.loads, data.splitlines())
    contents = contents_of(data)
    assert (lines.is_header(header), contents.damaged, contents.unknown) == (True, 0, 0)
    assert list(map(encode, contents.events)) == written
    assert attrs.asdict(index.read_metadata(SAMPLE)) == {
        "last_prompt": "",
        "agent": "",
        "folder": "/app",
        "title": "Retries",
        "model": "claude-opus-5-6",
        "mode": "edits",
        "queued": ("And?",),
    }


def test_the_note_of_a_conversation_with_another_agent_names_it():
    note = index.read_metadata(V1 / "other_agent")
    assert (note.agent, note.model, note.mode) == ("codex", "codex:gpt-5.5", "ask")


def test_a_note_keeps_its_last_prompt():
    assert index.read_metadata(V1 / "last_prompt").last_prompt == "Why?"


def test_the_sample_has_every_durable_event_every_field_and_every_choice():
    def named(each):  # or equal words of two enums would count as one
        return repr(each) if isinstance(each, Enum) else each

    choices = [each for kind in KINDS - RECORDS for each in kind]
    stored = [each for each in choices if not (isinstance(each, Status) and each.is_open)]
    used = used_in(tuple(contents_of((SAMPLE / "log.jsonl").read_bytes()).events))
    assert set(map(named, [*RECORDS, *FIELDS, *stored])) - set(map(named, used)) == set()


def test_the_sample_has_every_kind_of_note():
    events = contents_of((SAMPLE / "log.jsonl").read_bytes()).events
    assert {each.kind for each in events if isinstance(each, ModelTold)} == {"", *NoteKind}


def defaults():
    def plain(value):
        return (
            "all at their defaults" if attrs.has(type(value)) and value == type(value)() else value
        )

    found = {name: default_of(field) for name, field in sorted(FIELDS.items())}
    return {name: plain(value) for name, value in found.items() if value is not attrs.NOTHING}


def test_a_field_that_is_left_out_means_what_it_did():
    released = json.loads((SAMPLE / "defaults.json").read_bytes())
    assert json.loads(json.dumps(defaults())) == released
