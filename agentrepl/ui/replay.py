"""A stored conversation comes back with its end first, and the rest between keys."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence

from prompt_toolkit.key_binding import KeyPress

from agentrepl.drawing.appearance import Appearance
from agentrepl.events import ConversationStarted, Event, TurnEnded, ViewChanged
from agentrepl.transcript.ending import start_of_end
from agentrepl.ui.parts import Parts

_AT_ONCE_EVENTS = 1500  # about 20 ms
_SLICE_SECONDS = 0.008


class Replay:
    """Until it has finished, the screen shows a stand-in, which nothing may act on."""

    def __init__(
        self, parts: Parts, appearance: Appearance, restore: Callable[[ViewChanged], None]
    ) -> None:
        self._parts = parts
        self._appearance = appearance
        self._restore = restore
        self._steps: Iterator[float] = iter(())

    def begin(self, past: Sequence[Event]) -> None:
        self._steps = self._fold(past)
        # What the inline layout prints cannot be replaced afterwards.
        if len(past) <= _AT_ONCE_EVENTS or self._appearance.settings.ui.layout == "inline":
            self.finish()
            return
        cut = start_of_end(past)
        starts = [each for each in past[:cut] if type(each) is ConversationStarted]
        for event in (*starts, *past[cut:]):
            self._parts.transcript.apply(event)

    async def go_on(self) -> None:
        said, deadline = "", 0.0
        for share in self._steps:
            if time.monotonic() > deadline:
                if said != (words := f"Loading earlier messages: {int(share * 10) * 10}%"):
                    self._parts.flash.say(said := words, "class:muted")
                self._parts.activity.started_at = None  # those turns are over
                await asyncio.sleep(0.0005)  # a timer lets keys and their frames go first
                deadline = time.monotonic() + _SLICE_SECONDS

    def before_keys(self, presses: Sequence[KeyPress]) -> None:
        """Typing goes ahead. Any other key, whose name is longer than a letter, waits."""
        if any(len(press.key) > 1 for press in presses):
            self.finish()

    def finish(self) -> None:
        for _ in self._steps:
            pass

    def _fold(self, past: Sequence[Event]) -> Iterator[float]:
        parts, whole = self._parts, self._appearance.new_transcript()
        view, unsent = None, list[str]()
        for index, event in enumerate(past):
            whole.apply(event)
            parts.activity.apply(event)
            if type(event) is ViewChanged:
                view = event
            elif type(event) is TurnEnded and event.parent_id is None:
                unsent[:0] = event.unsent
            yield index / len(past)
        parts.transcript.become(whole)
        if view:
            self._restore(view)
        if unsent:
            parts.draft.take_back(unsent)
        parts.flash.clear()
        parts.painter.now()
