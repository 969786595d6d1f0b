"""This module fits a check's failures to a width, a line each, in columns."""

from agentrepl.core.calls import Status
from agentrepl.view.rows.headers import short_path
from agentrepl.view.text.blocks import Failures
from agentrepl.view.text.cells import clip, clip_middle, pad, width
from agentrepl.view.text.clean import clean_line
from agentrepl.view.text.fragments import Fragment, Line, plain
from agentrepl.view.text.glyphs import Glyphs

_GAP_CELLS = 2
_LEAST_CELLS = 8  # a narrower column would say nothing
_MESSAGE_CELLS = 16  # that a message is left, however long the places and names are


def fit_failures(
    failures: Failures, count: int, cells: int, glyphs: Glyphs, workspace: str
) -> list[Line]:
    """Lay out the first `count` failures. The message gives way first, and the mark never does."""
    lines = failures.lines[:count]
    texts = [[plain(clean_line([each])).strip() for each in line] for line in lines]
    for row in texts:
        row[0] = short_path(row[0], workspace)
    place, name, message, mark = (max(map(width, column)) for column in zip(*texts, strict=True))
    room = cells - 2 - mark - _GAP_CELLS * sum(map(bool, (place, name, message)))
    if room < 3 * _LEAST_CELLS + _MESSAGE_CELLS and (place or name):
        room, message = room + _GAP_CELLS * bool(message), 0
    if room < 3 * _LEAST_CELLS and place and name:
        room, name = room + _GAP_CELLS, 0
    naming = room - min(message, _MESSAGE_CELLS)
    place = min(place, max(naming - name, naming // 2))
    name = min(name, naming - place)
    widths = (place, name, min(message, room - place - name))

    def fit(line: Line, row: list[str]) -> Line:
        fitted: list[Fragment] = [("class:error", f"{glyphs.statuses[Status.FAILED]} ")]
        row[0] = clip_middle(row[0], max(1, place), glyphs.ellipsis)
        for (style, _), text, column in zip(line, row, widths, strict=False):
            if column > 0:
                fitted += pad(clip([(style, text)], column, glyphs.ellipsis), column + _GAP_CELLS)
        return clip([*fitted, line[-1]], cells, glyphs.ellipsis)

    return list(map(fit, lines, texts))
