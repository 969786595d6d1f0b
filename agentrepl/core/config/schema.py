"""Builds attrs classes from parsed TOML. Their annotations are the whole schema.

Nothing is coerced: `"false"` is a mistake, never true.
"""

import json
import re
from collections.abc import Collection, Mapping
from functools import cache
from types import UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin

from attrs import NOTHING, fields_dict, has

from agentrepl.core.runtime.errors import UsageError

KeyPath = tuple[str, ...]


T = TypeVar("T")

MINIMUM = "least"  # in a field's metadata: the lowest number that it takes

_KINDS = {float: "a number", str: "text in quotes", bool: "true or false", int: "a whole number"}


class SettingError(UsageError):
    """Reports a wrong setting. Whoever knows the file that set `key` adds its name and line."""

    def __init__(self, key: KeyPath, problem: str, item: str = "") -> None:
        super().__init__(f"{dotted(key)}: {problem}")
        self.key = key
        self.item = item  # the one at fault, where the key holds a list


def dotted(key: KeyPath) -> str:
    """Spell a key as TOML does."""
    return ".".join(part if re.fullmatch(r"[\w-]+", part) else quoted(part) for part in key)


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def nearest(word: str, valid: Collection[str], cutoff: float = 0.6) -> str | None:
    """Return the valid word that is closest to `word`, if any is close."""
    from difflib import get_close_matches

    return next(iter(get_close_matches(word.lower(), valid, 1, cutoff)), None)


def suggest_choice(word: str, valid: Collection[str]) -> str:
    """Suggest the nearest valid word, or list them all if none is near."""
    close = nearest(word, valid)
    return f"Did you mean {close}?" if close else f"There are: {', '.join(valid)}."


def check_choice(key: KeyPath, value: str, valid: Collection[str]) -> None:
    if value not in valid:
        raise SettingError(
            key, f"{quoted(value)} is not one of the choices. {suggest_choice(value, valid)}"
        )


def structure(kind: type[T], values: Mapping[str, Any]) -> T:
    """Build a `kind`. Raises `SettingError` for the first key or value that is wrong."""
    return cast(T, _value(kind, values, (), kind))


@cache
def _taken_apart(kind: Any) -> tuple[Any, tuple[Any, ...]]:
    return get_origin(kind), get_args(kind)


_fields = cache(fields_dict)


def _value(kind: Any, value: Any, key: KeyPath, root: type) -> Any:
    origin, arguments = _taken_apart(kind)
    if origin in (Union, UnionType):  # with None, which TOML cannot say
        return _value(arguments[0], value, key, root)
    if origin is Literal:
        _expect(isinstance(value, str), f"one of {', '.join(map(quoted, arguments))}", value, key)
        check_choice(key, value, arguments)
        return value
    if origin is tuple:
        items = [value] if isinstance(value, str) else value
        _expect(isinstance(items, list), 'a list, such as ["a", "b"]', value, key)
        return tuple(_value(arguments[0], item, key, root) for item in items)
    if kind is float and type(value) is int:
        return float(value)
    if kind in _KINDS:
        _expect(type(value) is kind and value != "", _KINDS[kind], value, key)
        return value
    _expect(isinstance(value, dict), f"a table, which starts with [{dotted(key)}]", value, key)
    if origin is Mapping:
        return {name: _value(arguments[1], value[name], (*key, name), root) for name in value}
    given = {name: _field(kind, value[name], (*key, name), root) for name in value}
    for name, field in _fields(kind).items():
        if field.default is NOTHING and name not in given:
            raise SettingError(key, f"this table needs a line that sets {name}.")
    return kind(**given)


def _field(kind: Any, value: Any, key: KeyPath, root: type) -> Any:
    known, name = _fields(kind), key[-1]
    if name not in known:
        if name not in (homes := _homes(root, ())):
            raise SettingError(key, f"no such setting. {suggest_choice(name, known)}")
        home = f"under [{dotted(homes[name])}]" if homes[name] else "at the top, above every table"
        raise SettingError(key, f"this setting belongs {home}.")
    result = _value(known[name].type, value, key, root)
    if (least := known[name].metadata.get(MINIMUM)) is not None:
        _expect(result >= least, f"{least} or more", value, key)
    return result


def _homes(kind: Any, key: KeyPath) -> dict[str, KeyPath]:
    """Map each setting's name to the table that it belongs in."""
    if get_origin(kind) is Mapping:
        return _homes(get_args(kind)[1], (*key, "NAME"))
    homes: dict[str, KeyPath] = {}
    for name, field in fields_dict(kind).items() if has(kind) else ():
        homes = {**_homes(field.type, (*key, name)), **homes, name: key}
    return homes


def _expect(is_sound: bool, expected: str, value: object, key: KeyPath) -> None:
    if not is_sound:
        raise SettingError(key, f"should be {expected}, not {_shown(value)}.")


def _shown(value: object) -> str:
    if isinstance(value, dict | list):
        return "a table" if isinstance(value, dict) else "a list"
    return quoted(value[:60]) if isinstance(value, str) else str(value).lower()
