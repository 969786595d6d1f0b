"""The review pane's page: a list of files, then each file's hunks with the comments on them."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from attrs import evolve

from agentrepl.drawing.headers import spell
from agentrepl.drawing.page import PANE_MARGIN, Fixed, Page, Section
from agentrepl.formatters.changes import change_location, change_summary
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


@frozen
class Topic:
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
        self._topics: list[Topic] = []
        self._parts = 0
        self._paths = [net.change.path for net in nets]
        total = change_summary([net.change for net in nets]) if nets[1:] else ()
        self._line([("class:heading", title), ("", "  "), *self._muted(total)], Topic())
        if not nets:
            self._line([("class:muted", "No file has been changed.")], Topic())
        names = [plain(clean_line([("", net.change.path)])) for net in nets]
        column = min(
            max((line_width([("", name)]) for name in names), default=0), self._cells * 3 // 5
        )
        for net, name in zip(nets, names, strict=True):
            path = [("class:path", clip_middle(name, column, look.glyphs.ellipsis))]
            self._line([*pad(path, column + 2), *self._summary(net)], Topic(net, is_listing=True))
        for net in nets:
            self._add(Fixed([()]), Topic(net))
            self.file_starts.append(self._parts)
            self._line(
                [("class:heading", net.change.path), ("", "  "), *self._summary(net)], Topic(net)
            )
            for index, hunk in enumerate(net.change.hunks):
                self.hunk_starts.append(self._parts)
                maker = f"hunk {index + 1}{name_call(net.hunk_calls[index])}"
                self._line(self._muted([("", maker)]), Topic(net, index))
                diff = Diff(evolve(net.change, hunks=(hunk,)))
                sheet = lay_out(
                    diff, self._cells, look, wrap=is_wrapped, split=is_split and is_wrapped
                )
                self._add(sheet, Topic(net, index))
                self._comments(
                    [c for c in comments if c.where.path == net.change.path],
                    sheet,
                    Topic(net, index),
                )
        self.page = Page(self._sections)

    def topic(self, part: int) -> Topic:
        return self._topics[bisect_right(self._starts, part) - 1]

    def same_place(self, old: ReviewPage, part: int) -> int:
        """Of a part of an earlier page: as far into the same file, or where that file was."""
        topic = old.topic(part)
        if topic.net is None or not self._paths:
            return 0
        path = topic.net.change.path
        index = min(bisect_left(self._paths, path), len(self._paths) - 1)
        if topic.is_listing:
            return index + 1
        start, end = [*self.file_starts, self._parts + 1][index : index + 2]
        depth = part - old.file_starts[old._paths.index(path)] if self._paths[index] == path else 0
        return max(start, min(start + depth, end - 2))

    def _add(self, sheet: Sheet, topic: Topic) -> None:
        self._sections.append(Section(sheet, PANE_MARGIN))
        self._starts.append(self._parts)
        self._topics.append(topic)
        self._parts += len(sheet)

    def _line(self, line: Line, topic: Topic) -> None:
        fitted = clip(clean_line(line), self._cells, self._look.glyphs.ellipsis)
        self._add(
            Fixed([fitted], where=change_location(topic.net.change) if topic.net else None), topic
        )

    def _comments(self, comments: Sequence[Comment], hunk: Sheet, topic: Topic) -> None:
        places = {hunk.location(part) for part in range(len(hunk))} if comments else set()
        for comment in comments:
            if comment.where in places:
                words = f"{self._look.glyphs.prompt} line {comment.where.line}: {comment.text}"
                self._add(lay_out(Text(words, "class:warning"), self._cells, self._look), topic)

    def _summary(self, net: NetChange) -> Line:
        outside = [("class:warning", "  also edited outside")] * net.is_edited_outside
        meanwhile = [("class:warning", "  changed meanwhile")] * net.change.is_uncertain
        return [*self._muted(change_summary([net.change])), *meanwhile, *outside]

    def _muted(self, line: Line) -> Line:
        return restyle(
            [(style, spell(text, self._look.glyphs)) for style, text in line], "class:muted"
        )
