"""The review (`D`) shows the net changes of the conversation or its last turn.

The user can read them, revert them and comment on them. The findings of the reviewing subagent
become comments too. `/merge` shows a merge in the same way.
"""

from __future__ import annotations

import asyncio
import os
import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from itertools import islice
from pathlib import Path

from attrs import evolve

from agentrepl.core import events
from agentrepl.core.calls import FileChange
from agentrepl.core.capabilities import UndoCapability
from agentrepl.core.findings import REVIEWER, findings_in
from agentrepl.core.frozen import frozen
from agentrepl.core.humanize import plural
from agentrepl.core.text import clean
from agentrepl.core.undo_plans import CannotUndo, NetChange
from agentrepl.ui.commands.merge import Merge
from agentrepl.ui.commands.table import CommandError, Console
from agentrepl.ui.commands.undo import carry_out, changers, redo
from agentrepl.ui.screen.browsing.clipboard import Clipboard
from agentrepl.ui.screen.input.focus import Scope
from agentrepl.ui.screen.input.keys import Key
from agentrepl.ui.screen.input.line import Ask
from agentrepl.ui.screen.panes.pane import Content
from agentrepl.ui.screen.tab import Tab
from agentrepl.ui.screen.window import Window
from agentrepl.view.export.markdown import quoted
from agentrepl.view.formatters.changes import change_location, change_summary
from agentrepl.view.rows.headers import with_glyphs
from agentrepl.view.rows.page import PANE_MARGIN, FixedSheet, Page, Section
from agentrepl.view.rows.source_text import heading_of
from agentrepl.view.text.blocks import Diff, Location, Text
from agentrepl.view.text.cells import clip, clip_middle, line_width, pad
from agentrepl.view.text.clean import clean_line
from agentrepl.view.text.fragments import Line, plain, restyle
from agentrepl.view.text.layout import lay_out
from agentrepl.view.text.sheet import Look, Sheet

_PATCH_NAME = "changes.patch"
_QUOTED_LINES = 12  # of a hunk that a comment is about


@frozen
class Topic:
    """Says which file and hunk a stretch of the page is about."""

    net: NetChange | None = None
    hunk: int | None = None
    is_listing: bool = False
    comment: Comment | None = None


@frozen
class Comment:
    where: Location
    line: str  # or a hunk's changed lines, as the diff has them, with their signs
    text: str
    is_finding: bool = False  # the reviewing subagent's, which quotes no line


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
        self._paths = [net.change.path for net in nets]
        total = change_summary([net.change for net in nets]) if nets[1:] else ()
        if comments and not nets:  # as after a review of the user's own edits
            title = "Findings" if all(each.is_finding for each in comments) else "Comments"
        self._line([("class:heading", title), ("", "  "), *self._muted(total)], Topic())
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
        return [*self._muted(change_summary([net.change])), *conflict, *meanwhile, *outside]

    def _muted(self, line: Line) -> Line:
        return restyle(
            [(style, with_glyphs(text, self._look.glyphs)) for style, text in line], "class:muted"
        )


class Review:
    def __init__(self, undo: UndoCapability, window: Window, tab: Tab, console: Console) -> None:
        self._undo = undo
        self._window = window
        self._tab = tab
        self._clipboard = Clipboard(window.environment, tab.flash)
        self._console = console
        self._content = Content("REVIEW", self._page, has_header=True, on_close=self._hand_over)
        self._nets: Sequence[NetChange] = ()
        self._comments: tuple[Comment, ...] = ()
        self._merge: Merge | None = None  # that is shown in place of the conversation's changes
        self._is_last_turn = False
        self._is_split = False
        self._laid_out: tuple[tuple[int, bool, bool, object, int], ReviewPage] | None = None

    def open(self) -> None:
        self._console.start(self._load())

    def open_merge(self, merge: Merge) -> None:
        """Show a merge, unless the user has typed on: their next letter might agree to it."""
        plan, tab = merge.plan, self._tab
        if tab.focus.current is Scope.PROMPT and not tab.draft.is_empty:
            raise CommandError("The merge was not shown, as you were typing")
        causes = {each.path: each.cause for each in plan.conflicts}

        def net(change: FileChange) -> NetChange:
            path = os.path.relpath(Path(plan.top, change.path), tab.labels.folder)
            calls, cause = (None,) * len(change.hunks), causes.get(change.path, "")
            return NetChange(evolve(change, path=path), calls, False, "", cause)

        badge = "CONFLICT" if plan.conflicts else "MERGE"
        self._merge, self._nets, self._laid_out = merge, [*map(net, plan.changes)], None
        self._content = evolve(self._content, badge=badge)
        tab.pane.open(self._content)
        self._window.painter.now()

    def on_event(self, event: events.Event) -> None:
        """Take the reviewing subagent's findings as comments, until the user moves on."""
        match event:
            case events.CallFinished(parent_id=None) if self._is_review(event.call_id):
                self._take_findings(event.result.text)
            case events.PromptSent(parent_id=None) if not self._is_open():
                self._set_comments([each for each in self._comments if not each.is_finding])
            case events.TurnEnded() if count := sum(each.is_finding for each in self._comments):
                self._tab.flash.say(f"/diff shows the review's {plural(count, 'finding')}")

    def keys(self) -> list[Key]:
        def key(name: str, press: str, does: str, action: Callable[[], object]) -> Key:
            return Key(name, (press,), does, action, when=self._is_open)

        def own(name: str, press: str, does: str, action: Callable[[], object]) -> Key:
            """Return a key for the conversation's own changes, which a merge does not have."""
            return Key(name, (press,), does, action, when=lambda: self._shows(merge=False))

        def merging(name: str, press: str, does: str, action: Callable[[], object]) -> Key:
            return Key(name, (press,), does, action, when=lambda: self._shows(merge=True))

        def hunks(sign: int) -> None:
            self._jump(self._shown.hunk_starts, sign)

        def files(sign: int) -> None:
            self._jump(self._shown.file_starts, sign)

        return [
            key("next_hunk", "J", "next or previous hunk", lambda: hunks(+1)),
            key("previous_hunk", "K", "next or previous hunk", lambda: hunks(-1)),
            key("next_file", "}", "next or previous file", lambda: files(+1)),
            key("previous_file", "{", "next or previous file", lambda: files(-1)),
            key("go", "enter", "go to a listed file, or to the call that made a hunk", self._go),
            own("revert_hunk", "u", "revert the hunk", lambda: self._revert(is_whole=False)),
            own("revert_file", "U", "revert the file", lambda: self._revert(is_whole=True)),
            own("redo", "ctrl-r", "put back the last revert or undo", self._redo),
            key(
                "comment",
                "c",
                "comment on the line or hunk; closing puts all in the prompt",
                self._comment,
            ),
            key("next_comment", "C", "next comment", self._next_comment),
            key("drop_comment", "x", "drop the comment", self._drop_comment),
            key("edit", "e", "open this line in $EDITOR", self._edit),
            own("last_turn", "t", "the last turn, or the whole conversation", self._toggle_turn),
            key("split", "s", "side by side where there is room, or unified", self._toggle_split),
            own("copy", "y", "copy the selected lines, or all as a patch", self._copy),
            own("save", "S", "save it as a patch", self._ask_where),
            merging("merge", "y", "in /merge: apply it to the main checkout", self._apply_merge),
            merging("hand_over", "a", "in /merge: have the agent resolve conflicts", self._resolve),
        ]

    def _is_open(self) -> bool:
        return self._tab.focus.is_open(Scope.PANE) and self._tab.pane.content is self._content

    def _shows(self, *, merge: bool) -> bool:
        return self._is_open() and (self._merge is not None) == merge

    def _apply_merge(self) -> None:
        assert self._merge
        if self._tab.pane.is_selecting:
            self._copy()
            return
        if not self._merge.plan.conflicts:
            self._leave()
        self._console.start(self._merge.apply())

    def _resolve(self) -> None:
        if not (self._merge and self._merge.can_hand_over):
            self._tab.flash.warn("There is no conflict that the agent could resolve")
            return
        self._leave()
        self._console.start(self._merge.hand_over())

    def _leave(self) -> None:
        self._tab.pane.close()
        self._tab.viewport.follow()

    @property
    def _shown(self) -> ReviewPage:
        assert self._laid_out
        return self._laid_out[1]

    @property
    def _topic(self) -> Topic:
        return self._shown.topic(self._tab.pane.part)

    async def _load(self) -> None:
        transcript, ids = self._tab.transcript, None
        if self._is_last_turn and transcript.prompts:
            ids = [
                row.call.id for row in changers(transcript.items[transcript.prompts[-1].index :])
            ]
        try:
            self._nets = await self._undo.net_changes(ids)
        except CannotUndo as error:
            raise CommandError(str(error)) from error
        old, self._laid_out = self._laid_out, None
        if self._merge:
            self._merge, self._content = None, evolve(self._content, badge="REVIEW")
        if old and self._is_open():
            part, (width, is_wrapped, *_) = self._tab.pane.part, old[0]
            self._page(width, is_wrapped)
            self._tab.pane.go_to_part(self._shown.same_place(old[1], part))
        else:
            self._tab.pane.open(self._content)
        self._window.painter.now()

    def _page(self, width: int, is_wrapped: bool) -> Page:
        drawer = self._tab.pages
        key = width, is_wrapped, self._is_split, self._comments, drawer.generation
        if self._laid_out is None or self._laid_out[0] != key:
            title = "Changes of the last turn" if self._is_last_turn else "Changes"
            self._laid_out = (
                key,
                ReviewPage(
                    self._merge.title if self._merge else title,
                    self._nets,
                    self._comments,
                    self._name_call,
                    drawer.look,
                    width,
                    is_wrapped=is_wrapped,
                    is_split=self._is_split,
                    warnings=self._merge.warnings if self._merge else (),
                ),
            )
        return self._shown.page

    def _name_call(self, call_id: str | None) -> str:
        row = self._tab.transcript.rows.get(call_id or "")
        if row is None:
            return ""
        view = self._tab.pages.view(row)
        return ", by " + heading_of(evolve(view, summary=())).partition("\n")[0][:200]

    def _jump(self, starts: Sequence[int], sign: int) -> None:
        part, steps = self._tab.pane.part, self._window.count()
        index = (
            bisect_right(starts, part) + steps - 1
            if sign > 0
            else bisect_left(starts, part) - steps
        )
        if starts and (starts[-1] > part if sign > 0 else starts[0] < part):
            self._tab.pane.go_to_part(starts[max(0, min(index, len(starts) - 1))], near_top=True)

    def _go(self) -> None:
        tab, topic = self._tab, self._topic
        if topic.net and topic.is_listing:
            self._tab.pane.go_to_part(
                self._shown.file_starts[self._nets.index(topic.net)], near_top=True
            )
            return
        calls = (*topic.net.hunk_calls[topic.hunk or 0 :], topic.net.last_call) if topic.net else ()
        row = tab.transcript.rows.get(next(iter(calls), None) or "")
        if row is None:
            self._tab.flash.warn("Go to a hunk first")
            return
        # The comments stay for the next look, because the review is not over.
        self._tab.focus.close(Scope.PANE)
        self._tab.focus.open(Scope.BROWSE)
        tab.outline.filter = None
        tab.outline.peek(row)
        tab.viewport.select(row)

    def _revert(self, *, is_whole: bool) -> None:
        topic = self._topic
        if topic.net is None:
            self._tab.flash.warn("Go to a hunk or a file first")
            return
        change, hunk = topic.net.change, None if is_whole else topic.hunk

        async def revert() -> None:
            planning = self._undo.plan_revert(change, hunk)
            if await carry_out(self._undo, self._console, planning):
                await self._load()

        self._console.start(revert())

    def _redo(self) -> None:
        async def put_back() -> None:
            await redo(self._undo, self._console)
            await self._load()

        self._console.start(put_back())

    def _comment(self) -> None:
        subject = self._shown.subject(self._tab.pane.part)
        if subject is None:
            self._tab.flash.warn("Go to a hunk or a line of a diff first")
            return
        where, line = subject

        def add(text: str) -> None:
            if text.strip():
                self._set_comments([*self._comments, Comment(where, line, text.strip())])
                self._tab.flash.say("Closing the review puts your comments in the prompt")

        self._tab.line.ask(Ask("comment: ", add))

    def _is_review(self, call_id: str) -> bool:
        row = self._tab.transcript.rows.get(call_id)
        if row is None or row.call.name != "task":
            return False
        return str(row.call.arguments.get("agent")).lower() == REVIEWER

    def _take_findings(self, report: str) -> None:
        inside = f"{self._tab.transcript.workspace}/"
        found = (
            Comment(Location(os.path.normpath(path).removeprefix(inside), line), "", text, True)
            for path, line, text in findings_in(report)
        )
        self._set_comments([*self._comments, *found])

    def _set_comments(self, comments: Sequence[Comment]) -> None:
        self._comments = tuple(dict.fromkeys(comments))

    def _next_comment(self) -> None:
        starts, part = self._shown.comment_starts, self._tab.pane.part
        if starts:
            self._tab.pane.go_to_part(
                starts[bisect_right(starts, part) % len(starts)], near_top=True
            )
        else:
            self._tab.flash.warn("There are no comments")

    def _drop_comment(self) -> None:
        if dropped := self._topic.comment:
            self._set_comments([each for each in self._comments if each != dropped])
        else:
            self._tab.flash.warn("Go to a comment first")

    def _hand_over(self) -> None:
        comments, self._comments = list(self._comments), ()
        if comments:
            comments.sort(key=lambda each: (each.where.path, each.where.line or 0))
            said = map(_in_words, comments)
            self._tab.browser.end()
            gap = "" if self._tab.draft.is_empty else "\n\n"
            self._tab.draft.insert(gap + "\n\n".join(["My comments on the changes:", *said]))

    def _edit(self) -> None:
        self._tab.editor.open(
            self._tab.pane.location, then=self._leave if self._merge else self.open
        )

    def _toggle_turn(self) -> None:
        self._is_last_turn = not self._is_last_turn
        self.open()

    def _toggle_split(self) -> None:
        self._is_split = not self._is_split

    async def _patch(self) -> bytes:
        if not self._nets:
            raise CommandError("No file has been changed")
        try:
            return await self._undo.patch([net.change for net in self._nets])
        except CannotUndo as error:
            raise CommandError(str(error)) from error

    def _copy(self) -> None:
        clipboard = self._clipboard

        async def copy_patch() -> None:
            try:
                clipboard.copy((await self._patch()).decode(), "patch")
            except UnicodeDecodeError:
                raise CommandError("The patch is not UTF-8 text. Save it instead") from None

        if self._tab.pane.is_selecting:
            clipboard.copy(*self._tab.pane.take_selection())
        else:
            self._console.start(copy_patch())

    def _ask_where(self) -> None:
        async def save(name: str) -> None:
            workspace, patch = self._tab.transcript.workspace, await self._patch()
            try:
                await asyncio.to_thread(_write_new, workspace, name, patch)
            except OSError as error:
                raise CommandError(f"Cannot save {name}: {error.strerror}") from error
            self._console.flash(f"Saved {name}")

        def accept(name: str) -> None:
            self._console.start(save(name.strip() or _PATCH_NAME))

        self._tab.line.ask(Ask("save as: ", accept, hint=_PATCH_NAME))


def _in_words(comment: Comment) -> str:
    """Word a comment for the prompt. In a finding, `@path` must not attach a file."""
    place = f"{comment.where.path}:{comment.where.line}"
    if comment.is_finding:
        return re.sub(r"(?<![`\w])@", r"\\@", clean(f"{place}\n{comment.text}"), flags=re.ASCII)
    return f"{place}\n{quoted(comment.line)}\n{comment.text}"


def _write_new(folder: str, name: str, data: bytes) -> None:
    with open(Path(folder, os.path.expanduser(name)), "xb") as file:
        file.write(data)
