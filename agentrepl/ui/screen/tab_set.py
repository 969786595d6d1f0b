"""`TabSet` opens and closes the conversations behind a window's tabs."""

import asyncio
import logging
from collections.abc import Callable

from agentrepl.core.events import Level, Noticed
from agentrepl.core.runtime.errors import UsageError, where_traceback_is
from agentrepl.core.session import Session
from agentrepl.ui.screen.loader import SessionLoader, labels_of
from agentrepl.ui.screen.tab import Tab
from agentrepl.ui.screen.window import Window
from agentrepl.ui.source import SessionSource, TabRequest

MAX_TABS = 9  # each has a digit

_log = logging.getLogger(__name__)


class TabSet:
    """Keeps a `SessionLoader` for each tab, and is the screen's `TabHost`.

    Keys are held from `/new` until the new tab has loaded, so a tab that loads is the one that is
    shown, and what was typed ahead goes to it. A tab that cannot load is closed, and the others
    go on. Make this before the first frame.
    """

    def __init__(self, window: Window, source: SessionSource) -> None:
        self._window = window
        self._loaders: list[SessionLoader] = []
        self._closing: dict[SessionLoader, asyncio.Task[None]] = {}
        self.first = self._add(source)

    def __len__(self) -> int:
        return len(self._loaders)

    @property
    def sessions(self) -> list[Session]:
        """Return the session of each tab, and of those that are still closing."""
        loaders = [*self._loaders, *self._closing]
        return [each.tab.session for each in loaders if each.tab.session]

    def open(self, request: TabRequest, typed: str) -> None:
        if len(self) >= MAX_TABS:
            raise UsageError(f"There are {MAX_TABS} tabs, which is the most. /close one first.")
        window = self._window
        origin = next(each for each in self._loaders if each.tab is window.tab)
        window.on_held_interrupt = lambda: None
        window.app.create_background_task(self._open(origin, request, typed, window.keys.suspend()))

    def close(self, session: Session) -> None:
        loader = next((each for each in self._loaders if each.tab.session is session), None)
        if loader is None or len(self) == 1:
            return
        if loader.tab.is_shown and (self._window.keys.is_holding or loader.tab.focus.modal):
            raise UsageError("Another command is under way. Type /close again when it is done.")
        self._remove(loader)

    async def aclose(self) -> None:
        """Close every conversation at once, and then raise the first error, if any."""
        closing = [*(each.source.aclose() for each in self._loaders), *self._closing.values()]
        for error in filter(None, await asyncio.gather(*closing, return_exceptions=True)):
            raise error

    def _add(self, source: SessionSource) -> SessionLoader:
        is_inline = self._window.appearance.settings.ui.layout == "inline"
        loader = SessionLoader(self._window, source, None if is_inline else self, self._reload)
        self._loaders.append(loader)
        return loader

    async def _open(
        self, origin: SessionLoader, request: TabRequest, typed: str, resume: Callable[[], None]
    ) -> None:
        window = self._window
        try:
            source = await origin.source.open_beside(request)
        except Exception as error:  # noqa: BLE001 (the other tabs must go on)
            typed_ahead = window.keys.take_text()
            resume()
            _report(origin.tab, _why(error), [typed, typed_ahead])
            return
        window.add_tab(labels_of(source))
        await self._load(self._add(source), request.prompt, typed, origin.tab)

    def _reload(self, loader: SessionLoader) -> None:
        self._window.app.create_background_task(self._load(loader, "", "", None))

    async def _load(
        self, loader: SessionLoader, prompt: str, typed: str, origin: Tab | None
    ) -> None:
        """Load a tab. If that fails or Ctrl-C stops it, go back to `origin` with what was typed."""
        window = self._window
        if len(self) == 1:
            loader.tab.start((await loader.load(prompt)).warm_up())
            return
        opening = asyncio.create_task(loader.open())
        window.on_held_interrupt = opening.cancel
        try:
            await asyncio.wait([opening])
        finally:
            opening.cancel()
        if opening.cancelled() or opening.exception():
            unsent = [typed, loader.tab.draft.whole().text + window.keys.take_text()]
            loader.tab.draft.clear()
            self._remove(loader, origin)
            error = None if opening.cancelled() else opening.exception()
            _report(window.tab, _why(error) if error else "You stopped it.", unsent)
            return
        await loader.start(prompt)
        loader.tab.start(opening.result().warm_up())

    def _remove(self, loader: SessionLoader, fallback: Tab | None = None) -> None:
        window = self._window

        async def end() -> None:
            try:
                words = await loader.source.end()
            except Exception as error:  # noqa: BLE001 (the other tabs must go on)
                words = f"The tab did not close cleanly. {_why(error)}"
            if words:
                window.tab.on_event(Noticed(words))
            del self._closing[loader]

        self._loaders.remove(loader)
        # It is no task of the application's, since quitting must wait for it.
        self._closing[loader] = asyncio.create_task(end())
        window.remove_tab(loader.tab, fallback)


def _why(error: BaseException) -> str:
    if isinstance(error, UsageError):
        return str(error)
    _log.error("A tab failed", exc_info=error)
    return f"Internal error ({type(error).__name__}: {error}).{where_traceback_is()}"


def _report(tab: Tab, why: str, unsent: list[str]) -> None:
    """Say why no tab was opened, and hand back what was typed for it, which is never sent here."""
    tab.on_event(Noticed(f"The tab was not opened. {why}", Level.ERROR))
    tab.draft.take_back(unsent)
