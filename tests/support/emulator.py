"""pyte's screen, made quicker at the two things that tests of the screen spend their time on."""

import re
from operator import itemgetter

import pyte
from pyte.screens import Char

_NARROW = re.compile("[ -~─-╿]+")


class Emulator(pyte.Screen):
    @property
    def lines_of_text(self):
        """Unlike `display`, it leaves out the blanks at the end of each line."""
        cells, letter = itemgetter(*range(self.columns), -1), itemgetter(0)
        blank = dict.fromkeys(range(-1, self.columns), self.default_char)
        rows = (self.buffer[y] for y in range(self.lines))
        return ["".join(map(letter, cells(blank | row))).rstrip() for row in rows]

    def draw(self, data):
        """Narrow characters that fit on the line are put there in one go."""
        x, y = self.cursor.x, self.cursor.y
        is_usual = not self.charset and self.g0_charset is pyte.charsets.LAT1_MAP
        is_usual = is_usual and pyte.modes.IRM not in self.mode
        if not (is_usual and x + len(data) <= self.columns and _NARROW.fullmatch(data)):
            super().draw(data)
            return
        look = self.cursor.attrs[1:]
        cells = {letter: Char(letter, *look) for letter in set(data)}
        self.buffer[y].update(enumerate(map(cells.get, data), x))
        self.cursor.x += len(data)
        self.dirty.add(y)
