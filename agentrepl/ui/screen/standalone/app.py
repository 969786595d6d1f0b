"""This module runs a full-screen application for one choice, before any conversation opens."""

import asyncio
import os
import signal
from collections.abc import Callable
from functools import partial
from typing import Any

from prompt_toolkit.application import get_app
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.input import create_input
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import FormattedTextControl, Layout, Window

from agentrepl.ui.questions.question import Question
from agentrepl.ui.screen.app import build_app
from agentrepl.ui.screen.dialog.box import Box
from agentrepl.ui.screen.dialog.guard import Guard
from agentrepl.ui.screen.input.keyboard import Keyboard
from agentrepl.ui.screen.shutdown import (
    add_leaving_keys,
    heed_signals_and_crashes,
    run_to_end,
    stop,
)
from agentrepl.ui.screen.terminal.canvas import Canvas, Picture
from agentrepl.ui.screen.terminal.colours import Colours
from agentrepl.ui.screen.terminal.output import drop_output_if_hung_up, real_terminal
from agentrepl.view.rows.appearance import Appearance
from agentrepl.view.text.fragments import Line
from agentrepl.view.text.sheet import Look

_SCROLLING = {"j": 1, "down": 1, "k": -1, "up": -1, "pagedown": 10, "pageup": -10}


async def run_alone(
    draw: Callable[[int, int], Picture],
    keys: KeyBindings,
    focus: Window,
    appearance: Appearance,
    started: Callable[[], None] = lambda: None,
) -> Any:
    """Run a screen, and return what a key gave to `exit`, or None for Esc."""

    def read_report(report: str) -> None:
        if colours.read_report(report):
            app.invalidate()

    def after_frame(_: object) -> None:
        terminal.end_frame()
        if app.render_counter == 1:
            terminal.ask_about_itself()

    add_leaving_keys(keys, lambda: stop(app, None))
    colours, terminal = Colours(os.environ, appearance.theme), real_terminal()
    keyboard = Keyboard(create_input(always_prefer_tty=True), read_report)
    app = build_app(keyboard, terminal, colours, has_mouse=False)
    app.layout, app.key_bindings = Layout(Canvas(draw, [focus]), focus), keys
    app.before_render += lambda _: terminal.begin_frame()
    app.after_render += after_frame
    heed_signals_and_crashes(app)
    try:
        result = await run_to_end(app, terminal, started)
    finally:
        drop_output_if_hung_up()
    if isinstance(result, signal.Signals):
        raise SystemExit(128 + result)
    return result


async def ask_alone(question: Question, appearance: Appearance) -> str | None:
    """Ask one question, and return the key that was chosen, or None for Esc."""
    dialog = _LoneDialog(question, appearance)
    focus = Window(FormattedTextControl(focusable=True))
    key: str | None = await run_alone(dialog.draw, dialog.keys(), focus, appearance, dialog.listen)
    return key


class _LoneDialog:
    def __init__(self, question: Question, appearance: Appearance) -> None:
        self._box = Box(question, Look(appearance.glyphs), Buffer(), asides={})
        self._guard: Guard | None = None

    def listen(self, _typed: str = "") -> None:
        """Start a new guard, which is deaf at first.

        Someone who starts typing a prompt answers nothing, and makes it deaf again.
        """
        if self._guard:
            self._guard.close()
        app = get_app()
        self._guard = Guard(
            asyncio.get_running_loop(),
            is_wary=True,
            is_deaf=True,
            answer=lambda key: None if app.is_done else app.exit(result=key),
            give_back=self.listen,
            repaint=app.invalidate,
        )

    def keys(self) -> KeyBindings:
        def press(event: KeyPressEvent) -> None:
            is_choice = event.data in self._box.question.choices
            if self._guard and event.data == "\r":
                self._guard.enter()
            elif self._guard:
                self._guard.letter(event.data, event.data, answers=is_choice, is_known=is_choice)

        keys = KeyBindings()
        keys.add(Keys.Any)(press)
        for key, lines in _SCROLLING.items():
            keys.add(key)(partial(self._scroll, lines))
        return keys

    def draw(self, width: int, height: int) -> Picture:
        lines = self._box.draw(width, height, self._guard, "") if self._guard else []
        margin = ("", " " * ((width - self._box.width) // 2))
        above: list[Line] = [()] * ((height - len(lines)) // 2)
        return Picture([*above, *([margin, *line] for line in lines)])

    def _scroll(self, lines: int, _: KeyPressEvent) -> None:
        self._box.scroll.by(lines)
