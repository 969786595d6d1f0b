"""The prompt takes keys before the SDK, which needs over a second, has been imported."""

import asyncio
import json
import os
import select
import subprocess
import sys
import termios
import time
from collections.abc import AsyncIterator
from pathlib import Path
from statistics import median

from scripts.benchmarks.figures import Figure
from scripts.benchmarks.rig import SIZE
from tests.support.files import write
from tests.support.pty import COMMAND

_RUNS, _PAIRS = 5, 11
_PATIENCE_SECONDS = 30
_KEY = "§".encode()
# With -X importtime, Python writes this to the same terminal when the import has finished.
_SDK_IMPORTED = b" anthropic\r\n"
_LOGIN = "import os, sys; os.login_tty(os.dup(0)); os.execv(sys.argv[1], sys.argv[1:])"


async def measure(scratch: Path) -> AsyncIterator[Figure]:
    echoes = [_launch(scratch, [], [_KEY])[0] for _ in range(_RUNS)]
    yield Figure("launch to the echo of a first key (wall)", median(echoes))
    runs = [_launch(scratch, ["-X", "importtime"], [_KEY, _SDK_IMPORTED]) for _ in range(3)]
    yield Figure("  `anthropic` is imported this much later (wall)", median(b - a for a, b in runs))
    yield Figure("  launches in which it came first", sum(b <= a for a, b in runs), "", under=1)
    empty, full = scratch / "empty", scratch / "full"
    empty.mkdir()
    write(full / ".claude", _claude_folder())
    trust = await asyncio.create_subprocess_exec(
        COMMAND, "trust", cwd=full, env={"HOME": str(scratch)}, stdout=subprocess.DEVNULL
    )
    await trust.wait()
    extra = [
        _launch(scratch, [], [_KEY], full)[0] - _launch(scratch, [], [_KEY], empty)[0]
        for _ in range(_PAIRS)
    ]
    yield Figure("  more with 100 rules, 30 commands, 10 subagents (wall)", median(extra), under=20)


def _claude_folder() -> dict[str, str]:
    """There are 100 permission rules and 100 rule files, half of those with paths.

    Every command has tools for which trust is checked.
    """
    body = "Keep to the conventions of the code around you, and test what you change.\n" * 25
    allow = [f"Bash(make part{number}:*)" for number in range(90)]
    deny = [f"Read(./private{number}/**)" for number in range(10)]
    files = {"settings.json": json.dumps({"permissions": {"allow": allow, "deny": deny}})}
    for number in range(100):
        front = f"---\npaths:\n  - 'src/part{number}/**/*.{{ts,tsx}}'\n---\n" * (number % 2)
        files[f"rules/group{number % 5}/{number}.md"] = front + body
    for number in range(30):
        front = f"description: Step {number}\nallowed-tools: Bash(git add:*), Read"
        files[f"commands/{number}.md"] = f"---\n{front}\n---\n!`git status`\n{body}"
    for number in range(10):
        front = f"description: Helper {number}\ntools: Read, Grep\nmodel: haiku"
        files[f"agents/{number}.md"] = f"---\n{front}\n---\n{body}"
    return files


def _launch(
    home: Path, flags: list[str], awaited: list[bytes], folder: Path | None = None
) -> list[float]:
    """Types a key once the prompt is there. Returns when each of `awaited` was seen, in ms."""
    master, slave = os.openpty()
    termios.tcsetwinsize(slave, SIZE)
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "TERM": "xterm-256color",
        "LANG": "C.UTF-8",
        "ANTHROPIC_API_KEY": "unused",  # no prompt is sent, so there is no request
    }
    command = [sys.executable, "-I", "-S", "-c", _LOGIN, sys.executable, *flags, COMMAND]
    started = time.perf_counter()
    process = subprocess.Popen(command, stdin=slave, cwd=folder or home, env=environment)
    written, seen, is_typed = b"", dict[bytes, float](), False
    try:
        while len(seen) < len(awaited):
            if not select.select([master], [], [], _PATIENCE_SECONDS)[0]:
                raise TimeoutError(f"agentrepl went quiet after {written[-500:]!r}")
            written += os.read(master, 1 << 16)
            now = (time.perf_counter() - started) * 1000
            seen = {text: seen.get(text, now) for text in awaited if text in written}
            # By its first frame the terminal is raw, so an echo can only be the application's.
            if not is_typed and "❯".encode() in written:
                is_typed = bool(os.write(master, _KEY))
    finally:
        process.kill()
        process.wait()
        os.close(master)
        os.close(slave)
    return [seen[text] for text in awaited]
