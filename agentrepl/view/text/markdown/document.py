"""This module parses markdown into a row for each line that is shown.

When the source grows, only what follows the last `Checkpoint` is parsed again.
"""

import re
from collections.abc import Sequence
from enum import Enum, auto
from itertools import accumulate, groupby
from typing import TYPE_CHECKING, NamedTuple

from agentrepl.core.regex import lazy_regex
from agentrepl.view.text.blocks import Code
from agentrepl.view.text.fragments import Fragment, Line
from agentrepl.view.text.glyphs import Glyphs
from agentrepl.view.text.markdown.inline import LONGEST_MARKUP, parser
from agentrepl.view.text.markdown.table import Column, Columns, widen
from agentrepl.view.text.sheet import cluster_start

if TYPE_CHECKING:
    from markdown_it.token import Token

_MARKER = lazy_regex(r"[ \t]*(?:>|[-+*]|\d+[.)])")
_PADDING = lazy_regex(r"(?: {1,4}|\t)(?=\S)")
TASK_BOX = lazy_regex(r"\[([ xX])\] +")
# In a longer paragraph, markup does not carry over from one line to the next.
_LONGEST_PARAGRAPH = 2000
_CELL_EDGE = lazy_regex(r"(?<!\\)\|")
_CELL = lazy_regex(r"((?:\\.|`[^`]*`|[^|])*+)\|")
_MAYBE_DELIMITERS = lazy_regex(r"[\s>]*[-:|][-:|\s]*")
# How any block but a paragraph starts, or the second line of a table.
_MAYBE_BLOCK = lazy_regex(r"[-+*_>#`~|: \t\r]|\d+[.)]")
_NOT_BLOCKS = ("inline", "thead_open", "tbody_open", "tr_open")


class RowKind(Enum):
    PROSE = auto()
    CODE = auto()
    TABLE = auto()
    RULE = auto()
    GAP = auto()


class MarkdownRow(NamedTuple):
    """Holds one shown line, before it is wrapped and its inline markup is read."""

    kind: RowKind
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
        return self.kind is RowKind.GAP or (self.kind is RowKind.CODE and not self.text.strip())


class Container(NamedTuple):
    """Describes a list item or a quote that is open around a line."""

    hang: Fragment
    marker: Fragment | None  # until it has been shown
    is_quote: bool
    line: int  # that opens it
    above: str | None  # what stands for the lines that opened those around it
    prefix: str | None  # of its line, up to its content; None where tabs leave that in doubt

    def opening(self, content: str = "#") -> str | None:
        """Return text that opens the container again, or None if that is in doubt.

        The default content is an empty heading, which nothing after it can join.
        """
        if self.above is None or self.prefix is None:
            return None
        return f"{self.above}{self.prefix}{content}\n"


def open_container(
    outer: list[Container], line: int, text: str, hang: Fragment, marker: Fragment | None = None
) -> Container:
    """Return the container that opens on a line: an item if it has a marker, else a quote."""
    end = 0
    for _ in range(1 + sum(each.is_quote or each.line == line for each in outer)):
        end = found.end() if (found := _MARKER.match(text, end)) else len(text)
    prefix: str | None = f"{text[:end]} "
    if marker and (padding := _PADDING.match(text, end)):
        prefix = text[: padding.end()]
    elif marker and text[end:].strip(" ") and not text.startswith(" " * 5, end):
        prefix = None
    return Container(hang, marker, marker is None, line, parser_prefix(outer, line), prefix)


def parser_prefix(containers: list[Container], line: int) -> str | None:
    """Return text after which a line that starts a block is read as it was in its place."""
    if not containers:
        return ""
    inner = containers[-1]
    return inner.above if inner.line == line else inner.opening()


class Checkpoint(NamedTuple):
    """Marks a line before which nothing that is appended can change the rows.

    `head` is text that puts a parser back in the `containers`, and in the block if the line is
    inside one. `block` is then the first row of that.
    """

    offset: int = 0
    rows: int = 0
    head: str = ""
    block: int | None = None
    containers: Sequence[Container] = ()


class MarkdownDocument:
    """Gives the rows of a source by index.

    The settled ones are shared with the document that it grows into.
    """

    def __init__(
        self,
        source: str,
        checkpoint: Checkpoint,
        settled: list[MarkdownRow],
        unsettled: Sequence[MarkdownRow],
    ) -> None:
        self.source = source
        self.checkpoint = checkpoint
        self._settled = settled
        self._unsettled = unsettled

    def __len__(self) -> int:
        return self.checkpoint.rows + len(self._unsettled)

    def __getitem__(self, index: int) -> MarkdownRow:
        count = self.checkpoint.rows
        return self._settled[index] if index < count else self._unsettled[index - count]

    def grown(
        self, source: str, checkpoint: Checkpoint, rows: list[MarkdownRow]
    ) -> "MarkdownDocument":
        """Return the document for a longer source.

        `rows` are those from this one's checkpoint on.
        """
        settled, count = self._settled, self.checkpoint.rows
        if not count or len(settled) > count:  # it is `EMPTY`, or has grown another way before
            settled = settled[:count]
        settled += rows[: checkpoint.rows - count]
        return MarkdownDocument(source, checkpoint, settled, rows[checkpoint.rows - count :])


EMPTY = MarkdownDocument("", Checkpoint(), [], ())


def extend(document: MarkdownDocument, source: str, glyphs: Glyphs) -> MarkdownDocument:
    """Return the document for `source`, which must start with the source of `document`."""
    if len(source) == len(document.source):
        return document
    reader = _RowParser(document, source, glyphs)
    reader.read()
    return document.grown(source, reader.checkpoint, reader.rows)


class _RowParser:
    """Parses a source from a document's checkpoint on, into `rows` and a new `checkpoint`."""

    def __init__(self, document: MarkdownDocument, source: str, glyphs: Glyphs) -> None:
        self.checkpoint = self._resumed = resumed = document.checkpoint
        self.rows: list[MarkdownRow] = []
        self._last = document[resumed.rows - 1] if resumed.rows else None
        self._glyphs = glyphs
        self._text = resumed.head + source[resumed.offset :]
        self._lines = self._text.split("\n")
        lengths = (len(line) + 1 for line in self._lines)
        self._offsets = list(accumulate(lengths, initial=resumed.offset - len(resumed.head)))
        self._head_lines = resumed.head.count("\n")
        self._tokens: list[Token] = []
        self._containers: list[Container] = []
        self._block = 0
        self._begun = -1  # the line that the last block starts on

    @property
    def _count(self) -> int:
        return self._resumed.rows + len(self.rows)

    def read(self) -> None:
        if not any(map(_MAYBE_BLOCK.match, self._lines)):
            self._read_paragraphs()
            return
        self._tokens = block_tokens(self._text)
        for index, token in enumerate(self._tokens):
            if token.type in ("list_item_close", "blockquote_close"):
                self._containers.pop()
            elif token.map and token.type not in _NOT_BLOCKS:
                self._open(token, index, *token.map)

    def _read_paragraphs(self) -> None:
        """Read plain paragraphs without markdown-it.

        A resumed conversation's first frame would otherwise wait for its import.
        """
        first = 0
        for is_text, lines in groupby(self._lines, bool):
            stop = first + len(list(lines))
            if is_text:
                self._begin(first)
                self._paragraph("", first, stop)
            first = stop

    def _open(self, token: "Token", index: int, first: int, stop: int) -> None:
        self._begin(first, is_item=token.type == "list_item_open")
        match token.type:
            case "blockquote_open":
                self._enter(first, ("class:muted", f"{self._glyphs.bar} "))
            case "list_item_open":
                self._item(token, index, first)
            case "paragraph_open":
                self._paragraph(self._tokens[index + 1].content, first, stop)
            case "heading_open":
                style = "class:heading underline" if token.tag == "h1" else "class:heading"
                if text := self._tokens[index + 1].content:
                    self._add(RowKind.PROSE, first, text, style=style)
            case "fence" | "code_block":
                self._code(token, first)
            case "table_open":
                self._table(index, first, stop)
            case "hr":
                self._add(RowKind.RULE, first)

    def _begin(self, first: int, *, is_item: bool = False) -> None:
        follows_blank = first and not self._lines[first - 1].strip(" \t\r>")
        if follows_blank and self._last and not self._last.is_blank:
            self._block = self._count
            self._add(RowKind.GAP, first - 1)
        self._block = self._count
        if first < self._head_lines and self._resumed.block is not None:
            self._block = self._resumed.block
        is_outermost, self._begun = first > self._begun, first
        # An item that has shown nothing yet may still turn out to be a task.
        is_known = not any(each.marker for each in self._containers)
        if is_outermost and is_known and not (is_item and self._could_head_table(first)):
            self._settle(first, parser_prefix(self._containers, first), is_inside=False)

    def _could_head_table(self, line: int) -> bool:
        """Read without the items before it, an item with a bar in it can be taken for that."""
        following = "".join(self._lines[line + 1 : line + 2])
        return "|" in self._lines[line] and bool(_MAYBE_DELIMITERS.fullmatch(following))

    def _settle(self, line: int, head: str | None, *, is_inside: bool = True) -> None:
        # What a line is can depend on the next one, as the head of a table does.
        if head is not None and self._head_lines <= line < len(self._lines) - 2:
            block, containers = self._block if is_inside else None, tuple(self._containers)
            self.checkpoint = Checkpoint(self._offsets[line], self._count, head, block, containers)

    def _head(self, first: int, stop: int) -> str | None:
        """Return the text that puts a parser back in the block that these lines open."""
        above = parser_prefix(self._containers, first)
        starts_item = any(each.line == first and not each.is_quote for each in self._containers)
        if above is None or (starts_item and "|" in self._lines[first]):
            return None
        return above + "".join(f"{line}\n" for line in self._lines[first:stop])

    def _enter(self, line: int, hang: Fragment, marker: Fragment | None = None) -> None:
        containers = self._containers
        if line < self._head_lines:
            containers.append(self._resumed.containers[len(containers)]._replace(line=line))
        else:
            containers.append(open_container(containers, line, self._lines[line], hang, marker))

    def _item(self, token: "Token", index: int, first: int) -> None:
        glyphs = self._glyphs
        depth = sum(not each.is_quote for each in self._containers)
        number = token.info and f"{token.info}{token.markup} "
        marker = number or f"{glyphs.bullets[depth % len(glyphs.bullets)]} "
        following = self._tokens[index + 1].type
        if following == "paragraph_open":
            content = self._tokens[index + 2]
            if task := TASK_BOX.match(content.content):
                content.content = content.content[task.end() :]
                marker = f"{number}{glyphs.unchecked if task[1] == ' ' else glyphs.checked} "
        self._enter(first, ("", " " * len(marker)), ("class:muted", marker))
        if following == "list_item_close":
            self._add(RowKind.PROSE, first)

    def _paragraph(self, content: str, first: int, stop: int) -> None:
        containers = self._containers
        lines = content.split("\n") if containers else self._lines[first:stop]
        lines = [line.strip(" \t").removesuffix("\r").rstrip(" \t") for line in lines]

        def is_long(until: int) -> bool:
            length = self._offsets[until] - self._offsets[first]
            return first < self._head_lines or length > _LONGEST_PARAGRAPH

        context = "" if len(lines) == 1 or is_long(stop) else "\n".join(lines)
        for line, text in enumerate(lines, first):
            if is_long(line):
                self._settle(line, containers[-1].opening("text") if containers else "text\n")
            self._add(RowKind.PROSE, line, text, context=context)

    def _code(self, token: "Token", first: int) -> None:
        is_fence = token.type == "fence"
        language, head = fence_language(token), self._head(first, first + 1)
        for line, text in enumerate(token.content.split("\n")[:-1], first + is_fence):
            # A blank line is part of indented code only if more of that follows.
            if is_fence or (line > first and text.strip()):
                self._settle(line, head)
            self._add(RowKind.CODE, line, text, context=language)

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
        if first < self._head_lines and self._last:
            columns = self._last.columns
        else:
            columns = widen(tuple(map(Column, headings, alignments)), headings)
            self._add(RowKind.TABLE, first, "\n".join(headings), columns=columns)
            self._add(RowKind.TABLE, first + 1, columns=columns)
        head = self._head(first, first + 2)
        for line, cells in zip(range(first + 2, stop), body, strict=True):
            self._settle(line, head)
            cells = _with_overflow(cells, self._lines[line])
            columns = widen(columns, cells)
            self._add(RowKind.TABLE, line, "\n".join(cells), columns=columns)

    def _add(
        self,
        kind: RowKind,
        line: int,
        text: str = "",
        *,
        style: str = "",
        context: str = "",
        columns: Columns = (),
    ) -> None:
        if line < self._head_lines:
            return
        indent = (("", "  "),) if kind is RowKind.CODE else ()
        containers = self._containers
        margin = hang = (*(each.hang for each in containers), *indent) if containers else indent
        if containers and kind is not RowKind.GAP:
            if any(each.marker for each in containers):
                margin = (*(each.marker or each.hang for each in containers), *indent)
                containers[:] = [each._replace(marker=None) for each in containers]
            if kind is RowKind.PROSE and any(each.is_quote for each in containers):
                style = f"class:quote {style}".rstrip()
        done = 0
        while True:
            stop = len(text) if kind is RowKind.TABLE else _row_end(text, done)
            start = self._offsets[line] + min(done, len(self._lines[line]))
            shown = text[done:stop]
            self._last = MarkdownRow(
                kind, start, self._block, margin, hang, style, shown, context, columns
            )
            self.rows.append(self._last)
            if stop == len(text):
                return
            done, margin = stop, hang


def _row_end(text: str, start: int) -> int:
    """Return where a row ends.

    A huge line is several rows, so that only those on screen are formatted.
    """
    limit = start + LONGEST_MARKUP
    if limit >= len(text):
        return len(text)
    return text.rfind(" ", limit - 200, limit) + 1 or cluster_start(text, limit, start)


def _with_overflow(cells: list[str], line: str) -> list[str]:
    """Restore the cells past the last column, which the parser drops.

    A bar inside code is enough to make such a cell.
    """
    written = line.lstrip(" \t>").strip().removeprefix("|").removesuffix("|")
    if len(_CELL_EDGE.findall(written)) < len(cells):
        return cells
    found = _CELL.findall(f"{written} |") + [""] * len(cells)
    last = len(cells) - 1
    joined = [*found[:last], "|".join(filter(None, found[last:]))]
    return [cell.strip().replace("\\|", "|") for cell in joined]


def block_tokens(text: str) -> list["Token"]:
    tokens: list[Token] = []
    text = text.replace("\r\n", "\n")
    parser().block.parse(text if text.endswith("\n") else text + "\n", parser(), {}, tokens)
    return tokens


def fence_language(token: "Token") -> str:
    return re.split(r"[\s,:{]", token.info.strip(), maxsplit=1)[0]


def code_blocks(source: str) -> list[Code]:
    """Return the fenced and indented code of a message, nested blocks included."""
    return [
        Code(token.content.removesuffix("\n"), fence_language(token))
        for token in block_tokens(source)
        if token.type in ("fence", "code_block")
    ]
