"""The mock's side: work, answers and summaries, with every kind of failure among them."""

import itertools
import re
import time
from collections import Counter
from random import Random
from typing import Any

from agentrepl.agent.context.compaction import summary_prompt
from agentrepl.agent.context.system_prompt import SUBAGENT_NOTE
from scripts.soaking.calls import Calls
from scripts.soaking.ledger import Ledger
from tests.support.mock_api import (
    Cut,
    ErrorEvent,
    Gate,
    HttpError,
    Raw,
    Reply,
    Text,
    Thinking,
    Use,
    last_blocks,
)

_ASKS_FOR_SUMMARY = summary_prompt(0, (), "")[:60]
_PROSE = [
    "Looking.",
    "## Found\n\n- one **thing**\n- and `another`\n\n```python\nx = 1\n```\n",
    "| a | b |\n|---|---|\n| 宽字 | é\u0301 👩‍💻 |\n",
    "Odd \x1b[31m text \x07\x00 and a long" + " line" * 60,
]
_FAULTS = {  # in a hundred requests
    "": 82,
    "429": 3,
    "529": 3,
    "400": 0.5,
    "cut stream": 3,
    "garbled stream": 0.5,
    "output limit": 1,
    "slow stream": 3,
    "stalled stream": 1.5,
    "endless command": 1.5,
}


class _Pause(Gate):
    def __init__(self, seconds: float) -> None:
        super().__init__()
        self._seconds = seconds

    def hold(self) -> None:
        time.sleep(self._seconds)


class _Done(Gate):
    """At the end of a response, it notes that all of it has been sent."""

    def __init__(self, ledger: Ledger, body: dict[str, Any], response_id: str) -> None:
        super().__init__()
        self.hold = lambda: ledger.answered(body, response_id)


class Model:
    """The mocks call `answer` from their threads, one at a time."""

    def __init__(self, ledger: Ledger, tally: Counter[str]) -> None:
        self.is_resting = False  # it ends every turn at once
        self.stuck_at = 0.0
        self.asked_at = 0.0
        self._stuck_turn = -1
        self._ledger, self._tally = ledger, tally
        self._ids = (f"toolu_{n}_" for n in itertools.count(1))
        self._seed, self._numbers = "", itertools.count()

    @property
    def is_stuck(self) -> bool:
        """Nothing but an interrupt can help. That may be in a /compact, which logs only its end."""
        return self._stuck_turn == self._tally["turn"]

    def begin(self, seed: str) -> None:
        self._seed, self._numbers = seed, itertools.count()
        self.is_resting, self._stuck_turn = False, -1

    def answer(self, api: str, body: dict[str, Any]) -> Reply | HttpError:
        self.asked_at, number = time.monotonic(), next(self._numbers)
        rng = Random(f"{self._seed} {number}")
        self._tally["requests"] += 1
        self._tally[api] += 1
        is_summary = _ASKS_FOR_SUMMARY in last_blocks(body)[-1].get("text", "")
        is_subagent = SUBAGENT_NOTE in "".join(block["text"] for block in body["system"])
        self._ledger.asked(body, is_summary=is_summary, is_subagent=is_subagent)
        calls = Calls(
            rng, self._ids, [*dict.fromkeys(re.findall(r"job\d+", str(body["messages"])))]
        )
        parts: list[Any] = [Thinking("Let me think.")] * rng.randrange(2) + [rng.choice(_PROSE)]
        is_calm = self.is_resting or number == 0
        if not (is_summary or self.is_resting or rng.random() < (0.4 if is_subagent else 0.06)):
            parts += (calls.job() + calls.terminal()) * (number == 0)
            parts += calls.some(may_delegate=not is_subagent)
        fault = "" if is_calm else rng.choices(list(_FAULTS), list(_FAULTS.values()))[0]
        self._tally[fault] += 1
        if fault.isdigit():
            wait = {"retry-after-ms": str(rng.randrange(100))} if rng.random() < 0.8 else {}
            return HttpError(int(fault), headers=wait)
        if fault == "endless command":
            parts += calls.endless()
        if fault in ("endless command", "stalled stream"):
            self.stuck_at, self._stuck_turn = time.monotonic(), self._tally["turn"]
        self._tally["malformed call"] += calls.malformed
        response_id = f"msg_{self._tally['requests']}_"
        if not (fault or is_summary):
            parts.append(_Done(self._ledger, body, response_id))
        stop = "max_tokens" if fault == "output limit" else None
        return Reply(*_spoiled(parts, fault, rng), stop=stop, id=response_id)


def _spoiled(parts: list[Any], fault: str, rng: Random) -> list[Any]:
    """The fault comes between two blocks, or in the middle of one."""
    step = {
        "cut stream": rng.choice((Cut(), Cut(cleanly=True), ErrorEvent())),
        "garbled stream": Raw(b'event: content_block_delta\ndata: {"type": \xff\n\n'),
        "slow stream": _Pause(rng.random() / 2),
        "stalled stream": Gate(),
    }.get(fault)
    if step is None:
        return parts
    at = rng.randrange(len(parts))
    block = Text(parts[at]) if isinstance(parts[at], str) else parts[at]
    if rng.random() < 0.3:
        return [*parts[:at], step, *parts[at:]]
    [text] = block.parts
    halves = text[: len(text) // 2], step, text[len(text) // 2 :]
    split = Use(block.name, *halves, id=block.id) if type(block) is Use else type(block)(*halves)
    return [*parts[:at], split, *parts[at + 1 :]]
