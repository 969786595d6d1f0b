"""This module chooses the sheet for a block, and holds those for text, code and program output."""

import os
from bisect import bisect_right
from functools import lru_cache

from agentrepl.core.escapes import drop_sequences
from agentrepl.view.text.blocks import Block, Code, Diff, Location, Markdown, Output, Styled, Text
from agentrepl.view.text.cells import breaks
from agentrepl.view.text.diff import DiffSheet
from agentrepl.view.text.escapes import (
    coloured,
    last_written,
    sequence_end,
    strip_escapes,
)
from agentrepl.view.text.fragments import Line, plain, sliced
from agentrepl.view.text.glyphs import remarks_with_glyphs
from agentrepl.view.text.highlight import HighlightedCode
from agentrepl.view.text.sheet import (
    LEAST_TEXT_CELLS,
    LayoutOptions,
    Look,
    PartIndex,
    Piece,
    Sheet,
    SourceLines,
    cluster_start,
    piece_count,
    piece_span,
)

_LONGEST_PARAGRAPH = 16_000
MAX_BYTES = 16 * 1024 * 1024
_TAB_CELLS = 8


def lay_out(
    block: Block,
    width: int,
    look: Look,
    *,
    wrap: bool = True,
    split: bool = False,
    strict: bool = False,
    previous: Sheet | None = None,
) -> Sheet:
    """Lay a block out at one width. An empty block gives a sheet with no parts.

    Without `wrap`, each part is one line, clipped. With `split`, a diff goes side by side where
    there is room. `strict` is for what the user approves: nothing is dropped or hidden, so markup
    and escape sequences show as they are written. `previous` is a sheet of an earlier version of
    the block, at any width, whose work is reused if the source only grew.
    """
    options = LayoutOptions(max(1, width), look, wrap, strict)
    match block:
        case Text():
            return TextSheet(block.source, block.style, options)
        case Styled():
            return StyledSheet(block, options)
        case Code():
            return CodeSheet(block, options)
        case Output():
            return OutputSheet(*read_output(block), options)
        case Diff():
            return DiffSheet(block.change, options, split=split)
        case Markdown() if strict:
            return CodeSheet(Code(block.source, "markdown"), options)
        case Markdown():
            from agentrepl.view.text.markdown.chunks import ChunkedSheet

            return ChunkedSheet(block, options, previous)


def full_text(block: Block) -> str:
    """Return all of a block's text, for copying and searching.

    Output comes without its escape sequences.
    """
    return strip_escapes(read_output(block)[0]) if isinstance(block, Output) else block.source


class _SourceSheet:
    """Serves as the base of the sheets whose parts are slices of one string."""

    def __init__(self, text: str, options: LayoutOptions) -> None:
        self._text = text
        self._options = options
        self._index = SourceLines(text, options.part_size)

    def __len__(self) -> int:
        return len(self._index)

    def source(self, part: int) -> str:
        piece = self._index.piece(part)
        return self._text[self._edge(piece, piece.index) : self._edge(piece, piece.index + 1)]

    def _shown(self, part: int) -> str:
        text = self.source(part)
        if text.endswith("\r\n") and not self._options.strict:
            return text[:-2]
        return text.removesuffix("\n")

    def _edge(self, piece: Piece, index: int) -> int:
        if index == piece.count:
            return piece.end + 1
        if index == 0 or not (size := self._options.part_size):
            return piece.start
        return self._seam(piece, piece.start + index * size)

    def _seam(self, piece: Piece, offset: int) -> int:
        """Return where to end a part inside a line: at `offset` or shortly before."""
        return cluster_start(self._text, offset - (self._text[offset] == "\r"), piece.start)


class TextSheet(_SourceSheet):
    def __init__(self, text: str, style: str, options: LayoutOptions) -> None:
        super().__init__(text, options)
        self._style = style

    def lines(self, part: int) -> list[Line]:
        line = remarks_with_glyphs([(self._style, self._shown(part))], self._options.look.glyphs)
        return self._options.fit(line, words=True)

    def location(self, part: int) -> Location | None:
        return None

    def _seam(self, piece: Piece, offset: int) -> int:
        options = self._options
        if piece.end - piece.start > _LONGEST_PARAGRAPH:
            space = self._text.rfind(" ", offset - options.cells, offset)
            return super()._seam(piece, offset if space < 0 else space + 1)
        # Where a line would break anyway, the seam does not show.
        paragraph = [("", self._text[piece.start : piece.end])]
        spans = breaks(paragraph, options.cells, keep_spaces=options.strict)
        starts = [piece.start + start for start, _ in spans]
        seam = starts[bisect_right(starts, offset) - 1]
        return seam if offset - seam <= 2 * options.cells else super()._seam(piece, offset)


class CodeSheet(_SourceSheet):
    def __init__(self, code: Code, options: LayoutOptions) -> None:
        self._code = code
        self._digits = 0
        if code.first_line is not None:
            newlines = code.source.count("\n", 0, len(code.source) - 1)
            digits = max(len(str(code.first_line)), len(str(code.first_line + newlines)))
            if options.cells - digits - 2 >= LEAST_TEXT_CELLS:
                self._digits, options = digits, options.inset(digits + 2)
        super().__init__(code.source, options)
        highlighter = options.look.highlighter
        self._colours = HighlightedCode(highlighter, self._index.read, code.language, code.path)

    def lines(self, part: int) -> list[Line]:
        piece, text = self._index.piece(part), self._shown(part)
        line = self._colours.line(piece.line, text) if piece.count == 1 else [("", text)]
        lines = self._options.fit(line, words=self._options.strict)
        if self._code.first_line is None or not self._digits:
            return lines
        number = "" if piece.index else str(self._code.first_line + piece.line)
        return [
            [("class:gutter", f"{'' if index else number:>{self._digits}}  "), *each]
            for index, each in enumerate(lines)
        ]

    def location(self, part: int) -> Location | None:
        path, first = self._code.path, self._code.first_line
        if not path:
            return None
        return Location(path, None if first is None else first + self._index.piece(part).line)


class StyledSheet:
    def __init__(self, styled: Styled, options: LayoutOptions) -> None:
        self._styled = styled
        self._options = options
        long: list[tuple[int, int]] = []
        if size := options.part_size:
            for row, line in enumerate(styled.lines):
                if (length := sum([len(text) for _, text in line])) > size:
                    long.append((row, piece_count(length, size)))
        self._part_index = PartIndex(len(styled.lines), long)

    def __len__(self) -> int:
        return len(self._part_index)

    def lines(self, part: int) -> list[Line]:
        line = remarks_with_glyphs(self._fragments(part), self._options.look.glyphs)
        return self._options.fit(line, words=True)

    def source(self, part: int) -> str:
        row, piece, count = self._part_index.locate(part)
        ends_line = piece == count - 1 and row < len(self._styled.lines) - 1
        return plain(self._fragments(part)) + "\n" * ends_line

    def location(self, part: int) -> Location | None:
        locations = self._styled.locations
        return locations[self._part_index.locate(part)[0]] if locations else None

    def _fragments(self, part: int) -> Line:
        row, piece, count = self._part_index.locate(part)
        line = self._styled.lines[row]
        if count == 1 or not (size := self._options.part_size):
            return line
        return sliced(line, *piece_span(plain(line), piece, size))


class OutputSheet:
    """Lays out what a program printed.

    A note, if there is one, is the last part, and has no source.
    """

    def __init__(self, text: str, note: str, options: LayoutOptions) -> None:
        self._text = text
        self._note = note
        self._options = options
        self._index = SourceLines(text, options.part_size, self._written_length)

    def __len__(self) -> int:
        return len(self._index) + bool(self._note)

    def lines(self, part: int) -> list[Line]:
        options = self._options
        if self._is_note(part):
            return options.fit([("class:muted", self._note)], words=True)
        start, stop = self._span(self._index.piece(part))
        if options.strict:
            return options.fit([("", self._text[start:stop])], tab_cells=_TAB_CELLS)
        if not options.wraps:
            stop = min(stop, sequence_end(self._text, start + options.reach))
        return options.fit(coloured(self._text, start, stop), tab_cells=_TAB_CELLS)

    def source(self, part: int) -> str:
        if self._is_note(part):
            return ""
        piece = self._index.piece(part)
        text = self._text[slice(*self._span(piece))]
        ends_line = piece.index == piece.count - 1 and piece.end < len(self._text)
        return (text if self._options.strict else drop_sequences(text)) + "\n" * ends_line

    def location(self, part: int) -> Location | None:
        return None

    def _is_note(self, part: int) -> bool:
        return range(len(self))[part] == len(self._index)

    def _written(self, start: int, end: int) -> tuple[int, int]:
        return (start, end) if self._options.strict else last_written(self._text, start, end)

    def _written_length(self, start: int, end: int) -> int:
        start, end = self._written(start, end)
        return end - start

    def _span(self, piece: Piece) -> tuple[int, int]:
        start, end = self._written(piece.start, piece.end)
        if piece.count == 1 or not (size := self._options.part_size):
            return start, end

        def edge(index: int) -> int:
            if index == piece.count:
                return end
            return sequence_end(self._text, cluster_start(self._text, start + index * size, start))

        return edge(piece.index), edge(piece.index + 1)


def read_output(output: Output) -> tuple[str, str]:
    """Return an output's raw text, from its file if it has one, and a note if some is missing."""
    if output.file is None:
        return output.text, ""
    try:
        status = os.stat(output.file)
        size = status.st_size
        text = _read(output.file, min(size, MAX_BYTES), status.st_mtime_ns)
    except (OSError, ValueError):
        return output.text, "The full output is no longer on disk. This is what was kept."
    note = f"This is the first 16 MB. The rest is in {output.file}" if size > MAX_BYTES else ""
    return text, note


@lru_cache(maxsize=1)  # each new width lays the open output out again
def _read(path: str, size: int, _modified_at: int) -> str:
    # A pipe in the file's place must not hold up the screen.
    with open(path, "rb", opener=_open_without_waiting) as file:
        return file.read(size).decode(errors="replace")


def _open_without_waiting(path: str, flags: int) -> int:
    return os.open(path, flags | os.O_NONBLOCK)
