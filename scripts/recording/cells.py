"""A row of terminal cells as SVG. Lines and marks are shapes, so no font can leave a gap."""

import re
from collections.abc import Callable, Iterator
from html import escape
from itertools import groupby

from pyte.screens import Char

from scripts.recording.film import Cells

WIDTH, HEIGHT, FONT_SIZE, BASELINE = 9, 20, 15, 15
BACKGROUND, FOREGROUND = "#15181e", "#d9dde4"
_NAMED = {"red": "#ff8b8b", "green": "#87d787", "brown": "#e8c468", "blue": "#82b1ff"}
# Strokes, from the cell's top left corner, with their widths.
_SHAPES = {
    "│": ("m4.5 0v20", 1),
    "┃": ("m4.5 0v20", 3),
    "▌": ("m2 0v20", 4),
    "╭": ("m9 10.5a4.5 4.5 0 0 0-4.5 4.5v5", 1),
    "╮": ("m0 10.5a4.5 4.5 0 0 1 4.5 4.5v5", 1),
    "╰": ("m9 10.5a4.5 4.5 0 0 1-4.5-4.5v-6", 1),
    "╯": ("m0 10.5a4.5 4.5 0 0 0 4.5-4.5v-6", 1),
    "├": ("m4.5 0v20m0-9.5h4.5", 1),
    "┤": ("m4.5 0v20m0-9.5h-4.5", 1),
    "┼": ("m4.5 0v20m-4.5-9.5h9", 1),
    "✓": ("m.5 10.5l3 3 5-7.5", 1.6),
    "✗": ("m1 6.5l7 7m0-7l-7 7", 1.6),
    "❯": ("m2.5 5.5l4 4.5-4 4.5", 2),
}


def draw(cells: Cells) -> str:
    backs = [
        f'<rect x="{x}" width="{len(run) * WIDTH}" height="{HEIGHT}" fill="{colour}"/>'
        for x, colour, run in _runs(cells, lambda cell: _colours(cell)[1])
        if colour != BACKGROUND
    ]
    return "".join([*backs, *(_ink(x, run) for x, _, run in _runs(cells, _look))])


def _runs(cells: Cells, key: Callable[[Char], object]) -> Iterator[tuple[int, object, list[Char]]]:
    x = 0
    for value, group in groupby(cells, key):
        run = list(group)
        yield x, value, run
        x += len(run) * WIDTH


def _look(cell: Char) -> tuple[object, ...]:
    kind = "" if cell.data.isascii() else cell.data
    return kind, _colours(cell)[0], cell.bold, cell.italics, cell.underscore, cell.strikethrough


def _colours(cell: Char) -> tuple[str, str]:
    def colour(name: str, default: str) -> str:
        return f"#{name}" if re.fullmatch("[0-9a-f]{6}", name) else _NAMED.get(name, default)

    pair = colour(cell.fg, FOREGROUND), colour(cell.bg, BACKGROUND)
    return (pair[1], pair[0]) if cell.reverse else pair


def _ink(x: int, run: list[Char]) -> str:
    cell, colour = run[0], _colours(run[0])[0]
    if cell.data == "─":
        return f'<path d="M{x} 10.5h{len(run) * WIDTH}" stroke="{colour}"/>'
    if cell.data in _SHAPES:
        shape, thickness = _SHAPES[cell.data]
        path = "".join(f"M{x + n * WIDTH} 0{shape}" for n in range(len(run)))
        return f'<path d="{path}" stroke="{colour}" stroke-width="{thickness}"/>'
    looks = {"b": cell.bold, "i": cell.italics, "u": cell.underscore, "s": cell.strikethrough}
    names = " ".join(name for name, is_on in looks.items() if is_on)
    style = f'fill="{colour}"' + (f' class="{names}"' if names else "")
    # `textLength` keeps the columns in whichever monospace font the reader has.
    return "".join(
        f'<text x="{x + words.start() * WIDTH}" y="{BASELINE}" '
        f'textLength="{len(words[0]) * WIDTH}" {style}>{escape(words[0], quote=False)}</text>'
        for words in re.finditer(r"\S+(?: \S+)*", "".join(each.data for each in run))
    )
