import pytest
from attrs import evolve

from agentrepl.agent.context.cache_misses import CacheMisses
from agentrepl.core import events
from agentrepl.core.events import ResponseFinished, Usage
from agentrepl.core.usage import CacheMiss

WRITTEN = Usage(cache_write_5m_tokens=50_000)


def misses(*between, first=WRITTEN, second=WRITTEN, pause=10, model="m"):
    found = CacheMisses()
    found.apply(ResponseFinished("1", (), model="m", usage=first, time=1))
    found.apply(ResponseFinished("sub", (), model="m", usage=first, parent_id="task"))
    for event in (events.PromptSent("go"), *between):
        found.apply(evolve(event, time=1 + pause))
    found.apply(ResponseFinished("2", (), model=model, usage=second, time=9000))
    return found.misses


@pytest.mark.parametrize(
    ("between", "more", "cause"),
    [
        ((), {}, "no change of ours"),
        ((), {"pause": 400}, "a pause of 6m 40s"),
        ((), {"pause": 400, "first": Usage(cache_write_1h_tokens=50_000)}, "no change of ours"),
        ((events.ThinkingDropped(),), {"model": "other"}, "a change of model"),
        ((events.EffortChanged("low"),), {}, "a change of effort"),
        (
            (events.ResultsLeftOut(("a",)), events.ContextEdited()),
            {},
            "leaving out or putting back",
        ),
        ((events.ResultsLeftOut(("a",), True), events.ContextEdited()), {}, "clearing old results"),
        ((events.Compacted("S", usage=Usage(cache_read_tokens=50_000)),), {}, "a compaction"),
    ],
)
def test_a_miss_is_put_down_to_what_came_before_it(between, more, cause):
    assert misses(*between, **more) == [CacheMiss(9000, 50_000, cause)]


def test_new_text_is_no_miss_and_neither_is_a_server_without_a_cache():
    assert misses(second=Usage(cache_read_tokens=49_900, cache_write_5m_tokens=80_000)) == []
    assert misses(first=Usage(50_000), second=Usage(60_000)) == []
