"""A table of many rows, each of which is parsed when it is looked at."""

import re
from heapq import nlargest
from itertools import islice, zip_longest

from agentrepl.view.text.fragments import Line
from agentrepl.view.text.markdown.document import EMPTY, Kind, Row
from agentrepl.view.text.markdown.rows import extend
from agentrepl.view.text.markdown.table import Columns, table_lines
from agentrepl.view.text.sheet import Frame

_MEASURED_CELLS = 5  # of each column
_MARKERS = str.maketrans("", "", "*`~")
_WIDE = re.compile("[\u231a-\u23ff\u2600-\u27bf\u2e80-\ud7ff\uff00-\uff60\U0001f000-\U0003ffff]+")


class LongTable:
    """A chapter. A cell that is wider than those which look the widest is wrapped."""

    def __init__(self, text: str, frame: Frame, *, is_last: bool) -> None:
        self._text, self._frame, self._is_last = text, frame, is_last
        table = text.strip(" \t\r\n")
        start = text.index(table[0])
        self._rows = table.split("\n")
        self._before, self._after = text[:start], text[start + len(table) :]
        self._columns: Columns = ()
        self.count = len(self._rows) + (not is_last)  # with the gap after it

    @property
    def is_table(self) -> bool:
        """Only the parser can tell whether its first two lines agree."""
        return bool(self._parsed([]))

    def within(self, frame: Frame) -> "LongTable":
        table = LongTable(self._text, frame, is_last=self._is_last)
        table._columns = self._columns
        return table

    def lines(self, part: int) -> list[Line]:
        if part == len(self._rows):
            return [[]]
        self._columns = self._columns or self._parsed(self._widest())[-1].columns
        row = self._parsed(self._rows[part : part + 1] * (part > 1))[min(part, 2)]
        return table_lines(self._columns, row.text.split("\n"), part, self._frame)

    def source(self, part: int) -> str:
        if part == len(self._rows):
            return self._after.partition("\n")[2]
        end = "\n"
        if part == len(self._rows) - 1:
            end = self._after if self._is_last else "".join(self._after.partition("\n")[:2])
        return self._before * (part == 0) + self._rows[part] + end

    def _parsed(self, body: list[str]) -> list[Row]:
        document = extend(EMPTY, "\n".join([*self._rows[:2], *body, ""]), self._frame.look.glyphs)
        rows = (document[index] for index in range(len(document)))
        return [row for row in rows if row.kind is Kind.TABLE]

    def _widest(self) -> list[str]:
        """The rows with the cells that look the widest, since parsing all would take too long."""
        rows = self._rows[2:]
        sketch = _WIDE.sub(lambda wide: wide[0] * 2, "\n".join(rows)).translate(_MARKERS)
        cells = [row.removeprefix("|").split("|") for row in sketch.split("\n")]
        chosen: set[int] = set()
        for column in islice(zip_longest(*cells, fillvalue=""), self._rows[1].count("|") + 1):
            lengths = list(map(len, map(str.strip, column)))
            chosen.update(nlargest(_MEASURED_CELLS, range(len(rows)), key=lengths.__getitem__))
        return [rows[index] for index in chosen]
