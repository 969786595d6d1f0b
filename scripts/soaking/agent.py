"""What the other agent does: the tests' fake one, with a script of random turns."""

import json
import sys
from pathlib import Path
from random import Random

from tests.support import fake_acp_agent
from tests.support.fake_acp_agent import read, run

NAME = "fake"
_TURNS = 400
_COMMANDS = ["ls", "cat notes.md", "exit 3", "seq 30000", "echo more >> notes.md", "sleep 0.3"]


def settings(folder: Path) -> str:
    arguments = ["-I", "-S", fake_acp_agent.__file__, str(folder / "script.json")]
    return f"[acp.{NAME}]\ncommand = {json.dumps(sys.executable)}\nargs = {json.dumps(arguments)}\n"


def write_script(folder: Path, seed: str) -> None:
    """Give the agent new turns, to take from the first."""
    rng = Random(f"{seed} agent")
    turns = [_turn(rng, f"agent_{seed.replace(' ', '_')}_{number}") for number in range(_TURNS)]
    folder.mkdir(exist_ok=True)
    (folder / "script.json").write_text(json.dumps({"turns": turns}))
    (folder / "heard.jsonl").unlink(missing_ok=True)


def _turn(rng: Random, name: str) -> list[list[object]]:
    def step(call_id: str) -> list[object]:
        how = rng.choice(("ask", "ask", "just"))
        unended = {"toolCallId": call_id, "kind": "execute", "status": "in_progress"}
        plan = {"entries": [{"content": "Do it", "status": rng.choice(("pending", "dropped"))}]}
        steps = [
            (10, run(rng.choice(_COMMANDS), how, call_id)),
            (10, read("notes.md", how, call_id)),
            (3, ["together", *(read("notes.md", "ask", call_id + each) for each in "ab")]),
            (4, ["say", "Some **words** 宽 \x1b[31m\n"]),
            (1, ["update", "plan", plan]),
            (1, ["update", "tool_call", {**unended, "rawInput": {"command": "ls"}}]),
            (0.5, ["print", "not the protocol"]),
            (0.5, ["die", "out of cheese"]),
        ]
        weights, choices = zip(*steps, strict=True)
        return rng.choices(choices, weights)[0]

    return [step(f"{name}_{number}") for number in range(rng.randint(2, 12))]
