"""Puts an agent, or a log's reader, behind a screen that may be showing already."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, TypeVar

from prompt_toolkit.key_binding import KeyBindings

from agentrepl.agent.approval import Approver
from agentrepl.collecting import without_collecting
from agentrepl.events import Emit
from agentrepl.ui.app import Interface
from agentrepl.ui.console import ScreenConsole
from agentrepl.ui.dialog.approver import DialogApprover
from agentrepl.ui.driver import Driver, ReadOnly
from agentrepl.ui.ending import stop, suspend
from agentrepl.ui.input.controls import key_bindings, key_table
from agentrepl.ui.input.keymap import Keymap
from agentrepl.ui.input.leaving import Leaving
from agentrepl.ui.theming import theme_command

if TYPE_CHECKING:
    from agentrepl.ui.conversing import Conversing

_Agent = TypeVar("_Agent", bound=Driver)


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
    leaving = Leaving(agent, parts.draft, parts.flash, quit_now)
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
    from agentrepl.agent.agent import Agent
    from agentrepl.ui.conversing import Conversing

    if isinstance(driver, Agent):
        return Conversing(driver, interface.parts, interface.labels, console)
    return None
