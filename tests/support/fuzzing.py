"""Seeded damage to sound samples, and what must hold of the events that come of them.

`FUZZ=200 scripts/test tests/fuzz` runs each test with 200 times as many seeds.
"""

import copy
import json
import logging
import os
from random import Random

import pytest

from agentrepl.store import lines
from agentrepl.store.codec import encode
from agentrepl.view.export import document, formats
from agentrepl.view.formatters.registry import Registry
from agentrepl.view.transcript.transcript import Transcript

_TIMES = int(os.environ.get("FUZZ", "1"))
ODD_TEXTS = ["", " ", "\0", "\x1b[2J", "\ud800", "a\nb", "~nobody/x", "(", "*", "²", "a" * 5000]
ODD = [
    *ODD_TEXTS,
    *(None, True, False, 0, -1, 1.5, 10**30, 10**400, 1e300, float("nan"), float("inf")),
    *([], [None], [[]], ["a"], [{}], {}, {"type": []}, {"a": "b"}),
]
_MARKS = [*"\n\r\t\0\"'\\()[]{}*?:,-#!|$`@/ 宽²", "\x1b[", "\ufeff", "\u2028", "9" * 5000, "---\n"]


def seeds(count):
    """Parametrize a test by `random`. A failure names its seed."""
    chosen = range(count * _TIMES)
    return pytest.mark.parametrize("random", [*map(Random, chosen)], ids=[*map(str, chosen)])


def places(value):
    """Yield the holder and the key of everything inside parsed JSON."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def spoiled(value, random, most=3):
    """Return a copy of JSON with a few values replaced, damaged, repeated or left out."""
    value = json.loads(json.dumps(value))
    for _ in range(random.randint(1, most)):
        if not (spots := list(places(value))):
            break
        (holder, key), (other, other_key) = random.choices(spots, k=2)
        chance = random.random()
        if chance < 0.15:
            del holder[key]
        elif chance < 0.25 and isinstance(holder, list):
            holder.insert(random.randrange(len(holder)), copy.deepcopy(holder[key]))
        elif chance < 0.45 and isinstance(holder[key], str):
            holder[key] = spoiled_text(holder[key], random)
        else:
            holder[key] = copy.deepcopy(random.choice([*ODD, *[other[other_key]] * 4]))
    return value


def spoiled_text(text, random, most=3):
    """Return a text with a few stretches cut, repeated or replaced by a mark."""
    for _ in range(random.randint(1, most)):
        start, source = (random.randint(0, len(text)) for _ in range(2))
        new = random.choice(["", text[source : source + 80], *random.choices(_MARKS, k=2)])
        text = text[:start] + new + text[start + random.choice((0, 0, 1, 5, 60)) :]
    return text


@pytest.fixture(autouse=True)
def no_crash_is_logged(caplog):
    """The boundaries that catch everything log it."""
    yield
    crashes = [each for each in caplog.get_records("call") if each.levelno >= logging.ERROR]
    assert not crashes, logging.Formatter().format(crashes[0])


def assert_storable(events):
    """Check that the events read back from a log, and that every format can show them."""
    transcript = Transcript(lambda _: False)
    for event in events:
        transcript.apply(event)
        if event.is_durable:
            assert type(lines.as_event(json.loads(lines.as_line(encode(event))))) is type(event)
        if usage := getattr(event, "usage", None):
            assert min(usage.input_tokens, usage.output_tokens, usage.cache_read_tokens) >= 0
    for name in ("md", "json"):
        assert formats.export(document.snapshot(transcript, Registry()), name)
