"""Finds the bindings for a key: ours, over prompt_toolkit's for editing.

An application's own lookup walks the layout for every key, and merges all of vi's bindings before
the first one, which takes 40 ms.
"""

from functools import cached_property

from prompt_toolkit.filters import buffer_has_focus
from prompt_toolkit.key_binding import KeyBindings
from prompt_toolkit.key_binding.bindings import basic, cpr, emacs, mouse, vi
from prompt_toolkit.key_binding.key_bindings import Binding, KeysTuple
from prompt_toolkit.keys import Keys


class Keymap(KeyBindings):
    """`own` must not change once a key has been pressed."""

    def __init__(self, own: KeyBindings, *, has_vi: bool) -> None:
        super().__init__()
        self._own = own
        self._has_vi = has_vi
        self._by_first_key: dict[tuple[str, bool], KeyBindings] = {}

    def get_bindings_for_keys(self, keys: KeysTuple) -> list[Binding]:
        return self._beginning_with(keys[0]).get_bindings_for_keys(keys)

    def get_bindings_starting_with_keys(self, keys: KeysTuple) -> list[Binding]:
        return self._beginning_with(keys[0]).get_bindings_starting_with_keys(keys)

    def _beginning_with(self, key: str) -> KeyBindings:
        is_editing = buffer_has_focus()
        if (key, is_editing) not in self._by_first_key:
            found = self._by_first_key[key, is_editing] = KeyBindings()
            every = [*(self._editing if is_editing else ()), *self._anywhere]
            firsts = {key, Keys.Any}
            found.bindings.extend([each for each in every if each.keys[0] in firsts])
        return self._by_first_key[key, is_editing]

    @cached_property
    def _editing(self) -> list[Binding]:
        """In prompt_toolkit's order, since the later wins. No buffer here has its search."""
        groups = [
            basic.load_basic_bindings(),
            emacs.load_emacs_bindings(),
            emacs.load_emacs_shift_selection_bindings(),
            *([vi.load_vi_bindings()] if self._has_vi else []),
        ]
        return [binding for group in groups for binding in group.bindings]

    @cached_property
    def _anywhere(self) -> list[Binding]:
        groups = mouse.load_mouse_bindings(), cpr.load_cpr_bindings(), self._own
        return [binding for group in groups for binding in group.bindings]
