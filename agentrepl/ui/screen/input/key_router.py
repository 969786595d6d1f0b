"""`KeyRouter` sends keys to the current bindings, and holds them back while a session loads."""

from collections.abc import Callable
from functools import partial
from typing import TypeVar

from prompt_toolkit.key_binding import DynamicKeyBindings, KeyBindings, KeyPress, KeyPressEvent
from prompt_toolkit.key_binding.key_processor import KeyProcessor
from prompt_toolkit.keys import Keys

from agentrepl.ui.screen.prompt.draft import Draft

_Place = TypeVar("_Place")


class KeyRouter:
    """Starts by holding keys. No held key is lost, and their order is kept."""

    def __init__(self) -> None:
        self._holding = KeyBindings()
        self._holding.add(Keys.Any, eager=True, save_before=lambda _: False)(self._take)
        self.bindings = self._holding
        self.processor = KeyProcessor(DynamicKeyBindings(lambda: self.bindings))
        self._draft: Draft | None = None
        # Keys that came in one read stay together, which is what tells Alt-b from Esc and b.
        self._reads: list[list[KeyPress]] = []

    @property
    def is_holding(self) -> bool:
        return self.bindings is self._holding

    def hold(self, draft: Draft | None = None) -> None:
        """Hold keys until `release`. Letters that wait behind no other key go into `draft`."""
        self._draft = draft
        self.release(self._holding)

    def suspend(self) -> Callable[[], None]:
        """Hold every key, and return a function that goes back to the present bindings."""
        resume = partial(self.release, self.bindings)
        self.hold()
        return resume

    def release(self, bindings: KeyBindings) -> None:
        """Send the held keys, and all later ones, to `bindings`. One of them may `hold` again."""
        self.bindings = bindings
        reads, self._reads = self._reads, []
        for read in filter(None, reads):
            self.processor.feed_multiple(read)
            self.processor.process_keys()

    def take_until(
        self, leads_to: Callable[[list[KeyPress]], _Place | None]
    ) -> tuple[str, _Place] | None:
        """Find the first held key that leads somewhere, and return the text before it and where.

        `leads_to` is given one key at a time, with Alt and a key as two presses. The keys after
        that one stay held. If there is none, nothing changes.
        """
        for index, read in enumerate(self._reads):
            for at, press in enumerate(read):
                stop = at + (2 if press.key == Keys.Escape else 1)
                if (place := leads_to(read[at:stop])) is not None:
                    kept = [read[stop:], *self._reads[index + 1 :]]
                    self._reads[index:] = [read[:at]]
                    text, self._reads = self.take_text(), kept
                    return text, place
        return None

    def take_text(self) -> str:
        """Drop the held keys, since what they were meant for is gone, and return their text."""
        reads, self._reads = self._reads, []
        typing = {Keys.ControlM: "\n", Keys.ControlJ: "\n"}
        return "".join(
            press.data
            if len(press.key) == 1 or press.key == Keys.BracketedPaste
            else typing.get(Keys(press.key), "")
            for read in reads
            for press in read
        ).rstrip()

    def _take(self, event: KeyPressEvent) -> None:
        [press] = event.key_sequence
        draft = None if self._reads else self._draft
        if draft and len(press.key) == 1 and press.key.isprintable():
            draft.insert(press.data)
        elif draft and press.key == Keys.Backspace:
            draft.buffer.delete_before_cursor()
        else:
            self._reads = self._reads or [[]]
            self._reads[-1].append(press)
            if not event.key_processor.input_queue:
                self._reads.append([])
