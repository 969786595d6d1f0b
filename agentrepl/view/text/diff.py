"""This module lays out a file's changes, unified or side by side, with changed words marked."""

import re
from bisect import bisect_right
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import lru_cache, partial
from itertools import accumulate, zip_longest
from operator import sub

from attrs import evolve

from agentrepl.core.calls import ChangeKind, FileChange
from agentrepl.core.frozen import frozen
from agentrepl.core.regex import lazy_regex
from agentrepl.view.text.blocks import Location
from agentrepl.view.text.cells import mark, pad
from agentrepl.view.text.fragments import Fragment, Line, restyle, sliced
from agentrepl.view.text.highlight import HighlightedCode
from agentrepl.view.text.sheet import (
    LEAST_TEXT_CELLS,
    LayoutOptions,
    PartIndex,
    piece_count,
    piece_span,
)

Spans = Sequence[tuple[int, int]]
_LONGEST_LINE = 1000
_LEAST_LIKENESS = 0.4
# How far down the added lines a removed one looks for its like.
_REACH = 8
_TOKEN = lazy_regex(r"\w+|.", re.DOTALL)
_LEAST_SPLIT_CELLS = 110
_ROLES = {"+": "added", "-": "removed"}
_NOTE, _GAP = "\\", "\n"
# Removed lines and then added ones, each side with its note of a missing newline.
_RUN = lazy_regex(r"(?=[-+])((?:-+\\?)?)((?:\++\\?)?)")
_PAIRED_TOGETHER = 40


class DiffSheet:
    """Lays out the hunks of one file.

    Their lines are one list, with a gap between hunks, and `_signs` has a sign for each. Side by
    side, a row holds a line of each side, and its source is those two.
    """

    def __init__(self, change: FileChange, options: LayoutOptions, *, split: bool = False) -> None:
        self._change = change
        self._whole = options
        self._hunks = [hunk for hunk in change.hunks if hunk.lines]
        self._starts = [0]
        self._lines: list[str] = []
        for hunk in self._hunks:
            self._lines += hunk.lines
            self._lines.append(_GAP)
            self._starts.append(len(self._lines))
        del self._lines[-1:]
        self._signs = "".join([line[0] if line else " " for line in self._lines])
        has_sides = "+" in self._signs and "-" in self._signs
        self._is_split = split and options.cells >= _LEAST_SPLIT_CELLS and has_sides
        self._side_cells = (options.cells - 1) // 2 if self._is_split else options.cells
        digits = self._count_digits()
        self._digits = digits if self._side_cells - digits - 3 >= LEAST_TEXT_CELLS else 0
        self._sign_cells = min(2, self._side_cells - 1, max(1, self._side_cells - 2))
        self._gutter_cells = self._digits and self._digits + 1
        self._options = evolve(
            options, cells=self._side_cells - self._gutter_cells - self._sign_cells
        )
        self._rows = _SplitRows(self._signs if self._is_split else "")
        self._part_index = PartIndex(len(self._lines) - self._rows.saved or 1, self._long_rows())
        self._colours: dict[tuple[int, bool], HighlightedCode] = {}
        self._last_run: re.Match[str] | None = None
        self._edits: dict[tuple[int, int], tuple[dict[int, LineEdit], dict[int, LineEdit]]] = {}

    def __len__(self) -> int:
        return len(self._part_index)

    def lines(self, part: int) -> list[Line]:
        row, piece, _ = self._part_index.locate(part)
        if not self._lines:
            return self._whole.fit([("class:muted", _summary(self._change))], words=True)
        if not self._is_split:
            return self._side(row, piece, is_old=self._signs[row] == "-")
        old, new = self._rows.sides(row)
        left = [] if old is None else self._side(old, piece, is_old=True)
        right = [] if new is None else self._side(new, piece, is_old=False)
        return [
            [*pad(one or [], self._side_cells + 1), *(other or [])]
            for one, other in zip_longest(left, right)
        ]

    def source(self, part: int) -> str:
        row, piece, _ = self._part_index.locate(part)
        text = ""
        for index in self._indexes(row):
            line = self._lines[index]
            if self._signs[index] != _GAP and (span := self._span(index, piece)):
                start, stop = span
                ends_line = stop == len(line[1:]) and index < len(self._lines) - 1
                text += line[start and start + 1 : stop + 1] + "\n" * ends_line
        return text

    def location(self, part: int) -> Location | None:
        """Return the line's place in the new file.

        For a removed line, that is the line which now stands in its place.
        """
        indexes = self._indexes(self._part_index.locate(part)[0])
        if not indexes:
            return Location(self._change.path)
        index = indexes[-1]
        index += {_GAP: 1, _NOTE: -1}.get(self._signs[index], 0)
        number = self._number(max(0, min(index, len(self._lines) - 1)), is_old=False)
        return Location(self._change.path, None if number is None else max(1, number))

    def _count_digits(self) -> int:
        """Return how many digits the highest line number has, or 0 if none is known."""
        highest = 0
        for is_old in True, False:
            firsts = [(hunk.old_start if is_old else hunk.new_start) or 0 for hunk in self._hunks]
            if any(firsts):
                last = self._starts[firsts.index(max(firsts)) + 1] - 2
                number = self._number(last, is_old=is_old) or 0
                highest = max(highest, number - (self._signs[last] in _NOTE + "-+"[is_old]))
        return len(str(highest or ""))

    def _indexes(self, row: int) -> list[int]:
        return sorted(
            {index for index in self._rows.sides(row) if index is not None and self._lines}
        )

    def _long_rows(self) -> list[tuple[int, int]]:
        size = self._options.part_size
        if not size or max(map(len, self._lines), default=0) <= size:
            return []
        counts: dict[int, int] = {}
        for index in [index for index, line in enumerate(self._lines) if len(line) > size]:
            row, count = self._rows.row(index), piece_count(len(self._lines[index]) - 1, size)
            counts[row] = max(count, counts.get(row, 0))
        return sorted(counts.items())

    def _span(self, index: int, piece: int) -> tuple[int, int] | None:
        """Return the span of one piece of the text after the sign, if the line is that long."""
        text, size = self._lines[index][1:], self._options.part_size
        if not size:
            return 0, len(text)
        return piece_span(text, piece, size) if piece < piece_count(len(text), size) else None

    def _hunk_at(self, index: int) -> int:
        return bisect_right(self._starts, index) - 1

    def _number(self, index: int, *, is_old: bool) -> int | None:
        hunk = self._hunk_at(index)
        first = self._hunks[hunk].old_start if is_old else self._hunks[hunk].new_start
        if first is None:
            return None
        start = self._starts[hunk]
        absent = (self._signs.count(sign, start, index) for sign in (_NOTE, "-+"[is_old]))
        return first + index - start - sum(absent)

    def _side(self, index: int, piece: int, *, is_old: bool) -> list[Line]:
        sign = self._signs[index]
        if sign == _GAP:
            return [[("class:muted", self._options.look.glyphs.gap.rjust(self._digits))]]
        if not (span := self._span(index, piece)):
            return []
        if sign == _NOTE:
            margin = ("", " " * (self._side_cells - self._options.cells))
            note = [("class:muted", "no newline at end of file")]
            return [[margin, *line] for line in self._options.fit(note, words=True)]
        role = _ROLES.get(sign)
        background = f"class:diff.{role}" if role else ""
        number = "" if piece else str(max(0, self._number(index, is_old=is_old) or 0) or "")
        if len(number) > self._digits:  # Hunks from another program may overlap.
            number = ""
        shown_sign = sign if role else ""
        lines: list[Line] = []
        for content in self._options.fit(self._content(index, span, is_old=is_old)):
            line: list[Fragment] = []
            if self._digits:
                line.append(("class:gutter", f"{number:>{self._digits}} "))
            sign_text = shown_sign.ljust(self._sign_cells)[: self._sign_cells]
            line.append((f"{background} class:{role}" if role else "", sign_text))
            if role:
                content = pad(restyle(content, background), self._options.cells, background)
            lines.append([*line, *content])
            number = ""
        return lines

    def _content(self, index: int, span: tuple[int, int], *, is_old: bool) -> Line:
        """Return a span of a line's text in its syntax colours, with what changed marked."""
        role, text = _ROLES.get(self._signs[index]), self._lines[index][1:]
        hunk, body = self._hunk_at(index), text.removesuffix("\r")
        if (hunk, is_old) not in self._colours:
            read = partial(_read_side, self._hunks[hunk].lines, _NOTE + "-+"[is_old])
            highlighter, path = self._options.look.highlighter, self._change.path
            is_excerpt = self._hunks[hunk].new_start not in (0, 1)
            code = HighlightedCode(highlighter, read, path=path, is_excerpt=is_excerpt)
            self._colours[hunk, is_old] = code
        line = self._colours[hunk, is_old].line(index - self._starts[hunk], body)
        if body != text:
            line = [*line, ("" if role else "class:muted", "\r")]
        edit = self._edit(index) if role else None
        if role and not edit and body.isspace():
            edit = LineEdit([(0, len(body))], is_whitespace=True)
        if not edit:
            return sliced(line, *span)
        style = f"class:diff.{role}_word"
        line = sliced(mark(line, edit.spans, style), *span)
        if not edit.is_whitespace:
            return line
        glyphs = self._options.look.glyphs
        visible = {ord(" "): glyphs.dot, ord("\t"): f"{glyphs.tab}\t"}
        return [(own, each.translate(visible) if style in own else each) for own, each in line]

    def _edit(self, index: int) -> "LineEdit | None":
        signs, is_old = self._signs, self._signs[index] == "-"
        run = self._last_run
        if run is None or not run.start() <= index < run.end():
            before = signs[:index] if is_old else signs[:index].rstrip("+").removesuffix(_NOTE)
            run = self._last_run = _RUN.match(signs, len(before.rstrip("-")))
        if run is None or run.end() <= index:
            return None
        # A huge run is paired a stretch at a time.
        stretch, within = divmod(index - run.start(1 if is_old else 2), _PAIRED_TOGETHER)
        if (key := (run.start(), stretch)) not in self._edits:
            skipped = stretch * _PAIRED_TOGETHER
            removed, added = (
                [
                    self._lines[each][1:]
                    for each in range(*run.span(side))[skipped : skipped + _PAIRED_TOGETHER]
                    if signs[each] != _NOTE
                ]
                for side in (1, 2)
            )
            self._edits[key] = pair_edits(removed, added)
        return self._edits[key][0 if is_old else 1].get(within)


class _SplitRows:
    """Maps lines to rows when the two sides of each run of changes are next to each other."""

    def __init__(self, signs: str) -> None:
        # No loop is in Python here: there may be tens of thousands of runs.
        lengths = list(map(len, _RUN.split(signs)))
        offsets = list(accumulate(lengths))
        self._starts, self._middles, self._stops = offsets[:-1:3], offsets[1::3], offsets[2::3]
        saved = list(accumulate(map(min, lengths[1::3], lengths[2::3]), initial=0))
        self._first_rows: list[int] = list(map(sub, self._starts, saved))
        self.saved: int = saved[-1]

    def sides(self, row: int) -> tuple[int | None, int | None]:
        """Return the indexes of the old line and the new line in a row."""
        run = bisect_right(self._first_rows, row) - 1
        if run < 0:
            return row, row
        start, middle, stop = self._starts[run], self._middles[run], self._stops[run]
        down = row - self._first_rows[run]
        beyond = down - max(middle - start, stop - middle)
        if beyond >= 0:
            return stop + beyond, stop + beyond
        old, new = start + down, middle + down
        return old if old < middle else None, new if new < stop else None

    def row(self, index: int) -> int:
        run = bisect_right(self._starts, index) - 1
        if run < 0:
            return index
        start, middle, stop = self._starts[run], self._middles[run], self._stops[run]
        if index >= stop:
            return self._first_rows[run] + max(middle - start, stop - middle) + index - stop
        return self._first_rows[run] + index - (start if index < middle else middle)


def _read_side(lines: tuple[str, ...], absent: str, start: int, stop: int) -> list[str]:
    """Return a hunk's lines as one side has them, with blanks in place of the other's."""
    return ["" if line[:1] in absent else line[1:].removesuffix("\r") for line in lines[start:stop]]


def _summary(change: FileChange) -> str:
    if change.is_binary:
        return f"binary file {change.kind}"
    if change.kind is ChangeKind.CREATED:
        return "empty file created"
    return "file deleted" if change.kind is ChangeKind.DELETED else "no lines changed"


@frozen
class LineEdit:
    """Holds the changed spans of one line."""

    spans: Spans
    is_whitespace: bool


def pair_edits(
    removed: Sequence[str], added: Sequence[str]
) -> tuple[dict[int, LineEdit], dict[int, LineEdit]]:
    """Pair removed lines with similar added ones, in order.

    Return each side's edits by the index of their line.
    """
    old: dict[int, LineEdit] = {}
    new: dict[int, LineEdit] = {}
    free = 0
    for index, line in enumerate(removed):
        candidates = range(free, min(len(added), max(free, index) + _REACH))
        # Where as many lines came as went, each most likely took the place of its own.
        own = [index] if len(removed) == len(added) and index >= free else []
        for other in (*own, *candidates):
            if edits := _compare(line, added[other]):
                old[index], new[other] = edits
                free = other + 1
                break
    return old, new


@lru_cache(maxsize=256)
def _compare(old: str, new: str) -> tuple[LineEdit, LineEdit] | None:
    """Return what differs in each of two lines, or None if they are too long or too unlike."""
    if max(len(old), len(new)) > _LONGEST_LINE:
        return None
    is_whitespace = "".join(old.split()) == "".join(new.split())
    before, after = _TOKEN.findall(old), _TOKEN.findall(new)
    enough = _LEAST_LIKENESS * (_visible_length(before) + _visible_length(after)) / 2
    # This bound is cheap, and most pairs fail it.
    shared = set(after)
    if (
        not is_whitespace
        and _visible_length([token for token in before if token in shared]) < enough
    ):
        return None
    matches = _matches(before, after)
    kept = sum(_visible_length(before[start : start + size]) for start, _, size in matches)
    if not is_whitespace and kept < enough:
        return None
    return (
        _edit(before, [(start, size) for start, _, size in matches], is_whitespace),
        _edit(after, [(start, size) for _, start, size in matches], is_whitespace),
    )


def _visible_length(tokens: Sequence[str]) -> int:
    return len("".join("".join(tokens).split()))


def _matches(before: list[str], after: list[str]) -> list[tuple[int, int, int]]:
    """Return the runs of equal tokens.

    The common ends are taken off first, because matching is quadratic.
    """
    most = min(len(before), len(after))
    head = next((index for index in range(most) if before[index] != after[index]), most)
    most -= head
    tail = next((index for index in range(most) if before[~index] != after[~index]), most)
    old_stop, new_stop = len(before) - tail, len(after) - tail
    matcher = SequenceMatcher(None, before[head:old_stop], after[head:new_stop])
    middle = [(head + a, head + b, size) for a, b, size in matcher.get_matching_blocks() if size]
    return [(0, 0, head), *middle, (old_stop, new_stop, tail)]


def _edit(tokens: list[str], kept: list[tuple[int, int]], is_whitespace: bool) -> LineEdit:
    offsets = list(accumulate(map(len, tokens), initial=0))
    spans: list[tuple[int, int]] = []
    done = 0
    for start, size in kept:
        if start > done:
            first = offsets[done]
            # One mark reads better than two with a space between them.
            if spans and not is_whitespace and "".join(tokens)[spans[-1][1] : first].isspace():
                first = spans.pop()[0]
            spans.append((first, offsets[start]))
        done = start + size
    return LineEdit(spans, is_whitespace)
