"""`SessionLoader` puts a session behind a window that is showing, at launch and at each switch."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import import_module

from agentrepl.core.events import Level, Noticed, TurnEnded, ViewChanged
from agentrepl.core.runtime.errors import UsageError
from agentrepl.core.runtime.threads import in_background
from agentrepl.core.session import Session
from agentrepl.store.index import LogListing
from agentrepl.ui.screen.footer.status import Flash
from agentrepl.ui.screen.input.focus import Scope
from agentrepl.ui.screen.shutdown import STOPPING_SECONDS, WAITING_FOR_A_COMMAND, stop
from agentrepl.ui.screen.tab import Labels, Tab
from agentrepl.ui.screen.window import Window
from agentrepl.ui.source import SessionSource, Switch, Switcher
from agentrepl.view.rows.appearance import Appearance
from agentrepl.view.transcript.backlog import Backlog
from agentrepl.view.transcript.transcript import Transcript

_SLICE_SECONDS = 0.004
_SILENT_SECONDS = 0.15  # a shorter wait is not worth a message
_READING_SHARE = 0.5  # of the time, beside folding

_CONTROLLER = "agentrepl.ui.screen.controller"
_PICKER = "agentrepl.ui.screen.standalone.picker"


class Replay:
    """Puts a backlog into a tab. A short one is all there once this is made.

    Of a long one the tab shows a stand-in until `finish` returns, so no live event may come yet.
    """

    def __init__(self, backlog: Backlog, tab: Tab, flash: Flash, appearance: Appearance) -> None:
        self._tab = tab
        self._flash = flash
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
                    self._flash.say(said := words, "class:muted")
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
        self._flash.clear()


def labels_of(source: SessionSource) -> Labels:
    return Labels(model=source.model, mode=source.mode, folder=source.folder)


class SessionLoader:
    """Takes the window's tab through its one loading state, and is the screen's `Navigator`.

    While a tab loads it shows the end of its backlog, letters go into its draft, and every other
    key waits. Make this before the first frame, so that the frame has the backlog in it.
    """

    def __init__(self, window: Window, source: SessionSource) -> None:
        self._window = window
        self._source = source
        self._is_switching = False
        self._begin()

    async def load(self, prompt: str = "") -> Session:
        """Load the rest of the backlog and the session, send `prompt`, and release the keys."""
        window, source, tab = self._window, self._source, self._window.tab
        await self._replay.finish()
        window.on_held_interrupt = lambda: None
        window.painter.now()
        # The keys and commands are slow to import, which the first frame does not wait for.
        await asyncio.wrap_future(in_background(partial(import_module, _CONTROLLER)))
        from agentrepl.ui.screen.controller import TabController, approver_for

        session = tab.session = await source.load(approver_for(window))
        session.subscribe(tab.on_event)
        controller = TabController(window, session, self if source.switcher else None)
        await source.resources.enter_async_context(session)
        source.resources.push_async_callback(self._close_tab)
        await controller.start(prompt)
        return session

    def switch(self, move: Switch) -> None:
        if self._source.switcher and not self._is_switching:
            self._is_switching = True
            resume_keys = self._window.keys.suspend()
            self._window.app.create_background_task(
                self._switch(move, self._source.switcher, resume_keys)
            )

    def pick(
        self, find: Callable[[], Sequence[LogListing]], on_chosen: Callable[[LogListing], None]
    ) -> None:
        window = self._window
        resume_keys = window.keys.suspend()

        def close(chosen: LogListing | None) -> None:
            window.close_modal()
            resume_keys()
            if chosen:
                on_chosen(chosen)

        async def show() -> None:
            listings = await asyncio.to_thread(find)
            # Only /resume needs the picker, and the readers of other agents' logs with it.
            await asyncio.to_thread(import_module, _PICKER)
            from agentrepl.ui.screen.standalone.picker import Picker

            picker = Picker(listings, "resume", window.appearance, close)
            picker.choose()
            window.open_modal(picker.draw, picker.focus, picker.keys(), lambda: close(None))

        window.tab.start(show())

    def _begin(self) -> None:
        window, interrupts = self._window, 0

        def quit_at_the_second() -> None:
            """Keys wait for a long backlog, but nobody should have to wait in order to quit."""
            nonlocal interrupts
            if (interrupts := interrupts + 1) > 1:
                stop(window.app, 0)

        self._replay = Replay(self._source.backlog, window.tab, window.flash, window.appearance)
        window.on_held_interrupt = quit_at_the_second
        window.keys.hold(window.tab.draft)

    async def _switch(
        self, move: Switch, switcher: Switcher, resume_keys: Callable[[], None]
    ) -> None:
        window = self._window
        offer = asyncio.get_running_loop().call_later(STOPPING_SECONDS, self._offer_to_kill)
        try:
            await move(switcher)
        except UsageError as error:
            self._is_switching = False
            window.tab.on_event(Noticed(str(error), Level.ERROR))
            resume_keys()
            return
        finally:
            offer.cancel()
        self._is_switching = False
        window.replace_tab(labels_of(self._source))
        self._begin()
        window.app.create_background_task(self._load_next())  # this task refers to the old tab

    async def _load_next(self) -> None:
        tab = self._window.tab
        tab.start((await self.load()).warm_up())

    def _offer_to_kill(self) -> None:
        if (session := self._window.tab.session) and session.info.is_stopping:
            self._window.on_held_interrupt = session.kill_stopping
            self._window.flash.say(WAITING_FOR_A_COMMAND)

    async def _close_tab(self) -> None:
        window, draft = self._window, self._window.tab.draft
        if not self._is_switching:
            await window.tab.aclose()
            return
        while window.focus.is_open(Scope.PANE):
            window.pane.close()  # a review puts its comments into the draft
        # The next tab takes the draft over, so this one must not save it for the next launch.
        text = draft.buffer.text
        draft.show("")
        await window.tab.aclose()
        draft.show(text)
