"""Whenever the user interrupts, the API takes the next request and no row is left running."""

import asyncio
import random
from collections import Counter

import pytest

from agentrepl.core.events import Outcome, PromptSent, PromptWithdrawn, TurnEnded
from tests.support.agent_rig import User, tool
from tests.support.mock_api import (
    Cut,
    ErrorEvent,
    HttpError,
    Reply,
    Text,
    Thinking,
    Use,
    last_blocks,
)

TURNS = 25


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
CALLS = [Use(name, "{", "}") for name in ("look", "look", "change", "change", "task", "unknown")]
BLOCKS = [*CALLS, Use("look", "{"), Text("some ", "words"), Text(" "), *[Thinking("h", "m")] * 3]
STOPS = [*[None] * 16, "max_tokens", "pause_turn", "refusal", "end_turn"]


def random_answer(dice):
    if dice.random() < 0.06:
        return HttpError(dice.choice([400, 529]))
    fault = [dice.choice([Cut(), ErrorEvent()])] if dice.random() < 0.06 else []
    return Reply(*dice.choices(BLOCKS, k=dice.randint(0, 4)), *fault, stop=dice.choice(STOPS))


class Meddler:
    """Types now and then, and interrupts some ticks of the event loop after some event."""

    def __init__(self, agent, dice):
        self.submitted = []
        self.is_meddling = True
        self._agent, self._dice = agent, dice

    def submit(self, text):
        self.submitted.append(text)
        self._agent.submit(text)

    def on_event(self, event):
        # Deltas are many, and would leave few interrupts for the calls.
        if self._dice.random() < (0.1 if event.is_durable else 0.04):
            self._act(self._dice.randint(0, 6))

    def _act(self, ticks):
        if not self.is_meddling:
            return
        if ticks:
            asyncio.get_running_loop().call_soon(self._act, ticks - 1)
        elif self._dice.random() < 0.8:
            self._agent.interrupt()
        else:
            self.submit(f"queued {len(self.submitted)}")


# Plain seeds and long conversations: hypothesis favours scripts too short to get far.
@pytest.mark.parametrize("seed", range(12))
async def test_any_interrupt_leaves_a_valid_history(start, api, seed):
    dice, server_dice = random.Random(seed), random.Random(f"server {seed}")

    def answer(body):
        is_last = last_blocks(body)[-1].get("text") == "last"
        return Reply("Done.") if is_last else random_answer(server_dice)

    user = User(*(dice.random() < 0.8 for _ in range(1000)))
    async with start(*[answer] * 1000, tools=TOOLS, user=user) as rig:
        meddler = Meddler(rig.agent, dice)
        rig.on_event = meddler.on_event
        for number in range(TURNS):
            meddler.submit(f"prompt {number}")
            await rig.idle()
        meddler.is_meddling = False
        meddler.submit("last")
        assert (await rig.idle()).outcome is Outcome.DONE
        assert asyncio.all_tasks() == {asyncio.current_task()}

    assert api.rejections == []
    assert rig.replay()[:-1] in [request["messages"] for request in api.requests]
    endings = rig.of(TurnEnded)
    assert Outcome.INTERRUPTED in {ended.outcome for ended in endings}
    assert not any("Internal error" in ended.error for ended in endings)
    withdrawn = {event.prompt_seq for event in rig.of(PromptWithdrawn)}
    kept = [e.text for e in rig.of(PromptSent) if e.seq not in withdrawn and not e.parent_id]
    handed_back = [text for ended in endings for text in ended.unsent]
    assert Counter(kept + handed_back) == Counter(meddler.submitted)
