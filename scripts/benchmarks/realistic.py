"""A stored conversation of any length with the mix of a real one, the same on every run.

A fifth of its calls are one run of reads in the middle, which is drawn as a single stack. One call
in a thousand printed so much that its output is in a file.
"""

from collections.abc import Iterator
from itertools import count
from pathlib import Path
from random import Random

from attrs import evolve

from agentrepl.core import events
from agentrepl.core.blocks import parse_block
from agentrepl.core.calls import Call, Facts, Hit, Permit, Result, Status
from agentrepl.core.events import Event
from agentrepl.core.fs.folders import outputs_folder
from agentrepl.store import index, lines
from agentrepl.store.codec import encode
from agentrepl.tools.shell.capture import Capture
from tests.support.stored import store
from tests.support.stories import edited, finished, numbered, ran

LAST_WORDS = "Everything passes now"
RARE_WORD = "deadlock"  # once, folded away in the last call
LARGE_BYTES = 1_000_000

_CALLS_PER_LARGE = 1000
_NAMES = ("parser", "client", "widget", "schema", "render", "policy", "socket", "layout")
_USAGE = events.Usage(input_tokens=12, output_tokens=140, cache_read_tokens=48_000)
_PERMIT = Permit("reads only")
_THOUGHT = "The failure is in how the key is built, so I should see who else builds one. " * 4
_ANSWER = """Step {0} now **caches** its result in `load`, so a second call costs nothing.

- `fetch` runs once for each key
- the tests in `tests/test_{0}.py` cover both paths

```python
def load(key):
    return cached(key) or fetch(key)
```"""


def write(folder: Path, calls: int) -> Path:
    """Into the store, as the latest conversation of `folder`. Returns the log."""
    path = store(folder, events.PromptSent("Make it all faster.")).folder / index.LOG
    with path.open("ab") as file:
        for seq, event in enumerate(_Story(calls).events(), 3):
            stamps = {"seq": seq, "time": 1_700_000_000 + seq / 20}
            file.write(lines.as_line(encode(event) | stamps))
    return path


class _Story:
    def __init__(self, calls: int) -> None:
        self._total, self._left = calls, calls - 1
        self._random = Random(calls)
        self._responses = count()
        self._reads = [_read_result(name, 4 + 3 * n) for n, name in enumerate(_NAMES)]
        self._large = _large_result()

    def events(self) -> Iterator[Event]:
        has_run, larges = False, 0
        for turn in count():
            if not self._left:
                break
            yield events.PromptSent(f"Make step {turn} faster.")
            if not has_run and self._left < self._total * 0.7:
                has_run = True
                for _ in range(self._total // 5):
                    yield from self._respond(self._read())
            if larges * _CALLS_PER_LARGE < self._total - self._left - 10:
                larges += 1
                yield from self._respond(finished("bash", {"command": "make all"}, self._large))
            yield from self._work(turn)
            yield self._response([{"type": "text", "text": _ANSWER.format(turn)}])
            yield events.TurnEnded(events.Outcome.DONE)
        self._left = 1
        yield events.PromptSent("Check it all.")
        output = f"{numbered('ok', 20)}{RARE_WORD}\n{numbered('ok', 20)}"
        yield from self._respond(ran("make check", output))
        yield self._response([{"type": "text", "text": f"{LAST_WORDS}."}])
        yield events.TurnEnded(events.Outcome.DONE)

    def _work(self, turn: int) -> Iterator[Event]:
        random = self._random
        yield from self._respond(self._grep(), thought=_THOUGHT)
        if random.random() < 0.2:
            yield from self._respond(*(self._read() for _ in range(5)))
        for _ in range(random.randrange(1, 7)):
            yield from self._respond(self._read())
        if random.random() < 0.1:
            missing = Result.failed("There is no such file.", "no such file")
            yield from self._respond(finished("read", {"file_path": self._path()}, missing))
        if random.random() < 0.2:
            ticket = Result.succeeded(f'{{"id": {turn}, "state": "open", "labels": ["slow"]}}')
            yield from self._respond(finished("mcp__tracker__get_ticket", {"id": turn}, ticket))
        for is_last in (False,) * random.randrange(2) + (True,):
            old, new = "    return fetch(key)", f"    return cached(key, {turn})"
            yield from self._respond(edited(self._path(), old, new))
            log = "".join(f"test_{turn}.py::test_{n} \x1b[32mPASSED\x1b[0m\n" for n in range(12))
            ending = "13 passed\n" if is_last else "1 failed, 12 passed\n"
            yield from self._respond(ran(f"pytest test_{turn}.py", log + ending, int(not is_last)))

    def _respond(self, *wanted: Call, thought: str = "") -> Iterator[Event]:
        calls = wanted[: self._left]
        self._left -= len(calls)
        if not calls:
            return
        thinking = [{"type": "thinking", "thinking": thought, "signature": "s" * 300}]
        uses = [
            {"type": "tool_use", "id": c.id, "name": c.name, "input": c.arguments} for c in calls
        ]
        yield self._response([*(thinking if thought else ()), *uses], "tool_use")
        for call in calls:
            assert call.result
            yield events.CallStarted(call.id, _PERMIT)
            yield events.CallFinished(call.id, call.result)

    def _response(self, blocks: list[dict[str, object]], stop_reason: str = "end_turn") -> Event:
        name = f"msg_{next(self._responses)}"
        return events.ResponseFinished(
            name, tuple(map(parse_block, blocks)), stop_reason, "claude", _USAGE, 0.01
        )

    def _path(self) -> str:
        random = self._random
        return f"src/{random.choice(_NAMES)}/{random.choice(_NAMES)}_{random.randrange(999)}.py"

    def _read(self) -> Call:
        return finished("read", {"file_path": self._path()}, self._random.choice(self._reads))

    def _grep(self) -> Call:
        hits = tuple(Hit(self._path(), n, "    return fetch(key)", ((11, 16),)) for n in (4, 9, 31))
        text = "".join(f"{hit.path}:{hit.line}:{hit.text}\n" for hit in hits)
        facts = Facts(count=len(hits), file_count=len(hits), hits=hits)
        return finished("grep", {"pattern": "fetch"}, Result.succeeded(text, facts))


def _read_result(name: str, functions: int) -> Result:
    code = "".join(f"def {name}_{n}(key):\n    return fetch(key)\n" for n in range(functions))
    rows = code.splitlines()
    text = "\n".join(f"{number}\t{row}" for number, row in enumerate(rows, 1))
    facts = Facts(first_line=1, last_line=len(rows), total_lines=len(rows))
    return Result.succeeded(text, facts, output=code)


def _large_result() -> Result:
    """Cut and saved as a command's output is."""
    outputs_folder().mkdir(parents=True, exist_ok=True)
    numbers = count()
    capture = Capture(lambda: outputs_folder() / f"output-{next(numbers):016x}.txt")
    line = b"compiling src/render/layout.c \x1b[32mdone\x1b[0m\n"
    capture.feed(line * (LARGE_BYTES // len(line)))
    printed = capture.take()
    result = Result(
        Status.SUCCEEDED, printed.text, Facts(exit_code=0, total_lines=printed.total_lines)
    )
    return evolve(result, output=printed.output, output_file=printed.output_file)
