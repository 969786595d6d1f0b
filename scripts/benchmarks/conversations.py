"""Generated conversations, the same on every run."""

from collections.abc import Iterator
from itertools import count, islice

from agentrepl.core.calls import Call
from agentrepl.core.events import Event, Outcome, PromptSent, TurnEnded
from tests.support.stories import edited, one_by_one, ran, read, said


def turns(total: int) -> Iterator[Event]:
    """Each has a prompt, a stack of five reads, a failure, an edit, a command and an answer."""
    for number in islice(count(), total):
        yield PromptSent(f"Make step {number} faster.")
        yield from one_by_one(_calls(number))
        yield said(f"Step {number} now **caches** its result in `load`, and the tests pass.")
        yield TurnEnded(Outcome.DONE)


def _calls(number: int) -> list[Call]:
    code = "".join(f"def step_{n}(data):\n    return load(data, {number})\n" for n in range(20))
    log = "".join(f"tests/test_{number}.py::test_{n} \x1b[32mPASSED\x1b[0m\n" for n in range(30))
    return [
        *(read(f"src/part_{number}/step_{n}.py", code) for n in range(5)),
        ran(f"pytest tests/test_{number}.py", f"{log}1 failed\n", exit_code=1),
        edited(f"src/part_{number}/load.py", "    return fetch(key)", "    return cached(key)"),
        ran(f"pytest tests/test_{number}.py", f"{log}31 passed\n"),
    ]
