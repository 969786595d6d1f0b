"""Answers `hook.sh`, through named pipes in a folder that only this user can enter.

The folder is not a temporary one, since a command in the agent's sandbox may write in those.
"""

import asyncio
import json
import os
import shutil
import tempfile
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from agentrepl.agent.acp.calls import Release
from agentrepl.core.fs.folders import state_folder
from agentrepl.core.json_data import MAX_MESSAGE_BYTES, Json
from agentrepl.core.json_rpc import parse_object
from agentrepl.core.runtime.tasks import TaskSet

_SCRIPT = Path(__file__).with_name("hook.sh")
_UNREAD = Release(False, "agentrepl could not read this call.")


class HookServer:
    """Passes each hook's event to `hold`, and replies in the form that Claude and Codex share."""

    def __init__(self, hold: Callable[[Json], Awaitable[Release]]) -> None:
        self._hold = hold
        self._folder = Path()
        self._queue: int | None = None  # on which each hook gives its process id
        self._tasks = TaskSet()

    def start(self) -> dict[str, str]:
        """Listen, and return the variables that lead a hook here. Raises `OSError`."""
        if self._queue is None:
            state_folder().mkdir(0o700, parents=True, exist_ok=True)
            (parent := state_folder() / "acp").mkdir(0o700, exist_ok=True)
            self._folder = Path(tempfile.mkdtemp(prefix="hooks-", dir=parent))
            os.mkfifo(self._folder / "queue")
            self._queue = os.open(self._folder / "queue", os.O_RDWR | os.O_NONBLOCK)
            asyncio.get_running_loop().add_reader(self._queue, self._take, self._queue)
        return {"AGENTREPL_HOOK": str(_SCRIPT), "AGENTREPL_HOOK_FOLDER": str(self._folder)}

    async def aclose(self) -> None:
        if (queue := self._queue) is not None:
            self._queue = None
            asyncio.get_running_loop().remove_reader(queue)
            os.close(queue)
            await self._tasks.cancel()
            await asyncio.to_thread(shutil.rmtree, self._folder, ignore_errors=True)

    def _take(self, queue: int) -> None:
        for number in filter(bytes.isdigit, os.read(queue, 1 << 16).split()):
            self._tasks.start(self._serve(self._folder / number.decode()))

    async def _serve(self, own: Path) -> None:
        pipe = own.with_suffix(".reply")
        with suppress(OSError):  # the hook has been ended, or sees the pipe close and refuses
            reply = os.open(pipe, os.O_WRONLY | os.O_NONBLOCK)
            try:
                pipe.unlink()
                os.write(reply, b"heard\n")
                event = _take_event(own.with_suffix(".call"))
                verdict, text = _verdict(await self._hold(event) if event else _UNREAD)
                if text:
                    own.with_suffix(".text").write_text(text, "utf-8")
                os.write(reply, f"{verdict}\n".encode())
            finally:
                os.close(reply)


def _take_event(file: Path) -> Json:
    is_readable = file.stat().st_size <= MAX_MESSAGE_BYTES
    event = parse_object(file.read_bytes()) if is_readable else {}
    file.unlink()
    return event


def _verdict(release: Release) -> tuple[str, str]:
    """Return the word for the hook, and the text that it is to print."""
    if not release.is_allowed:
        return "refuse", release.reason
    if release.new_input is None:
        return "allow", ""  # no objection, so the agent's own rules still apply
    output = {
        "hookEventName": "PreToolUse",
        "permissionDecision": "allow",
        "updatedInput": release.new_input,
        "additionalContext": release.reason,
    }
    return "change", json.dumps({"hookSpecificOutput": output})
