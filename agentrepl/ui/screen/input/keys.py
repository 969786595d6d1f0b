"""This module defines keys as a table, from which the bindings, hints and help all come."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from functools import cached_property, partial

from attrs import field
from prompt_toolkit.application import get_app
from prompt_toolkit.filters import Condition, buffer_has_focus
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.key_binding.bindings import basic, cpr, emacs, mouse, vi
from prompt_toolkit.key_binding.key_bindings import Binding, KeysTuple
from prompt_toolkit.keys import ALL_KEYS, Keys

from agentrepl.core.frozen import frozen
from agentrepl.ui.screen.input.focus import Focus, Scope
from agentrepl.ui.screen.input.keyboard import CONTROL_ENTER

_LARGEST_COUNT = 999_999
_COUNTING = (Scope.BROWSE, Scope.PANE, Scope.SIDE)
_NAMES = {
    "esc": ("escape", "Esc"),
    "enter": ("c-m", "Enter"),
    "tab": ("c-i", "Tab"),
    "shift-tab": ("s-tab", "Shift-Tab"),
    "space": (" ", "Space"),
    "backspace": ("c-h", "Backspace"),
    "pageup": ("pageup", "PgUp"),
    "pagedown": ("pagedown", "PgDn"),
    "shift-enter": ("c-j", "Shift-Enter"),
    "ctrl-enter": (CONTROL_ENTER.value, "Ctrl-Enter"),
}


@frozen
class Key:
    """Ties an action to its name, its description and the presses that run it.

    Each of `presses` is a named key (`down`, `ctrl-d`, `alt-enter`) or characters (`gg`).
    """

    name: str
    presses: tuple[str, ...]
    does: str
    action: Callable[[], object]
    when: Callable[[], bool] | None = field(default=None, kw_only=True)


Table = Mapping[Scope, Sequence[Key]]


class Count:
    """Holds the number typed before a key, as in `5j`."""

    def __init__(self) -> None:
        self.typed = 0

    def __call__(self) -> int:
        return self.typed or 1


def sequence(press: str) -> tuple[str, ...]:
    """Return prompt_toolkit's names for the keys of one press."""
    if press.startswith("alt-"):
        return "escape", *sequence(press.removeprefix("alt-"))
    name = _NAMES[press][0] if press in _NAMES else press.replace("ctrl-", "c-", 1)
    return (name,) if name in ALL_KEYS else tuple(name)


def label(press: str) -> str:
    if press in _NAMES:
        return _NAMES[press][1]
    return press.title() if len(press) > 2 or press == "up" else press


def bind(table: Table, focus: Focus, count: Count) -> KeyBindings:
    """Make bindings from a table. Where two keys apply, the later in the table wins."""

    def applies(scope: Scope, key: Key) -> bool:
        scope = Scope.PANE if scope is Scope.REVIEW else scope
        return scope in (Scope.ANYWHERE, focus.current) and (key.when is None or key.when())

    def run(key: Key, _: KeyPressEvent) -> None:
        key.action()
        count.typed = 0

    def is_digit_of_count(digit: int) -> bool:
        return focus.current in _COUNTING and bool(digit or count.typed)

    def add_digit(event: KeyPressEvent) -> None:
        count.typed = min(count.typed * 10 + int(event.data), _LARGEST_COUNT)

    alt_keys = [key for key in table[Scope.ANYWHERE] if any("alt-" in p for p in key.presses)]

    @Condition
    def is_lone() -> bool:
        """Alt-Enter is Esc and Enter in one read. With nothing behind it, Esc need not wait."""
        if not (behind := get_app().key_processor.input_queue):
            return True
        alt = f"alt-{behind[0].key}"
        return not focus.is_typing and not any(
            alt in key.presses and applies(Scope.ANYWHERE, key) for key in alt_keys
        )

    bindings = KeyBindings()
    for scope, keys in table.items():
        for key in keys:
            for presses in dict.fromkeys(map(sequence, key.presses)):
                bindings.add(
                    *presses,
                    filter=Condition(partial(applies, scope, key)),
                    eager=is_lone if presses == ("escape",) else False,
                )(partial(run, key))
    for digit in range(10):
        bindings.add(str(digit), filter=Condition(partial(is_digit_of_count, digit)))(add_digit)
    return bindings


class Keymap(KeyBindings):
    """Looks keys up in our bindings and prompt_toolkit's, grouped by their first key.

    `own` must not change once a key has been pressed. With vi editing, `is_within_change` hears of
    each binding before it runs, and says whether to save no step of undo for it.
    """

    def __init__(
        self,
        own: KeyBindings,
        *,
        has_vi: bool,
        is_within_change: Callable[[KeyPressEvent], bool] = lambda _: False,
    ) -> None:
        super().__init__()
        self._own = own
        self._has_vi = has_vi
        self._is_within_change = is_within_change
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
            own = [each for each in every if each.keys[0] in firsts]
            found.bindings.extend(map(self._watched, own) if self._has_vi else own)
        return self._by_first_key[key, is_editing]

    def _watched(self, binding: Binding) -> Binding:
        def saves(event: KeyPressEvent) -> bool:
            return not self._is_within_change(event) and binding.save_before(event)

        watched = copy(binding)
        watched.save_before = saves
        return watched

    @cached_property
    def _editing(self) -> list[Binding]:
        """Load the editing bindings, in prompt_toolkit's order, since the later wins.

        Its search bindings are left out: no buffer here has that search.
        """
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
