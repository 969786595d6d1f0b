import asyncio
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agentrepl.core import events
from agentrepl.core.blocks import TextBlock, ToolUseBlock, parse_block
from agentrepl.core.calls import Facts, FileChange, Result, Status
from agentrepl.ui.commands.undo import undo_commands
from agentrepl.ui.plain.console import LineApprover, PlainConsole
from agentrepl.ui.plain.narrator import Narrator
from agentrepl.ui.questions.question import choice
from agentrepl.view.rows.appearance import Appearance
from agentrepl.view.text.blocks import Text


def narrate(*happenings):
    said = []
    narrator = Narrator(Appearance(), lambda *lines: said.extend(lines))
    for event in happenings:
        narrator.on_event(event)
    return narrator, said


def answer(text, kind="text"):
    return events.ResponseFinished("r", (parse_block({"type": kind, kind: text}),))


def call(call_id, name, parent=None, **arguments):
    block = ToolUseBlock.of(call_id, name, arguments)
    return events.ResponseFinished("r" + call_id, (block,), parent_id=parent)


@given(st.lists(st.sampled_from(["a", " ", "\n", "\r\n", "```", "- ", "**", "|", "#", "> "])))
def test_a_streamed_answer_is_said_as_the_whole_one_is(pieces):
    deltas = [events.TextDelta("r", 0, piece) for piece in pieces]
    whole = answer("".join(pieces))
    assert narrate(*deltas, whole)[1] == narrate(whole)[1]


def test_markdown_is_said_without_its_marks():
    text = "# A\n\n---\n|k|v|\n|-|-|\n|`a|b`|**c**|\n* [x] d\n> e\n```py\n# *f*\n```"
    assert narrate(answer(text))[1] == [
        "assistant: heading: A",
        *("  k; v", "  a|b; c", "  - done: d", "  quote: e"),
        *("  py code:", "  # *f*", "  end of code"),
    ]


def test_struck_text_is_said_to_be():
    said = narrate(answer("Use ~~the **old** way~~ this.\n- [x] ~~a~~"))[1]
    assert said == ["assistant: Use (struck out: the old way) this.", "  - done: a"]


def test_a_summary_is_said_without_its_marks_too():
    said = narrate(events.Compacted(summary="## Goal\n\nMend `a.py`."))[1]
    assert said[1:] == ["  heading: Goal", "  Mend a.py."]


def test_long_thinking_is_folded():
    said = narrate(answer("a\nb\nc\nd\ne", "thinking"))[1]
    assert said == ["thinking: a", "  b", "  c", "  2 more lines: /thinking"]


def test_a_failed_command_shows_its_end_and_can_be_shown_whole():
    output = "".join(f"\x1b[31m{number}\x1b[0m\n" for number in range(20))
    result = Result(Status.FAILED, "", Facts(exit_code=2), output=output)
    narrator, said = narrate(call("a", "bash", command="make"), events.CallFinished("a", result))
    headline = "call 1: Run Command make, failed, exit 2"
    lines = [f"  {number}" for number in range(20)]
    assert said == [headline, "  15 earlier lines: /show 1", *lines[15:]]
    assert narrator.rows.in_full(narrator.rows.numbered[0]) == [headline, *lines, "end of call 1"]


async def test_a_subagent_is_announced_before_its_labelled_calls():
    _, said = narrate(
        call("a", "task", description="Look", prompt="Look around"),
        events.CallStarted("a"),
        call("b", "read", "a", file_path="x.py"),
        events.CallFinished("b", Result.failed("Not there.", "no such file"), parent_id="a"),
        events.TurnEnded(events.Outcome.INTERRUPTED),
    )
    assert said == [
        "call 1: Task Look, running, 1 call",
        "call 2 (subagent of call 1): Read File x.py, failed: no such file",
        "call 1: Task Look, interrupted: no result, 1 call",
        "Interrupted.",
    ]


async def test_questions_queue_and_a_withdrawn_one_gives_way():
    narrator, said = narrate()
    asker = LineApprover(narrator, lambda: asyncio.sleep(0))
    first, second = (asyncio.create_task(asker.choose(text, ["p", "q"])) for text in "AB")
    while not asker.is_waiting:
        await asyncio.sleep(0)
    offer = "Which one? (1/2/t/n), t: type an answer, n: no answer"
    assert said == ["question:", "  A", "  1  p", "  2  q", offer]
    first.cancel()
    while not asker.is_waiting:
        await asyncio.sleep(0)
    assert "  B" in said
    assert not asker.answer("y")
    assert asker.answer("2")
    assert await second == "q"


@pytest.mark.parametrize(
    ("choices", "offer"),
    [
        ({"y": "undo", "n": "cancel"}, "Undo? (y/n)"),
        ({"1": "", "2": "", "n": "cancel"}, "Which one? (1/2/n), n: cancel"),
    ],
)
async def test_a_commands_question_ends_in_a_question(choices, offer):
    narrator, said = narrate()
    asker = LineApprover(narrator, lambda: asyncio.sleep(0))
    asking = asyncio.create_task(asker.ask(choice("Title", [Text("words")], choices, ())))
    while not asker.answer("n"):
        await asyncio.sleep(0)
    assert (await asking, said[-1]) == ("n", offer)


async def test_quick_calls_that_run_together_are_heard_in_order():
    _, said = narrate(
        *(call(name, "read", file_path=name) for name in "ab"),
        *(events.CallStarted(name) for name in "ab"),
        *(events.CallFinished(name, Result.succeeded("x")) for name in "ba"),
    )
    assert said == [
        "call 1: Read File a, succeeded, 1 line",
        "call 2: Read File b, succeeded, 1 line",
    ]


SEARCH = (
    parse_block(
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "q"}}
    ),
    parse_block({"type": "web_search_tool_result", "tool_use_id": "s", "content": []}),
)
SEARCHING = (
    events.CallDelta("r", 0, "s", "web_search", ""),
    *(events.ServerBlockArrived("r", block) for block in SEARCH),
)


def test_a_stored_web_search_is_said_as_a_live_one_is():
    finished = events.ResponseFinished("r", (*SEARCH, TextBlock.of("Found.")))
    said = narrate(finished)[1]
    assert said[0].startswith("call 1: Web Search")
    assert said == narrate(*SEARCHING, finished)[1]


async def test_undo_takes_the_number_that_a_call_was_given():
    change = Result.succeeded("", Facts(changes=(FileChange("a.py"),)))
    narrator, said = narrate(
        *SEARCHING,
        events.ResponseDiscarded("r"),
        *(call("a", "edit"), events.CallFinished("a", change)),
        events.FilesRestored("undo", ("a",), ()),
        *(call("b", "read"), events.CallFinished("b", Result.succeeded(""))),
    )
    assert any(line.startswith("call 2: Edit File") for line in said)
    idle = asyncio.Event()
    console = PlainConsole(narrator, None, Appearance().registry, idle.set, None, None)
    undo_commands(SimpleNamespace(undo=object()), console, None)[0].run("2")
    await idle.wait()
    assert said[-1].startswith("error: It is undone already")
