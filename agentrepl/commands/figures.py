"""Figures in columns, for a command's page."""

from agentrepl.render.blocks import Styled
from agentrepl.render.cells import clip_middle, line_width, pad
from agentrepl.render.clean import clean
from agentrepl.render.fragments import Line

_NAME_CELLS = 48


def table(heading: list[str], rows: list[list[str]]) -> Styled:
    """Names on the left, and figures aligned on the right."""
    named = (
        [clip_middle(clean(name), _NAME_CELLS), *figures] for name, *figures in (heading, *rows)
    )
    cells = [[[("", text)] for text in row] for row in named]
    widths = [max(map(line_width, column)) for column in zip(*cells, strict=True)]
    lines: list[Line] = []
    for index, (name, *figures) in enumerate(cells):
        line = pad(name, widths[0])
        for figure, width in zip(figures, widths[1:], strict=True):
            line += [("", " " * (width - line_width(figure) + 2)), *figure]
        lines.append([("" if index else "class:muted", text) for _, text in line])
    return Styled([(), *lines])
