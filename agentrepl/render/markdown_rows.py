"""Markdown as a row for each line that is shown, parsed again only from where it is settled."""

import re
from collections.abc import Sequence
from enum import Enum, auto
from itertools import accumulate
from typing import TYPE_CHECKING, NamedTuple

from attrs import define

from agentrepl.records import frozen
from agentrepl.render.fragments import Fragment, Line
from agentrepl.render.glyphs import Glyphs
from agentrepl.render.markdown_inline import LONGEST_MARKUP, parser
from agentrepl.render.markdown_table import Column, Columns, widen
from agentrepl.render.parts import cluster_start

if TYPE_CHECKING:
    from markdown_it.token import Token

# In a longer paragraph, markup does not carry over from one line to the next.
_LONGEST_PARAGRAPH = 2000
_TASK = re.compile(r"\[([ xX])\] +")
_CELL_EDGE = re.compile(r"(?<!\\)\|")
_CELL = re.compile(r"((?:\\.|`[^`]*`|[^|])*+)\|")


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


@frozen
class Checkpoint:
    """Nothing appended can change the rows before this line.

    Inside a block, `head` is text that puts a parser back in it, and `block` is its first row.
    """

    offset: int = 0
    rows: int = 0
    head: str = ""
    block: int = 0


@frozen
class Document:
    source: str
    rows: Sequence[Row]
    checkpoint: Checkpoint


EMPTY = Document("", (), Checkpoint())


def block_tokens(text: str) -> list["Token"]:
    tokens: list[Token] = []
    text = text.replace("\r\n", "\n")
    parser().block.parse(text if text.endswith("\n") else text + "\n", parser(), {}, tokens)
    return tokens


def fence_language(token: "Token") -> str:
    return re.split(r"[\s,:{]", token.info.strip(), maxsplit=1)[0]


def extend(document: Document, source: str, glyphs: Glyphs) -> Document:
    """The document for a source that starts with its own."""
    if len(source) == len(document.source):
        return document
    reader = _Reader(document, source, glyphs)
    reader.read()
    return Document(source, reader.rows, reader.checkpoint)


@define
class _Container:
    """A quote or a list item. Its marker is shown once."""

    hang: Fragment
    marker: Fragment | None = None
    is_quote: bool = False


class _Reader:
    def __init__(self, document: Document, source: str, glyphs: Glyphs) -> None:
        self.checkpoint = self._resumed = resumed = document.checkpoint
        self.rows = list(document.rows)
        del self.rows[resumed.rows :]
        self._glyphs = glyphs
        text = resumed.head + source[resumed.offset :]
        self._lines = text.split("\n")
        lengths = (len(line) + 1 for line in self._lines)
        self._offsets = list(accumulate(lengths, initial=resumed.offset - len(resumed.head)))
        self._head_lines = resumed.head.count("\n")
        self._tokens = block_tokens(text)
        self._containers: list[_Container] = []
        self._block = 0

    def read(self) -> None:
        for index, token in enumerate(self._tokens):
            if token.type in ("list_item_close", "blockquote_close"):
                self._containers.pop()
            elif token.map and token.type not in ("inline", "thead_open", "tbody_open", "tr_open"):
                self._open(token, index, *token.map)

    def _open(self, token: "Token", index: int, first: int, stop: int) -> None:
        follows_blank = first and not self._lines[first - 1].strip(" \t\r>")
        if follows_blank and self.rows and not self.rows[-1].is_blank:
            self._block = len(self.rows)
            self._add(Kind.GAP, first - 1)
        is_resumed = first < self._head_lines
        self._block = self._resumed.block if is_resumed else len(self.rows)
        # Read alone, an item with a bar in it could be taken for the head of a table.
        is_item = token.type == "list_item_open" and "|" not in self._lines[first]
        if token.level == 0 or (token.level == 1 and is_item):
            self._settle(first)
        match token.type:
            case "blockquote_open":
                bar = ("class:muted", f"{self._glyphs.bar} ")
                self._containers.append(_Container(bar, is_quote=True))
            case "list_item_open":
                self._item(token, index, first)
            case "paragraph_open":
                self._paragraph(self._tokens[index + 1].content, first, stop)
            case "heading_open":
                style = "class:heading underline" if token.tag == "h1" else "class:heading"
                if text := self._tokens[index + 1].content:
                    self._add(Kind.PROSE, first, text, style=style)
            case "fence" | "code_block":
                self._code(token, first)
            case "table_open":
                self._table(index, first, stop)
            case "hr":
                self._add(Kind.RULE, first)

    def _settle(self, line: int, head: str = "") -> None:
        # What a line is can depend on the next one, as the head of a table does.
        if self._head_lines <= line < len(self._lines) - 2:
            self.checkpoint = Checkpoint(self._offsets[line], len(self.rows), head, self._block)

    def _item(self, token: "Token", index: int, first: int) -> None:
        glyphs = self._glyphs
        depth = sum(not each.is_quote for each in self._containers)
        number = token.info and f"{token.info}{token.markup} "
        marker = number or f"{glyphs.bullets[depth % len(glyphs.bullets)]} "
        following = self._tokens[index + 1].type
        if following == "paragraph_open":
            content = self._tokens[index + 2]
            if task := _TASK.match(content.content):
                content.content = content.content[task.end() :]
                marker = f"{number}{glyphs.unchecked if task[1] == ' ' else glyphs.checked} "
        self._containers.append(_Container(("", " " * len(marker)), ("class:muted", marker)))
        if following == "list_item_close":
            self._add(Kind.PROSE, first)

    def _paragraph(self, content: str, first: int, stop: int) -> None:
        is_top = not self._containers
        lines = self._lines[first:stop] if is_top else content.split("\n")
        lines = [line.strip(" \t").removesuffix("\r").rstrip(" \t") for line in lines]

        def is_long(until: int) -> bool:
            length = self._offsets[until] - self._offsets[first]
            return first < self._head_lines or length > _LONGEST_PARAGRAPH

        context = "" if len(lines) == 1 or is_long(stop) else "\n".join(lines)
        for line, text in enumerate(lines, first):
            if is_top and is_long(line):
                self._settle(line, "text\n")
            self._add(Kind.PROSE, line, text, context=context)

    def _code(self, token: "Token", first: int) -> None:
        is_fence = token.type == "fence"
        language, opening = fence_language(token), f"{self._lines[first]}\n"
        for line, text in enumerate(token.content.split("\n")[:-1], first + is_fence):
            if is_fence and not self._containers:
                self._settle(line, opening)
            self._add(Kind.CODE, line, text, context=language)

    def _table(self, index: int, first: int, stop: int) -> None:
        rows: list[list[str]] = []
        alignments: list[str] = []
        while (token := self._tokens[index]).type != "table_close":
            if token.type == "tr_open":
                rows.append([])
            elif token.type == "th_open":
                alignments.append(str(token.attrs.get("style", "")).removeprefix("text-align:"))
            elif token.type == "inline":
                rows[-1].append(token.content)
            index += 1
        headings, *body = rows
        if first < self._head_lines:
            columns = self.rows[-1].columns
        else:
            columns = widen(tuple(map(Column, headings, alignments)), headings)
            self._add(Kind.TABLE, first, "\n".join(headings), columns=columns)
            self._add(Kind.TABLE, first + 1, columns=columns)
        head = f"{self._lines[first]}\n{self._lines[first + 1]}\n"
        for line, cells in zip(range(first + 2, stop), body, strict=True):
            if not self._containers:
                self._settle(line, head)
            cells = _with_overflow(cells, self._lines[line])
            columns = widen(columns, cells)
            self._add(Kind.TABLE, line, "\n".join(cells), columns=columns)

    def _add(
        self,
        kind: Kind,
        line: int,
        text: str = "",
        *,
        style: str = "",
        context: str = "",
        columns: Columns = (),
    ) -> None:
        if line < self._head_lines:
            return
        indent = (("", "  "),) if kind is Kind.CODE else ()
        margin = hang = (*(each.hang for each in self._containers), *indent)
        if self._containers and kind is not Kind.GAP:
            margin = (*(each.marker or each.hang for each in self._containers), *indent)
            for each in self._containers:
                each.marker = None
            if kind is Kind.PROSE and any(each.is_quote for each in self._containers):
                style = f"class:quote {style}".rstrip()
        done = 0
        while True:
            stop = len(text) if kind is Kind.TABLE else _row_end(text, done)
            start = self._offsets[line] + min(done, len(self._lines[line]))
            shown = text[done:stop]
            self.rows.append(
                Row(kind, start, self._block, margin, hang, style, shown, context, columns)
            )
            if stop == len(text):
                return
            done, margin = stop, hang


def _row_end(text: str, start: int) -> int:
    """A huge line is several rows, so that only those on screen are formatted."""
    limit = start + LONGEST_MARKUP
    if limit >= len(text):
        return len(text)
    return text.rfind(" ", limit - 200, limit) + 1 or cluster_start(text, limit, start)


def _with_overflow(cells: list[str], line: str) -> list[str]:
    """The parser drops cells past the last column, and a bar inside code is enough to make one."""
    written = line.lstrip(" \t>").strip().removeprefix("|").removesuffix("|")
    if len(_CELL_EDGE.findall(written)) < len(cells):
        return cells
    found = _CELL.findall(f"{written} |") + [""] * len(cells)
    last = len(cells) - 1
    joined = [*found[:last], "|".join(filter(None, found[last:]))]
    return [cell.strip().replace("\\|", "|") for cell in joined]
