"""Markdown as a row for each line that is shown, and the point up to which those are settled."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

from agentrepl.view.text.blocks import Code
from agentrepl.view.text.fragments import Fragment, Line
from agentrepl.view.text.markdown.table import Columns

if TYPE_CHECKING:
    from markdown_it.token import Token
from agentrepl.view.text.markdown.inline import parser

_MARKER = re.compile(r"[ \t]*(?:>|[-+*]|\d+[.)])")
_PADDING = re.compile(r"(?: {1,4}|\t)(?=\S)")

TASK_BOX = re.compile(r"\[([ xX])\] +")


class Container(NamedTuple):
    hang: Fragment
    marker: Fragment | None  # until it has been shown
    is_quote: bool
    line: int  # that opens it
    above: str | None  # what stands for the lines that opened those around it
    prefix: str | None  # of its line, up to its content; None where tabs leave that in doubt

    def opening(self, content: str = "#") -> str | None:
        """An empty heading, as by default, is content that nothing after it can join."""
        if self.above is None or self.prefix is None:
            return None
        return f"{self.above}{self.prefix}{content}\n"


def nested(
    outer: list[Container], line: int, text: str, hang: Fragment, marker: Fragment | None = None
) -> Container:
    """What opens on a line whose text is given: an item if it has a marker, else a quote."""
    end = 0
    for _ in range(1 + sum(each.is_quote or each.line == line for each in outer)):
        end = found.end() if (found := _MARKER.match(text, end)) else len(text)
    prefix: str | None = f"{text[:end]} "
    if marker and (padding := _PADDING.match(text, end)):
        prefix = text[: padding.end()]
    elif marker and text[end:].strip(" ") and not text.startswith(" " * 5, end):
        prefix = None
    return Container(hang, marker, marker is None, line, leading_to(outer, line), prefix)


def leading_to(containers: list[Container], line: int) -> str | None:
    """Text after which a line that starts a block is read as it was in its place."""
    if not containers:
        return ""
    inner = containers[-1]
    return inner.above if inner.line == line else inner.opening()


class Kind(Enum):
    PROSE = auto()
    CODE = auto()
    TABLE = auto()
    RULE = auto()
    GAP = auto()


class Row(NamedTuple):
    kind: Kind
    start: int  # in the source; a line that is not shown belongs to the row before it
    block: int  # the index of the first row of its paragraph, fence or table
    margin: Line
    hang: Line  # the margin of wrapped lines
    style: str
    text: str  # of a table, the cells joined by newlines
    context: str  # the whole of a short paragraph, or the language of code
    columns: Columns  # as wide as the table is up to here

    @property
    def is_blank(self) -> bool:
        return self.kind is Kind.GAP or (self.kind is Kind.CODE and not self.text.strip())


class Checkpoint(NamedTuple):
    """Nothing appended can change the rows before this line.

    `head` is text that puts a parser back in the `containers`, and in the block if the line is
    inside one. `block` is then the first row of that.
    """

    offset: int = 0
    rows: int = 0
    head: str = ""
    block: int | None = None
    containers: Sequence[Container] = ()


class Document:
    """Its rows are read by index. The settled ones are shared with what it grows into."""

    def __init__(
        self, source: str, checkpoint: Checkpoint, settled: list[Row], unsettled: Sequence[Row]
    ) -> None:
        self.source = source
        self.checkpoint = checkpoint
        self._settled = settled
        self._unsettled = unsettled

    def __len__(self) -> int:
        return self.checkpoint.rows + len(self._unsettled)

    def __getitem__(self, index: int) -> Row:
        count = self.checkpoint.rows
        return self._settled[index] if index < count else self._unsettled[index - count]

    def grown(self, source: str, checkpoint: Checkpoint, rows: list[Row]) -> "Document":
        """`rows` are those from its own checkpoint on."""
        settled, count = self._settled, self.checkpoint.rows
        if not count or len(settled) > count:  # it is `EMPTY`, or has grown another way before
            settled = settled[:count]
        settled += rows[: checkpoint.rows - count]
        return Document(source, checkpoint, settled, rows[checkpoint.rows - count :])


EMPTY = Document("", Checkpoint(), [], ())


def block_tokens(text: str) -> list["Token"]:
    tokens: list[Token] = []
    text = text.replace("\r\n", "\n")
    parser().block.parse(text if text.endswith("\n") else text + "\n", parser(), {}, tokens)
    return tokens


def fence_language(token: "Token") -> str:
    return re.split(r"[\s,:{]", token.info.strip(), maxsplit=1)[0]


def code_blocks(source: str) -> list[Code]:
    """The fenced and indented code of a message, nested blocks included."""
    return [
        Code(token.content.removesuffix("\n"), fence_language(token))
        for token in block_tokens(source)
        if token.type in ("fence", "code_block")
    ]
