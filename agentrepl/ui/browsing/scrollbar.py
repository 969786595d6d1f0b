"""One column that shows where the view is, and where the failures, changes and matches are.

It goes by the number of items, since the height of what is off screen is never worked out.
"""

from bisect import bisect_left
from collections.abc import Sequence

from agentrepl.render.fragments import Fragment
from agentrepl.render.glyphs import Glyphs
from agentrepl.transcript.items import Item, top_index

Marks = tuple[Fragment, Sequence[Item]]  # the items are in reading order


def scrollbar(
    total: int, in_sight: range, height: int, marks: Sequence[Marks], glyphs: Glyphs
) -> list[Fragment]:
    """Where marks fall on one line, the earlier in `marks` shows."""
    first = in_sight.start * height // total
    last = max(first, (in_sight.stop * height - 1) // total)
    column = [("class:rule", glyphs.thumb if first <= y <= last else " ") for y in range(height)]
    for (style, glyph), items in reversed(marks):
        index = 0
        while index < len(items):
            y = min(height - 1, top_index(items[index]) * height // total)
            column[y] = (f"class:chosen {style}" if first <= y <= last else style, glyph)
            next_line = -(-(y + 1) * total // height)
            index = bisect_left(items, next_line, index + 1, key=top_index)
    return column
