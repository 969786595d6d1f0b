"""Breaking a clean line into lines that fit."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate

from agentrepl.render.cells import clusters, is_narrow, line_width
from agentrepl.render.fragments import Fragment, Line, plain


def wrap(line: Line, cells: int, *, words: bool = True, keep_spaces: bool = False) -> list[Line]:
    """At least one line. The spaces at a break between words are dropped, unless kept."""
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
    """The span of the plain text that each wrapped line shows."""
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
