"""A dialog with no conversation behind it."""

import asyncio
import signal
from collections.abc import Mapping
from functools import partial

from prompt_toolkit.application import Application
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.input import create_input
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import FormattedTextControl, Layout, Window

from agentrepl.drawing.appearance import Appearance
from agentrepl.render.fragments import Line
from agentrepl.render.layout import Look
from agentrepl.ui.box import Box
from agentrepl.ui.canvas import Canvas, Picture
from agentrepl.ui.colours import Colours
from agentrepl.ui.guard import Guard
from agentrepl.ui.keyboard import Keyboard
from agentrepl.ui.questions import Question
from agentrepl.ui.terminal import real_terminal

_SCROLLING = {"j": 1, "down": 1, "k": -1, "up": -1, "pagedown": 10, "pageup": -10}


async def ask_alone(
    question: Question, appearance: Appearance, environment: Mapping[str, str]
) -> str | None:
    """The key that was chosen, or None for Esc. Ctrl-C raises `KeyboardInterrupt`."""
    loop = asyncio.get_running_loop()
    box = Box(question, Look(appearance.glyphs), Buffer(), asides={})

    def finish(key: str | None) -> None:
        if not app.is_done:
            app.exit(result=key)

    def watchful() -> Guard:
        return Guard(
            loop,
            is_wary=True,
            is_deaf=True,
            answer=finish,
            give_back=start_over,
            repaint=lambda: app.invalidate(),
        )

    def start_over(_typed: str) -> None:
        """Someone who starts typing a prompt answers nothing, and makes it deaf again."""
        guards.pop().close()
        guards.append(watchful())

    guards = [watchful()]

    def draw(width: int, height: int) -> Picture:
        lines = box.draw(width, height, guards[0], "")
        margin = ("", " " * ((width - box.width) // 2))
        above: list[Line] = [()] * ((height - len(lines)) // 2)
        return Picture([*above, *([margin, *line] for line in lines)])

    def press(event: KeyPressEvent) -> None:
        is_choice = event.data in question.choices
        guards[0].letter(event.data, answers=is_choice, is_known=is_choice)

    keys, focus = KeyBindings(), Window(FormattedTextControl(focusable=True))
    keys.add(Keys.Any)(press)
    keys.add("enter")(lambda _: guards[0].enter())
    keys.add("escape", eager=True)(lambda _: finish(None))
    keys.add("c-c")(lambda _: app.exit(exception=KeyboardInterrupt()))
    for key, lines in _SCROLLING.items():
        keys.add(key)(partial(lambda lines, _: box.scroll.by(lines), lines))
    colours = Colours(environment, appearance.theme)
    app: Application[str | None] = Application(
        Layout(Canvas(draw, [focus]), focus),
        style=colours.style,
        color_depth=colours.depth,
        key_bindings=keys,
        full_screen=True,
        erase_when_done=True,
        terminal_size_polling_interval=None,
        input=Keyboard(create_input(always_prefer_tty=True), lambda _: None),
        output=real_terminal(),
    )
    app.ttimeoutlen = 0.025
    for number in (signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, partial(app.exit, exception=SystemExit(128 + number)))
    return await app.run_async()
