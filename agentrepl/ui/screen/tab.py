"""A `Tab` holds one conversation as the screen shows it."""

import asyncio
from collections.abc import Callable, Coroutine

from attrs import define
from prompt_toolkit.application import get_app

from agentrepl.core.events import Emit, Event, Outcome, TurnEnded
from agentrepl.core.session import Session
from agentrepl.ui.commands.table import Commands
from agentrepl.ui.screen.browsing.browser import Browser
from agentrepl.ui.screen.browsing.finder import Finder
from agentrepl.ui.screen.browsing.view_state import ViewStateSaver
from agentrepl.ui.screen.browsing.viewport import Places, Viewport
from agentrepl.ui.screen.footer.status import Flash
from agentrepl.ui.screen.input.focus import Focus
from agentrepl.ui.screen.panes.side import Side
from agentrepl.ui.screen.prompt.draft import Draft
from agentrepl.ui.screen.terminal.frame_scheduler import FrameScheduler
from agentrepl.view.rows.appearance import Appearance
from agentrepl.view.rows.outline import Outline
from agentrepl.view.rows.page_cache import PageCache
from agentrepl.view.text.sheet import Look
from agentrepl.view.transcript.activity import Activity


@define(kw_only=True)
class Labels:
    """Holds what the screen says about the conversation as a whole."""

    model: str
    mode: str
    folder: str
    branch: str = ""
    jobs: int = 0  # background commands that run


class Callbacks(list[Callable[[], None]]):
    """Holds the callbacks for one moment. Calling it calls each in turn."""

    def __call__(self) -> None:
        for callback in self:
            callback()


class Tab:
    """Owns a session's transcript, viewport, search, pins, commands and draft.

    It can be drawn and typed into before its `session` has loaded. What works for this
    conversation alone goes through `start` and the callbacks, so that it ends with the tab.
    """

    def __init__(
        self,
        labels: Labels,
        appearance: Appearance,
        look: Look,
        focus: Focus,
        flash: Flash,
        painter: FrameScheduler,
    ) -> None:
        registry, ui = appearance.registry, appearance.settings.ui
        self.session: Session | None = None
        self.labels = labels
        self.transcript = transcript = appearance.new_transcript()
        self.activity = Activity()
        self.outline = Outline(transcript, registry.fold)
        self.pages = PageCache(transcript, registry, look, timestamps=ui.timestamps)
        self.places = Places(self.outline, self.pages)
        self.viewport = Viewport(transcript, self.places)
        self.finder = Finder(transcript, registry, self.places, self.viewport, painter)
        self.browser = Browser(
            transcript, registry, self.outline, self.viewport, self.finder, focus, flash, painter
        )
        self.side = Side(self.pages, focus)
        self.view_state = ViewStateSaver(transcript, self.outline, self.side)
        self.commands = Commands()
        self.draft = Draft(self.commands, flash, is_vi=ui.editing == "vi")
        self.draft.buffer.on_text_insert += lambda _: painter.typed()

        self.listeners: list[Emit] = []
        # The window calls these three while it shows this tab.
        self.before_key, self.after_key, self.before_frame = Callbacks(), Callbacks(), Callbacks()
        self.on_close = Callbacks()
        self._is_closed = False
        self._flash = flash
        self._painter = painter
        self._tasks: set[asyncio.Task[None]] = set()

    def on_event(self, event: Event) -> None:
        """Fold a live event into the transcript, ask for a frame and tell the listeners."""
        self.transcript.apply(event)
        self.activity.apply(event)
        if isinstance(event, TurnEnded) and event.parent_id is None:
            if event.unsent:
                self.draft.take_back(event.unsent)
            elif event.outcome is Outcome.REFUSED:
                self._flash.say("Refused. Say what to do instead.")
            self._painter.now()
        else:
            self._painter.soon()
        for listener in self.listeners:
            listener(event)

    def start(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        """Run `work` until it ends or the tab closes. An exception in it ends the application."""
        task = get_app().create_background_task(work)
        if self._is_closed:  # a closing session still emits events
            task.cancel()
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def aclose(self) -> None:
        """Save what the log keeps of the view, and end the tab's tasks. Its session goes next."""
        self._is_closed = True
        self.on_close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
