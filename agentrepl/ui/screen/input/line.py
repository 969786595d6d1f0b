"""This module takes one line of input in the status line's place, as `:` does in vim."""

from collections.abc import Callable

from attrs import field
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.data_structures import Point
from prompt_toolkit.document import Document

from agentrepl.core.frozen import frozen
from agentrepl.ui.screen.input.editing import cluster_keys, draw_document
from agentrepl.ui.screen.input.focus import Focus, Scope
from agentrepl.ui.screen.input.keys import Key
from agentrepl.ui.screen.terminal.canvas import Picture
from agentrepl.view.text.cells import width


@frozen
class LineRequest:
    """Describes a line to ask for: its prefix, and what typing, Tab, Enter and Esc do."""

    prefix: str
    accept: Callable[[str], None]
    complete: Callable[[str], str] = field(default=lambda text: text, kw_only=True)
    change: Callable[[str], None] = field(default=lambda _: None, kw_only=True)
    cancel: Callable[[], None] = field(default=lambda: None, kw_only=True)
    hint: str = field(default="", kw_only=True)  # shown while nothing is typed
    is_secret: bool = field(default=False, kw_only=True)  # so it is shown as stars


class InputLine:
    """Takes one line of text in the status line's place."""

    def __init__(self, focus: Focus) -> None:
        self.buffer = Buffer(multiline=False, on_text_changed=self._changed)
        self.asking: LineRequest | None = None
        self._focus = focus
        focus.edits(Scope.LINE, self.buffer)

    def ask(self, ask: LineRequest) -> None:
        self.buffer.reset()
        self.asking = ask
        self._focus.open(Scope.LINE)

    def cancel(self) -> None:
        if ask := self._close():
            ask.cancel()

    def keys(self) -> list[Key]:
        return [
            Key("accept", ("enter",), "accept", self._accept),
            Key("complete", ("tab",), "complete", self._complete),
            Key("cancel", ("esc", "ctrl-c"), "cancel", self.cancel),
            *cluster_keys(self.buffer),
            Key(
                "erase",
                ("backspace",),
                "",
                self.cancel,
                when=lambda: not self.buffer.text,
            ),
        ]

    def draw(self, cells: int) -> Picture:
        prefix = self.asking.prefix if self.asking else ""
        document = self.buffer.document
        if self.asking and self.asking.is_secret:
            document = Document("*" * len(document.text), document.cursor_position)
        text = draw_document(document, max(1, cells - width(prefix) - 1), 1)
        cursor = text.cursor and Point(text.cursor.x + width(prefix), 0)
        hint = self.asking.hint if self.asking and not self.buffer.text else ""
        return Picture([[("class:key", prefix), *text.lines[0], ("class:muted", hint)]], cursor)

    def _changed(self, buffer: Buffer) -> None:
        if self.asking:
            self.asking.change(buffer.text)

    def _close(self) -> LineRequest | None:
        ask, self.asking = self.asking, None
        self._focus.close(Scope.LINE)
        return ask

    def _accept(self) -> None:
        if ask := self._close():
            ask.accept(self.buffer.text)

    def _complete(self) -> None:
        if self.asking:
            self.buffer.document = Document(self.asking.complete(self.buffer.text))
