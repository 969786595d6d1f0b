"""The draft, and what Enter does with it."""

from collections.abc import Callable, Sequence

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.data_structures import Point
from prompt_toolkit.document import Document

from agentrepl.commands.table import Command, CommandError, Commands
from agentrepl.render.fragments import Line
from agentrepl.render.glyphs import Glyphs
from agentrepl.ui.drafting.chips import Chips, Whole, is_big
from agentrepl.ui.drafting.dropping import dropped_images
from agentrepl.ui.drafting.menu import MAX_LINES, Choice, Menu, draw_choices
from agentrepl.ui.footer.flash import Flash
from agentrepl.ui.input.editing import cluster_keys, draw_document, step_line, with_line_feeds
from agentrepl.ui.input.keys import Key
from agentrepl.ui.painting.canvas import Picture


class Draft:
    def __init__(self, commands: Commands, flash: Flash, *, is_vi: bool = False) -> None:
        self.buffer = Buffer(multiline=True)  # in which a chip is one character
        self.chips = Chips()
        self.menu = Menu(self.buffer, self._command_choices)
        self.is_vi = is_vi
        self.submit: Callable[[str], None] = lambda _: None
        self.on_sending: Callable[[Whole], None] = lambda _: None
        self.on_edge: Callable[[int], None] = lambda _: None  # Up or Down can go no further
        self.badge: Callable[[], str] = lambda: ""
        self._commands = commands
        self._flash = flash
        self._cells = 80  # as last drawn
        self._aim: tuple[Document, int] | None = None  # the column, through a run of Up and Down

    @property
    def is_empty(self) -> bool:
        return not self.buffer.text

    def whole(self) -> Whole:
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
        """In place of the draft. No menu opens, or it would take the next Up or Enter."""
        self.buffer.exit_selection()
        self.buffer.document = Document(text)
        self.menu.close()

    def clear(self) -> None:
        """Ctrl-_ brings it back."""
        self.buffer.save_to_undo_stack()
        self.buffer.document = Document()

    def take_back(self, prompts: Sequence[str]) -> None:
        """Prompts that were not sent go before whatever has been typed since."""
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
        if not self._commands.is_command(shown):
            self.submit(whole.text)
            return
        try:
            self._commands.run(whole.text[1:])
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
