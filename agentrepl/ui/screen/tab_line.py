"""`TabLine` draws the top line, which names each tab and says how its work stands."""

import asyncio
import time
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple
from weakref import WeakKeyDictionary

from attrs import define

from agentrepl.core.calls import Status
from agentrepl.core.events import Outcome
from agentrepl.core.humanize import plural
from agentrepl.ui.screen.tab import Tab
from agentrepl.ui.screen.terminal.frame_scheduler import FrameScheduler
from agentrepl.view.text.cells import clip, line_width
from agentrepl.view.text.clean import clean_line
from agentrepl.view.text.fragments import Fragment, Line, plain
from agentrepl.view.text.glyphs import Glyphs, seconds_to_next_spin, spinner
from agentrepl.view.transcript.items import Row

_NAME_CELLS = 20
_SPINNER = "\0"  # stands for the spinner's frame, so that one layout serves them all


class _State(NamedTuple):
    style: str = ""
    mark: str = ""
    word: str = ""


class _Entry(NamedTuple):
    name: str
    state: _State
    size: tuple[int, int] | None  # lines added and removed
    is_shown: bool


@define
class _ChangeSize:
    lines: tuple[int, int] | None = None  # added and removed
    counted_at: tuple[int, int] = (0, 0)  # the transcript's changers and amendments
    is_counting: bool = False


class _Detail(NamedTuple):
    name_cells: int
    has_word: bool = False
    has_size: bool = False


# From the fullest to the barest, at which nine tabs take 36 cells. The first that fits is drawn.
_DETAILS = (
    *(_Detail(cells, has_word=True, has_size=True) for cells in (_NAME_CELLS, 16, 12)),
    *(_Detail(cells, has_size=True) for cells in (12, 10, 8)),
    *map(_Detail, (12, 10, 8, 6, 5, 4, 0)),
)


class TabLine:
    """Draws the line of tabs in as much detail as fits, and finds the tab at a column."""

    def __init__(self, tabs: Sequence[Tab], glyphs: Glyphs, scheduler: FrameScheduler) -> None:
        self._tabs = tabs
        self._glyphs = glyphs
        self._scheduler = scheduler
        self._sizes: WeakKeyDictionary[Tab, _ChangeSize] = WeakKeyDictionary()
        self._ends: Sequence[int] = ()  # of each tab's cells, as last drawn

    @property
    def height(self) -> int:
        return int(len(self._tabs) > 1)

    def label(self, tab: Tab) -> str:
        """Return a tab's number and name, or "" for one that is alone."""
        if not (self.height and tab in self._tabs):
            return ""
        return f"{self._tabs.index(tab) + 1} {_fitted(tab.name, _NAME_CELLS, self._glyphs)}"

    def tab_at(self, x: int) -> Tab | None:
        return next(
            (tab for tab, end in zip(self._tabs, self._ends, strict=False) if x < end), None
        )

    def draw(self, width: int) -> list[Line]:
        """Return the line, or none while there is one tab."""
        if not self.height:
            return []
        entries = tuple(
            _Entry(tab.name, self._state(tab), self._size(tab), tab.is_shown) for tab in self._tabs
        )
        line, self._ends = _lay_out(entries, width, self._glyphs)
        now = time.time()
        if any(entry.state.mark == _SPINNER for entry in entries):
            self._scheduler.soon(seconds_to_next_spin(now))
        frame = spinner(self._glyphs, now)
        line = [(style, frame if text == _SPINNER else text) for style, text in line]
        rule = (
            "class:rule",
            " " * (width > self._ends[-1]) + self._glyphs.rule * (width - self._ends[-1] - 1),
        )
        return [clip([*line, rule], width, self._glyphs.ellipsis)]

    def _size(self, tab: Tab) -> tuple[int, int] | None:
        """Return what a tab's changes came to when last counted, and count again if need be."""
        size, transcript = self._sizes.setdefault(tab, _ChangeSize()), tab.transcript
        now = len(transcript.changers), transcript.amendments
        if transcript.changers and size.counted_at != now and not size.is_counting:
            size.counted_at, size.is_counting = now, True
            tab.start(self._count(tab, size))
        return size.lines

    async def _count(self, tab: Tab, size: _ChangeSize) -> None:
        # The first frame needs none of these.
        from agentrepl.view.transcript.net_changes import net_changes
        from agentrepl.view.transcript.renames import join_renames
        from agentrepl.view.transcript.standing import own_changes

        made = own_changes(each for each in tab.transcript.changers if isinstance(each, Row))
        net = join_renames(await asyncio.to_thread(net_changes, made))
        lines = sum(each.added for each in net), sum(each.removed for each in net)
        size.lines, size.is_counting = lines if net else None, False
        self._scheduler.soon()

    def _state(self, tab: Tab) -> _State:
        marks, outcome = self._glyphs.statuses, tab.activity.outcome
        if tab.dialog.box:
            return _State("class:warning class:strong", marks[Status.CONFIRMING], "waiting")
        if tab.activity.is_busy:
            return _State("class:accent", _SPINNER)
        if outcome is Outcome.FAILED:
            return _State("class:error", marks[Status.FAILED], "failed")
        if tab.labels.jobs:
            return _State("class:accent", marks[Status.RUNNING], plural(tab.labels.jobs, "job"))
        if outcome is Outcome.DONE:
            if any(run.check.failed for run in tab.transcript.standing.runs):
                return _State("class:error", marks[Status.FAILED], "check fails")
            return _State("class:success", marks[Status.SUCCEEDED])
        return _State("class:muted", marks[Status.CANCELLED], "stopped") if outcome else _State()


@lru_cache(maxsize=1)
def _lay_out(entries: Sequence[_Entry], width: int, glyphs: Glyphs) -> tuple[Line, list[int]]:
    """Return the fullest line that fits, and the cell at which each tab ends."""
    for detail in _DETAILS:
        parts = [_part(number, entry, detail, glyphs) for number, entry in enumerate(entries, 1)]
        line: list[Fragment] = []
        ends = []
        for part in parts:
            line += [*part, ("", " " * bool(detail.name_cells))]
            ends.append(line_width([(style, text.replace(_SPINNER, " ")) for style, text in line]))
        if ends[-1] <= width:
            break
    return line, ends


def _part(number: int, entry: _Entry, detail: _Detail, glyphs: Glyphs) -> Line:
    name, state = _fitted(entry.name, detail.name_cells, glyphs), entry.state
    style = "class:mode" if entry.is_shown else "class:muted"
    # Its width does not depend on whether it is shown, so that nothing moves at a switch.
    part = [(style, f" {number} {name}".rstrip() + " ")]
    if state.mark:
        part.append((state.style, state.mark))
    if state.word and detail.has_word:
        part.append((state.style, f" {state.word}"))
    if entry.size and detail.has_size:
        added, removed = entry.size
        part += [("class:added", f" +{added:,}"), ("class:removed", f" {glyphs.minus}{removed:,}")]
    return [*part, ("", " " * bool(name and state.mark))]


@lru_cache(maxsize=256)
def _fitted(name: str, cells: int, glyphs: Glyphs) -> str:
    words = clean_line([("", " ".join(name.split()))], strict=True)
    return plain(clip(words, cells, glyphs.ellipsis)) if cells else ""
