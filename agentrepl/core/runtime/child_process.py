"""Runs a program that speaks on its stdin and stdout, and ends it with all that it started."""

import asyncio
import os
import signal
from asyncio.subprocess import DEVNULL, PIPE, Process, SubprocessStreamProtocol
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Self, cast

from agentrepl.core.json_data import MAX_MESSAGE_BYTES

YIELD_SECONDS = 0.002  # so that a flood leaves the event loop to the keys
_MAX_LOG_BYTES = 1024 * 1024
_TAIL_BYTES = 2000
_GRACE_SECONDS = 0.3
# Its input ends when we do, even by SIGKILL.
_REAPER_SCRIPT = 'read _; kill -s TERM -- "-$0" && sleep 1 && kill -s KILL -- "-$0"'


class StderrLog:
    """Keeps what a program prints beside its messages. That goes to a file, never to the screen."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._tail = b""

    @property
    def last_line(self) -> str:
        """Return the last line that speaks of an error, or else the very last.

        A runtime may sign off with its name.
        """
        lines = self._tail.decode(errors="replace").strip().splitlines()
        telling = [line for line in lines if "error" in line.lower()] or lines
        return telling[-1].strip()[:200] if telling else ""

    def add(self, data: bytes) -> None:
        self._tail = (self._tail + data[-_TAIL_BYTES:])[-_TAIL_BYTES:]
        with suppress(OSError):
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            flags = os.O_WRONLY | os.O_APPEND | os.O_CREAT
            with open(os.open(self.path, flags, 0o600), "ab") as file:
                if file.tell() + len(data) > _MAX_LOG_BYTES:
                    file.truncate(0)
                file.write(data[-_MAX_LOG_BYTES:])


class ChildProcess:
    """Holds a running program, in a process group of its own. Call `aclose` to end it."""

    def __init__(self, process: Process, reaper: Process, stderr_log: StderrLog) -> None:
        assert process.stdin and process.stdout
        self.stdout, self._stdin = process.stdout, process.stdin
        self._process = process
        self._reaper = reaper
        self._stderr_log = stderr_log
        self._stderr_reader = asyncio.create_task(self._read_stderr())

    @classmethod
    async def start(
        cls, argv: Sequence[str], folder: Path, env: Mapping[str, str], stderr_log: StderrLog
    ) -> Self:
        """Start a program. Raises `OSError`."""
        loop = asyncio.get_running_loop()
        child, pipes = await loop.subprocess_exec(
            lambda: _Pipes(MAX_MESSAGE_BYTES, loop),
            *argv,
            cwd=folder,
            env=env,
            stdin=PIPE,
            stdout=PIPE,
            stderr=PIPE,
            start_new_session=True,
        )
        process = Process(child, pipes, loop)
        try:
            reaper = await asyncio.create_subprocess_exec(
                *("/bin/sh", "-c", _REAPER_SCRIPT, str(process.pid)),
                stdin=PIPE,
                stdout=DEVNULL,
                stderr=DEVNULL,
                env={"PATH": os.defpath},
                start_new_session=True,
            )
        except BaseException:
            _kill(process)
            raise
        return cls(process, reaper, stderr_log)

    def write(self, data: bytes) -> None:
        if not self._stdin.is_closing():
            self._stdin.write(data)  # undrained: a deaf program holds nobody up

    async def why_it_ended(self) -> str:
        """Return the cause, with the program's last words, once its output has ended."""
        if await self._has_ended(_GRACE_SECONDS):  # its last words may still be in the pipe
            await asyncio.wait([self._stderr_reader], timeout=_GRACE_SECONDS)
        code, words = self._process.returncode, self._stderr_log.last_line
        cause = "it closed its output" if code is None else f"it exited with code {code}"
        return f"{cause}: {words}" if words else cause

    def kill(self) -> None:
        _kill(self._process)

    async def aclose(self, grace_seconds: float = _GRACE_SECONDS) -> None:
        """Close its input, then send TERM, then KILL. Nothing else may be reading `stdout`."""
        try:
            self._stdin.close()
            if not await self._has_ended(grace_seconds):
                _signal(self._process.pid, signal.SIGTERM)
                await self._has_ended(grace_seconds)
        finally:
            _kill(self._process)
            _kill(self._reaper)
            self._stderr_reader.cancel()
        await asyncio.wait([self._stderr_reader])
        with suppress(TimeoutError):  # reading to the end lets asyncio close the pipes
            async with asyncio.timeout(_GRACE_SECONDS):
                await asyncio.gather(self._process.communicate(), self._reaper.wait())

    async def _read_stderr(self) -> None:
        assert self._process.stderr
        while data := await self._process.stderr.read(64 * 1024):
            self._stderr_log.add(data)
            await asyncio.sleep(YIELD_SECONDS)

    async def _has_ended(self, seconds: float) -> bool:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._process.wait(), seconds)
        return self._process.returncode is not None


class _Pipes(SubprocessStreamProtocol):
    """Kills a dead program's children, which would keep its output open and hide its end."""

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        self._group = cast(asyncio.SubprocessTransport, transport).get_pid()

    def process_exited(self) -> None:
        _signal(self._group, signal.SIGKILL)
        super().process_exited()


def _kill(process: Process) -> None:
    if process.returncode is None:  # or the number may be a stranger's
        _signal(process.pid, signal.SIGKILL)


def _signal(group: int, number: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(group, number)
