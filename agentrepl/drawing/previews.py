"""A few lines of a long sheet, and a count of the rest."""

from collections.abc import Iterable

from agentrepl.drawing.page import Fixed
from agentrepl.formatters.view import Keep
from agentrepl.formatters.words import plural
from agentrepl.render.cells import clip
from agentrepl.render.fragments import Line
from agentrepl.render.glyphs import Glyphs
from agentrepl.render.sheet import Sheet

_COUNTED_PARTS = 60  # beyond this a part counts as one line, so that nothing unseen is wrapped


def excerpt(
    sheet: Sheet, count: int, keep: Keep, width: int, glyphs: Glyphs, total: int | None = None
) -> Fixed:
    """`total` is the number of lines that the sheet stands for, if it holds only some of them."""
    parts = range(len(sheet))
    if len(parts) <= max(_COUNTED_PARTS, count + 1):
        head = tail = [line for part in parts for line in sheet.lines(part)]
        total = max(total or 0, len(head))
        # The note would take the room of the one line that it hides.
        if total <= count + 1:
            return Fixed(head)
    else:
        head = _first_lines((sheet.lines(part) for part in parts), count)
        tail = _first_lines((sheet.lines(part)[::-1] for part in reversed(parts)), count)[::-1]
        total = max(total or 0, len(parts))
    count = min(count, len(head))
    before = {Keep.HEAD: count, Keep.TAIL: 0, Keep.ENDS: count * 2 // 5}[keep]
    note = f"{glyphs.ellipsis} {plural(total - count, 'more line')}"
    note_line = clip([("class:muted", note)], width, glyphs.ellipsis)
    return Fixed([*head[:before], note_line, *tail[len(tail) - (count - before) :]])


def _first_lines(groups: Iterable[list[Line]], count: int) -> list[Line]:
    lines: list[Line] = []
    for group in groups:
        if len(lines) >= count:
            break
        lines += group
    return lines[:count]
