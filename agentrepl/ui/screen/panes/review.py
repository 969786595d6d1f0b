"""The review (`D`) shows the net changes of the conversation or its last turn.

The user can read them, revert them and comment on them. The findings of the reviewing subagent
become comments too. `/merge` shows a merge in the same way. It does not follow a working agent,
so the user opens it again to see more.
"""

from __future__ import annotations

import asyncio
import os
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Sequence
from pathlib import Path

from attrs import evolve

from agentrepl.core import events
from agentrepl.core.calls import FileChange
from agentrepl.core.capabilities import UndoCapability
from agentrepl.core.undo_plans import CannotUndo, NetChange
from agentrepl.ui.commands.merge import Merge
from agentrepl.ui.commands.table import CommandError, Console, as_command_error
from agentrepl.ui.commands.undo import carry_out, redo
from agentrepl.ui.screen.browsing.clipboard import Clipboard
from agentrepl.ui.screen.input.focus import Scope
from agentrepl.ui.screen.input.keys import Key
from agentrepl.ui.screen.input.line import LineRequest
from agentrepl.ui.screen.panes.pane import Content
from agentrepl.ui.screen.panes.review_comments import Comment, ReviewComments
from agentrepl.ui.screen.panes.review_page import ReviewPage, Topic
from agentrepl.ui.screen.tab import Tab
from agentrepl.ui.screen.window import Window
from agentrepl.view.rows.page import Page
from agentrepl.view.rows.source_text import heading_of
from agentrepl.view.transcript.items import changers

_PATCH_NAME = "changes.patch"


class Review:
    """Shows net changes or a planned merge in the pane, and has the keys that act on them."""

    def __init__(self, undo: UndoCapability, window: Window, tab: Tab, console: Console) -> None:
        self._undo = undo
        self._count = window.count
        self._tab = tab
        self._clipboard = Clipboard(window.environment, tab.flash)
        self._console = console
        self._comments = ReviewComments(tab)
        self._content = Content(
            "REVIEW", self._page, has_header=True, on_close=self._comments.move_to_draft
        )
        self._nets: Sequence[NetChange] = ()
        self._merge: Merge | None = None  # that is shown in place of the conversation's changes
        self._is_last_turn = False
        self._call_ids: list[str] | None = None  # whose changes are shown, unless all are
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
        self._tab.scheduler.now()

    def on_event(self, event: events.Event) -> None:
        self._comments.on_event(event, is_in_sight=self._is_open())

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

    async def _load(self, *, opens: bool = True) -> None:
        """Read the changes and show them. Without `opens`, a review that was closed stays so."""
        transcript, ids = self._tab.transcript, None
        if self._is_last_turn and transcript.prompts:
            ids = [
                row.call.id for row in changers(transcript.items[transcript.prompts[-1].index :])
            ]
        with as_command_error(CannotUndo):
            self._nets, self._call_ids = await self._undo.net_changes(ids), ids
        old, self._laid_out = self._laid_out, None
        if self._merge:
            self._merge, self._content = None, evolve(self._content, badge="REVIEW")
        if old and self._is_open():
            part, (width, is_wrapped, *_) = self._tab.pane.part, old[0]
            self._page(width, is_wrapped)
            self._tab.pane.go_to_part(self._shown.same_place(old[1], part))
        elif opens:
            self._tab.pane.open(self._content)
        self._tab.scheduler.now()

    def _page(self, width: int, is_wrapped: bool) -> Page:
        pages = self._tab.pages
        key = width, is_wrapped, self._is_split, self._comments.all, pages.generation
        if self._laid_out is None or self._laid_out[0] != key:
            title = "Changes of the last turn" if self._is_last_turn else "Changes"
            self._laid_out = (
                key,
                ReviewPage(
                    self._merge.title if self._merge else title,
                    self._nets,
                    self._comments.all,
                    self._name_call,
                    pages.look,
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
        part, steps = self._tab.pane.part, self._count()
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
            tab.pane.go_to_part(self._shown.start_of(topic.net), near_top=True)
            return
        calls = (*topic.net.hunk_calls[topic.hunk or 0 :], topic.net.last_call) if topic.net else ()
        row = tab.transcript.rows.get(next(iter(calls), None) or "")
        if row is None:
            self._tab.flash.warn("Go to a hunk first")
            return
        # The comments stay for the next look, because the review is not over.
        self._tab.focus.close(Scope.PANE)
        tab.browser.go_to(row)

    def _revert(self, *, is_whole: bool) -> None:
        topic = self._topic
        if topic.net is None:
            self._tab.flash.warn("Go to a hunk or a file first")
            return
        changes, hunk = self._shown.changes_of(topic.net), None if is_whole else topic.hunk

        async def revert() -> None:
            planning = self._undo.plan_revert(changes, hunk, self._call_ids)
            if await carry_out(self._undo, self._console, planning):
                await self._load(opens=False)

        self._console.start(revert())

    def _redo(self) -> None:
        async def put_back() -> None:
            await redo(self._undo, self._console)
            await self._load(opens=False)

        self._console.start(put_back())

    def _comment(self) -> None:
        subject = self._shown.subject(self._tab.pane.part)
        if subject is None:
            self._tab.flash.warn("Go to a hunk or a line of a diff first")
            return
        where, line = subject

        def add(text: str) -> None:
            if text.strip():
                self._comments.add(Comment(where, line, text.strip()))
                self._tab.flash.say("Closing the review puts your comments in the prompt")

        self._tab.line.ask(LineRequest("comment: ", add))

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
            self._comments.drop(dropped)
        else:
            self._tab.flash.warn("Go to a comment first")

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
        with as_command_error(CannotUndo):
            return await self._undo.patch([net.change for net in self._nets])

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

        self._tab.line.ask(LineRequest("save as: ", accept, hint=_PATCH_NAME))


def _write_new(folder: str, name: str, data: bytes) -> None:
    with open(Path(folder, os.path.expanduser(name)), "xb") as file:
        file.write(data)
