"""The installed command stays quick with eight tabs streaming, and an idle tab costs little."""

import time
from collections.abc import AsyncIterator
from itertools import cycle, islice
from pathlib import Path
from statistics import median, quantiles

from scripts.benchmarks.figures import Figure
from scripts.benchmarks.flooding import RunningCommand
from scripts.benchmarks.rig import Cost
from scripts.benchmarks.streaming import SECTION
from tests.support.mock_api import Gate, MockApi, Reply, Text

_MARKS = "αβγδεζηθ"  # one in each tab's draft, by which it is known; nothing else draws them
_KEYS = "§¶¤¥"
_ERASE = "\x7f"
_DELTA_CHARACTERS = 16
_DELTAS_PER_SECOND = 100  # in each tab, which is about 400 tokens
_STREAM_SECONDS = 60
_KEY_SECONDS = 0.023  # out of step with the frames
_SAMPLES = 200


class _Pace(Gate):
    """Stands between two deltas, and counts them."""

    sent = 0

    def hold(self) -> None:
        self.sent += 1
        time.sleep(1 / _DELTAS_PER_SECOND)


async def measure(scratch: Path) -> AsyncIterator[Figure]:
    for figure in _figures(scratch):
        yield figure


def _figures(home: Path) -> list[Figure]:
    paces = [_Pace() for _ in _MARKS]
    with MockApi(*(Reply(f"Hello {mark}.") for mark in _MARKS), *map(_answer, paces)) as api:
        command = RunningCommand(home, api.environment)
        try:
            megabytes = _open_tabs(command)
            for number, mark in enumerate(_MARKS, 1):
                command.type(f"\x1b{number}go\r{mark} ")
                command.wait_for(mark)
            command.pause(3)
            sent, began = sum(each.sent for each in paces), time.monotonic()
            echoes = [_time(command, _ERASE + key, key) for key in islice(cycle(_KEYS), _SAMPLES)]
            tabs = islice(cycle(enumerate(_MARKS, 1)), _SAMPLES)
            switches = [_time(command, f"\x1b{number}", mark) for number, mark in tabs]
            rate = (sum(each.sent for each in paces) - sent) / (time.monotonic() - began)
            if not all(0 < each.sent < _STREAM_SECONDS * _DELTAS_PER_SECOND for each in paces):
                raise RuntimeError("A tab was not streaming all the while.")
        finally:
            command.close()
    return [
        *_centiles("key echo with 8 tabs streaming", echoes, under=8),
        *_centiles("a switch between them", switches, under=10),
        Figure("deltas a second meanwhile, in all", rate, ""),
        Figure("an idle tab, after one exchange", megabytes, "MB", under=5),
    ]


def _answer(pace: _Pace) -> Reply:
    length = _STREAM_SECONDS * _DELTAS_PER_SECOND * _DELTA_CHARACTERS
    text = "".join(map(SECTION.format, range(length // len(SECTION) + 100)))
    starts = range(0, length, _DELTA_CHARACTERS)
    deltas = (text[start : start + _DELTA_CHARACTERS] for start in starts)
    return Reply(Text(*(part for delta in deltas for part in (delta, pace))))


def _open_tabs(command: RunningCommand) -> float:
    """Give each tab one exchange, and return the megabytes that each after the first adds."""
    command.wait_for("❯")
    sizes = []
    for mark in _MARKS:
        command.type("/new hello\r" if sizes else "hello\r")
        command.wait_for(f"{mark}.")
        # The first also loads, in the background, what all of them share.
        sizes.append(_settled_megabytes(command, 0.3 if sizes else 3))
    return (sizes[-1] - sizes[0]) / (len(sizes) - 1)


def _settled_megabytes(command: RunningCommand, quiet_seconds: float) -> float:
    before = 0.0
    while (now := command.megabytes()) > before + 0.1:
        before = now
        command.pause(quiet_seconds)
    return now


def _time(command: RunningCommand, keys: str, awaited: str) -> Cost:
    command.pause(_KEY_SECONDS)
    command.forget()
    cpu, wall = command.cpu_seconds(), time.perf_counter()
    command.type(keys)
    command.wait_for(awaited)
    return Cost((command.cpu_seconds() - cpu) * 1000, (time.perf_counter() - wall) * 1000)


def _centiles(what: str, costs: list[Cost], under: float) -> list[Figure]:
    """The CPU is all that the command used meanwhile, which a busy machine changes far less."""
    wall, cpu = [each.wall for each in costs], [each.cpu for each in costs]
    return [
        Figure(f"{what}, p95 (wall)", quantiles(wall, n=20)[-1], under=under),
        Figure("  median (wall)", median(wall)),
        *[Figure("  p95 (CPU)", quantiles(cpu, n=20)[-1])] * any(cpu),
        *[Figure("  median (CPU)", median(cpu))] * any(cpu),
    ]
