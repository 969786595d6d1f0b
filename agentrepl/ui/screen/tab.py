"""Puts a session, or a log's reader, behind a screen that may be showing already."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

from prompt_toolkit.application import get_app
from prompt_toolkit.key_binding import KeyBindings

from agentrepl.core import events
from agentrepl.core.approval import Approver
from agentrepl.core.decision import Mode
from agentrepl.core.events import Emit, Event, ModelChanged
from agentrepl.core.runtime.gc_tuning import without_collecting
from agentrepl.core.session import ModeCapability, Session
from agentrepl.ui.commands.builtin import offer_custom_commands, session_commands
from agentrepl.ui.commands.permissions import MODES, accept_plan, switch_mode
from agentrepl.ui.commands.table import Console
from agentrepl.ui.questions.question import ALLOW, REFUSE, Interview, Question
from agentrepl.ui.quit_keys import QuitKeys
from agentrepl.ui.screen.app import Interface
from agentrepl.ui.screen.browsing.row_keys import undo_keys
from agentrepl.ui.screen.console import ScreenConsole, theme_command
from agentrepl.ui.screen.dialog.approver import DialogApprover
from agentrepl.ui.screen.driver import ReadOnly
from agentrepl.ui.screen.footer.status import FLASH_SECONDS
from agentrepl.ui.screen.input.focus import Scope
from agentrepl.ui.screen.input.key_table import key_bindings, key_table
from agentrepl.ui.screen.input.keys import Key, Keymap, Table
from agentrepl.ui.screen.panes.job_watch import JobWatch
from agentrepl.ui.screen.panes.review import Review
from agentrepl.ui.screen.parts import Labels, Parts
from agentrepl.ui.screen.prompt.keys import Drafting
from agentrepl.ui.screen.shutdown import stop, suspend
from agentrepl.view.text.blocks import Text

_Agent = TypeVar("_Agent", bound=Session)

_SETTLE_SECONDS = 0.6
_AFTER_A_PLAN = {ALLOW: Mode.ASK, "e": Mode.EDITS, "a": Mode.AUTO}


@asynccontextmanager
async def attached(
    interface: Interface, make_agent: Callable[[Approver, Emit], _Agent], prompt: str = ""
) -> AsyncIterator[_Agent]:
    """`prompt` is sent before any key that has waited."""
    with without_collecting():  # one look through its lists of a long past takes 40 ms
        session = make_agent(
            DialogApprover(interface.parts.dialog, interface.appearance.glyphs), interface.show
        )
    bindings, conversing = _wire(interface, session)
    async with session:
        if conversing and prompt:
            await conversing.send_first(prompt)
        keymap = Keymap(bindings, has_vi=interface.parts.draft.is_vi)
        interface.early_keys.hand_over(interface.app, keymap)
        interface.parts.painter.now()
        yield session


def _wire(interface: Interface, session: Session) -> "tuple[KeyBindings, Conversing | None]":
    app, parts, appearance = interface.app, interface.parts, interface.appearance

    def quit_now() -> None:
        stop(app, 0)

    console = ScreenConsole(parts, quit_now)
    conversing = None
    if isinstance(session, ReadOnly):
        parts.focus.go_without_prompt()
        session.attach(parts, interface.labels, interface.show, console)
    else:
        conversing = Conversing(session, parts, interface.labels, console)
    leaving = QuitKeys(session, parts.draft.discard, parts.flash.say, quit_now, FLASH_SECONDS)
    app.key_processor.after_key_press += lambda _: leaving.key_pressed()
    with_agent = conversing.keys if conversing else {}
    table = key_table(parts, leaving, with_agent, suspend, quit_now, appearance.settings.keys)
    interface.footer.bars.hint_at(table)
    parts.commands.table.append(theme_command(interface.colours, console, appearance))
    if conversing:
        conversing.watch(interface)
    return key_bindings(parts, interface.screen, table, leaving), conversing


class ModeCycler:
    """A mode takes effect once the user stops on it, so passing through one lets nothing run."""

    def __init__(
        self,
        session: Session,
        modes: ModeCapability,
        parts: Parts,
        labels: Labels,
        console: Console,
    ) -> None:
        self._session = session
        self._modes = modes
        self._parts = parts
        self._labels = labels
        self._console = console
        self._settling: asyncio.Handle | None = None
        self._offer: asyncio.Task[None] | None = None

    def cycle(self) -> None:
        modes = list(Mode)
        mode = modes[(modes.index(Mode(self._labels.mode)) + 1) % len(modes)]
        self._labels.mode = mode
        self._console.flash(f"{mode}: {MODES[mode]}")
        if self._settling:
            self._settling.cancel()
        self._settling = self._parts.dialog.clock.call_later(_SETTLE_SECONDS, self.settle)

    def settle(self) -> None:
        if self._settling is None:
            return
        self._settling.cancel()
        self._settling = None
        mode = Mode(self._labels.mode)
        if mode is Mode.BYPASS:
            self._labels.mode = self._session.info.mode or ""
            self._console.start(switch_mode(self._session, self._modes, self._console, mode))
        else:
            self._modes.set_mode(mode)

    def on_event(self, event: events.Event) -> None:
        if event.parent_id is not None:
            return
        if isinstance(event, events.ModeChanged) and self._settling is None:
            self._labels.mode = event.mode
        if self._offer and isinstance(event, events.PromptSent | events.ModeChanged):
            self._offer.cancel()
        is_done = isinstance(event, events.TurnEnded) and event.outcome is events.Outcome.DONE
        queue = self._session.queue
        has_plan = (
            is_done and (queue is None or queue.were_sent) and self._session.info.mode is Mode.PLAN
        )
        if has_plan and get_app().is_running:
            self._offer = get_app().create_background_task(self._offer_to_go_on())

    async def _offer_to_go_on(self) -> None:
        # Parked, because the plan has to be read first, and the answer may be no plan at all.
        mode = await self._parts.dialog.ask(_plan_question(), parked=True)
        self._offer = None
        if mode:
            self._parts.viewport.follow()
            accept_plan(self._session, self._modes, mode)


def _plan_question() -> Interview[Mode | None]:
    choices = {ALLOW: "ask mode", "e": "edits mode", "a": "auto mode", REFUSE: "keep planning"}
    text = "\n".join(f"{mode}: {MODES[mode]}" for mode in _AFTER_A_PLAN.values())
    blocks = [Text("Accept it, and carry on in which mode?"), Text(text, "class:muted")]
    return _AFTER_A_PLAN.get((yield Question("Plan", "accept it?", blocks, choices)) or "")


class Conversing:
    def __init__(self, session: Session, parts: Parts, labels: Labels, console: Console) -> None:
        self._session = session
        self._viewport = parts.viewport
        self._labels = labels
        self._custom, self._draft, self._commands = session.commands, parts.draft, parts.commands
        self._modes = (
            ModeCycler(session, session.modes, parts, labels, console) if session.modes else None
        )
        self._jobs = JobWatch(session.jobs, parts, labels) if session.jobs else None
        review = Review(session.undo, parts, console) if session.undo else None
        parts.commands.table += session_commands(
            session,
            console,
            watch=self._jobs.watch if self._jobs else None,
            review=review.open if review else None,
        )
        keys: dict[Scope, list[Key]] = {}
        if self._modes:
            keys[Scope.PROMPT] = [Key("next_mode", ("shift-tab",), "next mode", self._modes.cycle)]
        if review and (undo := session.undo):
            go_on = "run a command without waiting for its snapshot"
            keys[Scope.ANYWHERE] = [
                Key("go_on", ("ctrl-o",), go_on, undo.go_on_without, when=lambda: undo.is_saving)
            ]
            keys[Scope.BROWSE] = [
                *undo_keys(session, undo, parts, console),
                Key("review", ("D",), "review all that has changed", review.open),
            ]
            keys[Scope.REVIEW] = review.keys()
        self._drafting = Drafting(session, parts)
        self.keys: Table = self._drafting.with_keys(keys)

    async def send_first(self, prompt: str) -> None:
        if self._custom and prompt.startswith("/"):
            await self._custom.load()  # it may name a custom command
        self._session.submit(prompt)

    def watch(self, interface: Interface) -> None:
        """Call it once every built-in command is in the table."""
        app, keeper = interface.app, interface.keeper

        def before_frame(_: object) -> None:
            if app.is_done:
                keeper.save()

        def look_for_commands(_: object) -> None:
            # They are read again, so that a file that was just edited counts.
            if self._custom and self._draft.buffer.text == "/":
                app.create_background_task(self._custom.load(again=True))

        if self._custom:
            offer_custom_commands(self._custom, self._commands, self._submit)
        interface.listeners.append(self._on_event)
        keeper.record, self._draft.submit = self._session.record, self._submit
        self._draft.buffer.on_text_changed += look_for_commands
        app.before_render += before_frame
        self._drafting.watch(app)
        app.key_processor.after_key_press += lambda _: keeper.key_pressed()

    def _submit(self, text: str) -> None:
        if self._modes:
            self._modes.settle()
        self._viewport.follow()
        self._session.submit(text)

    def _on_event(self, event: Event) -> None:
        if self._modes:
            self._modes.on_event(event)
        if isinstance(event, ModelChanged):
            self._labels.model = event.model
        if self._jobs:
            self._jobs.on_event(event)
        self._drafting.on_event(event)
