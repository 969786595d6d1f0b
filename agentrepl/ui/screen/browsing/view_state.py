"""This module saves folds and pins in the conversation's log, and restores them from it."""

import asyncio
from collections.abc import Callable

from agentrepl.core.events import ViewChanged
from agentrepl.ui.screen.panes.side import SidePane
from agentrepl.view.formatters.view import Fold
from agentrepl.view.rows.outline import Outline
from agentrepl.view.transcript.items import Entry, Item, Row, Stack, with_nested
from agentrepl.view.transcript.transcript import Transcript

_SETTLE_SECONDS = 1.0  # so that a run of keys is one line of the log


class ViewStateSaver:
    """Records the folds and pins a moment after a key has changed them."""

    def __init__(self, transcript: Transcript, outline: Outline, side: SidePane) -> None:
        self.record: Callable[[ViewChanged], None] = lambda _: None
        self._transcript = transcript
        self._outline = outline
        self._side = side
        self._kept = ViewChanged({})
        self._settling: asyncio.Handle | None = None

    def key_pressed(self) -> None:
        if self._settling is None and self._now() != self._kept:
            self._settling = asyncio.get_running_loop().call_later(_SETTLE_SECONDS, self.save)

    def save(self) -> None:
        if self._settling:
            self._settling.cancel()
            self._settling = None
            self._kept = self._now()
            self.record(self._kept)

    def restore(self, view: ViewChanged) -> None:
        """Apply saved folds and pins, passing over whatever names no entry or no fold."""
        folds = {fold.value: fold for fold in Fold}
        entries = self._entries({*view.folds, *view.pins})
        self._outline.fold_all(folds.get(view.every_row or ""))
        for key, fold in view.folds.items():
            if key in entries and fold in folds:
                self._outline.chosen[entries[key]] = folds[fold]
        for item in map(entries.get, view.pins):
            if isinstance(item, Item) and item not in self._side.items:
                self._side.toggle(item)
        self._kept = self._now()

    def _now(self) -> ViewChanged:
        outline = self._outline
        return ViewChanged(
            {_key(entry): fold.value for entry, fold in outline.chosen.items()},
            outline.every_row and outline.every_row.value,
            tuple(map(_key, self._side.items)),
        )

    def _entries(self, keys: set[str]) -> dict[str, Entry]:
        """Find entries by their saved keys.

        Calls are looked up by their ids. Only other items need a walk through all.
        """
        transcript, found = self._transcript, list[Entry]()
        for key in keys:
            if row := transcript.rows.get(key.partition(" ")[2]):
                found += [row, row.stack] if row.stack else [row]
        if not all(" " in key for key in keys):
            found += (item for item in with_nested(transcript.items) if item.key in keys)
        return {_key(entry): entry for entry in found}


def _key(entry: Entry) -> str:
    if isinstance(entry, Stack):
        return f"stack {entry.head.call.id}"
    return f"call {entry.call.id}" if isinstance(entry, Row) else entry.key
