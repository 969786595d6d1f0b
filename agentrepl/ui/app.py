"""Wires the parts into a prompt_toolkit application."""

import os
import signal
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Generic, TypeVar

from prompt_toolkit.application import Application, run_in_terminal
from prompt_toolkit.formatted_text import FormattedText
from prompt_toolkit.input import Input
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.key_binding.key_processor import KeyProcessor
from prompt_toolkit.layout import Layout
from prompt_toolkit.styles import DynamicStyle

from agentrepl import events
from agentrepl.agent.approval import Approver
from agentrepl.drawing.appearance import Appearance
from agentrepl.events import Emit, Event
from agentrepl.records import frozen
from agentrepl.ui.colours import Colours
from agentrepl.ui.console import ScreenConsole
from agentrepl.ui.controls import key_bindings, key_table
from agentrepl.ui.driver import Driver, ReadOnly
from agentrepl.ui.footer import Footer
from agentrepl.ui.keyboard import ESCAPE_SECONDS, Keyboard
from agentrepl.ui.keymap import Keymap
from agentrepl.ui.leaving import Leaving
from agentrepl.ui.parts import Labels, Parts, assemble
from agentrepl.ui.renderer import LineRenderer
from agentrepl.ui.replay import Replay
from agentrepl.ui.screen import Screen
from agentrepl.ui.scrollback import last_exchange
from agentrepl.ui.terminal import Terminal
from agentrepl.ui.theming import theme_command
from agentrepl.ui.title import title

if TYPE_CHECKING:
    from agentrepl.ui.conversing import Conversing

_Agent = TypeVar("_Agent", bound=Driver)

_DEFAULT_APPEARANCE = Appearance()


@frozen
class Interface(Generic[_Agent]):
    app: Application[int]
    parts: Parts
    agent: _Agent
    show: Emit
    replay: Replay
    parting: Callable[[int], FormattedText]  # what to print after quitting, at a width


def build_app(
    make_agent: Callable[[Approver, Emit], _Agent],
    labels: Labels,
    *,
    keys: Input,
    terminal: Terminal,
    environment: Mapping[str, str],
    appearance: Appearance = _DEFAULT_APPEARANCE,
) -> Interface[_Agent]:
    """Call it inside the event loop. The application's result is the exit code."""

    def submit(text: str) -> None:
        if conversing:
            conversing.modes.settle()
        parts.viewport.follow()
        agent.submit(text)

    def show(event: Event) -> None:
        replay.finish()
        _show(parts, event)
        if conversing:
            conversing.hear(event)

    def restore(view: events.ViewChanged) -> None:
        if conversing:
            conversing.keeper.restore(view)

    def quit_now() -> None:
        stop(app, 0)

    parts = assemble(appearance, environment, submit)
    console = ScreenConsole(parts, quit_now)
    conversing: Conversing | None = None
    replay = Replay(parts, appearance, restore)
    agent = make_agent(parts.dialog, show)
    if isinstance(agent, ReadOnly):
        parts.focus.go_without_prompt()
        agent.attach(parts, labels, show, console)
    else:
        conversing = _conversing(agent, parts, labels, console)
    leaving = Leaving(agent, parts.draft, parts.flash, quit_now)
    with_agent = conversing.keys if conversing else {}
    table = key_table(parts, leaving, with_agent, suspend, quit_now, appearance.settings.keys)
    footer = Footer(parts, labels, table)
    screen = Screen(parts, labels, footer, animates=appearance.settings.ui.animate)
    bindings = key_bindings(parts, screen, table, leaving)
    colours = Colours(environment, appearance.theme)
    parts.commands.table.append(theme_command(colours, console, appearance))
    app = _application(parts, screen, bindings, keys, terminal, colours, appearance)
    app.after_render += lambda _: terminal.show_title(title(parts, labels))
    app.after_render += lambda _: terminal.end_frame()
    if isinstance(app.input, Keyboard):
        app.input.before_keys = replay.before_keys
    app.key_processor.after_key_press += lambda _: leaving.key_pressed()
    if conversing:
        conversing.offer_recipes(submit)
        conversing.watch(app)
    if not parts.focus.has_prompt:
        return Interface(app, parts, agent, show, replay, lambda _: FormattedText())
    if appearance.settings.ui.layout != "inline":
        return Interface(app, parts, agent, show, replay, partial(last_exchange, parts))
    from agentrepl.ui.inline import Inline, InlineRenderer

    inline = Inline(parts, labels, footer, appearance)
    app.renderer = InlineRenderer(app.renderer, inline, environment)
    return Interface(app, parts, agent, show, replay, inline.rest)


def _conversing(
    driver: Driver, parts: Parts, labels: Labels, console: ScreenConsole
) -> "Conversing | None":
    """Reading a log needs none of what this imports."""
    from agentrepl.agent.agent import Agent
    from agentrepl.ui.conversing import Conversing

    return Conversing(driver, parts, labels, console) if isinstance(driver, Agent) else None


def _application(
    parts: Parts,
    screen: Screen,
    bindings: KeyBindings,
    keys: Input,
    terminal: Terminal,
    colours: Colours,
    appearance: Appearance,
) -> Application[int]:
    def read_report(report: str) -> None:
        if report.startswith("\x1b[?") and report.endswith("u"):
            terminal.use_kitty_keys()
        elif colours.read_report(report):
            parts.painter.now()

    def begin_frame(_: object) -> None:
        parts.painter.painting()
        terminal.begin_frame()

    def before_key(_: object) -> None:
        parts.painter.key_began()
        parts.flash.clear()
        parts.browser.unfolded_at = 0.0  # a key ends the animation

    app: Application[int] = Application(
        Layout(screen.container, parts.focus.window),
        style=DynamicStyle(lambda: colours.style),
        include_default_pygments_style=False,
        color_depth=lambda: colours.depth,
        enable_page_navigation_bindings=False,
        full_screen=True,
        erase_when_done=True,
        mouse_support=appearance.settings.ui.mouse,
        max_render_postpone_time=None,
        terminal_size_polling_interval=None,
        before_render=begin_frame,
        input=Keyboard(keys, read_report),
        output=terminal,
    )
    app.renderer = LineRenderer(app.renderer)
    app.key_processor = KeyProcessor(Keymap(bindings, has_vi=parts.draft.is_vi))
    app.ttimeoutlen = ESCAPE_SECONDS
    app.timeoutlen = None  # type: ignore[assignment]  # documented: a second key is waited for
    app.key_processor.before_key_press += before_key
    app.key_processor.after_key_press += lambda _: parts.dialog.key_pressed()
    app.key_processor.after_key_press += lambda _: parts.painter.key_pressed()
    parts.draft.buffer.on_text_insert += lambda _: parts.painter.typed()
    parts.painter.invalidate = app.invalidate
    return app


def stop(app: Application[int], code: int) -> None:
    if app.future and not app.is_done:
        app.exit(result=code)


def suspend() -> None:
    """Hand the terminal back, stop as Ctrl-Z would, and repaint on `fg`."""

    def stop_group() -> None:
        handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
        os.kill(0, signal.SIGTSTP)
        signal.signal(signal.SIGTSTP, handler)

    run_in_terminal(stop_group)


def _show(parts: Parts, event: Event) -> None:
    parts.transcript.apply(event)
    parts.activity.apply(event)
    if isinstance(event, events.TurnEnded) and event.parent_id is None:
        if event.unsent:
            parts.draft.take_back(event.unsent)
        elif event.outcome is events.Outcome.REFUSED:
            parts.flash.say("Refused. Say what to do instead.")
        parts.painter.now()
    else:
        parts.painter.soon()
