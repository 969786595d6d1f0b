"""Keeping a project's prompts and the unsent draft, off the event loop and in order."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from agentrepl.ui.drafting.chips import Whole

if TYPE_CHECKING:
    from agentrepl.ui.drafting.files import DraftFile, HistoryFile

_T = TypeVar("_T")

_SAVE_SECONDS = 0.3


class Memory:
    def __init__(self, root: Path, draft: Callable[[], Whole], warn: Callable[[str], None]) -> None:
        self._root = root
        self._draft = draft
        self._warn = warn
        self._thread = ThreadPoolExecutor(1)  # Python waits for it before it exits
        self._saving: asyncio.Handle | None = None
        self._has_warned = self._is_closed = False

    async def history(self) -> list[Whole]:
        history = await self._do(lambda: self._files[0].read())
        if history is not None and self._files[0].has_met_newer:
            self._warn("Prompts that a newer agentrepl saved are left out of the history.")
        return history or []

    async def left_draft(self) -> Whole | None:
        draft = await self._do(lambda: self._files[1].claim())
        if self._files[1].has_met_newer:
            self._warn("A draft that a newer agentrepl saved is left for it.")
        return draft

    def remember(self, whole: Whole) -> None:
        self.save()
        self._do(lambda: self._files[0].add(whole))

    def save_soon(self) -> None:
        if self._saving is None:
            self._saving = asyncio.get_running_loop().call_later(_SAVE_SECONDS, self.save)

    def save(self) -> None:
        if self._saving and not self._is_closed:
            self._saving.cancel()
            self._saving, whole = None, self._draft()
            self._do(lambda: self._files[1].save(whole))

    def close(self) -> None:
        if not self._is_closed:
            self.save()
            self._do(lambda: self._files[1].close())
            self._is_closed = True
            self._thread.shutdown(wait=False)

    @cached_property
    def _files(self) -> "tuple[HistoryFile, DraftFile]":
        from agentrepl.ui.drafting.files import DraftFile, HistoryFile, project_folder

        folder = project_folder(self._root)
        return HistoryFile(folder), DraftFile(folder)

    def _do(self, work: Callable[[], _T]) -> "asyncio.Future[_T | None]":
        loop, problems = asyncio.get_running_loop(), list[OSError]()

        def attempt() -> _T | None:
            try:
                return work()
            except OSError as error:
                problems.append(error)
                return None

        def tell(_: object) -> None:
            if problems and not (self._has_warned or self._is_closed):
                self._has_warned, error = True, problems[0]
                self._warn(f"History and drafts are not saved: {error.strerror}: {error.filename}")

        future = loop.run_in_executor(self._thread, attempt)
        future.add_done_callback(tell)
        return future
