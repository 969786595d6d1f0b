"""A dialog with no conversation behind it."""

import asyncio
from functools import partial

from prompt_toolkit.application import get_app
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import FormattedTextControl, Window

from agentrepl.drawing.appearance import Appearance
from agentrepl.questions.question import Question
from agentrepl.render.fragments import Line
from agentrepl.render.frame import Look
from agentrepl.ui.dialog.box import Box
from agentrepl.ui.dialog.guard import Guard
from agentrepl.ui.painting.canvas import Picture
from agentrepl.ui.standalone.app import run_alone

_SCROLLING = {"j": 1, "down": 1, "k": -1, "up": -1, "pagedown": 10, "pageup": -10}


async def ask_alone(question: Question, appearance: Appearance) -> str | None:
    """The key that was chosen, or None for Esc."""
    dialog = _LoneDialog(question, appearance)
    focus = Window(FormattedTextControl(focusable=True))
    key: str | None = await run_alone(dialog.draw, dialog.keys(), focus, appearance, dialog.listen)
    return key


class _LoneDialog:
    def __init__(self, question: Question, appearance: Appearance) -> None:
        self._box = Box(question, Look(appearance.glyphs), Buffer(), asides={})
        self._guard: Guard | None = None

    def listen(self, _typed: str = "") -> None:
        """Someone who starts typing a prompt answers nothing, and makes it deaf again."""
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
                self._guard.letter(event.data, answers=is_choice, is_known=is_choice)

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
