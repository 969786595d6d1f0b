"""A long conversation is back on screen and takes keys at once, and a long list is quick."""

import os
import select
import subprocess
import sys
import termios
import time
from collections.abc import AsyncIterator
from pathlib import Path
from statistics import median
from unittest.mock import patch

from agentrepl.store import shelf
from agentrepl.tools.workspace import Workspace
from scripts.benchmarks.conversations import CALLS_PER_TURN, turns
from scripts.benchmarks.figures import Figure
from scripts.benchmarks.rig import SIZE
from tests.support.pty import COMMAND
from tests.support.stored import exchange, store

_RUNS = 5
_CONVERSATIONS = 5_000
_PATIENCE_SECONDS = 30
_KEY = "§".encode()
_LOGIN = "import os, sys; os.login_tty(os.dup(0)); os.execv(sys.argv[1], sys.argv[1:])"


async def measure(scratch: Path) -> AsyncIterator[Figure]:
    folder = Workspace(scratch).root
    with patch.dict(os.environ, XDG_DATA_HOME=str(folder / "data")):
        for calls, under in ((100, None), (10_000, 1000)):
            store(folder, *turns(calls // CALLS_PER_TURN))
            wall, cpu = zip(*(_resume(folder) for _ in range(_RUNS)), strict=True)
            what = f"-c with {calls:,} calls, to the echo of a key"
            yield Figure(f"{what} (wall)", median(wall), under=under)
            yield Figure(f"{what} (CPU)", median(cpu), under=under)
        for number in range(_CONVERSATIONS):
            store(folder / str(number % 50), *exchange(f"Make step {number} faster."))
        for what, most in (("list one folder's", 0), ("find the latest", 1)):
            started = time.process_time()
            shelf.listings(folder / "0", most=most)
            spent = (time.process_time() - started) * 1000
            yield Figure(f"{what} of {_CONVERSATIONS:,} conversations (CPU)", spent)


def _resume(folder: Path) -> tuple[float, float]:
    """Types a key once the conversation's end is on screen. Both times are in ms."""
    master, slave = os.openpty()
    termios.tcsetwinsize(slave, SIZE)
    environment = {name: os.environ[name] for name in ("PATH", "XDG_DATA_HOME")} | {
        "HOME": str(folder),
        "TERM": "xterm-256color",
        "LANG": "C.UTF-8",
        "ANTHROPIC_API_KEY": "unused",  # no prompt is sent, so there is no request
    }
    command = [sys.executable, "-I", "-S", "-c", _LOGIN, COMMAND, "-c"]
    started, before = time.perf_counter(), os.times()
    process = subprocess.Popen(command, stdin=slave, cwd=folder, env=environment)
    written, is_typed = b"", False
    try:
        while _KEY not in written:
            if not select.select([master], [], [], _PATIENCE_SECONDS)[0]:
                raise TimeoutError(f"agentrepl went quiet after {written[-500:]!r}")
            written += os.read(master, 1 << 16)
            if not is_typed and b"caches" in written:
                is_typed = bool(os.write(master, _KEY))
        wall = time.perf_counter() - started
    finally:
        process.kill()
        process.wait()
        os.close(master)
        os.close(slave)
    after = os.times()
    cpu = after.children_user + after.children_system
    return wall * 1000, (cpu - before.children_user - before.children_system) * 1000
