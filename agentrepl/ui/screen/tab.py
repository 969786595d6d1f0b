"""A `Tab` holds one conversation as the screen shows it."""

import asyncio
import logging
from collections.abc import Callable, Coroutine, Mapping

from attrs import define
from prompt_toolkit.application import get_app
from prompt_toolkit.key_binding import KeyBindings

from agentrepl.core.events import Emit, Event, Level, Noticed, Outcome, TurnEnded
from agentrepl.core.runtime.errors import internal_error
from agentrepl.core.runtime.tasks import TaskSet
from agentrepl.core.session import Session
from agentrepl.ui.commands.table import Commands
from agentrepl.ui.screen.browsing.browser import Browser
from agentrepl.ui.screen.browsing.finder import Finder
from agentrepl.ui.screen.browsing.view_state import ViewStateSaver
from agentrepl.ui.screen.browsing.viewport import LineWalker, Viewport
from agentrepl.ui.screen.dialog.dialog import Dialog
from agentrepl.ui.screen.editor import Editor
from agentrepl.ui.screen.footer.status import Flash
from agentrepl.ui.screen.input.focus import Focus, Scope
from agentrepl.ui.screen.input.line import InputLine
from agentrepl.ui.screen.panes.pane import Pane
from agentrepl.ui.screen.panes.side import SidePane
from agentrepl.ui.screen.prompt.draft import Draft
from agentrepl.ui.screen.terminal.frame_scheduler import FrameScheduler
from agentrepl.view.rows.appearance import Appearance
from agentrepl.view.rows.outline import Outline
from agentrepl.view.rows.page_cache import PageCache
from agentrepl.view.text.sheet import Look
from agentrepl.view.transcript.activity import Activity
from agentrepl.view.transcript.items import Prompt

_NAME_CHARACTERS = 200

_log = logging.getLogger(__name__)


@define(kw_only=True)
class Labels:
    """Holds what the screen says about the conversation as a whole."""

    model: str
    mode: str
    folder: str
    branch: str = ""
    jobs: int = 0  # background commands that run
    has_comments: bool = False  # in the review


class Callbacks(list[Callable[[], None]]):
    """Holds the callbacks for one moment. Calling it calls each in turn."""

    def __call__(self) -> None:
        for callback in self:
            callback()


class Tab:
    """Owns all that the screen has of one session: transcript, draft, panes, questions and keys.

    It can be drawn and typed into before its `session` has loaded, and works on while it is hidden.
    What works for this conversation alone goes through `start` and the callbacks, so that it ends
    with the tab.
    """

    def __init__(
        self,
        labels: Labels,
        appearance: Appearance,
        look: Look,
        scheduler: FrameScheduler,
        environment: Mapping[str, str],
    ) -> None:
        registry, ui = appearance.registry, appearance.settings.ui
        self.session: Session | None = None
        self.keymap: KeyBindings | None = None  # once the session is open
        self.labels = labels
        self.focus, self.flash = focus, flash = Focus(), Flash(scheduler)
        self.transcript = transcript = appearance.new_transcript()
        self.activity = Activity()
        self.outline = Outline(transcript, registry.fold)
        self.pages = PageCache(transcript, registry, look, timestamps=ui.timestamps)
        self.places = LineWalker(self.outline, self.pages)
        self.viewport = Viewport(transcript, self.places)
        self.finder = Finder(transcript, registry, self.places, self.viewport, scheduler)
        self.browser = Browser(
            transcript, registry, self.outline, self.viewport, self.finder, focus, flash, scheduler
        )
        self.side = SidePane(self.pages, focus)
        self.view_state = ViewStateSaver(transcript, self.outline, self.side)
        self.commands = Commands()
        self.draft = Draft(self.commands, flash, is_vi=ui.editing == "vi")
        self.draft.buffer.on_text_insert += lambda _: scheduler.typed()
        focus.edits(Scope.PROMPT, self.draft.buffer)
        self.line = InputLine(focus)
        self.pane = Pane(focus, scheduler, appearance.glyphs)
        self.editor = Editor(environment, lambda: transcript.workspace or labels.folder, flash)
        clock = asyncio.get_running_loop()
        self.dialog = Dialog(focus, self.draft, look, clock, scheduler, self.pane, self.editor)

        self.listeners: list[Emit] = []
        # The window calls these three while it shows this tab.
        self.before_key, self.after_key, self.before_frame = Callbacks(), Callbacks(), Callbacks()
        self.on_close = Callbacks()
        # While the keys are held, these hear at once of a Ctrl-C, and of any keys at all.
        self.on_held_interrupt: Callable[[], object] = lambda: None
        self.on_held_keys: Callable[[], object] = lambda: None
        self.is_alone: Callable[[], bool] = lambda: True
        self._is_closed = self._is_passed_through = False
        self.scheduler = scheduler
        self._tasks = TaskSet()

        self.after_key.append(self._stay)

    @property
    def is_shown(self) -> bool:
        return self.focus.is_shown

    @property
    def name(self) -> str:
        """Return the start of the conversation's name, or else of its first prompt."""
        first = next(iter(self.transcript.prompts), None)
        prompt = first.text if isinstance(first, Prompt) else "new"
        return (self.transcript.title or prompt)[:_NAME_CHARACTERS]

    def hide(self) -> None:
        """Park the question that is open, so that no key or timer can answer it unseen."""
        self.focus.is_shown = False
        self.dialog.hide()
        if self._is_passed_through and self.focus.current is Scope.BROWSE:
            self.browser.end()
        self._is_passed_through = False

    def pass_through(self) -> None:
        """Begin browsing, in a way that ends again if the next key leaves the tab."""
        self.browser.begin()
        self._is_passed_through = True

    def on_event(self, event: Event) -> None:
        """Fold a live event into the transcript, ask for a frame and tell the listeners."""
        self.transcript.apply(event)
        self.activity.apply(event)
        if isinstance(event, TurnEnded) and event.parent_id is None:
            if event.unsent:
                self.draft.take_back(event.unsent)
            elif event.outcome is Outcome.REFUSED:
                self.flash.say("Refused. Say what to do instead.")
            self.scheduler.now()
        elif self.is_shown or event.is_durable:  # the tab line follows no delta
            self.scheduler.soon()
        for listener in self.listeners:
            listener(event)

    def start(self, work: Coroutine[None, None, None]) -> asyncio.Task[None]:
        """Run `work` until it ends or the tab closes.

        An exception in it ends the application, unless there are other tabs, which must go on.
        """

        async def run() -> None:
            try:
                await work
            except Exception as error:
                if self.is_alone():
                    raise
                self.report_failure(error)

        task = get_app().create_background_task(run())
        task.add_done_callback(lambda _: work.close())  # it may be cancelled before it begins
        if self._is_closed:  # a closing session still emits events
            task.cancel()
        return self._tasks.start(task)

    def report_failure(self, error: BaseException) -> None:
        """Show an internal error in this tab, in place of ending all tabs with it."""
        _log.error("A tab failed", exc_info=error)
        self.activity.outcome = Outcome.FAILED
        self.on_event(Noticed(internal_error(error), Level.ERROR))

    async def aclose(self) -> None:
        """Save what the log keeps of the view, and end the tab's tasks. Its session goes next."""
        self._is_closed = True
        self.on_close()
        await self._tasks.cancel()

    def _stay(self) -> None:
        if not get_app().key_processor.key_buffer:  # else the `g` of another `gt` may be waiting
            self._is_passed_through = False
