"""The draft, and what Enter does with it."""

from collections.abc import Callable, Sequence

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.data_structures import Point
from prompt_toolkit.document import Document

from agentrepl.commands.table import Command, CommandError, Commands
from agentrepl.render.cells import clip
from agentrepl.render.fragments import Line
from agentrepl.render.glyphs import Glyphs
from agentrepl.ui.canvas import Picture
from agentrepl.ui.editing import cluster_keys, draw_document, step_line
from agentrepl.ui.keys import Key
from agentrepl.ui.painter import Flash

_MENU_LINES = 6


class Draft:
    def __init__(self, commands: Commands, flash: Flash, submit: Callable[[str], None]) -> None:
        self.buffer = Buffer(multiline=True)
        self._commands = commands
        self._flash = flash
        self._submit = submit
        self._cells = 80  # as last drawn
        self._aim: tuple[Document, int] | None = None  # the column, through a run of Up and Down

    @property
    def is_empty(self) -> bool:
        return not self.buffer.text

    def insert(self, text: str) -> None:
        self.buffer.insert_text(text.replace("\r\n", "\n").replace("\r", "\n"))

    def clear(self) -> None:
        """Ctrl-_ brings it back."""
        self.buffer.save_to_undo_stack()
        self.buffer.document = Document()

    def take_back(self, prompts: Sequence[str]) -> None:
        """Prompts that were not sent go before whatever has been typed since."""
        self.buffer.document = Document("\n\n".join(filter(None, [*prompts, self.buffer.text])))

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
            Key("cursor_up", ("up",), "", lambda: self._step_line(-1)),
            Key("cursor_down", ("down",), "", lambda: self._step_line(1)),
            Key(
                "complete",
                ("tab",),
                "complete the command",
                lambda: self.take_command(self.menu()[0]),
                when=lambda: bool(self.menu()),
            ),
        ]

    def take_command(self, command: Command) -> None:
        self.buffer.document = Document(f"/{command.name} ")

    def menu(self) -> list[Command]:
        text = self.buffer.text
        return self._commands.starting_with(text[1:]) if text.startswith("/") else []

    def draw(self, width: int, most_lines: int, glyphs: Glyphs, is_focused: bool) -> Picture:
        self._cells = max(1, width - 3)
        text = draw_document(self.buffer.document, self._cells, most_lines)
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
        self.buffer.cursor_position, column = step_line(document, self._cells, step, column)
        self._aim = self.buffer.document, column

    def _send(self) -> None:
        text = self.buffer.text
        if not text.strip():
            return
        self.clear()
        if not self._commands.is_command(text):
            self._submit(text)
            return
        try:
            self._commands.run(text[1:])
        except CommandError as error:
            self.take_back([text])
            self._flash.warn(str(error))


def draw_menu(commands: Sequence[Command], width: int, glyphs: Glyphs) -> list[Line]:
    shown = commands[:_MENU_LINES]
    column = max((len(command.name) for command in shown), default=0) + 3
    return [
        clip(
            [("class:key", f"  /{command.name:{column}}"), ("class:muted", command.does)],
            width,
            glyphs.ellipsis,
        )
        for command in shown
    ]
