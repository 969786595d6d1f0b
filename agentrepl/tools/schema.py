"""Derives a tool's JSON schema, and a parser of its arguments, from its frozen attrs class."""

import contextlib
import inspect
import json
import re
from collections.abc import Mapping
from enum import StrEnum
from functools import partial
from types import NoneType, UnionType
from typing import Any, get_args, get_origin

import attrs

from agentrepl.core.calls import ToolError
from agentrepl.core.json_data import Json
from agentrepl.tools.protocol import ToolSpec

_JSON_TYPES = {str: "string", int: "integer", bool: "boolean"}
_EXPECTED = {str: "a string", int: "a whole number", bool: "true or false"}
_SURROGATE = re.compile("[\ud800-\udfff]")


def about(
    description: str, *, key: str = "", minimum: int | None = None, is_content: bool = False
) -> Json:
    """Describe an argument to the model. The result is the field's metadata.

    `key` is the argument's name where Python cannot spell it. Only content may hold a NUL, and a
    string that is required may be empty only if it is content.
    """
    return {"description": description, "key": key, "minimum": minimum, "is_content": is_content}


def spec_for(cls: type[Any]) -> ToolSpec:
    """Make the spec of a tool class. The class has a `name`; its docstring is the description."""
    paragraphs = inspect.cleandoc(cls.__doc__ or "").split("\n\n")
    description = "\n\n".join(" ".join(paragraph.split()) for paragraph in paragraphs)
    return ToolSpec(cls.name, description, _schema(cls), partial(_parse, cls, where=""))


def _fields(cls: type[Any]) -> "dict[str, attrs.Attribute[Any]]":
    return {field.metadata.get("key") or field.name: field for field in attrs.fields(cls)}


def _without_none(kind: Any) -> Any:
    if isinstance(kind, UnionType):
        return next(member for member in get_args(kind) if member is not NoneType)
    return kind


def _schema(kind: Any) -> dict[str, Any]:
    kind = _without_none(kind)
    if kind in _JSON_TYPES:
        return {"type": _JSON_TYPES[kind]}
    if get_origin(kind) is tuple:
        return {"type": "array", "items": _schema(get_args(kind)[0])}
    if issubclass(kind, StrEnum):
        return {"type": "string", "enum": [member.value for member in kind]}
    fields = _fields(kind)
    return {
        "type": "object",
        "properties": {
            key: {**_schema(field.type), "description": field.metadata["description"]}
            for key, field in fields.items()
        },
        "required": [key for key, field in fields.items() if field.default is attrs.NOTHING],
        "additionalProperties": False,
    }


def _parse(cls: type[Any], arguments: Json, where: str) -> Any:
    fields = _fields(cls)
    given = {key: value for key, value in arguments.items() if value is not None}
    faults = [
        f"missing argument `{where}{key}`"
        for key, field in fields.items()
        if field.default is attrs.NOTHING and key not in given
    ]
    faults += [
        f"unknown argument `{where}{_quote(key)[1:-1]}`" for key in given if key not in fields
    ]
    if faults:
        message = f"Not run: {'; '.join(faults[:8])}. The arguments are: {', '.join(fields)}."
        raise ToolError(message, faults[0].replace("`", ""))
    return cls(
        **{fields[key].name: _checked(fields[key], given[key], where + key) for key in given}
    )


def _checked(field: "attrs.Attribute[Any]", given: Any, name: str) -> Any:
    value = _convert(_without_none(field.type), given, name)
    minimum = field.metadata.get("minimum")
    if minimum is not None and value < minimum:
        raise _wrong(name, f"must be at least {minimum}, not {value}")
    if isinstance(value, str):
        if half := _SURROGATE.search(value):
            raise _wrong(name, f"holds half of a character ({_quote(half[0])})")
        if not field.metadata.get("is_content"):
            if "\0" in value:
                raise _wrong(name, "must not hold a NUL character")
            if not value and field.default is attrs.NOTHING:
                raise _wrong(name, "must not be empty")
    return value


def _convert(kind: Any, value: Any, name: str) -> Any:
    if kind in _EXPECTED:
        return _scalar(kind, value, name)
    if get_origin(kind) is tuple:
        items = _from_json(value)
        if isinstance(items, Mapping):
            items = [items]
        if not isinstance(items, list | tuple):
            raise _wrong(name, f"must be an array, not {_quote(value)}")
        member = get_args(kind)[0]
        return tuple(_convert(member, item, f"{name}[{at}]") for at, item in enumerate(items))
    if issubclass(kind, StrEnum):
        if value not in list(kind):
            raise _wrong(name, f"must be one of {', '.join(kind)}, not {_quote(value)}")
        return kind(value)
    if not isinstance(members := _from_json(value), Mapping):
        raise _wrong(name, f"must be an object, not {_quote(value)}")
    return _parse(kind, members, f"{name}.")


def _scalar(kind: Any, value: Any, name: str) -> Any:
    plain = _from_json(value.lower()) if kind is not str and isinstance(value, str) else value
    if isinstance(plain, float) and plain.is_integer() and kind is int:
        plain = int(plain)
    if type(plain) is int and (kind is str or (kind is bool and plain in (0, 1))):
        plain = kind(plain)
    if type(plain) is not kind:
        raise _wrong(name, f"must be {_EXPECTED[kind]}, not {_quote(value)}")
    return plain


def _from_json(value: Any) -> Any:
    if isinstance(value, str):
        with contextlib.suppress(ValueError, RecursionError):
            return json.loads(value, strict=False)
    return value


def _quote(value: Any) -> str:
    text = json.dumps(value, default=repr)
    return text if len(text) <= 80 else text[:79] + "…"


def _wrong(name: str, fault: str) -> ToolError:
    return ToolError(f"Not run: `{name}` {fault}. Correct it and call again.", f"{name} {fault}")
