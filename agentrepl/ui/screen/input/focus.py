"""This module tracks which part of a tab the keys go to."""

from collections.abc import Callable
from enum import StrEnum

from prompt_toolkit.application import get_app
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.layout import BufferControl, FormattedTextControl, Window


class Scope(StrEnum):
    ANYWHERE = "anywhere"
    PROMPT = "prompt"
    BROWSE = "browse"
    PANE = "pane"
    REVIEW = "review"  # keys that a pane has while it shows the review
    SIDE = "side"
    LINE = "line"
    DIALOG = "dialog"


class Focus:
    """Keeps a stack of open scopes, with the prompt, or else the browser, at the bottom."""

    def __init__(self) -> None:
        self.modal: Window | None = None  # has the focus, whatever is open, while it is set
        self.is_shown = False  # its tab is on the screen
        self._open = [Scope.PROMPT]
        self._plain = Window(FormattedTextControl(focusable=True))
        self._editors: dict[Scope, tuple[Window, Callable[[], bool]]] = {}

    @property
    def current(self) -> Scope:
        return self._open[-1]

    @property
    def has_prompt(self) -> bool:
        return self._open[0] is Scope.PROMPT

    @property
    def windows(self) -> list[Window]:
        return [*(window for window, _ in self._editors.values()), self._plain]

    @property
    def window(self) -> Window:
        if self.modal:
            return self.modal
        return self._editors[self.current][0] if self.is_typing else self._plain

    @property
    def is_typing(self) -> bool:
        return self.current in self._editors and self._editors[self.current][1]()

    def edits(self, scope: Scope, buffer: Buffer, when: Callable[[], bool] = lambda: True) -> None:
        """Let prompt_toolkit's editing keys work on the buffer in this scope."""
        self._editors[scope] = Window(BufferControl(buffer)), when

    def is_open(self, scope: Scope) -> bool:
        return scope in self._open

    def open(self, scope: Scope) -> None:
        self._set([*(other for other in self._open if other is not scope), scope])

    def close(self, scope: Scope) -> None:
        self._set([other for other in self._open if other is not scope])

    def back_to_prompt(self) -> None:
        self._set(self._open[:1])

    def go_without_prompt(self) -> None:
        self._open = [Scope.BROWSE]

    def _set(self, scopes: list[Scope]) -> None:
        self._open = scopes
        if self.is_shown and (app := get_app()).is_running:
            app.layout.focus(self.window)
