"""This module takes keys until the agent has loaded: letters are typed, and the rest wait."""

from prompt_toolkit.application import Application
from prompt_toolkit.key_binding import DynamicKeyBindings, KeyBindings, KeyPress, KeyPressEvent
from prompt_toolkit.keys import Keys

from agentrepl.ui.screen.prompt.draft import Draft


class EarlyKeys:
    def __init__(self, draft: Draft) -> None:
        self._current = KeyBindings()
        self.bindings = DynamicKeyBindings(lambda: self._current)
        self._current.add(Keys.Any, eager=True, save_before=lambda _: False)(self._take)
        self._draft = draft
        # Keys that came in one read stay together, which is what tells Alt-b from Esc and b.
        self._reads: list[list[KeyPress]] = []

    def hand_over(self, app: Application[int], bindings: KeyBindings) -> None:
        self._current = bindings
        while self._reads:
            app.key_processor.feed_multiple(self._reads.pop(0))
            app.key_processor.process_keys()

    def _take(self, event: KeyPressEvent) -> None:
        [press] = event.key_sequence
        if not self._reads and len(press.key) == 1 and press.key.isprintable():
            self._draft.insert(press.key)
            return
        if not self._reads and press.key == Keys.Backspace:
            self._draft.buffer.delete_before_cursor()
            return
        self._reads = self._reads or [[]]
        self._reads[-1].append(press)
        if not event.key_processor.input_queue:
            self._reads.append([])
