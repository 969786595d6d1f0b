"""Markdown as a row for each line that is shown, and the point up to which those are settled."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from agentrepl.render.fragments import Line
from agentrepl.render.markdown.nesting import Container
from agentrepl.render.markdown.table import Columns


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
