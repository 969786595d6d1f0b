"""This module picks a conversation from a list that narrows as the user types, above a preview."""

import asyncio
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from itertools import islice

from prompt_toolkit.application import get_app
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.data_structures import Point
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.layout import BufferControl, Window

from agentrepl.core.events import Event, Level, Noticed
from agentrepl.core.humanize import ago, size
from agentrepl.core.runtime.event_loop import run_at_terminal
from agentrepl.store.importers.reader import BadLog, LogReader
from agentrepl.store.index import OURS, LogListing
from agentrepl.ui.screen.browsing.viewport import LineWalker, Place
from agentrepl.ui.screen.footer.status import draw_rule, draw_status
from agentrepl.ui.screen.input.editing import draw_document
from agentrepl.ui.screen.standalone.app import run_alone
from agentrepl.ui.screen.terminal.canvas import Picture
from agentrepl.view.rows.appearance import Appearance
from agentrepl.view.rows.outline import Outline
from agentrepl.view.rows.page_cache import PageCache
from agentrepl.view.text.cells import clip, clip_middle, line_width, pad
from agentrepl.view.text.clean import clean_line
from agentrepl.view.text.fragments import Line, plain, restyle
from agentrepl.view.text.sheet import Look

_PREVIEWED_BYTES = 1 << 20  # of a longer log, the preview is the start
_SETTLE_SECONDS = 0.04
_LEAST_HEIGHT_FOR_PREVIEW = 14
_MOVES = {"down": 1, "c-n": 1, "c-j": 1, "up": -1, "c-p": -1, "pagedown": 10, "pageup": -10}


def pick(listings: Sequence[LogListing], verb: str, appearance: Appearance) -> LogListing | None:
    """Return the listing that the user picks, if any.

    `verb` is what Enter does, such as "resume".
    """
    picker = Picker(listings, verb, appearance, lambda listing: get_app().exit(result=listing))
    chosen: LogListing | None = run_at_terminal(
        run_alone(picker.draw, picker.keys(), picker.focus, appearance, picker.choose)
    )
    return chosen


class Picker:
    """Draws the list and takes its keys, alone or over a tab. Enter calls `on_chosen`."""

    def __init__(
        self,
        listings: Sequence[LogListing],
        verb: str,
        appearance: Appearance,
        on_chosen: Callable[[LogListing], None],
    ) -> None:
        self.words = Buffer(multiline=False, on_text_changed=self._narrow)
        self.focus = Window(BufferControl(self.words))
        self._on_chosen = on_chosen
        self._all = self._shown = listings
        self._verb = verb
        self._appearance = appearance
        self._glyphs = appearance.glyphs
        self._index = self._top = 0
        self._preview: tuple[LineWalker, bool] | None = None  # and whether it is of the whole log
        self._loading: asyncio.Task[None] | None = None

    def keys(self) -> KeyBindings:
        def move(steps: int, _: KeyPressEvent) -> None:
            self.choose(self._index + steps)

        keys = KeyBindings()
        for key, steps in _MOVES.items():
            keys.add(key)(partial(move, steps))
        keys.add("enter")(self._accept)
        return keys

    def choose(self, index: int = 0) -> None:
        self._index, self._preview = max(0, min(index, len(self._shown) - 1)), None
        if self._loading:
            self._loading.cancel()
        if self._shown:
            self._loading = get_app().create_background_task(self._load(self._shown[self._index]))

    def draw(self, width: int, height: int) -> Picture:
        glyphs, room = self._glyphs, max(1, height - 3)
        rows = room if height < _LEAST_HEIGHT_FOR_PREVIEW else min(len(self._all), room * 2 // 5)
        self._top = max(min(self._top, self._index), self._index - rows + 1)
        shown = list(enumerate(self._shown))[self._top : self._top + rows]
        lines = [self._row(listing, width, index == self._index) for index, listing in shown]
        lines = lines or [[("class:muted", "  Nothing matches.")]]
        lines += [()] * (rows - len(lines))
        if rows < room:
            lines += [self._caption(width), *self._preview_lines(width, room - rows - 1)]
        text = draw_document(self.words.document, max(1, width - 3), 1)
        hint = [] if self.words.text else [("class:muted", "type to search")]
        count = [("class:muted", f"{len(self._shown):,} of {len(self._all):,}")]
        hints = [("Enter", self._verb), (f"{glyphs.up}{glyphs.down}", "move"), ("Esc", "cancel")]
        return Picture(
            [
                [("class:accent", glyphs.prompt + " "), *text.lines[0], *hint],
                draw_rule([], count, width, glyphs),
                *lines,
                *[()] * (room - len(lines)),
                draw_status(self._verb.upper(), hints, None, [], width, glyphs),
            ],
            text.cursor and Point(text.cursor.x + 2, 0),
        )

    def _accept(self, _: KeyPressEvent) -> None:
        if self._shown:
            self._on_chosen(self._shown[self._index])

    def _narrow(self, _: Buffer) -> None:
        words = self.words.text.lower().split()
        self._shown = [
            each
            for each in self._all
            if all(
                word in f"{each.title} {each.branch} {each.folder} {each.agent} {each.id}".lower()
                for word in words
            )
        ]
        self.choose()

    def _row(self, listing: LogListing, width: int, is_chosen: bool) -> Line:
        ellipsis = self._glyphs.ellipsis
        notes = [ago(time.time() - listing.modified).rjust(9)]
        if width >= 70:
            folder = plain(clean_line([("", listing.folder.rstrip("/").rpartition("/")[2])]))
            notes.insert(0, plain(pad([("", clip_middle(folder, 16, ellipsis))], 16)))
        if width >= 90 and any(each.agent != OURS for each in self._all):
            notes.insert(0, listing.agent.ljust(11))
        tail = [("class:muted", "  " + "  ".join(notes) + " ")]
        cells = max(1, width - 2 - line_width(tail))
        title = clean_line([("", " ".join(listing.stem[:400].split()) or "(no prompt)")])
        if listing.branch:  # a long title must not push it out of sight
            branch = clean_line([("class:muted", f" {listing.branch}")])
            title = [*clip(title, max(cells // 2, cells - line_width(branch)), ellipsis), *branch]
        mark = ("class:accent", f"{self._glyphs.cursor} " if is_chosen else "  ")
        line = [mark, *pad(clip(title, cells, ellipsis), cells), *tail]
        return restyle(line, "class:current") if is_chosen else line

    def _caption(self, width: int) -> Line:
        words = ""
        if self._shown:
            listing = self._shown[self._index]
            agent = "" if listing.agent == OURS else listing.agent  # a narrow row leaves it out
            facts = [agent, listing.id[:13], size(listing.size_bytes), listing.folder]
            words = f" {self._glyphs.dot} ".join(filter(None, facts))
        return draw_rule(
            clean_line([("class:muted", words)]) if words else [], [], width, self._glyphs
        )

    def _preview_lines(self, width: int, height: int) -> list[Line]:
        if self._preview is None:
            return []
        places, is_whole = self._preview
        places.width = max(1, width - 1)
        first, last = places.outline.first(), places.outline.last()
        if first is None or last is None:
            return []
        if is_whole:
            return [shown.line for shown in islice(places.up(places.end_of(last)), height)][::-1]
        return [shown.line for shown in islice(places.down(Place(first)), height)]

    async def _load(self, listing: LogListing) -> None:
        await asyncio.sleep(_SETTLE_SECONDS)  # a row that the cursor passes over is not read
        self._preview = await asyncio.to_thread(self._read, listing)
        get_app().invalidate()

    def _read(self, listing: LogListing) -> tuple[LineWalker, bool]:
        transcript, registry = self._appearance.new_transcript(), self._appearance.registry
        is_whole = listing.size_bytes <= _PREVIEWED_BYTES
        for event in _events(listing, is_whole):
            transcript.apply(event)
        pages = PageCache(transcript, registry, Look(self._glyphs))
        return LineWalker(Outline(transcript, registry.fold), pages), is_whole


def _events(listing: LogListing, is_whole: bool) -> list[Event]:
    try:
        with closing(LogReader(listing.path)) as reader:
            events = reader.read()
            while not reader.is_at_end and (is_whole or len(events) < 20):
                events += reader.read()
            return events + (reader.finish() if reader.is_at_end else [])
    except BadLog as error:
        return [Noticed(str(error), Level.ERROR)]
