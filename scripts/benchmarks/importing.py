"""Another agent's log shows at once, and its cost grows no faster than its size."""

import json
import os
import time
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from statistics import median
from unittest import mock

from agentrepl.cli.gc_tuning import enable_tuning, finish_loading
from agentrepl.store.importers.discovery import discover
from agentrepl.store.importers.reader import LogReader
from agentrepl.view.rows.appearance import Appearance
from scripts.benchmarks.figures import Figure
from scripts.benchmarks.launching import launch
from scripts.benchmarks.memory import in_new_process, peak_bytes
from tests.store.importers.samples import answer, assistant, use, user

_MB = 10**6


async def measure(scratch: Path) -> AsyncIterator[Figure]:
    small, large = _log(scratch / "small.jsonl", 10 * _MB), _log(scratch / "large.jsonl", 100 * _MB)
    script = [(b"Mend part 1", b""), (b"loading", b"")]
    wall, cpu = zip(*(launch(scratch, ["view", str(large)], script) for _ in range(3)), strict=True)
    what = "view of 100 MB, to a screen with progress"
    yield Figure(f"{what} (wall)", median(wall), under=1000)
    yield Figure(f"{what} (CPU)", median(cpu), under=1000)

    (quick, less), (slow, more) = [await in_new_process(_cost, log) for log in (small, large)]
    yield Figure("all of a 100 MB log (CPU)", slow * 1000)
    yield Figure("time for 100 MB against 10 MB (CPU)", slow / quick, "×", under=12)
    yield Figure("memory for a 100 MB log", more / _MB, "MB")
    yield Figure("memory for 100 MB against 10 MB", more / less, "×", under=12)

    project = scratch / ".claude/projects/shop"
    project.mkdir(parents=True)
    for number in range(2000):
        os.link(small, project / f"{number}.jsonl")
    with mock.patch.dict(os.environ, {"HOME": str(scratch)}, clear=True):
        start = time.process_time()
        assert len(discover(scratch)) == 2000
    yield Figure("find 2,000 logs (CPU)", (time.process_time() - start) * 1000, under=1500)


def _log(path: Path, size_bytes: int) -> Path:
    with path.open("w", encoding="utf-8") as file:
        turn = 0
        while file.tell() < size_bytes:
            turn += 1
            file.writelines(json.dumps(record) + "\n" for record in _turn(turn))
    return path


def _turn(turn: int) -> Iterator[object]:
    code = "".join(f"{line:>6}→    total += price({turn}, {line})\n" for line in range(1, 150))
    patch = {"structuredPatch": [{"oldStart": 3, "newStart": 3, "lines": [" a", "-b", "+c"] * 5}]}
    yield user(f"Mend part {turn}", uuid=f"u{turn}")
    for name, arguments, text, extra in (
        ("Read", {"file_path": "till.py"}, code, {"file": {"content": code, "totalLines": 149}}),
        ("Edit", {"file_path": "till.py", "old_string": "b", "new_string": "c"}, "Done", patch),
        ("Bash", {"command": "pytest"}, "test_till.py PASSED\n" * 50, {}),
    ):
        key = f"{name}{turn}"
        yield assistant(key, {"type": "text", "text": "The next step. " * 10}, uuid=f"t{key}")
        yield assistant(key, use(key, name, **arguments), uuid=f"c{key}")
        yield user(answer(key, text), toolUseResult=extra, uuid=f"r{key}")


def _fold(path: Path) -> None:
    transcript, reader = Appearance().new_transcript(), LogReader(path)
    while not reader.is_at_end:
        for event in reader.read():
            transcript.apply(event)
    for event in reader.finish():
        transcript.apply(event)


def _cost(path: Path) -> tuple[float, int]:
    """Seconds of CPU, and bytes of memory."""
    enable_tuning()  # as `view` has the collector while it reads
    finish_loading()
    start, before = time.process_time(), peak_bytes()
    _fold(path)
    return time.process_time() - start, peak_bytes() - before
