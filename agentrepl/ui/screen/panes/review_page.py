"""This module lays out the review: a list of files, then their hunks with the comments on them."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Mapping, Sequence
from itertools import islice

from attrs import evolve

from agentrepl.core.calls import FileChange
from agentrepl.core.frozen import frozen
from agentrepl.core.humanize import plural
from agentrepl.core.undo_plans import NetChange
from agentrepl.ui.screen.panes.review_comments import Comment
from agentrepl.view.formatters.changes import change_location, change_summary
from agentrepl.view.rows.page import PANE_MARGIN, FixedSheet, Page, Section
from agentrepl.view.text.blocks import Diff, Location, Text
from agentrepl.view.text.cells import clip, clip_middle, line_width, pad
from agentrepl.view.text.clean import clean_line
from agentrepl.view.text.fragments import Line, plain, restyle
from agentrepl.view.text.glyphs import with_glyphs
from agentrepl.view.text.layout import lay_out
from agentrepl.view.text.sheet import Look, Sheet
from agentrepl.view.transcript.renames import rename_sources

_QUOTED_LINES = 12  # of a hunk that a comment is about


@frozen
class Topic:
    """Says which file and hunk a stretch of the page is about."""

    net: NetChange | None = None
    hunk: int | None = None
    is_listing: bool = False
    comment: Comment | None = None


def _with_renames_joined(
    nets: Sequence[NetChange], sources: Mapping[str, FileChange]
) -> list[NetChange]:
    """Leave out the old name of each renamed file, and the lines of the new one."""
    old_paths = {source.path for source in sources.values()}
    return [
        evolve(net, change=evolve(net.change, hunks=()), hunk_calls=())
        if net.change.path in sources
        else net
        for net in nets
        if net.change.path not in old_paths
    ]


class ReviewPage:
    """Lays out the list of files, then their hunks and comments.

    `name_call` gives the words for the call that made a hunk.
    """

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
        warnings: Sequence[str] = (),
    ) -> None:
        self.file_starts: list[int] = []
        self.hunk_starts: list[int] = []
        self.comment_starts: list[int] = []
        self._look, self._cells = look, max(1, width - 2)
        self._sections: list[Section] = []
        self._starts: list[int] = []
        self._topics: list[Topic] = []
        self._parts = 0
        changes = [net.change for net in nets]
        self._changes = {change.path: change for change in changes}
        self._sources = rename_sources([net.change for net in nets if not net.conflict])
        nets = _with_renames_joined(nets, self._sources)
        self._paths = [net.change.path for net in nets]
        total = change_summary(changes) if nets[1:] else ()
        if comments and not nets:  # as after a review of the user's own edits
            title = "Findings" if all(each.is_finding for each in comments) else "Comments"
        heading = [("class:heading", title), ("", "  "), *self._muted(total)]
        if comments and nets:
            heading.append(("class:accent", "  " * bool(total) + plural(len(comments), "comment")))
        self._line(heading, Topic())
        if not (nets or comments):
            self._line([("class:muted", "No file has been changed.")], Topic())
        names = [plain(clean_line([("", net.change.path)])) for net in nets]
        column = min(
            max((line_width([("", name)]) for name in names), default=0), self._cells * 3 // 5
        )
        for net, name in zip(nets, names, strict=True):
            path = [("class:path", clip_middle(name, column, look.glyphs.ellipsis))]
            self._line([*pad(path, column + 2), *self._summary(net)], Topic(net, is_listing=True))
        for warning in warnings:
            self._add(lay_out(Text(warning, "class:warning"), self._cells, look), Topic())
        unplaced = list(comments)
        for net in nets:
            self._add(FixedSheet([()]), Topic(net))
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
                self._place_comments(unplaced, sheet, Topic(net, index))
        if unplaced and nets:
            self._add(FixedSheet([()]), Topic())
            self._line([("class:heading", "Comments on other lines")], Topic())
        for comment in unplaced:
            self._comment(comment, f"{comment.where.path}:{comment.where.line}", Topic())
        self.page = Page(self._sections)

    def topic(self, part: int) -> Topic:
        return self._topics[bisect_right(self._starts, part) - 1]

    def changes_of(self, net: NetChange) -> list[FileChange]:
        """Return what a listed file stands for: its change, or both halves of its rename."""
        path = net.change.path
        return [*filter(None, [self._sources.get(path)]), self._changes[path]]

    def start_of(self, net: NetChange) -> int:
        """Return the part at which a listed file's hunks begin."""
        return self.file_starts[self._paths.index(net.change.path)]

    def subject(self, part: int) -> tuple[Location, str] | None:
        """Return the place and the text that a comment on this part is about.

        That is its line, or the hunk's changed lines if the part is a heading or another comment.
        """
        if self.topic(part).hunk is None:
            return None
        page = self.page
        if part not in self.hunk_starts and (where := page.location(part)):
            return where, page.source(part).rstrip("\n")
        heading = self.hunk_starts[bisect_right(self.hunk_starts, part) - 1]
        diff = self._sections[bisect_right(self._starts, heading)].sheet
        changed = (
            (place, line)
            for each in range(len(diff))
            for line in diff.source(each).split("\n")
            if line.startswith(("+", "-")) and (place := diff.location(each))
        )
        found = list(islice(changed, _QUOTED_LINES + 1))
        lines = [line for _, line in found[:_QUOTED_LINES]] + ["..."] * len(found[_QUOTED_LINES:])
        return (found[0][0], "\n".join(lines)) if found else None

    def same_place(self, old: ReviewPage, part: int) -> int:
        """Map a part of an earlier page to this one: as far into its file, or where that was."""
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
            FixedSheet([fitted], where=change_location(topic.net.change) if topic.net else None),
            topic,
        )

    def _place_comments(self, unplaced: list[Comment], hunk: Sheet, topic: Topic) -> None:
        """Add the comments that are on a hunk's lines, and take them off the list."""
        assert topic.net
        in_file = [each for each in unplaced if each.where.path == topic.net.change.path]
        places = {hunk.location(part) for part in range(len(hunk))} if in_file else set()
        for comment in in_file:
            if comment.where in places:
                unplaced.remove(comment)
                self._comment(comment, f"line {comment.where.line}", topic)

    def _comment(self, comment: Comment, place: str, topic: Topic) -> None:
        self.comment_starts.append(self._parts)
        words = (
            f"{self._look.glyphs.prompt} {place}{', review' * comment.is_finding}: {comment.text}"
        )
        sheet = lay_out(Text(words, "class:warning"), self._cells, self._look)
        self._add(sheet, evolve(topic, comment=comment))

    def _summary(self, net: NetChange) -> Line:
        outside = [("class:warning", "  also edited outside")] * net.is_edited_outside
        meanwhile = [("class:warning", "  changed meanwhile")] * net.change.is_uncertain
        conflict = [("class:error", f"  conflict: {net.conflict}")] * bool(net.conflict)
        return [*self._muted(change_summary(self.changes_of(net))), *conflict, *meanwhile, *outside]

    def _muted(self, line: Line) -> Line:
        return restyle(
            [(style, with_glyphs(text, self._look.glyphs)) for style, text in line], "class:muted"
        )
