"""`SessionLoader` puts a session behind a tab that is showing, at first and at each switch."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from agentrepl.core.events import Level, Noticed, TurnEnded, ViewChanged
from agentrepl.core.runtime.errors import UsageError
from agentrepl.core.runtime.threads import in_background
from agentrepl.core.session import Session
from agentrepl.store.index import LogListing
from agentrepl.ui.screen.input.focus import Scope
from agentrepl.ui.screen.shutdown import STOPPING_SECONDS, WAITING_FOR_A_COMMAND, stop
from agentrepl.ui.screen.tab import Labels, Tab
from agentrepl.ui.screen.window import Window
from agentrepl.ui.source import SessionSource, Switch, Switcher, TabHost
from agentrepl.view.rows.appearance import Appearance
from agentrepl.view.transcript.backlog import Backlog
from agentrepl.view.transcript.transcript import Transcript

if TYPE_CHECKING:
    from agentrepl.ui.screen.controller import TabController

_SLICE_SECONDS = 0.004
_SILENT_SECONDS = 0.15  # a shorter wait is not worth a message
_READING_SHARE = 0.5  # of the time, beside folding

_CONTROLLER = "agentrepl.ui.screen.controller"
_PICKER = "agentrepl.ui.screen.standalone.picker"


class Replay:
    """Puts a backlog into a tab. A short one is all there once this is made.

    Of a long one the tab shows a stand-in until `finish` returns, so no live event may come yet.
    """

    def __init__(self, backlog: Backlog, tab: Tab, appearance: Appearance) -> None:
        self._tab = tab
        self._steps: Iterator[float] | None = None
        # What the inline layout prints cannot be replaced afterwards.
        if backlog.end and appearance.settings.ui.layout != "inline":
            for event in backlog.end:
                tab.transcript.apply(event)
            self._steps = self._load(backlog, appearance.new_transcript())
        else:
            deque(self._load(backlog, tab.transcript), maxlen=0)

    async def finish(self) -> None:
        """Load the rest in slices, showing the progress if it takes long."""
        deadline, said, speaks_at = 0.0, "", time.monotonic() + _SILENT_SECONDS
        for share in self._steps or ():
            if (now := time.monotonic()) > deadline:
                words = f"Loading earlier messages: {int(share * 20) * 5}%"
                if now > speaks_at and words != said:
                    self._tab.flash.say(said := words, "class:muted")
                self._tab.activity.started_at = None  # those turns are over
                await asyncio.sleep(0.0005)  # a timer lets keys and their frames go first
                deadline = time.monotonic() + _SLICE_SECONDS

    def _load(self, backlog: Backlog, whole: Transcript) -> Iterator[float]:
        """Fold every event into `whole`, yielding the share that is done."""
        for share in backlog.reading:
            yield share * _READING_SHARE
        tab, length = self._tab, backlog.length() or 1
        view, unsent = None, list[str]()
        for index, event in enumerate(backlog.events()):
            whole.apply(event)
            tab.activity.apply(event)
            if type(event) is ViewChanged:
                view = event
            elif type(event) is TurnEnded and event.parent_id is None:
                unsent[:0] = event.unsent
            yield _READING_SHARE + (1 - _READING_SHARE) * index / length
        if whole is not tab.transcript:
            tab.transcript.replace_with(whole)
        if view:
            tab.view_state.restore(view)
        if unsent:
            tab.draft.take_back(unsent)
        tab.flash.clear()


def labels_of(source: SessionSource) -> Labels:
    return Labels(model=source.model, mode=source.mode, folder=source.folder)


class SessionLoader:
    """Takes one tab through its loading state, and is that tab's `Navigator`.

    A tab that is shown while it loads has the end of its backlog. Letters go into its draft, and
    other keys wait. Make this before the tab's first frame, so that the frame has the backlog in
    it. `reload` is called when a switch has left a new tab to load, and `fail` when an internal
    error has stopped one while there are other tabs.
    """

    def __init__(
        self,
        window: Window,
        tab: Tab,
        source: SessionSource,
        tabs: TabHost | None,
        reload: Callable[["SessionLoader"], None],
        fail: Callable[["SessionLoader", Exception], None],
    ) -> None:
        self.source = source
        self._window = window
        self._tabs = tabs
        self._reload = reload
        self._fail = fail
        self._is_switching = False
        self.tab = tab
        self._replay = Replay(source.backlog, tab, window.appearance)
        self._controller: TabController | None = None  # once the session is open

    async def load(self, prompt: str = "") -> Session:
        """Load a tab that is alone, where a second Ctrl-C quits in the midst of a long backlog."""
        window, interrupts = self._window, 0

        def quit_at_the_second() -> None:
            nonlocal interrupts
            if (interrupts := interrupts + 1) > 1:
                stop(window.app, 0)

        self.tab.on_held_interrupt = quit_at_the_second
        await self._replay.finish()
        self.tab.on_held_interrupt = lambda: None
        session = await self.open()
        await self.start(prompt)
        return session

    async def open(self) -> Session:
        """Load the rest of the backlog, and then open the session."""
        window, source, tab = self._window, self.source, self.tab
        await self._replay.finish()
        window.scheduler.now()
        # The keys and commands are slow to import, which the first frame does not wait for.
        await asyncio.wrap_future(in_background(partial(import_module, _CONTROLLER)))
        from agentrepl.ui.screen.controller import DialogApprover, TabController

        approver = DialogApprover(tab.dialog, window.look.glyphs)
        session = tab.session = await source.load(approver)
        source.resources.push_async_callback(session.aclose)
        source.resources.push_async_callback(self._close_tab)
        session.subscribe(tab.on_event)
        navigator = self if source.switcher else None
        self._controller = TabController(window, tab, session, navigator, self._tabs)
        await session.open()
        return session

    async def start(self, prompt: str) -> None:
        """Send `prompt`, and release the keys."""
        assert self._controller
        await self._controller.start(prompt)

    def switch(self, move: Switch) -> None:
        if self.source.switcher and (resume_keys := self._hold_keys()):
            self._is_switching = True
            self._window.app.create_background_task(
                self._switch(move, self.source.switcher, resume_keys)
            )

    def pick(
        self, find: Callable[[], Sequence[LogListing]], on_chosen: Callable[[LogListing], None]
    ) -> None:
        window = self._window
        if (resume_keys := self._hold_keys()) is None:
            return

        def close(chosen: LogListing | None) -> None:
            window.close_modal()
            resume_keys()
            if chosen:
                on_chosen(chosen)

        async def show() -> None:
            try:
                listings = await asyncio.to_thread(find)
            except Exception:
                resume_keys()  # or no other tab could be reached
                raise
            # Only /resume needs the picker, and the readers of other agents' logs with it.
            await asyncio.to_thread(import_module, _PICKER)
            from agentrepl.ui.screen.standalone.picker import Picker

            picker = Picker(listings, "resume", window.appearance, close)
            picker.choose()
            window.open_modal(picker.draw, picker.focus, picker.keys(), lambda: close(None))

        window.tab.start(show())

    def _hold_keys(self) -> Callable[[], None] | None:
        """Hold the keys and return what releases them, or None if the user has moved on."""
        window = self._window
        if self.tab.is_shown and not (window.keys.is_holding or window.tab.focus.modal):
            self.tab.on_held_interrupt = lambda: None
            return window.keys.suspend()
        self.tab.flash.warn("The conversation was not changed, since you had moved on")
        return None

    async def _switch(
        self, move: Switch, switcher: Switcher, resume_keys: Callable[[], None]
    ) -> None:
        window = self._window
        offer = asyncio.get_running_loop().call_later(STOPPING_SECONDS, self._offer_to_kill)
        try:
            await move(switcher)
            window.replace_tab(labels_of(self.source))
        except UsageError as error:
            window.tab.on_event(Noticed(str(error), Level.ERROR))
            resume_keys()
            return
        except Exception as error:
            if self.tab.is_alone():
                raise
            self._fail(self, error)  # its session may be half closed
            return
        finally:
            offer.cancel()
            self._is_switching = False
        self.tab, self._controller = window.tab, None
        self._replay = Replay(self.source.backlog, self.tab, window.appearance)
        self._reload(self)

    def _offer_to_kill(self) -> None:
        if (session := self.tab.session) and session.info.is_stopping:
            self.tab.on_held_interrupt = session.kill_stopping
            self.tab.flash.say(WAITING_FOR_A_COMMAND)

    async def _close_tab(self) -> None:
        tab, draft = self.tab, self.tab.draft
        while tab.focus.is_open(Scope.PANE) and (self._is_switching or not tab.is_alone()):
            tab.pane.close()  # a review puts its comments into the draft
        if not self._is_switching:
            await tab.aclose()
            return
        # The next tab takes the draft over, so this one must not save it for the next launch.
        text = draft.buffer.text
        draft.show("")
        await tab.aclose()
        draft.show(text)
