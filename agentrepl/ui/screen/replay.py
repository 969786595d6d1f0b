"""`Replay` brings a stored conversation back: its end first, and the rest between keys."""

import asyncio
import time
from collections import deque
from collections.abc import Iterator

from agentrepl.core.events import TurnEnded, ViewChanged
from agentrepl.ui.screen.footer.status import Flash
from agentrepl.ui.screen.tab import Tab
from agentrepl.view.rows.appearance import Appearance
from agentrepl.view.transcript.backlog import Backlog
from agentrepl.view.transcript.transcript import Transcript

_SLICE_SECONDS = 0.004
_SILENT_SECONDS = 0.15  # a shorter wait is not worth a message
_READING_SHARE = 0.5  # of the time, beside folding


class Replay:
    """Puts a backlog into a tab. A short one is all there once this is made.

    Of a long one the tab shows a stand-in until `finish` returns, so no live event may come yet.
    """

    def __init__(self, backlog: Backlog, tab: Tab, flash: Flash, appearance: Appearance) -> None:
        self._tab = tab
        self._flash = flash
        self._steps: Iterator[float] | None = None
        # What the inline layout prints cannot be replaced afterwards.
        if backlog.end and appearance.settings.ui.layout != "inline":
            for event in backlog.end:
                tab.transcript.apply(event)
            self._steps = self._load(backlog, appearance.new_transcript())
        else:
            deque(self._load(backlog, tab.transcript), maxlen=0)

    async def finish(self) -> None:
        """Load the rest in slices, showing the progress if it takes long."""
        deadline, said, speaks_at = 0.0, "", time.monotonic() + _SILENT_SECONDS
        for share in self._steps or ():
            if (now := time.monotonic()) > deadline:
                words = f"Loading earlier messages: {int(share * 20) * 5}%"
                if now > speaks_at and words != said:
                    self._flash.say(said := words, "class:muted")
                self._tab.activity.started_at = None  # those turns are over
                await asyncio.sleep(0.0005)  # a timer lets keys and their frames go first
                deadline = time.monotonic() + _SLICE_SECONDS

    def _load(self, backlog: Backlog, whole: Transcript) -> Iterator[float]:
        """Fold every event into `whole`, yielding the share that is done."""
        for share in backlog.reading:
            yield share * _READING_SHARE
        tab, length = self._tab, backlog.length() or 1
        view, unsent = None, list[str]()
        for index, event in enumerate(backlog.events()):
            whole.apply(event)
            tab.activity.apply(event)
            if type(event) is ViewChanged:
                view = event
            elif type(event) is TurnEnded and event.parent_id is None:
                unsent[:0] = event.unsent
            yield _READING_SHARE + (1 - _READING_SHARE) * index / length
        if whole is not tab.transcript:
            tab.transcript.replace_with(whole)
        if view:
            tab.view_state.restore(view)
        if unsent:
            tab.draft.take_back(unsent)
        self._flash.clear()
