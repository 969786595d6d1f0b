"""The review pane's page: a list of files, then each file's hunks with the comments on them."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from attrs import evolve

from agentrepl.drawing.headers import spell
from agentrepl.drawing.page import Fixed, Page, Section
from agentrepl.formatters.changes import change_summary, first_change
from agentrepl.records import frozen
from agentrepl.render.blocks import Diff, Location, Text
from agentrepl.render.cells import clip, clip_middle, line_width, pad
from agentrepl.render.clean import clean_line
from agentrepl.render.fragments import Line, plain, restyle
from agentrepl.render.frame import Look
from agentrepl.render.layout import lay_out
from agentrepl.render.sheet import Sheet

if TYPE_CHECKING:
    from agentrepl.changes.net import NetChange

_MARGIN = [("", " "), ("", " ")]


@frozen
class Spot:
    """What a stretch of the page is about."""

    net: NetChange | None = None
    hunk: int | None = None
    is_listing: bool = False


@frozen
class Comment:
    where: Location
    line: str  # as the diff has it, with its sign
    text: str


class ReviewPage:
    """`name_call` gives the words for the call that made a hunk."""

    def __init__(
        self,
        title: str,
        nets: Sequence[NetChange],
        comments: Sequence[Comment],
        name_call: Callable[[str | None], str],
        look: Look,
        width: int,
        *,
        is_wrapped: bool,
        is_split: bool,
    ) -> None:
        self.file_starts: list[int] = []
        self.hunk_starts: list[int] = []
        self._look, self._cells = look, max(1, width - 2)
        self._sections: list[Section] = []
        self._starts: list[int] = []
        self._spots: list[Spot] = []
        self._parts = 0
        self._paths = [net.change.path for net in nets]
        total = change_summary([net.change for net in nets]) if nets[1:] else ()
        self._line([("class:heading", title), ("", "  "), *self._muted(total)], Spot())
        if not nets:
            self._line([("class:muted", "No file has been changed.")], Spot())
        names = [plain(clean_line([("", net.change.path)])) for net in nets]
        column = min(
            max((line_width([("", name)]) for name in names), default=0), self._cells * 3 // 5
        )
        for net, name in zip(nets, names, strict=True):
            path = [("class:path", clip_middle(name, column, look.glyphs.ellipsis))]
            self._line([*pad(path, column + 2), *self._summary(net)], Spot(net, is_listing=True))
        for net in nets:
            self._add(Fixed([()]), Spot(net))
            self.file_starts.append(self._parts)
            self._line(
                [("class:heading", net.change.path), ("", "  "), *self._summary(net)], Spot(net)
            )
            for index, hunk in enumerate(net.change.hunks):
                self.hunk_starts.append(self._parts)
                maker = f"hunk {index + 1}{name_call(net.hunk_calls[index])}"
                self._line(self._muted([("", maker)]), Spot(net, index))
                diff = Diff(evolve(net.change, hunks=(hunk,)))
                sheet = lay_out(
                    diff, self._cells, look, wrap=is_wrapped, split=is_split and is_wrapped
                )
                self._add(sheet, Spot(net, index))
                self._comments(
                    [c for c in comments if c.where.path == net.change.path],
                    sheet,
                    Spot(net, index),
                )
        self.page = Page(self._sections)

    def spot(self, part: int) -> Spot:
        return self._spots[bisect_right(self._starts, part) - 1]

    def same_place(self, old: ReviewPage, part: int) -> int:
        """Of a part of an earlier page: as far into the same file, or where that file was."""
        spot = old.spot(part)
        if spot.net is None or not self._paths:
            return 0
        path = spot.net.change.path
        index = min(bisect_left(self._paths, path), len(self._paths) - 1)
        if spot.is_listing:
            return index + 1
        start, end = [*self.file_starts, self._parts + 1][index : index + 2]
        depth = part - old.file_starts[old._paths.index(path)] if self._paths[index] == path else 0
        return max(start, min(start + depth, end - 2))

    def _add(self, sheet: Sheet, spot: Spot) -> None:
        self._sections.append(Section(sheet, _MARGIN))
        self._starts.append(self._parts)
        self._spots.append(spot)
        self._parts += len(sheet)

    def _line(self, line: Line, spot: Spot) -> None:
        fitted = clip(clean_line(line), self._cells, self._look.glyphs.ellipsis)
        self._add(Fixed([fitted], where=first_change(spot.net.change) if spot.net else None), spot)

    def _comments(self, comments: Sequence[Comment], hunk: Sheet, spot: Spot) -> None:
        places = {hunk.location(part) for part in range(len(hunk))} if comments else set()
        for comment in comments:
            if comment.where in places:
                words = f"{self._look.glyphs.prompt} line {comment.where.line}: {comment.text}"
                self._add(lay_out(Text(words, "class:warning"), self._cells, self._look), spot)

    def _summary(self, net: NetChange) -> Line:
        outside = [("class:warning", "  also edited outside")] * net.is_edited_outside
        return [*self._muted(change_summary([net.change])), *outside]

    def _muted(self, line: Line) -> Line:
        return restyle(
            [(style, spell(text, self._look.glyphs)) for style, text in line], "class:muted"
        )
