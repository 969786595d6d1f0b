"""A full-screen application for one choice, made before any conversation opens."""

import os
import signal
from collections.abc import Callable
from typing import Any

from prompt_toolkit.application import Application
from prompt_toolkit.input import create_input
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import Layout, Window
from prompt_toolkit.styles import DynamicStyle

from agentrepl.drawing.appearance import Appearance
from agentrepl.ui.ending import heed_signals_and_crashes, run_to_end, stop, suspend
from agentrepl.ui.input.keyboard import ESCAPE_SECONDS, Keyboard
from agentrepl.ui.painting.canvas import Canvas, Picture
from agentrepl.ui.painting.colours import Colours
from agentrepl.ui.painting.renderer import LineRenderer
from agentrepl.ui.painting.terminal import drop_output_if_hung_up, real_terminal


async def run_alone(
    draw: Callable[[int, int], Picture],
    keys: KeyBindings,
    focus: Window,
    appearance: Appearance,
    started: Callable[[], None] = lambda: None,
) -> Any:
    """Returns what a key gave to `exit`, or None for Esc."""

    def read_report(report: str) -> None:
        if colours.read_report(report):
            app.invalidate()

    def after_frame(_: object) -> None:
        terminal.end_frame()
        if app.render_counter == 1:
            terminal.ask_about_itself()

    keys.add("escape", eager=True)(lambda _: stop(app, None))
    for key in (Keys.ControlC, Keys.SIGINT):
        keys.add(key)(lambda _: stop(app, signal.SIGINT))
    keys.add("c-z")(lambda _: suspend())
    colours, terminal = Colours(os.environ, appearance.theme_in_use), real_terminal()
    app: Application[Any] = Application(
        Layout(Canvas(draw, [focus]), focus),
        style=DynamicStyle(lambda: colours.style),
        include_default_pygments_style=False,
        color_depth=colours.depth,
        key_bindings=keys,
        enable_page_navigation_bindings=False,
        full_screen=True,
        erase_when_done=True,
        terminal_size_polling_interval=None,
        before_render=lambda _: terminal.begin_frame(),
        after_render=after_frame,
        input=Keyboard(create_input(always_prefer_tty=True), read_report),
        output=terminal,
    )
    app.renderer = LineRenderer(app.renderer)
    app.ttimeoutlen = ESCAPE_SECONDS
    heed_signals_and_crashes(app)
    try:
        result = await run_to_end(app, terminal, started)
    finally:
        drop_output_if_hung_up()
    if isinstance(result, signal.Signals):
        raise SystemExit(128 + result)
    return result
