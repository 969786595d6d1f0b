"""This module adds vi mode to the draft alone, with prompt_toolkit's own bindings."""

from collections.abc import Callable

from prompt_toolkit.application import get_app
from prompt_toolkit.enums import EditingMode
from prompt_toolkit.filters import vi_navigation_mode
from prompt_toolkit.key_binding.vi_state import InputMode

from agentrepl.ui.screen.input.focus import Focus, Scope
from agentrepl.ui.screen.input.keys import Key
from agentrepl.ui.screen.prompt.draft import Draft


class Vi:
    """Switches vi editing on while the draft has the keys, and adds the keys that it lacks."""

    def __init__(self, draft: Draft, focus: Focus, *, is_on: bool) -> None:
        self._draft = draft
        self._focus = focus
        self._is_on = is_on

    @property
    def badge(self) -> str:
        if not self._is_on:
            return ""
        if self._draft.buffer.selection_state:
            return "VISUAL"
        return "NORMAL" if get_app().vi_state.input_mode is InputMode.NAVIGATION else "INSERT"

    def before_key(self) -> None:
        if self._is_on:
            is_drafting = self._focus.current is Scope.PROMPT
            get_app().editing_mode = EditingMode.VI if is_drafting else EditingMode.EMACS
            if self._focus.current is Scope.BROWSE:
                self.insert()  # as `i`, which leads back, suggests

    def insert(self) -> None:
        get_app().vi_state.input_mode = InputMode.INSERT

    def keys(self, recall: Callable[[int], None]) -> list[Key]:
        """Return Esc and `.`, and k and j, which go through the history at the draft's edges."""
        buffer = self._draft.buffer
        return [
            Key(
                "normal_mode",
                ("esc",),
                "with vi editing: normal mode, and from there browse",
                self._to_normal,
                when=lambda: self._is_on and not vi_navigation_mode(),
            ),
            Key("vi_repeat", (".",), "", self._draft.vi_changes.repeat, when=vi_navigation_mode),
            Key(
                "vi_older",
                ("k",),
                "",
                lambda: recall(1),
                when=lambda: vi_navigation_mode() and buffer.document.on_first_line,
            ),
            Key(
                "vi_newer",
                ("j",),
                "",
                lambda: recall(-1),
                when=lambda: vi_navigation_mode() and buffer.document.on_last_line,
            ),
        ]

    def _to_normal(self) -> None:
        """Enter normal mode at once.

        prompt_toolkit's own Esc would wait for the second half of an Alt key.
        """
        buffer, state = self._draft.buffer, get_app().vi_state
        if state.input_mode is not InputMode.NAVIGATION:
            buffer.cursor_position += buffer.document.get_cursor_left_position()
        state.input_mode = InputMode.NAVIGATION
        buffer.exit_selection()
