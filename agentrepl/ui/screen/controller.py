"""`TabController` connects a tab to its session: the keys, commands and labels that need one."""

import asyncio
from collections.abc import Sequence

from attrs import evolve

from agentrepl.core import events
from agentrepl.core.approval import Answer, Request
from agentrepl.core.capabilities import ModeCapability
from agentrepl.core.decision import Mode
from agentrepl.core.frozen import frozen
from agentrepl.core.session import Session
from agentrepl.ui.commands.builtin import offer_custom_commands, session_commands
from agentrepl.ui.commands.permissions import describe_mode, switch_mode
from agentrepl.ui.commands.table import Console
from agentrepl.ui.questions.edit_batch import interview
from agentrepl.ui.questions.question import one_of
from agentrepl.ui.screen.browsing.row_keys import undo_keys
from agentrepl.ui.screen.console import ScreenConsole
from agentrepl.ui.screen.dialog.dialog import Dialog
from agentrepl.ui.screen.footer.branch import BranchWatch
from agentrepl.ui.screen.input.focus import Scope
from agentrepl.ui.screen.input.key_table import tab_keymap
from agentrepl.ui.screen.input.keys import Key
from agentrepl.ui.screen.panes.context import ContextPane
from agentrepl.ui.screen.panes.job_watch import JobWatch
from agentrepl.ui.screen.panes.review import Review
from agentrepl.ui.screen.plan_offer import PlanOffer
from agentrepl.ui.screen.prompt.controller import PromptController
from agentrepl.ui.screen.tab import Tab
from agentrepl.ui.screen.window import Window
from agentrepl.ui.source import Navigator, TabHost
from agentrepl.view.text.glyphs import Glyphs

_SETTLE_SECONDS = 0.6
_BLOCKING_SETTLE_SECONDS = 3.0


@frozen
class DialogApprover:
    """Implements `Approver` by putting the agent's requests to a tab's dialog."""

    _dialog: Dialog
    _glyphs: Glyphs

    async def confirm(self, request: Request) -> Answer:
        try:
            steps = interview(request, self._glyphs)
            return await self._dialog.ask(steps, timeout_seconds=request.timeout_seconds)
        except TimeoutError:
            return Answer(False, timed_out=True)

    async def choose(self, question: str, choices: Sequence[str]) -> str | None:
        return await self._dialog.ask(one_of(question, choices))


class TabController:
    """Gives a tab a key or a command for each capability that the session has."""

    def __init__(
        self,
        window: Window,
        tab: Tab,
        session: Session,
        navigator: Navigator | None,
        tabs: TabHost | None,
    ) -> None:
        self._window = window
        self._tab = tab
        self._session = session
        console = ScreenConsole(window, tab, navigator)
        modes, jobs, undo = session.modes, session.jobs, session.undo
        self._modes = ModeCycler(session, modes, tab, console) if modes else None
        job_watch = JobWatch(jobs, tab) if jobs else None
        review = Review(undo, window, tab, console) if undo else None
        context = session.context and ContextPane(session, session.context, tab, console)
        tab.commands.table += session_commands(
            session,
            console,
            tabs=tabs,
            watch=job_watch.watch if job_watch else None,
            review=review.open if review else None,
            review_merge=review.open_merge if review else None,
            show_context=context.open if context else None,
        )
        self._prompt = PromptController(session, tab)
        own = self._capability_keys(console, review, job_watch)
        for scope, more in context.keys().items() if context else ():
            own.setdefault(scope, []).extend(more)
        keys = dict(self._prompt.with_keys(own))
        if modes:
            plan = PlanOffer(session, modes, tab)
            tab.listeners.append(plan.on_event)
            for scope, key in plan.keys().items():  # last, to win over the draft's own Ctrl-G
                keys[scope] = [*keys.get(scope, ()), key]
        self._keymap = tab_keymap(window, tab, session, console, keys)
        if session.commands:  # once every built-in command is in the table
            offer_custom_commands(
                session.commands, tab.commands, self._submit, window.scheduler.soon
            )

        tab.draft.submit = self._submit
        tab.draft.buffer.on_text_changed += self._look_for_commands
        tab.listeners.append(self._on_event)
        followers = self._modes, job_watch, review, self._prompt
        tab.listeners += [each.on_event for each in followers if each]
        self._branch = BranchWatch(session.info.workspace, tab, window.scheduler.soon)
        tab.listeners.append(self._branch.on_event)
        tab.after_key.append(self._branch.key_pressed)
        tab.view_state.record = session.record
        tab.after_key.append(tab.view_state.key_pressed)
        tab.on_close.append(tab.view_state.save)

    async def start(self, prompt: str) -> None:
        """Send `prompt`, and then the keys that have waited. The session must be open."""
        if self._session.commands and (prompt or self._tab.draft.buffer.text).startswith("/"):
            await self._session.commands.load()  # it may name a custom command
        self._session.submit(prompt)
        self._prompt.restore_draft()
        self._branch.refresh()
        self._tab.keymap = self._keymap
        if self._tab.is_shown:
            self._window.keys.release(self._keymap)
        self._window.scheduler.now()

    def _capability_keys(
        self, console: Console, review: Review | None, job_watch: JobWatch | None
    ) -> dict[Scope, list[Key]]:
        keys: dict[Scope, list[Key]] = {}
        if self._modes:
            next_mode = Key("next_mode", ("shift-tab",), "next mode", self._modes.cycle)
            keys[Scope.PROMPT] = [next_mode]
            # A new mode may settle the question, and so take away what was being typed into it.
            dialog = self._tab.dialog
            keys[Scope.DIALOG] = [evolve(next_mode, when=lambda: not dialog.takes_text())]
        if review and (undo := self._session.undo):
            go_on = "run a command without waiting for its snapshot"
            keys[Scope.ANYWHERE] = [
                Key("go_on", ("ctrl-o",), go_on, undo.go_on_without, when=lambda: undo.is_saving)
            ]
            keys[Scope.BROWSE] = [
                *undo_keys(self._session, undo, self._tab, console),
                Key("review", ("D",), "review all that has changed", review.open),
            ]
            keys[Scope.REVIEW] = review.keys()
        for scope, key in job_watch.keys().items() if job_watch else ():
            keys.setdefault(scope, []).append(key)
        return keys

    def _submit(self, text: str) -> None:
        if self._modes:
            self._modes.settle()
        self._tab.viewport.follow()
        self._session.submit(text)

    def _look_for_commands(self, _: object) -> None:
        """Read the custom commands again at each `/`, so that a file just edited counts."""
        if self._session.commands and self._tab.draft.buffer.text == "/":
            self._tab.start(self._session.commands.load(again=True))

    def _on_event(self, event: events.Event) -> None:
        if isinstance(event, events.ModelChanged):
            self._tab.labels.model = event.model


class ModeCycler:
    """Steps through the modes.

    A mode takes effect once the user stops on it, so passing through one lets nothing run.
    """

    def __init__(self, session: Session, modes: ModeCapability, tab: Tab, console: Console) -> None:
        self._session = session
        self._modes = modes
        self._labels = tab.labels
        self._dialog = tab.dialog
        self._console = console
        self._settling: asyncio.Handle | None = None
        tab.on_close.append(self._stop_settling)

    def cycle(self) -> None:
        modes = list(Mode)
        mode = modes[(modes.index(Mode(self._labels.mode)) + 1) % len(modes)]
        self._labels.mode = mode
        self._console.flash(f"{mode}: {describe_mode(mode, self._session.info.agent)}")
        self._stop_settling()
        # Plan lies on the way to auto, and would block the call that waits while its label is read.
        would_block = mode is Mode.PLAN and self._dialog.box is not None
        seconds = _BLOCKING_SETTLE_SECONDS if would_block else _SETTLE_SECONDS
        self._settling = self._dialog.clock.call_later(seconds, self.settle)

    def settle(self) -> None:
        """Put the mode that is shown into effect. Bypass is asked about first."""
        if self._settling is None:
            return
        self._stop_settling()
        mode = Mode(self._labels.mode)
        if mode is Mode.BYPASS:
            self._labels.mode = self._session.info.mode or ""
            self._console.start(switch_mode(self._session, self._modes, self._console, mode))
        else:
            self._modes.set_mode(mode)

    def on_event(self, event: events.Event) -> None:
        if isinstance(event, events.ModeChanged) and not (event.parent_id or self._settling):
            self._labels.mode = event.mode

    def _stop_settling(self) -> None:
        if self._settling:
            self._settling.cancel()
            self._settling = None
