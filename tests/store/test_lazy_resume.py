"""A long log gives its end at once, and nothing ever sees or writes after a part of it."""

from itertools import islice

import pytest

from agentrepl.core.events import Noticed, PromptSent, TurnEnded
from agentrepl.store.log import Log, StoreError
from tests.support.stored import contents_of, exchange, path_of, store

NEWER = b'{"type":"agentrepl","version":2}\n'


@pytest.fixture
def long_one(tmp_path):
    turns = (event for n in range(250) for event in exchange(f"ask {n}"))
    return store(tmp_path, *turns, PromptSent("cut short"))


def damage(log, line, at):
    lines = path_of(log).read_bytes().splitlines(keepends=True)
    lines.insert(at, line)
    path_of(log).write_bytes(b"".join(lines))


@pytest.mark.parametrize("steps", [0, 100, None])
def test_the_past_is_whole_and_mended_however_far_the_reading_got(long_one, steps):
    damage(long_one, b"{broken\n", at=5)
    stored = contents_of(path_of(long_one).read_bytes()).events
    log = Log.resume(long_one.id, lazily=True)
    assert log.end == stored[-300:]
    shares = list(islice(log.read_rest(), steps))
    assert shares == sorted(shares)
    assert log.past.events[: len(stored)] == stored
    assert type(log.past.events[-1]) is TurnEnded
    assert log.past.damaged == 1
    log.close()


def test_closing_before_it_is_read_leaves_it_untouched(long_one):
    before = {path: path.read_bytes() for path in long_one.folder.iterdir()}
    log = Log.resume(long_one.id, lazily=True)
    next(log.read_rest())
    log.close()
    assert log.is_stored
    assert {path: path.read_bytes() for path in long_one.folder.iterdir()} == before


def test_an_event_is_added_only_after_the_torn_end_is_mended(long_one):
    with path_of(long_one).open("ab") as file:
        file.write(b'{"type":"prompt_se')
    log = Log.resume(long_one.id, lazily=True)
    log.append(Noticed("later", seq=9999))
    log.close()
    contents = contents_of(path_of(long_one).read_bytes())
    assert [type(each) for each in contents.events[-2:]] == [TurnEnded, Noticed]
    assert contents.damaged == 1


def test_a_later_format_is_refused_at_once(long_one):
    damage(long_one, NEWER, at=0)
    with pytest.raises(StoreError, match="format 2"):
        Log.resume(long_one.id, lazily=True)


def test_a_reading_that_failed_never_passes_for_the_whole(long_one):
    damage(long_one, NEWER, at=20)
    log = Log.resume(long_one.id, lazily=True)
    for _ in range(2):
        with pytest.raises(StoreError, match="format 2"):
            assert log.past
    log.close()


def test_the_end_is_found_behind_a_very_long_line(tmp_path):
    turns = [event for n in range(3000) for event in exchange(f"ask {n}")]
    log = Log.resume(store(tmp_path, *turns, *exchange("x" * 300_000)).id, lazily=True)
    assert log.end == log.past.events[-300:]
    log.close()
