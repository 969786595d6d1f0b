"""A huge result opens as quickly as a small one."""

from collections.abc import AsyncIterator
from pathlib import Path
from statistics import median

from agentrepl.core.calls import Call, Facts, Result, Status
from agentrepl.tools.shell.capture import HEAD_CHARS, TAIL_CHARS
from scripts.benchmarks.figures import Figure
from scripts.benchmarks.rig import ENTER, ESC, running
from tests.support.stories import finished, response

_RUNS = 5
_MARK = "zq"  # in the output, beyond what a preview shows


async def measure(scratch: Path) -> AsyncIterator[Figure]:
    lines = (
        f"tests/test_{n:06}.py::test_case \x1b[32mPASSED\x1b[0m ✓ {_MARK * (n == 20)}\n"
        for n in range(100_000)
    )
    record = '{"id": 1234, "ok": true},'
    outputs = {
        "100,000 lines": "".join(lines),
        "a 5 MB line": record * 40 + _MARK * 2 + record * (5 * 2**20 // len(record)),
    }
    for name, text in outputs.items():
        for place, file in (("in memory", None), ("on disk", scratch / "output")):
            for way, key in (("inline", ENTER), ("in a pane", "o")):
                costs = [await _open(_command(text, file), key, scratch) for _ in range(_RUNS)]
                yield Figure(f"open {name} {place}, {way} (CPU)", median(costs), under=50)


def _command(text: str, file: Path | None) -> Call:
    if file:
        file.write_text(text, encoding="utf-8")  # anew, so that no earlier reading of it is reused
    kept = text[:HEAD_CHARS] + text[-TAIL_CHARS:]
    result = Result(
        Status.SUCCEEDED,
        kept,
        Facts(exit_code=0, total_lines=len(text.splitlines())),
        output=kept if file else text,
        output_file=str(file) if file else None,
    )
    return finished("bash", {"command": "make report"}, result)


async def _open(call: Call, key: str, scratch: Path) -> float:
    """In a new application each time, so that nothing is cached."""
    async with running(response(call), scratch) as rig:
        await rig.press(ESC)
        return (await rig.press(key, lambda: rig.painted(_MARK))).cpu
