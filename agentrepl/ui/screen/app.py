"""`build_app` sets up a prompt_toolkit application with our own keyboard and renderer."""

from typing import Any

from prompt_toolkit.application import Application
from prompt_toolkit.layout import Layout, Window
from prompt_toolkit.styles import DynamicStyle

from agentrepl.ui.screen.input.keyboard import ESCAPE_SECONDS, Keyboard
from agentrepl.ui.screen.terminal.colours import Colours
from agentrepl.ui.screen.terminal.output import Terminal
from agentrepl.ui.screen.terminal.renderer import LineRenderer


def build_app(
    keyboard: Keyboard, terminal: Terminal, colours: Colours, *, has_mouse: bool
) -> Application[Any]:
    """Return a full-screen application. The caller gives it a layout and its keys."""
    style = DynamicStyle(lambda: colours.style)
    app: Application[Any] = Application(
        Layout(Window()),  # the default one parses HTML
        style=style,
        include_default_pygments_style=False,
        color_depth=lambda: colours.depth,
        enable_page_navigation_bindings=False,
        full_screen=True,
        erase_when_done=True,
        mouse_support=has_mouse,
        max_render_postpone_time=None,
        terminal_size_polling_interval=None,
        input=keyboard,
        output=terminal,
    )
    app.renderer = LineRenderer(app.renderer)
    app.renderer.style = style  # to merge in the rules for prompt_toolkit's widgets takes 4 ms
    app.ttimeoutlen = ESCAPE_SECONDS
    app.timeoutlen = None  # type: ignore[assignment]  # documented: a second key is waited for
    return app
