"""A delta costs as much at the end of a long response as at its start, frames included."""

import asyncio
import json
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from pathlib import Path
from statistics import median

from prompt_toolkit.application.current import get_app

from agentrepl.core.blocks import TextBlock, ToolUseBlock
from agentrepl.model import deltas
from agentrepl.model.request import ModelRequest
from agentrepl.model.scripted import ScriptedModel
from scripts.benchmarks.figures import Figure
from scripts.benchmarks.rig import ENTER, Rig, running

_DELTA_CHARACTERS = 16
_DELTAS_PER_FRAME = 20  # as at 400 deltas a second
_BURST = _DELTA_CHARACTERS * _DELTAS_PER_FRAME
_SAMPLES = 40  # frames that are timed in a tenth, evenly spread
SECTION = """## Part {0}

The cache keeps **one entry** for each `key_{0}`, and drops the *oldest* when it is full. A reader
that misses waits for the writer, so that no value is ever computed twice.

1. Look the key up
2. Compute it if it is missing

```python
def lookup_{0}(cache, key):
    return cache.get(key) or compute(key, {0})  # may be slow
```

"""
_CODE = 'def step_{0}(data):\n    """Load part {0}."""\n    return load(data, {0})  # cached\n\n'
_ROW = "| {0} | `step_{0}` | **done** | loads part {0} of the data |\n"
_TABLE_HEAD = "| n | name | state | notes |\n|--:|---|---|---|\n"


def _repeated(unit: str, count: int) -> str:
    return "".join(map(unit.format, range(count)))


def _cases() -> Iterator[tuple[str, str, str]]:
    """Each has a name, the type of its block, and what is streamed."""
    code = _repeated(_CODE, 5000)
    yield "a 1 MB answer", "text", _repeated(SECTION, 3000)
    yield "a 20,000-line open fence", "text", f"```python\n{code}"
    yield "a 5,000-row table", "text", _TABLE_HEAD + _repeated(_ROW, 5000)
    yield "a 20,000-line write", "tool_use", json.dumps({"file_path": "a.py", "content": code})


async def measure(scratch: Path) -> AsyncIterator[Figure]:
    for name, kind, text in _cases():
        first, last, ending = await stream(kind, text, scratch)
        yield Figure(f"a delta of {name}, first tenth (CPU)", first * 1e6, "µs")
        yield Figure("  last tenth (CPU)", last * 1e6, "µs")
        yield Figure("  last against first", last / first, "×", under=1.5)
        yield Figure("  the frame in which it ends (CPU)", ending * 1e3, under=50)


class _Tap(ScriptedModel):
    """Streams one block, by hand."""

    def __init__(self, kind: str) -> None:
        super().__init__([])
        self._kind = kind
        self._on_delta: deltas.OnDelta = lambda _: None
        self.opened, self.closed = asyncio.Event(), asyncio.Event()

    async def stream(self, request: ModelRequest, on_delta: deltas.OnDelta) -> None:
        if self.closed.is_set():  # the request that carries the call's result
            await asyncio.Event().wait()
        self._on_delta = on_delta
        block = (
            TextBlock.of("") if self._kind == "text" else ToolUseBlock.of("toolu_1", "write", {})
        )
        on_delta(deltas.BlockStarted(0, block))
        self.opened.set()
        await self.closed.wait()
        on_delta(deltas.ResponseEnded())

    def send(self, text: str) -> None:
        for start in range(0, len(text), _DELTA_CHARACTERS):
            self._on_delta(deltas.TextAdded(0, text[start : start + _DELTA_CHARACTERS]))


class _Stream:
    """An application in which a text is streaming."""

    def __init__(self, rig: Rig, tap: _Tap, text: str) -> None:
        self._rig, self._tap, self._text = rig, tap, text
        self._done = 0
        self._painted = asyncio.Event()
        get_app().after_render += lambda _: self._painted.set()

    async def reach(self, offset: int) -> None:
        """In frames, so that all of it is parsed as it would be."""
        while self._done < offset:
            await self.frame(min(offset - self._done, 20 * _BURST))

    async def frame(self, characters: int) -> float:
        """Seconds for the deltas of so many more characters, and the frame that shows them."""
        began = time.thread_time()
        self._tap.send(self._text[self._done : self._done + characters])
        self._done += characters
        self._painted.clear()
        self._rig.window.scheduler.now()
        await self._painted.wait()
        return time.thread_time() - began

    async def end(self) -> float:
        await self.reach(len(self._text))
        began = time.thread_time()
        self._tap.closed.set()
        while not self._rig.tab.transcript.items[1].is_settled:  # noqa: ASYNC110
            await asyncio.sleep(0.001)
        await self.frame(0)
        return time.thread_time() - began


@asynccontextmanager
async def _streaming(kind: str, text: str, scratch: Path) -> AsyncIterator[_Stream]:
    tap = _Tap(kind)
    async with running((), scratch, model=tap) as rig:
        await rig.press(f"go{ENTER}", tap.opened.is_set)
        lexer = rig.tab.pages.look.highlighter.lexer
        while not (lexer("python", "") and lexer("", "a.py")):  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        yield _Stream(rig, tap, text)


async def stream(kind: str, text: str, scratch: Path) -> tuple[float, float, float]:
    """Seconds for a delta in the first and last tenth, and for the end of the response.

    Two applications take turns, so that both tenths see the machine at the same speed.
    """
    tenth = len(text) // 10
    async with _streaming(kind, text, scratch) as early, _streaming(kind, text, scratch) as late:
        first, last = [], []
        for offset in range(0, tenth - _BURST, tenth // _SAMPLES):
            await early.reach(offset)
            await late.reach(len(text) - tenth + offset)
            first.append(await early.frame(_BURST) / _DELTAS_PER_FRAME)
            last.append(await late.frame(_BURST) / _DELTAS_PER_FRAME)
        return median(first), median(last), await late.end()
