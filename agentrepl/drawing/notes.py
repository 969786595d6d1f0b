"""What follows a call's argument. A note is whole or left out, since `lines 10…` would mislead."""

import re
from collections.abc import Iterable

from agentrepl.render.cells import clip, cut, line_width, width
from agentrepl.render.fragments import Fragment, Line, plain
from agentrepl.render.glyphs import Glyphs

_JOINT_CELLS = 3
_SENTENCE_CELLS = 26  # a longer note is prose, whose start says something
_LEAST_SENTENCE_CELLS = 20
# The part of one of our notes that is true alone, as "3 matches" is without "in 2 files".
_GIST = re.compile(r"created(?=,)|(lines|pages) [\d,-]+(?= of )|.+(?= in [\d,]+ files?$)")


class Space:
    """Cells that go to notes in the order in which they ask."""

    def __init__(self, cells: int, glyphs: Glyphs) -> None:
        self._left = cells
        self._glyphs = glyphs

    def whole(self, note: Line) -> Line:
        if not note or line_width(note) > self._left:
            return ()
        self._left -= line_width(note) + _JOINT_CELLS
        return note

    def shortened(self, note: Line) -> Line:
        if line_width(note) <= self._left:
            return self.whole(note)
        if line_width(note) > _SENTENCE_CELLS and self._left >= _LEAST_SENTENCE_CELLS:
            return self.whole(clip(note, self._left, self._glyphs.ellipsis))
        gist = _GIST.match(plain(note))
        return self.whole(cut(note, 0, width(gist[0]))) if gist else ()

    def leading(self, notes: Iterable[Line]) -> list[Line]:
        kept: list[Line] = []
        for note in notes:
            if not (short := self.shortened(note)):
                break
            kept.append(short)
        return kept


def separated(line: Line, glyphs: Glyphs) -> list[Line]:
    notes: list[list[Fragment]] = [[]]
    for style, text in line:
        first, *rest = text.split(f" {glyphs.dot} ")
        notes[-1].append((style, first))
        notes += [[(style, each)] for each in rest]
    return [note for note in notes if plain(note)]


def joined(notes: Iterable[Line], glyphs: Glyphs) -> list[Fragment]:
    line: list[Fragment] = []
    for note in notes:
        if note and line:
            line.append(("class:muted", f" {glyphs.dot} "))
        line += note
    return line
