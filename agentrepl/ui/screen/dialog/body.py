"""This module fits a question's blocks into the dialog, and marks where they are cut."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, groupby, islice

from attrs import evolve

from agentrepl.core.calls import FileChange, Hunk
from agentrepl.core.humanize import plural
from agentrepl.ui.screen.panes.pane import Scroll
from agentrepl.view.text.blocks import Block, Diff
from agentrepl.view.text.cells import clip, line_width
from agentrepl.view.text.clean import clean_line
from agentrepl.view.text.fragments import Line
from agentrepl.view.text.glyphs import Glyphs
from agentrepl.view.text.layout import lay_out
from agentrepl.view.text.sheet import Look, Sheet

_CONTEXTS = (2, 1, 0)  # lines around a change, tried in turn when a whole diff does not fit
_COUNTED_PARTS = 200  # beyond these a part counts as one line, so that little unseen is wrapped


def fitted_sheets(blocks: Sequence[Block], cells: int, height: int, look: Look) -> list[Sheet]:
    """Lay blocks out, giving their diffs only as much context as `height` has room for."""
    sheets = [lay_out(block, cells, look, strict=True) for block in blocks]
    changed = sum(each.change.added + each.change.removed for each in blocks if type(each) is Diff)
    for context in _CONTEXTS if changed < height else _CONTEXTS[-1:]:
        if fits(sheets, height):
            break
        for index, block in enumerate(blocks):
            if isinstance(block, Diff):
                shorter = Diff(with_context(block.change, context))
                sheets[index] = lay_out(shorter, cells, look, strict=True)
    return sheets


def fits(sheets: Iterable[Sheet], height: int) -> bool:
    lines = (line for sheet in sheets for part in range(len(sheet)) for line in sheet.lines(part))
    return next(islice(lines, max(0, height), None), None) is None


def with_context(change: FileChange, context: int) -> FileChange:
    """Return a change that keeps at most `context` unchanged lines around each changed one."""
    return evolve(change, hunks=tuple(p for hunk in change.hunks for p in _pieces(hunk, context)))


def _pieces(hunk: Hunk, context: int) -> Iterator[Hunk]:
    signs = [line[:1] or " " for line in hunk.lines]
    is_kept = [False] * len(signs)
    for index, sign in enumerate(signs):
        if sign in "+-":
            for near in range(max(0, index - context), min(len(signs), index + context + 1)):
                is_kept[near] = True
        elif sign == "\\":  # the note of a missing newline goes with the line before it
            is_kept[index] = index > 0 and is_kept[index - 1]
    for index in range(1, len(signs) - 1):  # a gap's mark would take the room of one line anyway
        is_kept[index] |= is_kept[index - 1] and is_kept[index + 1]
    old = list(accumulate((sign in " -" for sign in signs), initial=hunk.old_start or 0))
    new = list(accumulate((sign in " +" for sign in signs), initial=hunk.new_start or 0))
    for keeps, group in groupby(range(len(signs)), is_kept.__getitem__):
        first, *rest = group
        if keeps:
            yield Hunk(
                None if hunk.old_start is None else old[first],
                None if hunk.new_start is None else new[first],
                hunk.lines[first : first + 1 + len(rest)],
            )


def hidden_lines(scroll: Scroll) -> tuple[int, int]:
    """Count the lines above the window, and those below it."""
    window, sheet = scroll.window(), scroll.sheet
    if not window:
        return 0, 0

    def count(parts: range) -> int:
        counted = parts[:_COUNTED_PARTS]
        return sum(len(sheet.lines(part)) for part in counted) + len(parts) - len(counted)

    first, last = window[0][0], window[-1][0]
    below = count(range(last.part, len(sheet))) - last.row - 1
    return count(range(first.part)[::-1]) + first.row, below


def cut_words(above: int, below: int, glyphs: Glyphs) -> str:
    """Say how many lines are out of sight, such as "↑ 3 ↓ 12 more lines"."""
    if not below:
        return f"{glyphs.up} {plural(above, 'more line')}" if above else ""
    return f"{glyphs.up} {above:,} " * bool(above) + f"{glyphs.down} {plural(below, 'more line')}"


def cut_mark(words: str, hints: Sequence[str], cells: int, glyphs: Glyphs) -> Line:
    """Draw the dashed line at a cut, with as many of the hints as fit beside its words."""
    label = [("class:warning", f" {words} ")]
    for hint in hints:
        longer = [*label, *clean_line([("class:muted", f"{glyphs.dot} {hint} ")], strict=True)]
        label = longer if line_width(longer) + 2 <= cells else label
    left, odd = divmod(max(0, cells - line_width(label)), 2)
    dashes = [("class:warning", glyphs.dashes * count) for count in (left, left + odd)]
    return clip([dashes[0], *label, dashes[1]], cells, glyphs.ellipsis)
