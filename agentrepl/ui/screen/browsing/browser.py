"""This module moves through the transcript: its cursor, folds, filter and selection of items."""

import time
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

from agentrepl.ui.screen.browsing.finder import Finder
from agentrepl.ui.screen.browsing.viewport import Viewport
from agentrepl.ui.screen.footer.status import Flash
from agentrepl.ui.screen.input.focus import Focus, Scope
from agentrepl.ui.screen.input.keys import Count, Key
from agentrepl.ui.screen.input.line import InputLine, LineRequest
from agentrepl.ui.screen.slicer import Slicer
from agentrepl.ui.screen.terminal.frame_scheduler import FrameScheduler
from agentrepl.view.formatters.registry import Registry
from agentrepl.view.formatters.view import Fold
from agentrepl.view.rows.outline import Outline, step_from
from agentrepl.view.transcript.filters import FILTER_KINDS, Filter
from agentrepl.view.transcript.items import Entry, Item, Row, Stack, ancestors, item_of, order
from agentrepl.view.transcript.transcript import Transcript


class Browser:
    """Has the keys that move through the transcript, and that fold, filter and select."""

    def __init__(
        self,
        transcript: Transcript,
        registry: Registry,
        outline: Outline,
        viewport: Viewport,
        finder: Finder,
        focus: Focus,
        flash: Flash,
        scheduler: FrameScheduler,
    ) -> None:
        self.selected_from: Entry | None = None
        self.unfolded_at = 0.0  # by the monotonic clock
        self._transcript = transcript
        self._registry = registry
        self._outline = outline
        self._viewport = viewport
        self._finder = finder
        self._focus = focus
        self._flash = flash
        self._filtering = Slicer(scheduler.soon)

    def begin(self) -> None:
        self._focus.open(Scope.BROWSE)
        self._viewport.begin_browsing(self._newest_call())

    def end(self) -> None:
        self._focus.back_to_prompt()
        self._filtering.cancel()
        self._finder.clear()
        self.selected_from = self._outline.filter = None
        if self._focus.has_prompt:
            self._viewport.end_browsing()

    def keys(self, count: Count, line: InputLine) -> list[Key]:
        view, finder, marks = self._viewport, self._finder, self._transcript

        def pair(name: str, presses: str, word: str, landmarks: Sequence[Item]) -> list[Key]:
            forward, back = presses.split()
            jump, does = partial(self._jump, landmarks, word), f"next or previous {word}"
            return [
                Key(f"next_{name}", (forward,), does, lambda: jump(count())),
                Key(f"previous_{name}", (back,), does, lambda: jump(-count())),
            ]

        return [
            Key("next_item", ("j", "down"), "next item", lambda: view.step(count())),
            Key("previous_item", ("k", "up"), "previous item", lambda: view.step(-count())),
            Key("first_item", ("gg", "home"), "first item", lambda: self._to_start(count.typed)),
            Key(
                "last_item",
                ("G", "end"),
                "last item, and follow what comes; 12G, call 12",
                lambda: self._to_start(count.typed) if count.typed else view.follow(),
            ),
            Key("next_call", ("J",), "next or previous call", lambda: self.to_call(count())),
            Key("previous_call", ("K",), "next or previous call", lambda: self.to_call(-count())),
            *pair("prompt", "} {", "prompt", marks.prompts),
            *pair("failure", "]e [e", "failure", marks.failures),
            *pair("change", "]c [c", "change to files", marks.changers),
            Key("fold_all", ("zM",), "every row to one line", lambda: self._fold_all(Fold.LINE)),
            Key("unfold_all", ("zR",), "every row to full", lambda: self._fold_all(Fold.FULL)),
            Key("reset_folds", ("zi",), "every row to its default", lambda: self._fold_all(None)),
            Key("search", ("/",), "search, folded content too", lambda: finder.ask(line)),
            Key("next_match", ("n",), "next or previous match", lambda: finder.step(count())),
            Key("previous_match", ("N",), "next or previous match", lambda: finder.step(-count())),
            Key(
                "filter",
                ("f",),
                "filter: a tool, a path, failed, changed, prose",
                lambda: self._ask_filter(line),
            ),
            Key("select", ("v", "V"), "select several items", self._toggle_selection),
            Key("close", ("esc",), "close the innermost thing; else to the prompt", self._close),
            Key("prompt", ("i",), "back to the prompt", self.end),
        ]

    def toggle(self) -> None:
        self._viewport.toggle()
        cursor = self._viewport.cursor
        if cursor and self._outline.fold(cursor) is Fold.FULL:
            self.unfolded_at = time.monotonic()

    def go_to(self, item: Item) -> None:
        """Start browsing at an item, whatever filter or fold hides it."""
        if not self._focus.is_open(Scope.BROWSE):
            self.begin()
        self._filtering.cancel()
        self.selected_from = self._outline.filter = None
        self._outline.peek(item)
        self._viewport.select(item)

    def to_call(self, count: int) -> Item | None:
        calls = (
            entry for entry in self._walk(self._viewport.cursor, count) if isinstance(entry, Row)
        )
        reached = next(reversed(list(islice(calls, abs(count)))), None)
        if reached is None:
            self._flash.warn(f"No call {'below' if count > 0 else 'above'}")
        self._viewport.select(reached)
        return reached

    def is_selected(self, entry: Entry) -> bool:
        if self.selected_from is None or self._viewport.cursor is None:
            return False
        first, last = sorted((order(self.selected_from), order(self._viewport.cursor)))
        return first <= order(entry) <= last

    def take_selection(self) -> list[Item]:
        """End the selection and return its items, or else the one at the cursor.

        A stack's header stands for its members.
        """
        cursor = self._viewport.cursor
        if cursor is None:
            return []
        start = self.selected_from and self._outline.nearest(self.selected_from)
        first, last = sorted((start or cursor, cursor), key=order)
        self.selected_from = None
        items: dict[Item, None] = {}
        for entry in (first, *self._walk(first, +1, until=last)):
            is_whole = isinstance(entry, Stack) and (
                entry is last or self._outline.fold(entry) is Fold.LINE
            )
            if isinstance(entry, Item):
                items[entry] = None
            elif is_whole:
                items |= dict.fromkeys(entry.members)
        return [item for item in items if not any(each in items for each in ancestors(item))]

    def _walk(self, start: Entry | None, sign: int, until: Entry | None = None) -> Iterator[Entry]:
        step = self._outline.after if sign > 0 else self._outline.before
        while start and start is not until and (start := step(start)):
            yield start

    def _jump(self, landmarks: Sequence[Item], word: str, count: int) -> None:
        cursor = self._viewport.cursor
        if self._outline.filter:
            landmarks = self._outline.filter.among(landmarks)
        if target := cursor and step_from(landmarks, cursor, count):
            self._outline.peek(target)
            self._viewport.select(target)
            number = bisect_left(landmarks, order(target), key=order) + 1
            self._flash.say(f"{word.capitalize()}: {number:,} of {len(landmarks):,}")
        elif landmarks:
            self._flash.warn(f"No {word} {'below' if count > 0 else 'above'}")
        else:
            self._flash.warn(f"No {word} in this conversation")

    def _to_start(self, call_number: int) -> None:
        rows = self._transcript.numbered
        if call_number and rows:
            row = rows[min(call_number, len(rows)) - 1]
            self._outline.peek(row)
            self._viewport.select(self._outline.nearest(row))
        else:
            self._viewport.select(self._outline.first())

    def _fold_all(self, fold: Fold | None) -> None:
        self._viewport.point_at(self._viewport.cursor)
        self._outline.fold_all(fold)
        self._viewport.select_again()

    def _ask_filter(self, line: InputLine) -> None:
        def complete(text: str) -> str:
            start, space, word = text.rpartition(" ")
            tools = set(map(self._registry.canonical, self._transcript.tool_names))
            found = (name for name in [*FILTER_KINDS, *sorted(tools)] if name.startswith(word))
            return start + space + next(found, word)

        hint = f"a tool, a path, {', '.join(FILTER_KINDS)}"
        line.ask(LineRequest("filter: ", self._filter, complete=complete, hint=hint))

    def _filter(self, text: str) -> None:
        def steps(chosen: Filter) -> Iterator[None]:
            yield from chosen.prepare()
            self._flash.clear()
            self._use_filter(chosen)

        self._filtering.cancel()
        if not text.strip():
            self._use_filter(None)
            return
        self._filtering.start(steps(Filter(text, self._transcript, self._registry.canonical)))
        if self._filtering.is_running:
            self._flash.say("Filtering", "class:muted")

    def _use_filter(self, chosen: Filter | None) -> None:
        if chosen and not chosen.matches:
            self._flash.warn(f"Nothing matches {chosen.text}")
            return
        cursor = self._viewport.cursor
        self._viewport.point_at(cursor)
        self._finder.clear()
        self._outline.filter, self.selected_from = chosen, None
        if cursor and chosen is None:
            self._outline.peek(item_of(cursor))
        self._viewport.select_again()

    def _toggle_selection(self) -> None:
        self._viewport.point_at(self._viewport.cursor)
        self.selected_from = None if self.selected_from else self._viewport.cursor

    def _close(self) -> None:
        cursor = self._viewport.cursor
        if self._filtering.is_running:
            self._filtering.cancel()
        elif self.selected_from:
            self.selected_from = None
        elif self._finder.query:
            self._finder.clear()
        elif cursor and self._outline.is_expanded(cursor):
            self._viewport.toggle()
        elif self._outline.filter:
            self._filter("")
        else:
            self.end()

    def _newest_call(self) -> Entry | None:
        rows = (row for row in reversed(self._transcript.rows.values()) if row.parent is None)
        newest = next(rows, None)
        return self._outline.nearest(newest) if newest else self._outline.last()
