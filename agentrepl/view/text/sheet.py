"""A sheet is a block laid out lazily at one width. Here are its protocol and what sheets share."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from typing import Protocol

from attrs import evolve, field

from agentrepl.core.frozen import frozen
from agentrepl.view.text.blocks import Location
from agentrepl.view.text.cells import clip, clusters, line_width, wrap
from agentrepl.view.text.clean import clean_line
from agentrepl.view.text.fragments import Line, plain, sliced
from agentrepl.view.text.glyphs import UNICODE, Glyphs
from agentrepl.view.text.highlight import Highlighter

# A part holds as many characters as fill this many lines, so wide ones make twice as many.
PART_LINES = 25
_FLAG_LETTERS = "".join(map(chr, range(0x1F1E6, 0x1F200)))
# A margin gives way where it would leave less than this for the text.
LEAST_TEXT_CELLS = 8
_SPARE_CELLS = 24  # more than a cluster takes that was cut in two and is spelled out


class Sheet(Protocol):
    """Presents a block as parts, each of which becomes one or a few screen lines on request.

    A part is about one source line, so a reader can hold a place, or go to the end, without
    anything off screen being formatted. A very long source line is several parts.
    """

    def __len__(self) -> int: ...

    def lines(self, part: int) -> list[Line]:
        """Return the part's lines: at least one, each free of controls and within the width."""

    def source(self, part: int) -> str:
        """Return the part as it would be copied, with its newline if it ends a source line."""

    def location(self, part: int) -> Location | None:
        """Return the file and line that the part shows, if they are known."""


@frozen
class Look:
    """Holds the glyphs and the highlighter that everything on a screen is drawn with."""

    glyphs: Glyphs = UNICODE
    highlighter: Highlighter = field(factory=Highlighter)


@frozen
class LayoutOptions:
    """Holds the width and the switches of `lay_out`, and fits a line to them."""

    cells: int
    look: Look
    wraps: bool
    strict: bool

    @property
    def part_size(self) -> int | None:
        """Return the most characters in a part, or None if a line is one part however long."""
        return self.cells * PART_LINES if self.wraps else None

    @property
    def reach(self) -> int:
        """Return more characters than one screen line can show, escape sequences included."""
        return self.cells * 32 + 256

    def inset(self, margin: int) -> "LayoutOptions":
        return evolve(self, cells=self.cells - margin)

    def fit(self, line: Line, *, words: bool = False, tab_cells: int = 4) -> list[Line]:
        """Clean a raw line, and wrap or clip it."""
        if self.wraps:
            line = clean_line(line, strict=self.strict, tab_cells=tab_cells)
            return wrap(line, self.cells, words=words, keep_spaces=self.strict)
        # Unless many of them have no width, few more characters than cells are enough.
        for reach in (self.cells + 2 * _SPARE_CELLS, self.reach):
            start = clean_line(sliced(line, 0, reach), strict=self.strict, tab_cells=tab_cells)
            if len(plain(line)) <= reach or line_width(start) > self.cells + _SPARE_CELLS:
                break
        return [clip(start, self.cells, self.look.glyphs.ellipsis)]


def piece_count(length: int, size: int) -> int:
    return max(1, -(-length // size))


def cluster_start(text: str, offset: int, floor: int = 0) -> int:
    """Move `offset` back to the start of the cluster that it is in."""
    if offset >= len(text):
        return len(text)
    position = max(floor, offset - 32)
    # Flags pair up from the start of their run.
    before = text[max(floor, position - 4096) : position]
    position -= (len(before) - len(before.rstrip(_FLAG_LETTERS))) % 2
    for cluster, _ in clusters(text[position : offset + 8]):
        if position + len(cluster) > offset:
            break
        position += len(cluster)
    return position


def piece_span(text: str, piece: int, size: int) -> tuple[int, int]:
    """Return where one piece of a long line starts and stops."""
    if len(text) <= size:
        return (len(text) if piece else 0), len(text)
    return cluster_start(text, piece * size), cluster_start(text, (piece + 1) * size)


class PartIndex:
    """Maps parts to rows.

    A row is one part, but for the `long` ones, which are given in order as (row, parts).
    """

    def __init__(self, rows: int, long: Iterable[tuple[int, int]] = ()) -> None:
        self._long: list[tuple[int, int, int]] = []
        extra = 0
        for row, count in long:
            self._long.append((row + extra, row, count))
            extra += count - 1
        self._parts = rows + extra

    def __len__(self) -> int:
        return self._parts

    def first_part(self, row: int) -> int:
        return row + sum(count - 1 for _, long_row, count in self._long if long_row < row)

    def locate(self, part: int) -> tuple[int, int, int]:
        """Return the part's row, which of the row's pieces it is, and how many the row has."""
        part = range(self._parts)[part]
        index = bisect_right(self._long, part, key=lambda entry: entry[0]) - 1
        if index < 0:
            return part, 0, 1
        first, row, count = self._long[index]
        if part < first + count:
            return row, part - first, count
        return row + part - first - count + 1, 0, 1


@frozen
class Piece:
    """Names one part's share of the line that runs from `start` to its newline at `end`."""

    line: int
    start: int
    end: int
    index: int = 0
    count: int = 1


class SourceLines:
    """Finds the lines of a text, of which those over `size` characters are several parts.

    It steps through the text `size` characters at a time, however short the lines are.
    `length(start, end)` says how many characters of a long line are shown.
    """

    def __init__(
        self,
        text: str,
        size: int | None,
        length: Callable[[int, int], int] = lambda start, end: end - start,
    ) -> None:
        self._text = text
        self._starts: list[int] = []
        self._first_lines: list[int] = []
        long: list[tuple[int, int]] = []
        start = line = 0
        while start < len(text):
            self._starts.append(start)
            self._first_lines.append(line)
            end = text.rfind("\n", start, start + (size or 4096) + 1)
            if end >= 0:
                line += text.count("\n", start, end)
            else:
                end = self._line_end(start)
                if size:
                    long.append((line, piece_count(length(start, end), size)))
            start, line = end + 1, line + 1
        self.line_count = line
        self._part_index = PartIndex(line, long)

    def __len__(self) -> int:
        return len(self._part_index)

    def piece(self, part: int) -> Piece:
        line, index, count = self._part_index.locate(part)
        start = self._line_start(line)
        return Piece(line, start, self._line_end(start), index, count)

    def read(self, first: int, stop: int) -> list[str]:
        """Return the lines from `first` up to `stop`, without their ends."""
        end = self._line_start(stop) if stop < self.line_count else len(self._text)
        lines = self._text[self._line_start(first) : end].split("\n")
        return [line.removesuffix("\r") for line in lines[: min(stop, self.line_count) - first]]

    def _line_start(self, line: int) -> int:
        step = bisect_right(self._first_lines, line) - 1
        start, skipped = self._starts[step], line - self._first_lines[step]
        if not skipped:
            return start
        stop = self._starts[step + 1] if step + 1 < len(self._starts) else len(self._text)
        return stop - len(self._text[start:stop].split("\n", skipped)[-1])

    def _line_end(self, start: int) -> int:
        end = self._text.find("\n", start)
        return len(self._text) if end < 0 else end
