"""This module applies the user's `[keys.*]` settings to the table of keys."""

from collections.abc import Iterable, Mapping, Sequence
from string import ascii_lowercase

from attrs import evolve

from agentrepl.core.config.schema import KeyPath, SettingError, nearest, quoted, suggest_choice
from agentrepl.ui.screen.input.focus import Scope
from agentrepl.ui.screen.input.keys import Key, Table, sequence

_OPENS_DIALOG = "open_dialog"
_TYPING = (Scope.PROMPT, Scope.LINE)
_MAX_CHARACTERS = 2  # anything longer is taken for the name of a key
_PLAIN_NAMES = (
    *("esc", "enter", "tab", "space", "backspace", "delete", "insert"),
    *("up", "down", "left", "right", "home", "end", "pageup", "pagedown"),
    *(f"f{number}" for number in range(1, 13)),
)


def rebind(table: Table, keys: Mapping[str, Mapping[str, Sequence[str]]]) -> Table:
    """Return the table with the user's keys in it.

    A setting that cannot work, or that would change the dialog, raises `SettingError`.
    """
    given: dict[tuple[Scope, str], tuple[str, ...]] = {}
    for scope_name, actions in keys.items():
        scope = _scope(scope_name, table)
        for action, presses in actions.items():
            place = ("keys", scope_name, action)
            own = _own_presses(place, scope, table)
            for press in presses:
                if press not in own:
                    _check_press(place, press, scope, table)
                _check_not_given(place, press, scope, given, table)
            given[scope, action] = tuple(presses)

    def rebound(scope: Scope, key: Key) -> Key:
        if (scope, key.name) in given:
            return evolve(key, presses=given[scope, key.name])
        # A scope's own keys win over those for anywhere, which keep working in other scopes.
        taken = [
            press
            for (other, action), presses in given.items()
            if other in (scope, Scope.ANYWHERE) and scope is not Scope.DIALOG
            for press in presses
            if press not in _presses(table[other], action)
        ]
        return evolve(key, presses=tuple(each for each in key.presses if not _clash(each, taken)))

    return {scope: [rebound(scope, key) for key in table[scope]] for scope in table}


def _scope(name: str, table: Table) -> Scope:
    if name == Scope.DIALOG:
        raise SettingError(
            ("keys", name), "no setting changes the dialog's keys. Remove this table."
        )
    valid = [scope.value for scope in table if scope is not Scope.DIALOG]
    if name not in valid:
        raise SettingError(("keys", name), f"no such scope. {suggest_choice(name, valid)}")
    return Scope(name)


def _presses(keys: Iterable[Key], action: str) -> list[str]:
    return [press for key in keys if key.name == action for press in key.presses]


def _own_presses(place: KeyPath, scope: Scope, table: Table) -> list[str]:
    action = place[-1]
    if action == _OPENS_DIALOG:
        raise SettingError(place, "no setting changes the dialog's keys. Remove this line.")
    # A key without a description is a detail of editing or of a menu, and its name is not public.
    valid = dict.fromkeys(
        key.name for key in table[scope] if key.does and key.name != _OPENS_DIALOG
    )
    if action not in valid:
        raise SettingError(place, f"no such action. {suggest_choice(action, valid)}")
    return _presses(table[scope], action)


def _check_press(place: KeyPath, press: str, scope: Scope, table: Table) -> None:
    names, key = _key_names(), press.removeprefix("alt-")
    most = _MAX_CHARACTERS if key == press else 1
    if key not in names and not (0 < len(key) <= most and key.isprintable() and " " not in key):
        close = nearest(press.replace("+", "-"), [*names, *(f"alt-{c}" for c in ascii_lowercase)])
        hint = f"Did you mean {close}?" if close else 'Some that are: "j", "gg", "down", "ctrl-d".'
        raise SettingError(place, f"{quoted(press)} is not a key. {hint}")
    is_text = press == "space" or press == key not in names
    reserved = _presses(table.get(Scope.ANYWHERE, ()), _OPENS_DIALOG)
    if scope is Scope.ANYWHERE:
        reserved += [each for key in table.get(Scope.DIALOG, ()) for each in key.presses]
    if is_text and scope in (*_TYPING, Scope.ANYWHERE):
        problem = "could then not be typed"
    elif _clash(press, reserved):
        problem = "belongs to the dialog"
    elif press[0] in "123456789":
        problem = "begins a count"
    elif key != press and scope not in _TYPING:
        problem = "reads as Esc and another key, except where text is typed"
    else:
        return
    raise SettingError(place, f"{quoted(press)} {problem}. Choose another key.")


def _check_not_given(
    place: KeyPath,
    press: str,
    scope: Scope,
    given: Mapping[tuple[Scope, str], Sequence[str]],
    table: Table,
) -> None:
    for (other, action), presses in given.items():
        # Two actions that share a key by default apply at different times.
        is_shared = all(press in _presses(table[scope], name) for name in (action, place[-1]))
        if other is scope and _clash(press, presses) and not is_shared:
            raise SettingError(
                place, f"{quoted(press)} clashes with a key that you gave to {action}."
            )


def _key_names() -> list[str]:
    held = (f"ctrl-{key}" for key in (*ascii_lowercase, *"\\]^_", *_PLAIN_NAMES))
    names = (*_PLAIN_NAMES, *held, *(f"shift-{key}" for key in _PLAIN_NAMES))
    return [name for name in names if len(sequence(name)) == 1]


def _clash(press: str, others: Iterable[str]) -> bool:
    """Return whether a press is one of the others, begins one or begins with one.

    Esc does not count as beginning an Alt key.
    """
    return any(
        press.startswith("alt-") == other.startswith("alt-")
        and all(a == b for a, b in zip(sequence(press), sequence(other), strict=False))
        for other in others
    )
