"""What the dialog gets from the rest of the screen."""

from collections.abc import Callable
from functools import lru_cache

from prompt_toolkit.application import get_app

from agentrepl.records import frozen
from agentrepl.ui.box import Box
from agentrepl.ui.editor import Editor
from agentrepl.ui.painter import Painter
from agentrepl.ui.pane import Content, Pane


@frozen
class AroundDialog:
    painter: Painter
    pane: Pane
    editor: Editor

    def repaint(self) -> None:
        self.painter.now()

    def ring(self) -> None:
        get_app().output.bell()

    def show_in_full(self, box: Box, then: Callable[[], None]) -> None:
        self.pane.open(Content("REQUEST", lru_cache(maxsize=1)(box.page), on_close=then))

    def edit(self, text: str, file_name: str, then: Callable[[str | None], None]) -> None:
        self.editor.edit_text(text, file_name, then)
