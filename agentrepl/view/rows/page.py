"""A page is one entry at one width: several sheets under each other, each behind its margin."""

from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate, islice

from attrs import field

from agentrepl.core.frozen import frozen
from agentrepl.core.humanize import plural
from agentrepl.view.formatters.view import Fold, Keep
from agentrepl.view.text.blocks import Location
from agentrepl.view.text.cells import clip, line_width
from agentrepl.view.text.fragments import Line, plain, restyle
from agentrepl.view.text.glyphs import Glyphs
from agentrepl.view.text.sheet import Sheet

PANE_MARGIN: Line = (("", " "), ("", " "))  # the first cell is the cursor's
_KEPT_PARTS = 400  # several screens
_COUNTED_PARTS = 60  # beyond this a part counts as one line, so that nothing unseen is wrapped


@frozen
class PageSpec:
    """Says how an entry is to be drawn: its fold, its width and where it stands."""

    fold: Fold
    width: int
    is_stacked: bool = field(default=False, kw_only=True)
    depth: int = field(default=0, kw_only=True)  # of subagents
    number: int = field(default=0, kw_only=True)  # of a call, if its header shows that
    shows_arguments: bool = field(default=False, kw_only=True)  # all of them, as JSON
    is_pane: bool = field(default=False, kw_only=True)  # alone, so with no indent
    is_wrapped: bool = field(default=True, kw_only=True)
    is_split: bool = field(default=False, kw_only=True)  # diffs side by side, where they fit


@frozen
class FixedSheet:
    """Presents lines that are already laid out as a sheet."""

    rows: Sequence[Line]
    sources: Sequence[str] = ()
    where: Location | None = None

    def __len__(self) -> int:
        return len(self.rows)

    def lines(self, part: int) -> list[Line]:
        return [self.rows[part]]

    def source(self, part: int) -> str:
        return (self.sources[part] if self.sources else plain(self.rows[part])) + "\n"

    def location(self, part: int) -> Location | None:
        return self.where


@frozen
class Section:
    """Holds one sheet of a page, with the margin and base style of its lines."""

    sheet: Sheet
    margin: Line = ()
    first_margin: Line | None = None
    style: str = ""


class Page:
    """Joins sections into one sheet, which has at least one part."""

    def __init__(self, sections: Sequence[Section]) -> None:
        self._sections = [section for section in sections if len(section.sheet)]
        if not self._sections:
            self._sections = [Section(FixedSheet([()]), sections[0].margin if sections else ())]
        self._starts = [0, *accumulate(len(section.sheet) for section in self._sections)]
        self._lines: dict[int, list[Line]] = {}

    def __len__(self) -> int:
        return self._starts[-1]

    def lines(self, part: int) -> list[Line]:
        if part not in self._lines:
            if len(self._lines) >= _KEPT_PARTS:
                self._lines.clear()
            self._lines[part] = self._draw(*self._find(part))
        return self._lines[part]

    def source(self, part: int) -> str:
        section, inner = self._find(part)
        text = section.sheet.source(inner)
        ends_section = inner == len(section.sheet) - 1
        return text + "\n" if ends_section and not text.endswith("\n") else text

    def location(self, part: int) -> Location | None:
        section, inner = self._find(part)
        return section.sheet.location(inner)

    def margin_cells(self, part: int) -> int:
        return line_width(self._find(part)[0].margin)

    def _find(self, part: int) -> tuple[Section, int]:
        index = bisect_right(self._starts, part) - 1
        return self._sections[index], part - self._starts[index]

    @staticmethod
    def _draw(section: Section, part: int) -> list[Line]:
        drawn: list[Line] = []
        for line in section.sheet.lines(part):
            is_first = part == 0 and not drawn
            margin = (is_first and section.first_margin) or section.margin
            drawn.append([*margin, *(restyle(line, section.style) if section.style else line)])
        return drawn


def pane_page(*sheets: Sheet) -> Page:
    return Page([Section(sheet, PANE_MARGIN) for sheet in sheets])


def excerpt(
    sheet: Sheet, count: int, keep: Keep, width: int, glyphs: Glyphs, total: int | None = None
) -> FixedSheet:
    """Return about `count` lines of a sheet, with a note of how many are left out.

    `total` is the number of lines that the sheet stands for, if it holds only some of them.
    """
    parts = range(len(sheet))
    if len(parts) <= max(_COUNTED_PARTS, count + 1):
        lines = [line for part in parts for line in sheet.lines(part)]
        total = max(total or 0, len(lines))
        # The note would take the room of the one line that it hides.
        if total == len(lines) <= count + 1:
            return FixedSheet(lines)
    total = max(total or 0, len(parts))
    before = {Keep.HEAD: count, Keep.TAIL: 0, Keep.ENDS: count * 2 // 5}[keep]
    head = list(islice((line for part in parts for line in sheet.lines(part)), before))
    # At the end of a program's output, a blank line would crowd out the one that says why.
    backwards = (line for part in reversed(parts) for line in reversed(sheet.lines(part)))
    near = islice(backwards, min(count + _COUNTED_PARTS, total - len(head)))
    tail = list(islice((line for line in near if plain(line).strip()), count - before))[::-1]
    note = f"{glyphs.ellipsis} {plural(total - len(head) - len(tail), 'more line')}"
    return FixedSheet([*head, clip([("class:muted", note)], width, glyphs.ellipsis), *tail])
