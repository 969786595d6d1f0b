"""Puts an agent, or a log's reader, behind a screen that may be showing already."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TypeVar

from prompt_toolkit.application import get_app
from prompt_toolkit.key_binding import KeyBindings

from agentrepl.agent.session import LocalSession
from agentrepl.core import events
from agentrepl.core.approval import Approver
from agentrepl.core.decision import Mode
from agentrepl.core.events import Emit, Event, ModelChanged
from agentrepl.core.runtime.gc_tuning import without_collecting
from agentrepl.ui.commands.builtin import agent_commands, offer_recipes
from agentrepl.ui.commands.permissions import MODES, accept_plan, switch_mode
from agentrepl.ui.commands.table import Console
from agentrepl.ui.questions.question import ALLOW, REFUSE, Interview, Question
from agentrepl.ui.screen.app import Interface
from agentrepl.ui.screen.browsing.row_keys import undo_keys
from agentrepl.ui.screen.console import ScreenConsole, theme_command
from agentrepl.ui.screen.dialog.approver import DialogApprover
from agentrepl.ui.screen.driver import Driver, ReadOnly
from agentrepl.ui.screen.input.focus import Scope
from agentrepl.ui.screen.input.key_table import key_bindings, key_table
from agentrepl.ui.screen.input.keys import Key, Keymap, Table
from agentrepl.ui.screen.input.quit_keys import QuitKeys
from agentrepl.ui.screen.panes.job_watch import JobWatch
from agentrepl.ui.screen.panes.review import Review
from agentrepl.ui.screen.parts import Labels, Parts
from agentrepl.ui.screen.prompt.keys import Drafting
from agentrepl.ui.screen.shutdown import stop, suspend
from agentrepl.view.text.blocks import Text

_Agent = TypeVar("_Agent", bound=Driver)

_SETTLE_SECONDS = 0.6
_AFTER_A_PLAN = {ALLOW: Mode.ASK, "e": Mode.EDITS, "a": Mode.AUTO}


@asynccontextmanager
async def attached(
    interface: Interface, make_agent: Callable[[Approver, Emit], _Agent], prompt: str = ""
) -> AsyncIterator[_Agent]:
    """`prompt` is sent before any key that has waited."""
    with without_collecting():  # one look through its lists of a long past takes 40 ms
        agent = make_agent(
            DialogApprover(interface.parts.dialog, interface.appearance.glyphs), interface.show
        )
    bindings, conversing = _wire(interface, agent)
    async with agent:
        if conversing and prompt:
            await conversing.send_first(prompt)
        keymap = Keymap(bindings, has_vi=interface.parts.draft.is_vi)
        interface.early_keys.hand_over(interface.app, keymap)
        interface.parts.painter.now()
        yield agent


def _wire(interface: Interface, agent: Driver) -> "tuple[KeyBindings, Conversing | None]":
    app, parts, appearance = interface.app, interface.parts, interface.appearance

    def quit_now() -> None:
        stop(app, 0)

    console = ScreenConsole(parts, quit_now)
    conversing = None
    if isinstance(agent, ReadOnly):
        parts.focus.go_without_prompt()
        agent.attach(parts, interface.labels, interface.show, console)
    else:
        conversing = _conversing(agent, interface, console)
    leaving = QuitKeys(agent, parts.draft, parts.flash, quit_now)
    app.key_processor.after_key_press += lambda _: leaving.key_pressed()
    with_agent = conversing.keys if conversing else {}
    table = key_table(parts, leaving, with_agent, suspend, quit_now, appearance.settings.keys)
    interface.footer.bars.hint_at(table)
    parts.commands.table.append(theme_command(interface.colours, console, appearance))
    if conversing:
        conversing.watch(interface)
    return key_bindings(parts, interface.screen, table, leaving), conversing


def _conversing(
    driver: Driver, interface: Interface, console: ScreenConsole
) -> "Conversing | None":
    """Reading a log needs none of what this imports."""
    from agentrepl.agent.session import LocalSession

    if isinstance(driver, LocalSession):
        return Conversing(driver, interface.parts, interface.labels, console)
    return None


class Modes:
    """A mode takes effect once the user stops on it, so passing through one lets nothing run."""

    def __init__(self, agent: LocalSession, parts: Parts, labels: Labels, console: Console) -> None:
        self._agent = agent
        self._parts = parts
        self._labels = labels
        self._console = console
        self._settling: asyncio.Handle | None = None
        self._offer: asyncio.Task[None] | None = None

    def cycle(self) -> None:
        modes = list(Mode)
        mode = modes[(modes.index(Mode(self._labels.mode)) + 1) % len(modes)]
        self._labels.mode = mode
        self._console.say(f"{mode}: {MODES[mode]}")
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
            self._labels.mode = self._agent.mode
            self._console.start(switch_mode(self._agent, self._console, mode))
        else:
            self._agent.set_mode(mode)

    def hear(self, event: events.Event) -> None:
        if event.parent_id is not None:
            return
        if isinstance(event, events.ModeChanged) and self._settling is None:
            self._labels.mode = event.mode
        if self._offer and isinstance(event, events.PromptSent | events.ModeChanged):
            self._offer.cancel()
        is_done = isinstance(event, events.TurnEnded) and event.outcome is events.Outcome.DONE
        has_plan = is_done and self._agent.prompts.were_sent and self._agent.mode is Mode.PLAN
        if has_plan and get_app().is_running:
            self._offer = get_app().create_background_task(self._offer_to_go_on())

    async def _offer_to_go_on(self) -> None:
        # Parked, because the plan has to be read first, and the answer may be no plan at all.
        mode = await self._parts.dialog.ask(_plan_question(), parked=True)
        self._offer = None
        if mode:
            self._parts.viewport.follow()
            accept_plan(self._agent, mode)


def _plan_question() -> Interview[Mode | None]:
    choices = {ALLOW: "ask mode", "e": "edits mode", "a": "auto mode", REFUSE: "keep planning"}
    text = "\n".join(f"{mode}: {MODES[mode]}" for mode in _AFTER_A_PLAN.values())
    blocks = [Text("Accept it, and carry on in which mode?"), Text(text, "class:muted")]
    return _AFTER_A_PLAN.get((yield Question("Plan", "accept it?", blocks, choices)) or "")


class Conversing:
    def __init__(self, agent: LocalSession, parts: Parts, labels: Labels, console: Console) -> None:
        self._agent = agent
        self._viewport = parts.viewport
        self._modes = Modes(agent, parts, labels, console)
        self._labels = labels
        review = Review(agent, parts, console)
        self._jobs = JobWatch(agent, parts, labels)
        self._library, self._draft, self._commands = agent.library, parts.draft, parts.commands
        parts.commands.table += agent_commands(
            agent, console, watch=self._jobs.watch, review=review.open
        )
        undoing = agent.undoing
        go_on = "run a command without waiting for its snapshot"
        self.keys: Table = {
            Scope.ANYWHERE: [
                Key(
                    "go_on",
                    ("ctrl-o",),
                    go_on,
                    undoing.go_on_without,
                    when=lambda: undoing.is_saving,
                )
            ],
            Scope.PROMPT: [Key("next_mode", ("shift-tab",), "next mode", self._modes.cycle)],
            Scope.BROWSE: [
                *undo_keys(agent, parts, console),
                Key("review", ("D",), "review all that has changed", review.open),
            ],
            Scope.REVIEW: review.keys(),
        }
        self._drafting = Drafting(agent, parts)
        self.keys = self._drafting.with_keys(self.keys)

    async def send_first(self, prompt: str) -> None:
        if prompt.startswith("/"):
            await self._library.load()  # it may name a custom command
        self._agent.submit(prompt)

    def watch(self, interface: Interface) -> None:
        """Call it once every built-in command is in the table."""
        app, keeper = interface.app, interface.keeper

        def before_frame(_: object) -> None:
            if app.is_done:
                keeper.save()

        def look_for_commands(_: object) -> None:
            if self._draft.buffer.text == "/":  # so that a file that was just edited counts
                app.create_background_task(self._library.load(again=True))

        offer_recipes(self._library, self._commands, self._submit)
        interface.listeners.append(self._hear)
        keeper.record, self._draft.submit = self._agent.record, self._submit
        self._draft.buffer.on_text_changed += look_for_commands
        app.before_render += before_frame
        self._drafting.watch(app)
        app.key_processor.after_key_press += lambda _: keeper.key_pressed()

    def _submit(self, text: str) -> None:
        self._modes.settle()
        self._viewport.follow()
        self._agent.submit(text)

    def _hear(self, event: Event) -> None:
        self._modes.hear(event)
        if isinstance(event, ModelChanged):
            self._labels.model = event.model
        self._jobs.hear(event)
        self._drafting.hear(event)
