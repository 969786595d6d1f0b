import json

from hypothesis import given
from hypothesis import strategies as st

from agentrepl.core import events
from agentrepl.core.blocks import ToolUseBlock, parse_block
from agentrepl.core.calls import Call, LiveOutput, Result, Status
from agentrepl.core.events import Outcome
from agentrepl.view.transcript.items import Notice, Prose, Row
from agentrepl.view.transcript.transcript import Transcript
from tests.support.stories import one_by_one, ran, read, response, said, thought


def folded(*stream):
    transcript = Transcript(lambda name: name == "read")
    for event in stream:
        transcript.apply(event)
    return transcript


def stacks(transcript):
    found = dict.fromkeys(item.stack for item in transcript.items if item.stack)
    return [[member.index for member in stack.members] for stack in found]


def reads(total):
    return [read(f"{number}.py") for number in range(total)]


def test_one_row_goes_through_its_statuses_in_place():
    transcript = folded(events.CallDelta("r", 0, "c", "bash", '{"command": "ma'))
    [row] = transcript.items
    assert (row.call.arguments, row.call.is_streaming) == ({"command": "ma"}, True)
    block = ToolUseBlock.of("c", "bash", {"command": "make"})
    steps = [
        (events.ResponseFinished("r", (block,)), Status.PENDING),
        (events.CallConfirming("c"), Status.CONFIRMING),
        (events.CallStarted("c", time=10), Status.RUNNING),
        (events.CallPrinted("c", LiveOutput("cc", 1)), Status.RUNNING),
        (events.CallFinished("c", Result.succeeded("ok"), time=12), Status.SUCCEEDED),
        (events.CallAmended("c", Result.failed("late"), time=99), Status.FAILED),
    ]
    for event, status in steps:
        transcript.apply(event)
        assert (transcript.items, row.call.status) == ([row], status)
    assert row.call.duration_seconds == 2


def test_an_answer_starts_with_its_first_word_and_keeps_the_white_space_before_it():
    blank = [events.TextDelta("r", 0, "\n"), events.TextDelta("r", 0, " ")]
    assert not folded(*blank).items
    assert folded(*blank, events.TextDelta("r", 0, "Hi")).items[0].text == "\n Hi"


def test_results_pair_by_id_whatever_their_order():
    asked = response(Call("a", "read"), Call("b", "read"))
    results = [events.CallFinished(name, Result.succeeded(name)) for name in "ba"]
    assert [row.call.result.text for row in folded(*asked, *results).items] == ["a", "b"]


def test_a_call_left_open_at_the_end_of_a_turn_is_interrupted():
    transcript = folded(*response(Call("a", "bash")), events.TurnEnded(Outcome.FAILED, "Boom."))
    row, notice = transcript.items
    assert (row.call.status, notice.text) == (Status.INTERRUPTED, "Boom.")
    assert not transcript.open_rows


def test_a_discarded_response_leaves_nothing_and_breaks_no_stack():
    transcript = folded(
        *one_by_one(reads(3)),
        events.CallDelta("r", 0, "c", "read", "{"),
        events.Noticed("kept"),
        events.TextDelta("r", 1, "half"),
    )
    assert stacks(transcript) == [[0, 1, 2, 3]]
    transcript.apply(events.ResponseDiscarded("r"))
    assert [type(item) for item in transcript.items] == [Row, Row, Row, Notice]
    assert stacks(transcript) == []
    assert "c" not in transcript.rows


def test_a_subagents_items_nest_under_its_call():
    inner = one_by_one(reads(2), parent_id="t")
    [task] = folded(*response(Call("t", "task")), *inner, said("Found.", parent_id="t")).items
    assert (len(task.children), task.call.nested_calls) == (3, 2)


def test_more_than_three_calls_of_one_response_stack():
    assert stacks(folded(*response(*(ran("ls") for _ in range(3))))) == []
    assert stacks(folded(*response(*(ran("ls") for _ in range(4))))) == [[0, 1, 2, 3]]
    assert stacks(folded(*one_by_one(ran("ls") for _ in range(4)))) == []


def test_thinking_joins_a_run_and_prose_ends_it():
    first, second = one_by_one(reads(2)), one_by_one(reads(2))
    assert stacks(folded(thought("a"), *first, thought("b"), *second, thought("c"))) == [
        [1, 2, 3, 4, 5]
    ]
    assert stacks(folded(*first, said("b"), *second)) == []


def test_a_stack_counts_its_failures():
    [row, *_] = folded(*response(ran("a"), ran("b", exit_code=1), ran("c"), ran("d"))).items
    assert (row.stack.call_count, row.stack.statuses[Status.FAILED]) == (4, 1)


KINDS = st.sampled_from(["read", "read", "bash", "text", "thinking"])


@given(st.lists(st.tuples(st.lists(KINDS, max_size=6), st.booleans()), max_size=8))
def test_a_replay_of_durable_events_equals_the_live_run(responses):
    stream = []
    for number, (kinds, is_discarded) in enumerate(responses):
        name, blocks = f"r{number}", []
        for index, kind in enumerate(kinds):
            if kind in ("text", "thinking"):
                delta = events.TextDelta if kind == "text" else events.ThinkingDelta
                stream += [delta(name, index, "wo"), delta(name, index, "rd")]
                blocks.append(parse_block({"type": kind, kind: "word"}))
            else:
                block = ToolUseBlock.of(f"{name}.{index}", kind, {"n": 1})
                stream.append(events.CallDelta(name, index, block.id, kind, json.dumps({"n": 1})))
                blocks.append(block)
        ending = events.ResponseFinished(name, tuple(blocks))
        stream.append(events.ResponseDiscarded(name) if is_discarded else ending)

    def outline(transcript):
        items = [item.text if isinstance(item, Prose) else item.call for item in transcript.items]
        counts = [item.stack.call_count for item in transcript.items if item.stack]
        return items, stacks(transcript), counts

    replay = folded(*(event for event in stream if event.is_durable))
    live = folded(*stream)
    assert outline(live) == outline(replay)
    assert [*enumerate(live.numbered, 1)] == [(row.number, row) for row in live.rows.values()]
    assert all(count > 3 for count in outline(replay)[2])
