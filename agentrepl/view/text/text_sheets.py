"""Sheets for plain text, styled lines and code."""

from bisect import bisect_right

from agentrepl.view.text.blocks import Code, Location, Styled
from agentrepl.view.text.cells import breaks
from agentrepl.view.text.fragments import Line, plain, sliced
from agentrepl.view.text.highlight import Highlighted
from agentrepl.view.text.sheet import (
    LEAST_TEXT_CELLS,
    Frame,
    LineIndex,
    Piece,
    Spread,
    cluster_start,
    piece_count,
    piece_span,
)

_LONGEST_PARAGRAPH = 16_000


class _SourceSheet:
    """What sheets share whose parts are slices of one string."""

    def __init__(self, text: str, frame: Frame) -> None:
        self._text = text
        self._frame = frame
        self._index = LineIndex(text, frame.part_size)

    def __len__(self) -> int:
        return len(self._index)

    def source(self, part: int) -> str:
        piece = self._index.piece(part)
        return self._text[self._edge(piece, piece.index) : self._edge(piece, piece.index + 1)]

    def _shown(self, part: int) -> str:
        text = self.source(part)
        if text.endswith("\r\n") and not self._frame.strict:
            return text[:-2]
        return text.removesuffix("\n")

    def _edge(self, piece: Piece, index: int) -> int:
        if index == piece.count:
            return piece.end + 1
        if index == 0 or not (size := self._frame.part_size):
            return piece.start
        return self._seam(piece, piece.start + index * size)

    def _seam(self, piece: Piece, offset: int) -> int:
        """Where to end a part inside a line: at `offset` or shortly before."""
        return cluster_start(self._text, offset - (self._text[offset] == "\r"), piece.start)


class TextSheet(_SourceSheet):
    def __init__(self, text: str, style: str, frame: Frame) -> None:
        super().__init__(text, frame)
        self._style = style

    def lines(self, part: int) -> list[Line]:
        return self._frame.fit([(self._style, self._shown(part))], words=True)

    def location(self, part: int) -> Location | None:
        return None

    def _seam(self, piece: Piece, offset: int) -> int:
        frame = self._frame
        if piece.end - piece.start > _LONGEST_PARAGRAPH:
            space = self._text.rfind(" ", offset - frame.cells, offset)
            return super()._seam(piece, offset if space < 0 else space + 1)
        # Where a line would break anyway, the seam does not show.
        paragraph = [("", self._text[piece.start : piece.end])]
        spans = breaks(paragraph, frame.cells, keep_spaces=frame.strict)
        starts = [piece.start + start for start, _ in spans]
        seam = starts[bisect_right(starts, offset) - 1]
        return seam if offset - seam <= 2 * frame.cells else super()._seam(piece, offset)


class CodeSheet(_SourceSheet):
    def __init__(self, code: Code, frame: Frame) -> None:
        self._code = code
        self._digits = 0
        if code.first_line is not None:
            newlines = code.source.count("\n", 0, len(code.source) - 1)
            digits = max(len(str(code.first_line)), len(str(code.first_line + newlines)))
            if frame.cells - digits - 2 >= LEAST_TEXT_CELLS:
                self._digits, frame = digits, frame.inset(digits + 2)
        super().__init__(code.source, frame)
        highlighter = frame.look.highlighter
        self._colours = Highlighted(highlighter, self._index.read, code.language, code.path)

    def lines(self, part: int) -> list[Line]:
        piece, text = self._index.piece(part), self._shown(part)
        line = self._colours.line(piece.line, text) if piece.count == 1 else [("", text)]
        lines = self._frame.fit(line, words=self._frame.strict)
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
    def __init__(self, styled: Styled, frame: Frame) -> None:
        self._styled = styled
        self._frame = frame
        long: list[tuple[int, int]] = []
        if size := frame.part_size:
            for row, line in enumerate(styled.lines):
                if (length := sum([len(text) for _, text in line])) > size:
                    long.append((row, piece_count(length, size)))
        self._spread = Spread(len(styled.lines), long)

    def __len__(self) -> int:
        return len(self._spread)

    def lines(self, part: int) -> list[Line]:
        return self._frame.fit(self._fragments(part), words=True)

    def source(self, part: int) -> str:
        row, piece, count = self._spread.locate(part)
        ends_line = piece == count - 1 and row < len(self._styled.lines) - 1
        return plain(self._fragments(part)) + "\n" * ends_line

    def location(self, part: int) -> Location | None:
        locations = self._styled.locations
        return locations[self._spread.locate(part)[0]] if locations else None

    def _fragments(self, part: int) -> Line:
        row, piece, count = self._spread.locate(part)
        line = self._styled.lines[row]
        if count == 1 or not (size := self._frame.part_size):
            return line
        return sliced(line, *piece_span(plain(line), piece, size))
