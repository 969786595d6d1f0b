"""This module keeps the status line's git branch current, without running git or a timer."""

import asyncio
import re
import time
from collections.abc import Callable
from pathlib import Path

from agentrepl.core.events import CallFinished, Event, TurnEnded
from agentrepl.core.fs.encodings import read_or_empty
from agentrepl.core.fs.repository import git_folder, repository_top
from agentrepl.ui.screen.tab import Tab

_FRESH_SECONDS = 2.0  # for which a key does not have it read again
# A repository that keeps its references in a table has the branch `.invalid` in this file.
_HEAD = re.compile(r"ref: refs/heads/([^.\s]\S*)|([0-9a-f]{7})[0-9a-f]{33,}")


def read_branch(folder: Path) -> str:
    """Return the branch of the repository around a folder, a detached commit's short id, or ""."""
    top = repository_top(folder)
    head = read_or_empty(f"{git_folder(str(top))}/HEAD", 4096) if top else b""
    found = _HEAD.match(head.decode(errors="replace"))
    return found[1] or found[2] if found else ""


class BranchWatch:
    """Reads the branch in a thread after a command or a turn, and when the user comes back."""

    def __init__(self, folder: Path, tab: Tab, repaint: Callable[[], None]) -> None:
        self._folder = folder
        self._tab = tab
        self._repaint = repaint
        self._read_at = 0.0
        self._is_stale = False
        self._reading: asyncio.Task[None] | None = None

    def on_event(self, event: Event) -> None:
        is_command = isinstance(event, CallFinished) and event.result.facts.exit_code is not None
        if is_command or isinstance(event, TurnEnded):
            self.refresh()

    def key_pressed(self) -> None:
        if time.monotonic() - self._read_at > _FRESH_SECONDS:
            self.refresh()

    def refresh(self) -> None:
        self._is_stale, self._read_at = True, time.monotonic()
        if self._reading is None or self._reading.done():
            self._reading = self._tab.start(self._read())

    async def _read(self) -> None:
        while self._is_stale:
            self._is_stale = False
            branch = await asyncio.to_thread(read_branch, self._folder)
            if branch != self._tab.labels.branch:
                self._tab.labels.branch = branch
                self._repaint()
