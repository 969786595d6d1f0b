"""These functions measure, cut and wrap clean text by terminal cells, never inside a cluster."""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, repeat

from wcwidth import iter_graphemes, wcswidth, wcwidth

from agentrepl.view.text.fragments import Fragment, Line, plain

# Outside Latin, Greek, Cyrillic, punctuation, arrows, mathematics and box drawing.
_MAYBE_NOT_NARROW = re.compile(
    "[^\x00-\u02ff\u0370-\u0482\u2010-\u2027\u2030-\u205e\u2190-\u22ff\u2500-\u25fc✓✗❯]"
)
_LONGEST_CLUSTER = 32


def is_narrow(text: str) -> bool:
    """Return True only if each character is a one-cell cluster, so that offsets are columns."""
    return text.isascii() or not _MAYBE_NOT_NARROW.search(text)


def clusters(text: str) -> Iterable[tuple[str, int]]:
    """Return what a reader takes for characters, each with its width in cells: 1 or 2.

    A zero-width character joins the cluster before it. Only at the start of text that was not
    cleaned can it stand alone, with 0 cells.
    """
    return zip(text, repeat(1)) if is_narrow(text) else _clusters(text)


def _clusters(text: str) -> Iterator[tuple[str, int]]:
    held, held_cells = "", 0
    for grapheme in iter_graphemes(text):
        cells = wcswidth(grapheme)
        # Unicode joins more than a terminal does, such as a letter and a skin tone.
        pieces = [(grapheme, cells)] if 0 <= cells <= 2 else [(c, wcwidth(c)) for c in grapheme]
        for piece, cells in pieces:
            if cells == 0:
                held += piece
                if held_cells == 1 and len(held) < _LONGEST_CLUSTER:
                    # A vowel sign has no width alone, and widens the letter that it joins.
                    held_cells = min(2, max(1, wcswidth(held)))
                continue
            if held:
                yield held, held_cells
            held, held_cells = piece, abs(cells)
    if held:
        yield held, held_cells


def width(text: str) -> int:
    return len(text) if is_narrow(text) else sum(cells for _, cells in _clusters(text))


def line_width(line: Line) -> int:
    whole = "".join([text for _, text in line])
    return len(whole) if is_narrow(whole) else sum(width(text) for _, text in line)


def clip(line: Line, cells: int, ellipsis: str = "…") -> list[Fragment]:
    """Return the line if it fits, else as much of its start as fits with the ellipsis."""
    if line_width(line) <= cells:
        return list(line)
    room = cells - width(ellipsis)
    if room < 0:
        return []
    kept: list[Fragment] = []
    for style, text in line:
        head = _head(text, room)
        if head != text:
            return [*kept, (style, head + ellipsis)]
        kept.append((style, text))
        room -= width(text)
    return kept


def clip_middle(text: str, cells: int, ellipsis: str = "…") -> str:
    """Shorten text by leaving out its middle. A path keeps its file name if it can."""
    if width(text) <= cells:
        return text
    room = cells - width(ellipsis)
    if room < 0:
        return ""
    slash = text.rstrip("/").rfind("/")
    name_cells = width(text[slash:]) if slash >= 0 else 0
    if name_cells > room:
        text, name_cells = text[slash + 1 :], 0
        if width(text) <= room:
            return ellipsis + text
    tail = _tail(text, max(name_cells, (room + 1) // 2))
    if name_cells:
        tail = tail[max(0, tail.find("/")) :]
    return _head(text, room - width(tail)) + ellipsis + tail


def _head(text: str, cells: int) -> str:
    if is_narrow(text):
        return text[:cells]
    return "".join(_fitting(_clusters(text), cells))


def _tail(text: str, cells: int) -> str:
    if is_narrow(text):
        return text[max(0, len(text) - cells) :]
    return "".join(reversed(list(_fitting(reversed(list(_clusters(text))), cells))))


def _fitting(measured: Iterable[tuple[str, int]], room: int) -> Iterator[str]:
    for cluster, cells in measured:
        room -= cells
        if room < 0:
            return
        yield cluster


def pad(line: Line, cells: int, style: str = "") -> list[Fragment]:
    missing = cells - line_width(line)
    return [*line, (style, " " * missing)] if missing > 0 else list(line)


def cut(line: Line, start: int, stop: int) -> list[Fragment]:
    """Return the columns from `start` up to `stop`.

    Half of a wide cluster becomes a space, so that columns stay aligned.
    """
    kept: list[Fragment] = []
    column = 0
    for style, text in line:
        if column >= stop:
            break
        if is_narrow(text):
            piece = text[max(0, start - column) : stop - column]
            column += len(text)
        else:
            piece = ""
            for cluster, cells in _clusters(text):
                inside = min(stop, column + cells) - max(start, column)
                piece += cluster if inside == cells else " " * inside
                column += cells
                if column >= stop:
                    break
        if piece:
            kept.append((style, piece))
    return kept


def mark(line: Line, spans: Iterable[tuple[int, int]], style: str) -> list[Fragment]:
    """Add a style over spans of the line's plain text, each widened to whole clusters."""
    ordered = sorted(spans, reverse=True)
    marked: list[Fragment] = []
    offset = 0
    for own, text in line:
        done = 0
        while ordered and ordered[-1][0] < offset + len(text):
            start, stop = (edge - offset for edge in ordered[-1])
            if max(start, done) < stop:
                first, last = _whole_clusters(text, max(start, done), stop)
                marked += [(own, text[done:first]), (f"{own} {style}".lstrip(), text[first:last])]
                done = last
            if stop > len(text):
                break
            ordered.pop()
        marked.append((own, text[done:]))
        offset += len(text)
    return [fragment for fragment in marked if fragment[1]]


def _whole_clusters(text: str, start: int, stop: int) -> tuple[int, int]:
    if is_narrow(text):
        return start, stop
    first = end = 0
    for cluster, _ in _clusters(text):
        end += len(cluster)
        if end <= start:
            first = end
        if end >= stop:
            break
    return first, end


def wrap(line: Line, cells: int, *, words: bool = True, keep_spaces: bool = False) -> list[Line]:
    """Break a line into one or more that fit.

    The spaces at a break between words are dropped, unless `keep_spaces` is set.
    """
    cells = max(1, cells)
    if line_width(line) <= cells:
        return [line]
    ends = list(accumulate(len(text) for _, text in line))
    lines: list[Line] = []
    for start, stop in breaks(line, cells, words=words, keep_spaces=keep_spaces):
        row: list[Fragment] = []
        index = bisect_right(ends, start)
        while start < stop:
            style, text = line[index]
            first = ends[index] - len(text)
            row.append((style, text[start - first : stop - first]))
            start = ends[index]
            index += 1
        is_too_wide = cells == 1 and line_width(row) > 1
        lines.append([(row[0][0], "?")] if is_too_wide else row)
    return lines


def breaks(
    line: Line, cells: int, *, words: bool = True, keep_spaces: bool = False
) -> Iterator[tuple[int, int]]:
    """Yield the span of the plain text that each wrapped line shows."""
    text = plain(line)
    offsets: Sequence[int]
    columns: Sequence[int]
    if is_narrow(text):
        shape, offsets, columns = text, range(len(text) + 1), range(len(text) + 1)
    else:
        measured = [each for _, piece in line for each in clusters(piece)]
        shape = "".join(" " if cluster == " " else "x" for cluster, _ in measured)
        offsets = [0, *accumulate(len(cluster) for cluster, _ in measured)]
        columns = [0, *accumulate(size for _, size in measured)]
    start = 0
    while start < len(shape):
        stop = after = max(start + 1, bisect_right(columns, columns[start] + cells) - 1)
        if words and stop < len(shape):
            stop = after = _word_break(shape, columns, start, stop, cells)
            if not keep_spaces:
                stop = start + len(shape[start:stop].rstrip(" "))
                while after < len(shape) and shape[after] == " ":
                    after += 1
        yield offsets[start], offsets[stop]
        start = after


def _word_break(shape: str, columns: Sequence[int], start: int, stop: int, cells: int) -> int:
    if shape[stop] == " ":
        return stop
    word = stop
    # Scripts of wide characters have no spaces, and break anywhere.
    while word > start and shape[word - 1] != " " and columns[word] - columns[word - 1] < 2:
        word -= 1
    # A word that no line can hold, such as a URL, starts where it is.
    too_long = len(shape) > word + cells and " " not in shape[word : word + cells + 1]
    if too_long and columns[word + cells] - columns[word] == cells:
        return stop
    return word if shape[start:word].strip(" ") else stop
