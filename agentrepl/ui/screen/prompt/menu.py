"""This module is the menu of commands or paths above the prompt, with the keys that choose."""

from collections.abc import Callable, Sequence

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.document import Document

from agentrepl.core.frozen import frozen
from agentrepl.ui.screen.input.keys import Key
from agentrepl.view.text.cells import clip, width
from agentrepl.view.text.clean import clean_line
from agentrepl.view.text.fragments import Line
from agentrepl.view.text.glyphs import Glyphs

MAX_LINES = 6


@frozen
class Choice:
    """Holds one line of the menu, and the edit that taking it makes."""

    label: str
    note: str
    start: int  # taking it replaces the draft from here to `end` with `text`
    end: int
    text: str
    is_meant: bool = False  # what is typed already says this, so Enter sends


Source = Callable[[Document], Sequence[Choice]]


class Menu:
    """Offers the choices of the first source that has any for the draft."""

    def __init__(self, buffer: Buffer, source: Source) -> None:
        self.sources = [source]
        self._buffer = buffer
        self._closed_at: str | None = None
        self._chosen = ("", 0)  # the draft's text at the time, and the index

    def close(self) -> None:
        """Close the menu until the draft changes."""
        self._closed_at = self._buffer.text

    def choices(self) -> Sequence[Choice]:
        document = self._buffer.document
        if document.text == self._closed_at:
            return ()
        self._closed_at = None
        return next(filter(None, (source(document) for source in self.sources)), ())

    def keys(self) -> list[Key]:
        def key(name: str, presses: str, does: str, action: Callable[[], None]) -> Key:
            return Key(
                name, tuple(presses.split()), does, action, when=lambda: bool(self.choices())
            )

        def is_unsaid() -> bool:
            choices = self.choices()
            return bool(choices) and not choices[self._index(choices)].is_meant

        return [
            key("menu_up", "up ctrl-p", "", lambda: self._move(-1)),
            key("menu_down", "down ctrl-n", "", lambda: self._move(1)),
            key("complete", "tab", "in a menu: take the command or path", self._take),
            Key("menu_take", ("enter",), "", self._take, when=is_unsaid),
            key("menu_close", "esc", "in a menu: close it", self.close),
        ]

    def draw(self, cells: int, most_lines: int, glyphs: Glyphs) -> list[Line]:
        choices = self.choices()
        return draw_choices(choices, self._index(choices), cells, most_lines, glyphs)

    def _index(self, choices: Sequence[Choice]) -> int:
        text, index = self._chosen
        return index if text == self._buffer.text and index < len(choices) else 0

    def _move(self, step: int) -> None:
        choices = self.choices()
        self._chosen = self._buffer.text, (self._index(choices) + step) % len(choices)

    def _take(self) -> None:
        choices, text = self.choices(), self._buffer.text
        choice = choices[self._index(choices)]
        before = text[: choice.start] + choice.text
        self._buffer.document = Document(before + text[choice.end :], len(before))
        self._chosen = "", 0


def draw_choices(
    choices: Sequence[Choice], chosen: int | None, cells: int, most_lines: int, glyphs: Glyphs
) -> list[Line]:
    most = max(1, min(most_lines, MAX_LINES))
    top = max(0, (chosen or 0) - most + 1)
    shown = choices[top : top + most]
    column = max((width(choice.label) for choice in shown), default=0) + 3
    lines: list[Line] = []
    for index, choice in enumerate(shown, top):
        label = choice.label
        while not choice.note and width(label) > cells - 2 and "/" in label[4:-1]:
            label = glyphs.ellipsis + label[label.index("/", 4) :]  # a path's end matters most
        is_chosen = index == chosen
        line = [
            ("class:accent", glyphs.closed + " " if is_chosen else "  "),
            ("class:accent bold" if is_chosen else "class:key", label),
            ("class:muted", choice.note and " " * (column - width(label)) + choice.note),
        ]
        lines.append(clip(clean_line(line), cells, glyphs.ellipsis))
    return lines
