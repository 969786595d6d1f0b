"""A stored conversation comes back with its end first, and the rest between keys."""

import asyncio
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence

from prompt_toolkit.application import get_app
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys

from agentrepl.core.events import TurnEnded, ViewChanged
from agentrepl.core.runtime.gc_tuning import without_collecting
from agentrepl.ui.screen.parts import Parts
from agentrepl.view.rows.appearance import Appearance
from agentrepl.view.transcript.backlog import Backlog
from agentrepl.view.transcript.transcript import Transcript

_SLICE_SECONDS = 0.004
_SILENT_SECONDS = 0.15  # a shorter wait is not worth a message
_READING_SHARE = 0.5  # of the time, beside folding


class Replay:
    """Until `go_on` returns, the screen shows a stand-in, so no agent may be attached yet."""

    def __init__(
        self, parts: Parts, appearance: Appearance, restore: Callable[[ViewChanged], None]
    ) -> None:
        self._parts = parts
        self._appearance = appearance
        self._restore = restore
        self._steps: Iterator[float] | None = None
        self._interrupts = 0

    def begin(self, backlog: Backlog) -> None:
        transcript = self._parts.transcript
        # What the inline layout prints cannot be replaced afterwards.
        if backlog.end and self._appearance.settings.ui.layout != "inline":
            for event in backlog.end:
                transcript.apply(event)
            self._steps = self._load(backlog, self._appearance.new_transcript())
        else:
            deque(self._load(backlog, transcript), maxlen=0)

    async def go_on(self) -> None:
        if self._steps is None:
            return
        flash, deadline = self._parts.flash, 0.0
        said, speaks_at = "", time.monotonic() + _SILENT_SECONDS
        with without_collecting():
            for share in self._steps:
                if (now := time.monotonic()) > deadline:
                    words = f"Loading earlier messages: {int(share * 20) * 5}%"
                    if now > speaks_at and words != said:
                        flash.say(said := words, "class:muted")
                    self._parts.activity.started_at = None  # those turns are over
                    await asyncio.sleep(0.0005)  # a timer lets keys and their frames go first
                    deadline = time.monotonic() + _SLICE_SECONDS
        self._steps = None

    def before_keys(self, presses: Sequence[KeyPress]) -> None:
        """Keys wait for the agent, but nobody should have to wait in order to quit."""
        if self._steps:
            self._interrupts += sum(press.key == Keys.ControlC for press in presses)
            if self._interrupts > 1 and not (app := get_app()).is_done:
                app.exit(result=0)

    def _load(self, backlog: Backlog, whole: Transcript) -> Iterator[float]:
        for share in backlog.reading:
            yield share * _READING_SHARE
        parts, length = self._parts, backlog.length() or 1
        view, unsent = None, list[str]()
        for index, event in enumerate(backlog.events()):
            whole.apply(event)
            parts.activity.apply(event)
            if type(event) is ViewChanged:
                view = event
            elif type(event) is TurnEnded and event.parent_id is None:
                unsent[:0] = event.unsent
            yield _READING_SHARE + (1 - _READING_SHARE) * index / length
        if whole is not parts.transcript:
            parts.transcript.replace_with(whole)
        if view:
            self._restore(view)
        if unsent:
            parts.draft.take_back(unsent)
        parts.flash.clear()
        parts.painter.now()
