"""The sheet for a file's changes, unified or side by side."""

import re
from bisect import bisect_right
from functools import partial
from itertools import accumulate, zip_longest

from attrs import evolve

from agentrepl.calls import ChangeKind, FileChange
from agentrepl.render.blocks import Location
from agentrepl.render.cells import mark, pad
from agentrepl.render.fragments import Fragment, Line, restyle
from agentrepl.render.frame import LEAST_TEXT_CELLS, Frame, excerpt
from agentrepl.render.highlight import Highlighted
from agentrepl.render.parts import Spread, piece_count, piece_span
from agentrepl.render.sheet import Sheet
from agentrepl.render.word_diff import Edit, pair_edits

SPLIT_CELLS = 120
_ROLES = {"+": "added", "-": "removed"}
_NOTE, _GAP = "\\", "\n"
# Removed lines and then added ones, each side with its note of a missing newline.
_RUN = re.compile(r"(?=[-+])((?:-+\\?)?)((?:\++\\?)?)")
_PAIRED_TOGETHER = 40


def first_change(sheet: Sheet) -> int:
    """The part that holds a diff's first change, for a preview to start near. Otherwise 0."""
    return sheet.first_change if isinstance(sheet, DiffSheet) else 0


class DiffSheet:
    """The hunks' lines are one list, with a gap between hunks, and `_signs` has a sign for each.

    Side by side, a row holds a line of each side, and its source is those two.
    """

    def __init__(self, change: FileChange, frame: Frame, *, split: bool = False) -> None:
        self._change = change
        self._whole = frame
        self._hunks = [hunk for hunk in change.hunks if hunk.lines]
        self._starts = list(accumulate((len(hunk.lines) + 1 for hunk in self._hunks), initial=0))
        self._lines: list[str] = []
        for hunk in self._hunks:
            self._lines += hunk.lines
            self._lines.append(_GAP)
        del self._lines[-1:]
        self._signs = "".join([line[0] if line else " " for line in self._lines])
        has_sides = "+" in self._signs and "-" in self._signs
        self._is_split = split and frame.cells >= SPLIT_CELLS and has_sides
        self._side_cells = (frame.cells - 1) // 2 if self._is_split else frame.cells
        digits = self._count_digits()
        self._digits = digits if self._side_cells - digits - 3 >= LEAST_TEXT_CELLS else 0
        self._sign_cells = min(2, self._side_cells - 1, max(1, self._side_cells - 2))
        self._gutter_cells = self._digits and self._digits + 1
        self._frame = evolve(frame, cells=self._side_cells - self._gutter_cells - self._sign_cells)
        self._runs: list[tuple[int, int, int, int]] = []  # row, and where its sides start and stop
        rows = self._find_runs() if self._is_split else len(self._lines)
        self._spread = Spread(rows or 1, self._long_rows())
        self._colours: dict[tuple[int, bool], Highlighted] = {}
        self._edits: dict[tuple[int, int], tuple[dict[int, Edit], dict[int, Edit]]] = {}

    def __len__(self) -> int:
        return len(self._spread)

    @property
    def first_change(self) -> int:
        found = [index for sign in _ROLES if (index := self._signs.find(sign)) >= 0]
        return self._spread.first_part(min(found, default=0))

    def lines(self, part: int) -> list[Line]:
        row, piece, _ = self._spread.locate(part)
        if not self._lines:
            return self._whole.fit([("class:muted", _summary(self._change))], words=True)
        if not self._is_split:
            return self._side(row, piece, is_old=self._signs[row] == "-")
        old, new = self._sides(row)
        left = [] if old is None else self._side(old, piece, is_old=True)
        right = [] if new is None else self._side(new, piece, is_old=False)
        return [
            [*pad(one or [], self._side_cells + 1), *(other or [])]
            for one, other in zip_longest(left, right)
        ]

    def source(self, part: int) -> str:
        row, piece, _ = self._spread.locate(part)
        text = ""
        for index in self._indexes(row):
            line = self._lines[index]
            if self._signs[index] != _GAP and (span := self._span(index, piece)):
                start, stop = span
                ends_line = stop == len(line[1:]) and index < len(self._lines) - 1
                text += line[start and start + 1 : stop + 1] + "\n" * ends_line
        return text

    def location(self, part: int) -> Location | None:
        """The line in the new file. For a removed line, the one that is now in its place."""
        indexes = self._indexes(self._spread.locate(part)[0])
        if not indexes:
            return Location(self._change.path)
        index = indexes[-1]
        index += {_GAP: 1, _NOTE: -1}.get(self._signs[index], 0)
        number = self._number(max(0, min(index, len(self._lines) - 1)), is_old=False)
        return Location(self._change.path, None if number is None else max(1, number))

    def _count_digits(self) -> int:
        """Of the highest line number, or 0 if none is known."""
        highest = 0
        for hunk, start in zip(self._hunks, self._starts, strict=False):
            stop = start + len(hunk.lines)
            for first, absent in (hunk.old_start, "+"), (hunk.new_start, "-"):
                if first is not None:
                    shown = stop - start - self._signs.count(absent, start, stop)
                    if (last := first + shown - 1) > highest:
                        highest = last
        return len(str(highest or ""))

    def _find_runs(self) -> int:
        """Note where each run of changes lies side by side, and count the rows."""
        saved = 0
        for run in _RUN.finditer(self._signs):
            start, (middle, stop) = run.start(), run.span(2)
            self._runs.append((start - saved, start, middle, stop))
            saved += min(middle - start, stop - middle)
        return len(self._lines) - saved

    def _sides(self, row: int) -> tuple[int | None, int | None]:
        found = bisect_right(self._runs, row, key=lambda run: run[0]) - 1
        if found < 0:
            return row, row
        first_row, start, middle, stop = self._runs[found]
        down = row - first_row
        beyond = down - max(middle - start, stop - middle)
        if beyond >= 0:
            return stop + beyond, stop + beyond
        old, new = start + down, middle + down
        return old if old < middle else None, new if new < stop else None

    def _row(self, index: int) -> int:
        found = bisect_right(self._runs, index, key=lambda run: run[1]) - 1
        if found < 0:
            return index
        row, start, middle, stop = self._runs[found]
        if index >= stop:
            return row + max(middle - start, stop - middle) + index - stop
        return row + index - (start if index < middle else middle)

    def _indexes(self, row: int) -> list[int]:
        return sorted({index for index in self._sides(row) if index is not None and self._lines})

    def _long_rows(self) -> list[tuple[int, int]]:
        size = self._frame.part_size
        if not size or max(map(len, self._lines), default=0) <= size:
            return []
        counts: dict[int, int] = {}
        for index in [index for index, line in enumerate(self._lines) if len(line) > size]:
            row, count = self._row(index), piece_count(len(self._lines[index]) - 1, size)
            counts[row] = max(count, counts.get(row, 0))
        return sorted(counts.items())

    def _span(self, index: int, piece: int) -> tuple[int, int] | None:
        """A piece of the text after the sign, if the line is that long."""
        text, size = self._lines[index][1:], self._frame.part_size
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
            return [[("class:muted", self._frame.look.glyphs.gap.rjust(self._digits))]]
        if not (span := self._span(index, piece)):
            return []
        if sign == _NOTE:
            margin = ("", " " * (self._side_cells - self._frame.cells))
            note = [("class:muted", "no newline at end of file")]
            return [[margin, *line] for line in self._frame.fit(note, words=True)]
        role = _ROLES.get(sign)
        background = f"class:diff.{role}" if role else ""
        number = "" if piece else str(max(0, self._number(index, is_old=is_old) or 0) or "")
        shown_sign = sign if role else ""
        lines: list[Line] = []
        for content in self._frame.fit(excerpt(self._content(index, is_old=is_old), *span)):
            line: list[Fragment] = []
            if self._digits:
                line.append(("class:gutter", f"{number:>{self._digits}} "))
            sign_text = shown_sign.ljust(self._sign_cells)[: self._sign_cells]
            line.append((f"{background} class:{role}" if role else "", sign_text))
            if role:
                content = pad(restyle(content, background), self._frame.cells, background)
            lines.append([*line, *content])
            number = ""
        return lines

    def _content(self, index: int, *, is_old: bool) -> Line:
        """A line's text in its syntax colours, with what changed marked."""
        sign, text, hunk = self._signs[index], self._lines[index][1:], self._hunk_at(index)
        if (hunk, is_old) not in self._colours:
            read = partial(_read_side, self._hunks[hunk].lines, _NOTE + "-+"[is_old])
            highlighter, path = self._frame.look.highlighter, self._change.path
            self._colours[hunk, is_old] = Highlighted(highlighter, read, path=path)
        body = text.removesuffix("\r")
        line = self._colours[hunk, is_old].line(index - self._starts[hunk], body)
        if sign not in _ROLES:
            return line if body == text else [*line, ("class:muted", "\r")]
        line = [*line, ("", text[len(body) :])]
        edit = self._edit(index)
        if edit is None and body.isspace():
            edit = Edit([(0, len(body))], is_whitespace=True)
        if edit is None:
            return line
        style = f"class:diff.{_ROLES[sign]}-word"
        if edit.is_whitespace:
            glyphs = self._frame.look.glyphs
            visible = {ord(" "): glyphs.dot, ord("\t"): glyphs.tab}
            return [
                (own, piece.translate(visible) if own.endswith(style) else piece)
                for own, piece in mark(line, edit.spans, style)
            ]
        return mark(line, edit.spans, style)

    def _edit(self, index: int) -> Edit | None:
        if self._change.kind is not ChangeKind.MODIFIED:
            return None
        signs, is_old = self._signs, self._signs[index] == "-"
        before = signs[:index] if is_old else signs[:index].rstrip("+").removesuffix(_NOTE)
        run = _RUN.match(signs, len(before.rstrip("-")))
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


def _read_side(lines: tuple[str, ...], absent: str, start: int, stop: int) -> list[str]:
    """A hunk's lines as one side has them, with blanks in place of the other's."""
    return ["" if line[:1] in absent else line[1:].removesuffix("\r") for line in lines[start:stop]]


def _summary(change: FileChange) -> str:
    if change.is_binary:
        return f"binary file {change.kind}"
    if change.kind is ChangeKind.CREATED:
        return "empty file created"
    return "file deleted" if change.kind is ChangeKind.DELETED else "no lines changed"
