"""`TabSet` opens and closes the conversations behind a window's tabs."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from agentrepl.core.events import Level, Noticed
from agentrepl.core.runtime.errors import UsageError, internal_error
from agentrepl.core.session import Session
from agentrepl.ui.screen.loader import SessionLoader, labels_of
from agentrepl.ui.screen.tab import Tab
from agentrepl.ui.screen.window import Window
from agentrepl.ui.source import SessionSource, TabRequest

MAX_TABS = 9  # each has a digit

_PATIENCE_SECONDS = 1.0  # within which keys that are typed ahead keep their order
_OPENING = "Opening the tab. Ctrl-C cancels, and Esc does not wait"

_log = logging.getLogger(__name__)


class TabSet:
    """Keeps a `SessionLoader` for each tab, and is the screen's `TabHost`.

    Keys are held from `/new` until the new tab has loaded, so what was typed ahead goes to it. If
    the user will not wait for a slow one, it loads unseen and then joins the row. A tab that
    cannot load is closed, and the others go on. Make this before the first frame.
    """

    def __init__(self, window: Window, source: SessionSource) -> None:
        self._window = window
        self._loaders: list[SessionLoader] = []
        self._leaving: set[SessionLoader] = set()
        self._making: set[asyncio.Task[SessionSource]] = set()
        self._closing: set[asyncio.Task[None]] = set()
        self.first = self._add(window.tab, source)

    def __len__(self) -> int:
        return len(self._window.tabs)

    @property
    def sessions(self) -> list[Session]:
        """Return the session of each tab, and of those that are still closing."""
        loaders = [*self._loaders, *self._leaving]
        return [each.tab.session for each in loaders if each.tab.session]

    def open(self, request: TabRequest, typed: str) -> None:
        if len(self._loaders) + len(self._making) >= MAX_TABS:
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
        closing = [*(each.source.aclose() for each in self._loaders), *self._closing]
        closing += [self._close_later(_discard(each)) for each in self._making]
        for error in filter(None, await asyncio.gather(*closing, return_exceptions=True)):
            raise error

    def _add(self, tab: Tab, source: SessionSource) -> SessionLoader:
        host = None if self._window.appearance.settings.ui.layout == "inline" else self
        loader = SessionLoader(self._window, tab, source, host, self._reload, self._close_failed)
        self._loaders.append(loader)
        return loader

    async def _open(
        self, origin: SessionLoader, request: TabRequest, typed: str, resume: Callable[[], None]
    ) -> None:
        window = self._window
        making = asyncio.create_task(origin.source.open_beside(request))
        self._making.add(making)
        is_stopped = await self._wait_for(making)
        is_hidden = not (is_stopped or making.done())
        typed_ahead = window.keys.take_text_before_leaving() if is_hidden else ""
        if is_hidden:
            resume()
            window.tab.flash.say("The new tab opens when it is ready")
            await asyncio.wait([making])
        if is_stopped or making.exception():
            if not is_hidden:
                typed_ahead = window.keys.take_text()
                resume()
            error = None if is_stopped else making.exception()
            _report(self._or_shown(origin.tab), _why(error), [typed, typed_ahead])
            self._making.remove(making)
            self._close_later(_discard(making))
            return
        self._making.remove(making)
        tab = window.new_tab(labels_of(making.result()))
        if not is_hidden:
            window.add_tab(tab)
            window.show(tab)
        tab.draft.show(typed_ahead)
        await self._load(self._add(tab, making.result()), request.prompt, typed, origin.tab)

    async def _wait_for(self, making: asyncio.Task[SessionSource]) -> bool:
        """Wait with the keys held until it is done or the user leaves. Say if Ctrl-C stopped it."""
        window, woken, is_stopped = self._window, asyncio.Event(), False
        flash, says_at = window.tab.flash, time.monotonic() + _PATIENCE_SECONDS

        def stop() -> None:
            nonlocal is_stopped
            is_stopped = True
            woken.set()

        window.on_held_interrupt, window.on_held_escape = stop, woken.set
        making.add_done_callback(lambda _: woken.set())
        while not (making.done() or is_stopped):
            if time.monotonic() >= says_at:
                if window.keys.holds_leaving_key:
                    break
                flash.say(_OPENING)
            woken.clear()
            with suppress(TimeoutError):
                await asyncio.wait_for(woken.wait(), _PATIENCE_SECONDS)
        flash.clear()
        return is_stopped

    def _reload(self, loader: SessionLoader) -> None:
        self._window.app.create_background_task(self._load(loader, "", "", None))

    async def _load(
        self, loader: SessionLoader, prompt: str, typed: str, origin: Tab | None
    ) -> None:
        """Load a tab. If that fails or Ctrl-C stops it, go back to `origin` with what was typed."""
        window, tab = self._window, loader.tab
        if tab.is_alone():
            tab.start((await loader.load(prompt)).warm_up())
            return
        opening = asyncio.create_task(loader.open())
        if tab.is_shown:
            window.on_held_interrupt = opening.cancel
        try:
            await asyncio.wait([opening])
        finally:
            opening.cancel()
        if opening.cancelled() or opening.exception():
            held = window.keys.take_text() if tab.is_shown else ""
            unsent = [typed, tab.draft.whole().text + held]
            tab.draft.clear()
            self._remove(loader, origin)
            error = None if opening.cancelled() else opening.exception()
            _report(self._or_shown(origin), _why(error), unsent)
            return
        try:
            await loader.start(prompt)
        except Exception as error:  # noqa: BLE001 (the other tabs must go on)
            if not tab.keymap:
                self._close_failed(loader, error)
                return
            tab.report_failure(error)  # it came from a key that had waited
        if tab not in window.tabs and loader in self._loaders:
            window.add_tab(tab)
        tab.start(opening.result().warm_up())

    def _or_shown(self, tab: Tab | None) -> Tab:
        return tab if tab and tab in self._window.tabs else self._window.tab

    def _close_failed(self, loader: SessionLoader, error: Exception) -> None:
        window = self._window
        typed_ahead = window.keys.take_text() if loader.tab.is_shown else ""
        self._remove(loader)
        window.tab.on_event(Noticed(f"A tab had to be closed. {_why(error)}", Level.ERROR))
        window.tab.draft.take_back([typed_ahead])

    def _remove(self, loader: SessionLoader, fallback: Tab | None = None) -> None:
        self._loaders.remove(loader)
        self._leaving.add(loader)
        closing = self._close_later(loader.source.end())
        closing.add_done_callback(lambda _: self._leaving.remove(loader))
        self._window.remove_tab(loader.tab, fallback)

    def _close_later(self, ending: Awaitable[str]) -> asyncio.Task[None]:
        async def end() -> None:
            try:
                words = await ending
            except Exception as error:  # noqa: BLE001 (the other tabs must go on)
                words = f"The tab did not close cleanly. {_why(error)}"
            if words:
                self._window.tab.on_event(Noticed(words))

        # It is no task of the application's, since quitting must wait for it.
        self._closing.add(task := asyncio.create_task(end()))
        task.add_done_callback(self._closing.remove)
        return task


async def _discard(making: asyncio.Task[SessionSource]) -> str:
    """Take away what is being made for a tab that is not wanted, once it is whole."""
    await asyncio.wait([making])
    return "" if making.exception() else await making.result().end()


def _why(error: BaseException | None) -> str:
    if error is None:
        return "You stopped it."
    if isinstance(error, UsageError):
        return str(error)
    _log.error("A tab failed", exc_info=error)
    return internal_error(error)


def _report(tab: Tab, why: str, unsent: list[str]) -> None:
    """Say why no tab was opened, and hand back what was typed for it, which is never sent here."""
    tab.on_event(Noticed(f"The tab was not opened. {why}", Level.ERROR))
    tab.draft.take_back(unsent)
