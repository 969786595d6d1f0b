"""This module holds the draft with its chips, and says what Enter does with it."""

import os
import re
import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from urllib.parse import unquote

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.data_structures import Point
from prompt_toolkit.document import Document

from agentrepl.core.frozen import frozen
from agentrepl.ui.commands.table import Command, CommandError, Commands, SlashCommand, route
from agentrepl.ui.screen.footer.status import Flash
from agentrepl.ui.screen.input.editing import (
    cluster_keys,
    draw_document,
    step_line,
    with_line_feeds,
)
from agentrepl.ui.screen.input.keys import Key
from agentrepl.ui.screen.prompt.menu import MAX_LINES, Choice, Menu, draw_choices
from agentrepl.ui.screen.prompt.vi_changes import ViChanges
from agentrepl.ui.screen.terminal.canvas import Picture
from agentrepl.view.text.fragments import Line
from agentrepl.view.text.glyphs import Glyphs

_FIRST, _LAST = 0x10F000, 0x10FFFD  # for private use, and beyond what fonts give a meaning
_MARK = re.compile(f"[{chr(_FIRST)}-{chr(_LAST)}]")
_MAX_LINES, _MAX_CHARACTERS = 10, 1000
_IMAGE = re.compile(r'@"([^"\n]+)"')

_ENDINGS = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_MAX_DROPPED_CHARACTERS = 8192


@frozen
class ExpandedDraft:
    """Holds a draft as it is sent, with the start and end of each part shown as a chip."""

    text: str
    chips: tuple[tuple[int, int], ...] = ()


def is_big(text: str) -> bool:
    return len(text) > _MAX_CHARACTERS or text.count("\n") >= _MAX_LINES


def is_image(text: str) -> bool:
    return bool(_IMAGE.fullmatch(text))


class Chips:
    """Stands one private-use character in for each large paste or image in the draft."""

    def __init__(self) -> None:
        self._marks: dict[str, str] = {}
        self._texts: dict[str, str] = {}

    def mark(self, text: str) -> str:
        if text not in self._marks and _FIRST + len(self._marks) <= _LAST:
            self._marks[text] = mark = chr(_FIRST + len(self._marks))
            self._texts[mark] = text
        return self._marks.get(text, text)

    def label(self, character: str) -> str:
        """Return the label of a chip's character, or "" for one that is no chip."""
        if (text := self._texts.get(character)) is None:
            return ""
        if image := _IMAGE.fullmatch(text):
            return f"[image {os.path.basename(image[1])}]"
        lines = text.count("\n") + (not text.endswith("\n"))
        return f"[pasted {lines:,} lines]" if lines > 1 else f"[pasted {len(text):,} characters]"

    def escaped(self, text: str) -> str:
        """Return text from outside in a form in which nothing can pass for another chip."""
        return _MARK.sub(lambda found: self.mark(found[0]), text)

    def unfold(self, shown: str) -> ExpandedDraft:
        spans, added = [], 0
        for found in _MARK.finditer(shown):
            if text := self._texts.get(found[0]):
                spans.append((found.start() + added, found.start() + added + len(text)))
                added += len(text) - 1
        text = _MARK.sub(lambda found: self._texts.get(found[0], found[0]), shown)
        return ExpandedDraft(text, tuple(spans))

    def fold(self, whole: ExpandedDraft) -> str:
        shown, done = "", 0
        for start, end in whole.chips:
            if done <= start < end <= len(whole.text):
                shown += self.escaped(whole.text[done:start]) + self.mark(whole.text[start:end])
                done = end
        return shown + self.escaped(whole.text[done:])

    def refold(self, text: str) -> str:
        """Turn whatever was a chip before, and is still word for word the same, into one again."""
        spans = []
        for known in self._marks:
            start = text.find(known)
            while start >= 0:
                spans.append((start, start + len(known)))
                start = text.find(known, start + len(known))
        return self.fold(
            ExpandedDraft(text, tuple(sorted(spans, key=lambda span: (span[0], -span[1]))))
        )


def dropped_images(pasted: str) -> list[str]:
    """Return the paths in a paste, if all of it is images that exist.

    They must be named from the root or the home folder.
    """
    text = pasted.strip()
    if len(text) > _MAX_DROPPED_CHARACTERS or not text.rstrip("'\"").lower().endswith(_ENDINGS):
        return []
    readings = [text.splitlines()]
    with suppress(ValueError):  # an apostrophe in a name that is not quoted
        readings.append(shlex.split(text))
    for words in readings:
        if all(map(_is_image, paths := [_path(word) for word in words])):
            return paths
    return []


def _path(word: str) -> str:
    if word.startswith("file://"):
        return unquote(word.removeprefix("file://").removeprefix("localhost"))
    return os.path.expanduser(word) if word.startswith("~/") else word


def _is_image(path: str) -> bool:
    can_be_named = os.path.isabs(path) and '"' not in path and "\n" not in path
    return can_be_named and path.lower().endswith(_ENDINGS) and os.path.isfile(path)


class Draft:
    """Holds the text that the user is writing, and sends it as a prompt or a command."""

    def __init__(self, commands: Commands, flash: Flash, *, is_vi: bool = False) -> None:
        self.buffer = Buffer(multiline=True)  # in which a chip is one character
        self.chips = Chips()
        self.menu = Menu(self.buffer, self._command_choices)
        self.is_vi = is_vi
        self.vi_changes = ViChanges(self.buffer)
        self.submit: Callable[[str], None] = lambda _: None
        self.on_sending: Callable[[ExpandedDraft], None] = lambda _: None
        self.on_edge: Callable[[int], None] = lambda _: None  # Up or Down can go no further
        self.badge: Callable[[], str] = lambda: ""
        self._commands = commands
        self._flash = flash
        self._cells = 80  # as last drawn
        self._aim: tuple[Document, int] | None = None  # the column, through a run of Up and Down

    @property
    def is_empty(self) -> bool:
        return not self.buffer.text

    def whole(self) -> ExpandedDraft:
        return self.chips.unfold(self.buffer.text)

    def insert(self, text: str) -> None:
        self.buffer.insert_text(self.chips.escaped(with_line_feeds(text)))

    def paste(self, text: str) -> None:
        before, text = self.buffer.document.char_before_cursor, with_line_feeds(text)
        if not self.buffer.text.startswith("!") and (images := dropped_images(text)):
            chips = "".join(self.chips.mark(f'@"{path}"') + " " for path in images)
            is_joined = self.buffer.cursor_position and not before.isspace()
            self.buffer.insert_text(" " + chips if is_joined else chips)
        elif is_big(text):
            self.buffer.insert_text(self.chips.mark(text))
        else:
            self.insert(text)
        if not self.buffer.text.startswith("/"):
            self.menu.close()

    def show(self, text: str) -> None:
        """Replace the draft with text. No menu opens, or it would take the next Up or Enter."""
        self.buffer.exit_selection()
        self.buffer.document = Document(text)
        self.menu.close()

    def discard(self) -> bool:
        """Clear the draft, and say whether there was one."""
        if self.is_empty:
            return False
        self.clear()
        return True

    def clear(self) -> None:
        """Empty the draft, in a way that Ctrl-_ undoes."""
        self.buffer.save_to_undo_stack()
        self.buffer.document = Document()

    def take_back(self, prompts: Sequence[str]) -> None:
        """Put prompts that were not sent before whatever has been typed since."""
        pieces = list(filter(None, [*map(self.chips.refold, prompts), self.buffer.text]))
        # Words that were meant for the model must not become part of a shell command.
        guard = " " if len(pieces) > 1 and pieces[0].startswith("!") else ""
        self.show(guard + "\n\n".join(pieces))

    def keys(self) -> list[Key]:
        return [
            Key("send", ("enter",), "send; queued while the agent works", self._send),
            Key(
                "new_line",
                ("ctrl-j", "alt-enter", "shift-enter", "ctrl-enter"),
                "new line",
                lambda: self.insert("\n"),
            ),
            *cluster_keys(self.buffer),
            Key(
                "cursor_up",
                ("up", "ctrl-p"),
                "a line up; from the first, a queued or earlier prompt",
                lambda: self._step_line(-1),
            ),
            Key(
                "cursor_down",
                ("down", "ctrl-n"),
                "a line down; from the last, a later prompt",
                lambda: self._step_line(1),
            ),
        ]

    def draw(self, width: int, most_lines: int, glyphs: Glyphs, is_focused: bool) -> Picture:
        self._cells = max(1, width - 3)
        text = draw_document(self.buffer.document, self._cells, most_lines, self.chips.label)
        marks = [" "] * len(text.lines)
        if text.has_more_below:
            marks[-1] = glyphs.down
        marks[0] = glyphs.up if text.has_more_above else glyphs.prompt
        style = "class:accent" if is_focused else "class:muted"
        lines = [[(style, mark + " "), *line] for mark, line in zip(marks, text.lines, strict=True)]
        cursor = text.cursor if is_focused else None
        return Picture(lines, cursor and Point(cursor.x + 2, cursor.y))

    def _step_line(self, step: int) -> None:
        document = self.buffer.document
        column = self._aim[1] if self._aim and self._aim[0] == document else None
        position, column = step_line(document, self._cells, step, column, self.chips.label)
        self.buffer.cursor_position = position
        self._aim = self.buffer.document, column
        if position == document.cursor_position and not document.selection:
            self.on_edge(step)

    def _command_choices(self, document: Document) -> list[Choice]:
        text = document.text
        return _choices(self._commands.starting_with(text[1:]), text) if text[:1] == "/" else []

    def _send(self) -> None:
        shown, whole = self.buffer.text, self.whole()
        if not whole.text.strip():
            return
        self.clear()
        self.on_sending(whole)
        routed = route(whole.text, self._commands, shown)
        if not isinstance(routed, SlashCommand):  # a `!command` has a key of its own
            self.submit(whole.text)
            return
        try:
            self._commands.run(routed.line)
        except CommandError as error:
            self.take_back([whole.text])
            self._flash.warn(str(error))


def draw_menu(commands: Sequence[Command], width: int, glyphs: Glyphs) -> list[Line]:
    return draw_choices(_choices(commands, ""), None, width, MAX_LINES, glyphs)


def _choices(commands: Sequence[Command], typed: str) -> list[Choice]:
    return [
        Choice(f"/{each.name}", each.does, 0, len(typed), f"/{each.name} ", len(commands) == 1)
        for each in commands
    ]
