"""Wires the parts into a prompt_toolkit application."""

import asyncio
import os
import signal
from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

from attrs import frozen
from prompt_toolkit.application import Application, run_in_terminal
from prompt_toolkit.input import Input
from prompt_toolkit.layout import Layout
from prompt_toolkit.styles import DynamicStyle

from agentrepl import events
from agentrepl.agent.approval import Approver
from agentrepl.drawing.drawer import Drawer
from agentrepl.drawing.outline import Outline
from agentrepl.events import Emit, Event
from agentrepl.formatters.registry import Registry
from agentrepl.formatters.view import Fold
from agentrepl.render.highlight import Highlighter
from agentrepl.render.layout import Look
from agentrepl.transcript.activity import Activity
from agentrepl.transcript.transcript import Transcript
from agentrepl.ui.browser import Browser
from agentrepl.ui.colours import Colours
from agentrepl.ui.commands import Commands
from agentrepl.ui.controls import key_bindings, key_table
from agentrepl.ui.dialog import Dialog
from agentrepl.ui.focus import Focus, Scope
from agentrepl.ui.keyboard import Keyboard
from agentrepl.ui.keys import Count
from agentrepl.ui.leaving import Driver, Leaving
from agentrepl.ui.line import InputLine
from agentrepl.ui.painter import Flash, Painter
from agentrepl.ui.pane import Pane
from agentrepl.ui.parts import Labels, Parts
from agentrepl.ui.places import Places
from agentrepl.ui.prompt import Draft
from agentrepl.ui.screen import Screen
from agentrepl.ui.terminal import Terminal
from agentrepl.ui.viewport import Viewport

_Agent = TypeVar("_Agent", bound=Driver)

_ESCAPE_SECONDS = 0.025  # in which a lone Esc might still turn out to begin a sequence


@frozen
class Interface(Generic[_Agent]):
    app: Application[int]
    parts: Parts
    agent: _Agent
    show: Emit


def build_app(
    make_agent: Callable[[Approver, Emit], _Agent],
    labels: Labels,
    *,
    keys: Input,
    terminal: Terminal,
    environment: Mapping[str, str],
) -> Interface[_Agent]:
    """Call it inside the event loop. The application's result is the exit code."""

    def submit(text: str) -> None:
        parts.viewport.follow()
        agent.submit(text)

    def show(event: Event) -> None:
        _show(parts, event)

    def read_report(report: str) -> None:
        if report.startswith("\x1b[?") and report.endswith("u"):
            terminal.use_kitty_keys()
        elif colours.read_report(report):
            parts.painter.now()

    def begin_frame(_: object) -> None:
        parts.painter.painting()
        terminal.begin_frame()

    def after_key(_: object) -> None:
        parts.dialog.key_pressed()
        leaving.key_pressed()

    def quit_now() -> None:
        stop(app, 0)

    parts = _assemble(submit)
    agent = make_agent(parts.dialog, show)
    colours = Colours(environment)
    leaving = Leaving(agent, parts.draft, parts.flash, quit_now)
    table = key_table(parts, leaving, suspend, quit_now)
    app: Application[int] = Application(
        Layout(Screen(parts, labels, table).container, parts.focus.window),
        style=DynamicStyle(lambda: colours.style),
        include_default_pygments_style=False,
        color_depth=lambda: colours.depth,
        key_bindings=key_bindings(parts, table, leaving),
        enable_page_navigation_bindings=False,
        full_screen=True,
        erase_when_done=True,
        mouse_support=True,
        max_render_postpone_time=None,
        terminal_size_polling_interval=None,
        before_render=begin_frame,
        after_render=lambda _: terminal.end_frame(),
        input=Keyboard(keys, read_report),
        output=terminal,
    )
    app.ttimeoutlen = _ESCAPE_SECONDS
    app.timeoutlen = None  # type: ignore[assignment]  # documented: a second key is waited for
    app.key_processor.before_key_press += lambda _: parts.flash.clear()
    app.key_processor.after_key_press += after_key
    parts.painter.invalidate = app.invalidate
    return Interface(app, parts, agent, show)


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


def _assemble(submit: Callable[[str], None]) -> Parts:
    loop = asyncio.get_running_loop()

    def repaint_in_colour() -> None:
        drawer.forget()
        if dialog.box:
            dialog.box.forget()
        painter.now()

    def lexer_loaded() -> None:
        if not loop.is_closed():
            loop.call_soon_threadsafe(repaint_in_colour)

    registry = Registry()
    look = Look(highlighter=Highlighter(lexer_loaded))
    transcript = Transcript(lambda name: registry.fold(name) is Fold.LINE)
    outline = Outline(transcript, registry.fold)
    drawer = Drawer(transcript, registry, look)
    viewport = Viewport(transcript, Places(outline, drawer))
    focus, painter, commands = Focus(), Painter(), Commands()
    flash = Flash(painter)
    draft = Draft(commands, flash, submit)
    focus.edits(Scope.PROMPT, draft.buffer)
    dialog = Dialog(focus, draft, look, loop, painter.now)
    return Parts(
        transcript=transcript,
        activity=Activity(),
        outline=outline,
        drawer=drawer,
        focus=focus,
        count=Count(),
        painter=painter,
        flash=flash,
        commands=commands,
        draft=draft,
        line=InputLine(focus),
        viewport=viewport,
        browser=Browser(transcript, outline, viewport, focus),
        pane=Pane(focus),
        dialog=dialog,
    )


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
