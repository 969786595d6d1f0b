"""This module steps through earlier prompts, and searches them."""

import re
from collections.abc import Callable

from attrs import evolve
from prompt_toolkit.application import get_app
from prompt_toolkit.document import Document
from prompt_toolkit.selection import SelectionState

from agentrepl.ui.screen.input.line import InputLine, LineRequest
from agentrepl.ui.screen.prompt.draft import Draft, ExpandedDraft
from agentrepl.ui.screen.prompt.history_files import PromptStore

_FOUND, _MISSING = "history: ", "no match: "


class PromptHistory:
    """Puts earlier prompts into the draft, and keeps what the user had written meanwhile."""

    def __init__(
        self, draft: Draft, line: InputLine, store: PromptStore | None, repaint: Callable[[], None]
    ) -> None:
        self._draft = draft
        self._line = line
        self._store = store
        self._repaint = repaint
        self._prompts: list[ExpandedDraft] = []  # newest first
        self._is_loaded = store is None
        self._waiting: list[Callable[[], None]] = []
        self._at = -1  # which is the user's own draft
        self._edits: dict[int, str] = {}  # of the places that were left, so that none is lost
        self._before_search = Document()
        self.older: Callable[[], None] = lambda: None  # the search's next match

    @property
    def is_searching(self) -> bool:
        return self._line.asking is not None and self._line.asking.prefix in (_FOUND, _MISSING)

    def unsent(self) -> ExpandedDraft:
        """Return what the user has written, as against a prompt that is only being looked at."""
        whole = self._draft.whole()
        if self.is_searching:
            return self._draft.chips.unfold(self._before_search.text)
        if self._at >= 0 and whole == self._prompts[self._at]:
            return self._draft.chips.unfold(self._edits[-1])
        return whole

    def add(self, whole: ExpandedDraft) -> None:
        self._prompts = [whole, *(each for each in self._prompts if each.text != whole.text)]
        own, self._at, self._edits = self._edits.get(-1, "") if self._at >= 0 else "", -1, {}
        if own:
            self._draft.show(own)
        if self._store:
            self._store.remember(whole)

    def step(self, older: int) -> None:
        text = self._draft.buffer.text
        if self._at >= 0 and not text:  # it was cleared, so this is a new start
            text, self._at, self._edits = self._edits[-1], -1, {}
            self._draft.show(text)
        if not self._is_loaded:
            self._load(lambda: self.step(older), unless_changed=text)
        elif -1 <= self._at + older < len(self._prompts):
            self._edits[self._at] = text
            self._at += older
            edited = self._edits.get(self._at)
            self._draft.show(self._folded(self._at) if edited is None else edited)

    def search(self) -> None:
        buffer, found = self._draft.buffer, -1
        self._before_search = buffer.document

        def look(start: int) -> None:
            nonlocal found
            if not (self._line.asking and self.is_searching and (query := self._line.buffer.text)):
                return
            pattern = re.compile(re.escape(query), re.IGNORECASE if query.islower() else 0)
            later = range(start, len(self._prompts))
            at = next((at for at in later if pattern.search(self._prompts[at].text)), None)
            self._line.asking = evolve(self._line.asking, prefix=_MISSING if at is None else _FOUND)
            if at is not None:
                found = at
                self._draft.show(self._folded(at))
                if match := pattern.search(buffer.text):
                    buffer.cursor_position = match.end()
                    buffer.selection_state = SelectionState(match.start())

        def accept(_: str) -> None:
            if found >= 0:
                self._edits[self._at], self._at = self._before_search.text, found
                self._draft.show(buffer.text)

        def cancel() -> None:
            self._draft.show(self._before_search.text)
            buffer.cursor_position = self._before_search.cursor_position

        self.older = lambda: look(found + 1)
        hint = "type to search, Ctrl-R for older"
        self._line.ask(
            LineRequest(_FOUND, accept, change=lambda _: look(0), cancel=cancel, hint=hint)
        )
        if not self._is_loaded:
            self._load(lambda: look(0), unless_changed=None)

    def _folded(self, at: int) -> str:
        return self._draft.chips.fold(self._prompts[at])

    def _load(self, then: Callable[[], None], unless_changed: str | None) -> None:
        async def load(store: PromptStore) -> None:
            stored = await store.history()
            ours = {whole.text for whole in self._prompts}
            self._prompts += [whole for whole in reversed(stored) if whole.text not in ours]
            self._is_loaded = True
            if unless_changed in (None, self._draft.buffer.text):
                for each in self._waiting:
                    each()
            self._repaint()

        if self._store and not self._waiting:
            get_app().create_background_task(load(self._store))
        self._waiting.append(then)
