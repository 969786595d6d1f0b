"""A few lines of a long sheet, and a count of the rest."""

from itertools import islice

from agentrepl.drawing.page import Fixed
from agentrepl.formatters.view import Keep
from agentrepl.render.cells import clip
from agentrepl.render.fragments import plain
from agentrepl.render.glyphs import Glyphs
from agentrepl.render.sheet import Sheet
from agentrepl.words import plural

_COUNTED_PARTS = 60  # beyond this a part counts as one line, so that nothing unseen is wrapped


def excerpt(
    sheet: Sheet, count: int, keep: Keep, width: int, glyphs: Glyphs, total: int | None = None
) -> Fixed:
    """`total` is the number of lines that the sheet stands for, if it holds only some of them."""
    parts = range(len(sheet))
    if len(parts) <= max(_COUNTED_PARTS, count + 1):
        lines = [line for part in parts for line in sheet.lines(part)]
        total = max(total or 0, len(lines))
        # The note would take the room of the one line that it hides.
        if total == len(lines) <= count + 1:
            return Fixed(lines)
    total = max(total or 0, len(parts))
    before = {Keep.HEAD: count, Keep.TAIL: 0, Keep.ENDS: count * 2 // 5}[keep]
    head = list(islice((line for part in parts for line in sheet.lines(part)), before))
    # At the end of a program's output, a blank line would crowd out the one that says why.
    backwards = (line for part in reversed(parts) for line in reversed(sheet.lines(part)))
    near = islice(backwards, min(count + _COUNTED_PARTS, total - len(head)))
    tail = list(islice((line for line in near if plain(line).strip()), count - before))[::-1]
    note = f"{glyphs.ellipsis} {plural(total - len(head) - len(tail), 'more line')}"
    return Fixed([*head, clip([("class:muted", note)], width, glyphs.ellipsis), *tail])
