"""The installed command in a terminal, timed until it has shown something."""

import os
import select
import subprocess
import sys
import termios
import time
from collections.abc import Sequence
from pathlib import Path

from scripts.benchmarks.rig import SIZE
from tests.support.pty import COMMAND

_PATIENCE_SECONDS = 30
_LOGIN = "import os, sys; os.login_tty(os.dup(0)); os.execv(sys.argv[1], sys.argv[1:])"


def launch(
    home: Path, arguments: Sequence[str], script: Sequence[tuple[bytes, bytes]]
) -> tuple[float, float]:
    """`script` is what to wait for, each with the keys to type then. Wall and CPU time, in ms."""
    master, slave = os.openpty()
    termios.tcsetwinsize(slave, SIZE)
    environment = {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "XDG_DATA_HOME": str(home / "data"),
        "TERM": "xterm-256color",
        "LANG": "C.UTF-8",
        "ANTHROPIC_API_KEY": "unused",  # no prompt is sent, so there is no request
    }
    command = [sys.executable, "-I", "-S", "-c", _LOGIN, COMMAND, *arguments]
    started, before = time.perf_counter(), os.times()
    process = subprocess.Popen(command, stdin=slave, cwd=home, env=environment)
    written = b""
    try:
        for awaited, keys in script:
            while awaited not in written:
                if not select.select([master], [], [], _PATIENCE_SECONDS)[0]:
                    raise TimeoutError(f"agentrepl went quiet after {written[-500:]!r}")
                written += os.read(master, 1 << 16)
            os.write(master, keys)
        wall = time.perf_counter() - started
    finally:
        process.kill()
        process.wait()
        os.close(master)
        os.close(slave)
    after = os.times()
    cpu = after.children_user + after.children_system
    return wall * 1000, (cpu - before.children_user - before.children_system) * 1000
