"""While a command prints 1 GB, keys echo at once and memory stays flat."""

import os
import select
import subprocess
import sys
import termios
import time
from collections.abc import AsyncIterator
from itertools import cycle
from pathlib import Path
from statistics import quantiles

from scripts.benchmarks.figures import Figure
from scripts.benchmarks.rig import SIZE
from tests.support.mock_api import MockApi, Reply, Use
from tests.support.pty import COMMAND

_LOGIN = "import os, sys; os.login_tty(os.dup(0)); os.execv(sys.argv[1], sys.argv[1:])"
_PATIENCE_SECONDS = 130
_START_SECONDS = 4  # for the SDK to load, so that its memory is not put down to the flood
_KEY_SECONDS = 0.02
_KEYS = "§¶¤¥"  # nothing else draws them
_ERASE = "\x7f"
_ENDED = "Flooded."
# One after another, in megabytes: short lines, coloured lines, and no line ends at all.
_FLOODS = {
    "yes": 400,
    r"yes $'tests/test_cache.py::test_lookup \e[32mPASSED\e[0m \e[1m[42%]\e[0m'": 200,
    r"yes 'no line ends here' | tr '\n' ' '": 400,
}


async def measure(scratch: Path) -> AsyncIterator[Figure]:
    command = "; ".join(f"{each} | head -c {size * 10**6}" for each, size in _FLOODS.items())
    echoes, early, late = flood(command, scratch)
    p95 = quantiles(echoes, n=20)[-1]
    yield Figure("key echo while a command prints 1 GB, p95 (wall)", p95, under=20)
    yield Figure(f"  the worst of {len(echoes)} (wall)", max(echoes))
    yield Figure("  memory after a tenth of the time", early, "MB")
    yield Figure("  memory at the end", late, "MB", under=round(early + 5))


def flood(command: str, home: Path) -> tuple[list[float], float, float]:
    """Each key's echo in ms, and the resident memory early and late in MB."""
    mark = home / "flooding"
    call = Use("bash", {"command": f"touch {mark.name}; {command}; rm {mark.name}"})
    with MockApi(Reply(call), Reply(_ENDED)) as api:
        terminal = RunningCommand(home, api.environment)
        try:
            terminal.wait_for("❯")
            terminal.pause(_START_SECONDS)
            terminal.type("go\r")
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while not mark.exists() and time.monotonic() < deadline:
                terminal.pause(_KEY_SECONDS)
            echoes: list[float] = []
            memory = []
            for key in cycle(_KEYS):
                if not mark.exists() or time.monotonic() > deadline:
                    break
                began = time.perf_counter()
                terminal.type(_ERASE + key)
                terminal.wait_for(key)
                echoes.append((time.perf_counter() - began) * 1000)
                memory.append(terminal.megabytes())
                terminal.pause(_KEY_SECONDS)
            terminal.wait_for(_ENDED)
            return echoes, memory[len(memory) // 10], max(memory[-1], terminal.megabytes())
        finally:
            terminal.close()


class RunningCommand:
    """The installed command. Its bytes are only searched: an emulator would be the slow part."""

    def __init__(self, home: Path, api: dict[str, str]) -> None:
        self._master, self._slave = os.openpty()
        termios.tcsetwinsize(self._slave, SIZE)
        environment = {"PATH": os.environ["PATH"], "HOME": str(home), "LANG": "C.UTF-8", **api}
        self._written = b""
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _LOGIN, COMMAND, "--mode", "bypass"],
            stdin=self._slave,
            cwd=home,
            env={**environment, "TERM": "xterm-256color"},
        )

    def type(self, keys: str) -> None:
        os.write(self._master, keys.encode())

    def wait_for(self, text: str) -> None:
        while text.encode() not in self._written:
            if not self._read(_PATIENCE_SECONDS):
                raise TimeoutError(f"agentrepl went quiet after {self._written[-500:]!r}")
        self._written = self._written.replace(text.encode(), b"")[-20_000:]

    def forget(self) -> None:
        self._written = b""

    def pause(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            self._read(left)

    def cpu_seconds(self) -> float:
        """Of all its threads so far, or 0 where that cannot be read finely enough."""
        clock = ~self._process.pid << 3 | 2  # as Linux's clock_getcpuclockid gives
        return time.clock_gettime(clock) if sys.platform == "linux" else 0.0

    def megabytes(self) -> float:
        pid = self._process.pid
        if sys.platform == "linux":
            pages = Path(f"/proc/{pid}/statm").read_text().split()[1]
            return int(pages) * os.sysconf("SC_PAGE_SIZE") / 1e6
        return int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(pid)])) * 1024 / 1e6

    def close(self) -> None:
        """As when the window is closed, so that it ends its command."""
        os.close(self._master)
        os.close(self._slave)
        try:
            self._process.wait(10)
        finally:
            self._process.kill()

    def _read(self, seconds: float) -> bool:
        is_ready = bool(select.select([self._master], [], [], seconds)[0])
        if is_ready:
            self._written += os.read(self._master, 1 << 16)
        return is_ready
