"""This module finds the transcript's final lines, and hands each out once to be printed."""

import time
from collections.abc import Iterator
from itertools import islice, takewhile
from typing import TYPE_CHECKING

from agentrepl.core.calls import Call
from agentrepl.ui.screen.browsing.viewport import GAP, LineWalker, Place, Shown
from agentrepl.ui.screen.tab import Tab
from agentrepl.ui.screen.terminal.frame_scheduler import FrameScheduler
from agentrepl.view.formatters.view import Fold
from agentrepl.view.rows.appearance import Appearance
from agentrepl.view.rows.outline import Outline
from agentrepl.view.rows.page import Page, PageSpec
from agentrepl.view.rows.page_cache import PageCache
from agentrepl.view.text.cells import clip
from agentrepl.view.text.clean import clean_line
from agentrepl.view.text.fragments import Line
from agentrepl.view.text.glyphs import Glyphs
from agentrepl.view.text.highlight import Highlighter
from agentrepl.view.text.markdown.document import EMPTY, RowKind, extend
from agentrepl.view.text.sheet import Look
from agentrepl.view.transcript.items import AnswerText, Item, Prompt, Prose, Row, Thought, order

if TYPE_CHECKING:
    from pygments.lexer import Lexer


_LINES_PER_FRAME = 300  # a backlog is spread over frames, so that keys are still taken
_LEXER_SECONDS = 0.5
_RETRY_SECONDS = 0.05
_RESUMED_ITEMS = 80
_ONLY_THE_END = "  This is only the end. Browse for the rest."
_UPDATED, _REDONE = "  updated:", "  redone:"
_DISCARDED = "  ! Discarded: the response above."


class PrintedAnswer:
    """Tracks how much of a streaming answer has been printed.

    The place is kept in characters, because at another width the parts are other ones.
    """

    def __init__(self, answer: AnswerText, glyphs: Glyphs) -> None:
        self.answer = answer
        self._glyphs = glyphs
        self._document = EMPTY
        self._characters = 0
        self._part = 0
        self._width = 0

    @property
    def has_begun(self) -> bool:
        return self._part > 0

    def next_part(self, page: Page, width: int) -> int:
        """Return the first part that is not printed."""
        if self._width != width and self.has_begun:
            self._part = _parts_within(page, 0, self._characters + self._unstreamed())
        self._width = width
        return self._part

    def settled_parts(self, page: Page, width: int) -> int:
        """Count the parts that will look the same whatever follows."""
        document = self._document = extend(self._document, self.answer.text, self._glyphs)
        checkpoint = document.checkpoint
        settled = checkpoint.offset
        # A table's columns are as wide as its widest cell, which may be yet to come.
        if (
            checkpoint.block is not None
            and (first := document[checkpoint.block]).kind is RowKind.TABLE
        ):
            settled = first.start
        return _parts_within(page, self.next_part(page, width), settled - self._characters)

    def advance(self, page: Page, stop: int) -> None:
        self._characters += sum(len(page.source(part)) for part in range(self._part, stop))
        self._part = stop

    def _unstreamed(self) -> int:
        """Count the leading white space that the finished text has and the streamed one lacked."""
        return max(0, self.answer.text.find(self._document.source))


def _parts_within(page: Page, part: int, characters: int) -> int:
    """Return the first part from `part` on that does not end within so many characters."""
    while part < len(page) and (characters := characters - len(page.source(part))) >= 0:
        part += 1
    return part


class _Lexers(Highlighter):
    """Notes when a lexer may yet be loading, since printed code cannot get its colours later."""

    def __init__(self, shared: Highlighter) -> None:
        super().__init__()
        self.is_awaited = False
        self._shared = shared
        self._deadlines: dict[tuple[str, str], float] = {}

    def lexer(self, language: str, path: str) -> "Lexer | None":
        lexer, now = self._shared.lexer(language, path), time.monotonic()
        if lexer is None and (language or path):
            deadline = self._deadlines.setdefault((language, path), now + _LEXER_SECONDS)
            self.is_awaited |= now < deadline
        return lexer


class Printer:
    """Splits the transcript into lines to print for good and lines that are still live.

    It has an outline of its own, so no fold or filter of the browser's reaches the print.
    """

    def __init__(self, tab: Tab, scheduler: FrameScheduler, appearance: Appearance) -> None:
        self._transcript = tab.transcript
        self._activity = tab.activity
        self._scheduler = scheduler
        self._items = tab.transcript.items
        self._registry = registry = appearance.registry
        self._lexers = _Lexers(tab.pages.look.highlighter)
        look, stamps = Look(appearance.glyphs, self._lexers), appearance.settings.ui.timestamps
        self._pages = PageCache(tab.transcript, registry, look, timestamps=stamps)
        self._pages.key_hints = tab.pages.key_hints
        self._outline = Outline(tab.transcript, registry.fold)
        self._final = LineWalker(self._outline, self._pages)
        self._live = LineWalker(self._outline, tab.pages)
        self._count = 0  # of the items that are printed whole
        self._partly: PrintedAnswer | None = None  # the next one, if it is an answer
        self._unsettled: list[Item] = []  # printed, although their response may yet be discarded
        self._prompts: list[Prompt] = []  # printed as sent
        self._calls: dict[Row, Call] = {}  # as printed
        self._amendments = 0
        self._owes_gap = True
        self._has_begun = False

    def take(self, width: int, *, is_last: bool = False) -> list[Line]:
        """Return the lines that have become final.

        With `is_last` that is all the rest, as it stands.
        """
        self._final.width = self._live.width = width
        lines = self._skip_to_end() + self._discards() + self._corrections()
        stop = len(self._items) if is_last else self._end_of_final()
        while self._count < stop:
            if len(lines) > _LINES_PER_FRAME and not is_last:
                self._scheduler.now()
                return lines
            drawn = self._draw(self._unprinted(), may_wait=not is_last)
            if drawn is None:
                return lines
            lines += drawn
            self._printed(self._items[self._count])
        return lines + self._settled_start() + self._corrections()

    def live(self, most: int) -> list[Line]:
        """Return the end of what is not printed yet. A stack that is cut keeps its header."""
        last = self._outline.last()
        if last is None or self._count == len(self._items):
            return []
        start = self._start()
        first = order(start.entry), start.part
        upwards = self._live.up(self._live.end_of(last))
        ours = takewhile(lambda each: (order(each.place.entry), each.place.part) >= first, upwards)
        shown = list(islice(ours, most))[::-1]
        lines = [each.line for each in shown]
        top = shown[0].place.entry if len(shown) == most > 1 else None
        if isinstance(top, Item) and top.stack:
            lines[0] = self._live.page(top.stack).lines(0)[0]
        return [*self._gap(shown), *lines][-most:] if lines else []

    def _skip_to_end(self) -> list[Line]:
        """Skip the start of a long resumed conversation, which would flood the terminal."""
        had_begun, self._has_begun = self._has_begun, True
        if had_begun or len(self._items) <= _RESUMED_ITEMS:
            return []
        end = self._items[-_RESUMED_ITEMS:]
        first = next((item for item in end if isinstance(item, Prompt)), end[0])
        self._count = (first.stack.head if first.stack else first).index
        return self._notes([[("class:muted", _ONLY_THE_END)]] if self._count else [])

    def _end_of_final(self) -> int:
        """Return the index of the first item that may still change, or move in a stack."""
        items, index = self._items, self._count
        while index < len(items):
            stop = index + 1
            if self._may_stack(items[index]):
                while stop < len(items) and (
                    self._may_stack(items[stop]) or isinstance(items[stop], Thought)
                ):
                    stop += 1
                if self._may_join(stop):
                    break
            for item in items[index:stop]:
                if not self._is_complete(item):
                    return min(item.index, item.stack.head.index) if item.stack else item.index
            index = stop
        return index

    def _may_stack(self, item: Item) -> bool:
        is_line = isinstance(item, Row) and self._registry.fold(item.call.name) is Fold.LINE
        return is_line or item.stack is not None

    def _may_join(self, index: int) -> bool:
        """Return whether a run that ends here can grow. Any call can join it, as one of many."""
        if index == len(self._items):
            return self._activity.is_busy
        item = self._items[index]
        return isinstance(item, Row) and item.call.is_streaming

    def _is_complete(self, item: Item) -> bool:
        """Return whether an item is settled, or is prose whose response has gone on past it."""
        following = self._items[item.index + 1 : item.index + 2]
        is_passed = any(each.response_id == item.response_id for each in following)
        return item.is_settled or (isinstance(item, Prose) and is_passed)

    def _start(self) -> Place:
        item = self._items[self._count]
        if self._partly and (
            part := self._partly.next_part(self._final.page(item), self._final.width)
        ):
            return Place(item, part)
        return Place(item.stack if item.stack and item.stack.head is item else item, GAP)

    def _unprinted(self) -> Iterator[Shown]:
        """Return the lines that are left of the next item."""
        downwards = self._final.down(self._start())
        return takewhile(lambda each: order(each.place.entry)[0] <= self._count, downwards)

    def _draw(self, unprinted: Iterator[Shown], *, may_wait: bool) -> list[Line] | None:
        """Return the lines to print, or None while they wait for their colours."""
        shown = list(unprinted)
        is_awaited, self._lexers.is_awaited = self._lexers.is_awaited, False
        if is_awaited and may_wait:
            self._pages.forget()
            self._scheduler.after(_RETRY_SECONDS)
            return None
        lines = [*self._gap(shown), *(each.line for each in shown)]
        self._owes_gap = False
        return lines

    def _gap(self, shown: list[Shown]) -> list[Line]:
        """Return the blank line owed after lines of ours, of which the outline knows nothing."""
        return [()] if self._owes_gap and shown and shown[0].place.part != GAP else []

    def _printed(self, item: Item) -> None:
        self._count, self._partly = self._count + 1, None
        if isinstance(item, Row):
            self._calls[item] = item.call
        elif isinstance(item, Prompt) and not item.is_withdrawn:
            self._prompts.append(item)
        elif not item.is_settled:
            self._unsettled.append(item)

    def _settled_start(self) -> list[Line]:
        """Return the start of a streaming answer, as far as nothing can change it."""
        item = self._items[self._count] if self._count < len(self._items) else None
        if not isinstance(item, AnswerText) or item.stack:
            return []
        partly = self._partly = self._partly or PrintedAnswer(item, self._pages.look.glyphs)
        page = self._final.page(item)
        stop = partly.settled_parts(page, self._final.width)
        if stop == partly.next_part(page, self._final.width):
            return []
        settled = takewhile(lambda each: each.place.part < stop, self._unprinted())
        lines = self._draw(settled, may_wait=True)
        if lines:
            partly.advance(page, stop)
        return lines or []

    def _discards(self) -> list[Line]:
        gone = sum(not item.is_present for item in self._unsettled)
        self._count -= gone
        self._unsettled = [
            item for item in self._unsettled if item.is_present and not item.is_settled
        ]
        if self._partly and (gone or not self._partly.answer.is_present):
            gone, self._partly = gone + self._partly.has_begun, None
        return self._notes([[("class:warning", _DISCARDED)]] if gone else [])

    def _corrections(self) -> list[Line]:
        """Return a new line for each printed item that has changed.

        They wait while an answer is partly printed.
        """
        if self._partly and self._partly.has_begun:
            return []
        notes: list[Line] = []
        for prompt in [each for each in self._prompts if each.is_withdrawn]:
            self._prompts.remove(prompt)
            words = " ".join(prompt.text[:500].split())
            notes.append(clean_line([("class:warning", "  not sent: "), ("class:muted", words)]))
        if self._amendments != self._transcript.amendments:
            self._amendments = self._transcript.amendments
            form = PageSpec(Fold.LINE, max(1, self._final.width - len(_UPDATED) + 1))
            for row, was in self._calls.items():
                is_restored = (row.call.is_undone, row.call.reverted) != (
                    was.is_undone,
                    was.reverted,
                )
                if is_restored or row.call.result is not was.result:
                    self._calls[row] = row.call
                    # A header says "undone" itself, but has no word for the way back.
                    label = _REDONE if was.is_undone and not row.call.is_undone else _UPDATED
                    header = self._pages.page(row, form).lines(0)[0]
                    notes.append([("class:muted", label), *header[1:]])
        return self._notes(notes)

    def _notes(self, notes: list[Line]) -> list[Line]:
        if not notes:
            return []
        self._owes_gap = True
        return [
            (),
            *(clip(note, self._final.width, self._pages.look.glyphs.ellipsis) for note in notes),
        ]
