"""Whenever the user interrupts, the API takes the next request and no row is left running."""

import asyncio
from collections import Counter

from hypothesis import given, settings
from hypothesis import strategies as st

from agentrepl.events import Outcome, PromptSent, PromptWithdrawn, TurnEnded
from agentrepl.model import respond
from agentrepl.model.catalog import DEFAULT_MODEL
from agentrepl.model.claude import ClaudeModel
from tests.support.agent_rig import Rig, User, tool
from tests.support.mock_api import (
    KEY,
    Cut,
    ErrorEvent,
    HttpError,
    MockApi,
    Reply,
    Text,
    Thinking,
    Use,
    last_blocks,
)


async def dawdle(context):
    for _ in range(3):
        await asyncio.sleep(0)
    return "ok"


async def delegate(context):
    return await context.run_subagent("sub")


TOOLS = [
    tool("look", dawdle, reads=["."]),
    tool("change", dawdle, writes=["a"]),
    tool("task", delegate),
]
CALLS = [Use(name, "{", "}") for name in ("look", "change", "task", "unknown")] + [Use("look", "{")]
BLOCKS = [*CALLS, Text("some ", "words"), Text(" "), Thinking("hm", "m")]

replies = st.builds(
    lambda blocks, ending, stop: Reply(*blocks, *ending, stop=stop),
    st.lists(st.sampled_from(BLOCKS), max_size=5),
    st.sampled_from([*[[]] * 8, [Cut()], [ErrorEvent()]]),
    st.sampled_from([*[None] * 8, "max_tokens", "pause_turn", "refusal", "end_turn"]),
)
answers = st.one_of(replies, replies, replies, st.sampled_from([HttpError(529), HttpError(400)]))
# After which event, how many turns of the event loop later, and whether it is an interrupt.
actions = st.tuples(st.integers(1, 50), st.integers(0, 8), st.sampled_from([True, True, False]))


@settings(max_examples=100)
@given(
    script=st.lists(answers, min_size=3, max_size=8),
    actions=st.lists(actions, min_size=1, max_size=6),
    allows=st.lists(st.booleans(), max_size=4),
)
def test_any_interrupt_leaves_a_valid_history(tmp_path, monkeypatch, script, actions, allows):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    monkeypatch.setattr(respond, "FIRST_DELAY_SECONDS", 0.0001)
    remaining = iter(script)

    def answer(body):
        is_last = last_blocks(body)[-1].get("text") == "last"
        return Reply("Done.") if is_last else next(remaining, Reply("Done."))

    with MockApi(otherwise=answer) as api:
        model = ClaudeModel(DEFAULT_MODEL, base_url=api.url)
        rig = Rig(model, tmp_path, tools=TOOLS, user=User(*allows, *[True] * 40))
        submitted = asyncio.run(converse(rig, actions))
    assert rig.replay()[:-1] in [request["messages"] for request in api.requests]
    withdrawn = {event.prompt_seq for event in rig.of(PromptWithdrawn)}
    kept = [e.text for e in rig.of(PromptSent) if e.seq not in withdrawn and not e.parent_id]
    handed_back = [text for ended in rig.of(TurnEnded) for text in ended.unsent]
    assert Counter(kept + handed_back) == Counter(submitted)
    assert not any("Internal error" in ended.error for ended in rig.of(TurnEnded))


async def converse(rig, actions):
    submitted = []

    def submit(text):
        submitted.append(text)
        rig.agent.submit(text)

    def act(ticks, is_interrupt):
        if rig.on_event is None:
            return
        if ticks:
            asyncio.get_running_loop().call_soon(act, ticks - 1, is_interrupt)
        elif is_interrupt:
            rig.agent.interrupt()
        else:
            submit(f"queued {len(submitted)}")

    async with rig:
        rig.on_event = lambda event: [act(*rest) for seq, *rest in actions if seq == event.seq]
        for number in range(3):
            submit(f"prompt {number}")
            await rig.idle()
        rig.on_event = None
        submit("last")
        assert (await rig.idle()).outcome is Outcome.DONE
        assert asyncio.all_tasks() == {asyncio.current_task()}
    return submitted
