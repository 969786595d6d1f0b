"""`TabSet` opens and closes the conversations behind a window's tabs."""

import asyncio
import logging
from collections.abc import Awaitable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial

from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys

from agentrepl.core.events import Level, Noticed
from agentrepl.core.runtime.errors import UsageError, internal_error
from agentrepl.core.session import Session
from agentrepl.ui.screen.input.mouse import Gesture, read_mouse
from agentrepl.ui.screen.input.tab_keys import tab_for_keys
from agentrepl.ui.screen.loader import SessionLoader, labels_of
from agentrepl.ui.screen.tab import Tab
from agentrepl.ui.screen.window import Window
from agentrepl.ui.source import SessionSource, TabRequest

MAX_TABS = 9  # each has a digit

_SILENT_SECONDS = 0.3  # a shorter wait is not worth a message
_OPENING = "Opening the tab. Ctrl-C cancels, and Esc does not wait"

_log = logging.getLogger(__name__)


class TabSet:
    """Keeps a `SessionLoader` for each tab, and is the screen's `TabHost`.

    Keys are held from `/new` until the new tab has loaded, so what was typed ahead goes to it.
    Esc, Ctrl-C and going to another tab do not wait: the tab then loads out of sight, or is given
    up. A tab that cannot load is closed, and the others go on. Make this before the first frame.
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
        window.keys.hold()
        window.app.create_background_task(self._open(origin, request, typed))

    def close(self, session: Session) -> None:
        loader = next((each for each in self._loaders if each.tab.session is session), None)
        if loader is None or len(self) == 1:
            return
        if loader.tab.is_shown and (self._window.keys.is_holding or loader.tab.focus.modal):
            raise UsageError("Another command is under way. Type /close again when it is done.")
        if not any(each.tab.keymap for each in self._loaders if each is not loader):
            raise UsageError("The other tab is still opening. Type /close again when it is there.")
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

    async def _open(self, origin: SessionLoader, request: TabRequest, typed: str) -> None:
        window, home = self._window, origin.tab
        making = asyncio.create_task(origin.source.open_beside(request))
        self._making.add(making)
        stopped = asyncio.get_running_loop().create_future()
        typed_ahead: str | None = None  # once the user has left

        def leave() -> None:
            nonlocal typed_ahead
            if way_out := window.keys.take_until(partial(self._leads_to, escape=home)):
                _stop_listening(home)
                typed_ahead, place = way_out
                window.show(place)
                place.flash.say("The new tab opens when it is ready")

        home.on_held_interrupt, home.on_held_keys = stopped.cancel, leave
        with _saying_if_slow(window):
            await asyncio.wait([making, stopped], return_when=asyncio.FIRST_COMPLETED)
        is_stopped = stopped.cancelled()
        self._making.remove(making)
        has_left = typed_ahead is not None
        if not has_left:
            _stop_listening(home)
        if is_stopped or making.exception():
            self._close_later(_discard(making))
            if not has_left:
                typed_ahead = window.keys.take_text()
                window.show(home)
            error = None if is_stopped else making.exception()
            _report(self._or_shown(home), _why(error), [typed, typed_ahead or ""])
            return
        tab = window.new_tab(labels_of(making.result()))
        tab.draft.show(typed_ahead or "")
        window.add_tab(tab)
        if not has_left:
            window.show(tab)
        await self._load(self._add(tab, making.result()), request.prompt, typed, home)

    def _leads_to(self, presses: list[KeyPress], *, escape: Tab | None) -> Tab | None:
        """Return the tab that a held key goes to: by its own key, by a click, or by Esc alone."""
        window = self._window
        place, keys = None, tuple(press.key for press in presses)
        match keys:
            case [Keys.Escape] if escape in window.tabs:
                place = escape
            case [Keys.Vt100MouseEvent] if mouse := read_mouse(presses[0].data):
                if mouse.gesture is Gesture.PRESS and mouse.y < window.tab_line.height:
                    place = window.tab_line.tab_at(mouse.x)
            case _:
                place = tab_for_keys(window, keys)
        return None if place is window.tab and not window.tab.keymap else place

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

        def leave() -> None:
            # After some letters, vi's Esc is meant for the draft.
            escape = None if tab.draft.is_vi and not tab.draft.is_empty else origin
            leads_to = partial(self._leads_to, escape=escape)
            if tab.is_shown and (way_out := window.keys.take_until(leads_to)):
                tab.draft.insert(way_out[0])
                window.show(way_out[1])

        tab.on_held_interrupt, tab.on_held_keys = opening.cancel, leave
        try:
            with _saying_if_slow(window) if origin else nullcontext():
                await asyncio.wait([opening])
        finally:
            opening.cancel()
            _stop_listening(tab)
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


def _stop_listening(tab: Tab) -> None:
    tab.on_held_interrupt = tab.on_held_keys = lambda: None


@contextmanager
def _saying_if_slow(window: Window) -> Iterator[None]:
    """Say how to get away from a tab that is opening, for as long as the keys wait for it."""

    async def say() -> None:
        while True:
            await asyncio.sleep(_SILENT_SECONDS)
            if window.keys.is_holding:
                window.tab.flash.say(_OPENING)

    saying = window.app.create_background_task(say())
    try:
        yield
    finally:
        saying.cancel()
        if window.keys.is_holding:
            window.tab.flash.clear()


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
