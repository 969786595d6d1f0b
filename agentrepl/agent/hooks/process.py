"""Runs one hook's command, within its time and with bounded output."""

import asyncio
import json
import os
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from agentrepl.core.config.settings import HookSettings
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.nameless import nameless_file
from agentrepl.core.fs.workspace import Workspace
from agentrepl.core.json_data import Json
from agentrepl.tools.shell import process

_MAX_BYTES = 1024 * 1024  # of each stream; an answer in JSON must fit whole
_CHUNK_BYTES = 64 * 1024


@frozen
class HookExit:
    """Holds how a hook's process ended, and what it printed."""

    code: int | None  # None if it did not start, or did not end in time
    stdout: str = ""
    stderr: str = ""
    trouble: str = ""  # why there is no code
    is_cut: bool = False  # stdout went on past the limit


async def run_command(
    hook: HookSettings,
    message: Json,
    root: Path,
    variables: Mapping[str, str] | None = None,
    stopping: process.StoppingProcesses | None = None,
) -> HookExit:
    """Run a hook, with the message on stdin alone. Cancelling this ends all that it started."""
    argv = await asyncio.to_thread(process.bash_argv, hook.command, Workspace(root))
    with ExitStack() as cleanup:
        try:
            with ExitStack() as after_start:
                # A file, so that a hook which does not read cannot hold up the writing.
                stdin = after_start.enter_context(nameless_file())
                await asyncio.to_thread(lambda: stdin.write(json.dumps(message).encode() + b"\n"))
                stdin.seek(0)
                out, err = _Pipe(cleanup, after_start), _Pipe(cleanup, after_start)
                child = process.start(
                    argv,
                    cwd=root,
                    stopping=stopping,
                    streams=(stdin.fileno(), out.theirs, err.theirs),
                    variables={**(variables or {}), "CLAUDE_PROJECT_DIR": str(root)},
                )
        except (OSError, ValueError) as error:
            return HookExit(None, trouble=f"could not start ({error})")
        cleanup.callback(child.close)
        cleanup.callback(child.disown)
        try:
            async with asyncio.timeout(hook.timeout):
                await out.closed.wait()
                await err.closed.wait()
                return HookExit((await child.wait()).code, out.text, err.text, is_cut=out.is_cut)
        except TimeoutError:
            await child.end()
            return HookExit(None, out.text, err.text, f"timed out after {hook.timeout} s")
        except asyncio.CancelledError:
            await child.end()
            raise


class _Pipe:
    """Reads a pipe to its end, and keeps the start of it."""

    def __init__(self, cleanup: ExitStack, after_start: ExitStack) -> None:
        self._ours, self.theirs = os.pipe()
        self._kept = bytearray()
        self._loop = asyncio.get_running_loop()
        self.closed = asyncio.Event()
        self.is_cut = False
        after_start.callback(os.close, self.theirs)
        cleanup.callback(os.close, self._ours)
        self._loop.add_reader(self._ours, self._read)
        cleanup.callback(self._loop.remove_reader, self._ours)

    def _read(self) -> None:
        data = os.read(self._ours, _CHUNK_BYTES)
        self.is_cut |= len(self._kept) + len(data) > _MAX_BYTES
        self._kept += data[: _MAX_BYTES - len(self._kept)]
        if not data:
            self._loop.remove_reader(self._ours)
            self.closed.set()

    @property
    def text(self) -> str:
        return self._kept.decode("utf-8-sig", "replace").strip()
