"""Provides a quicker `attrs.frozen`, for a program whose start-up makes some 150 such classes.

attrs writes and compiles `__eq__`, `__hash__` and `__repr__` for each class, which is three fifths
of the time that making it takes. These behave alike and need no compiling.
"""

from functools import partial
from operator import attrgetter
from typing import TYPE_CHECKING, Any

import attrs

__all__ = ["frozen"]


def _frozen(cls: Any = None, *, kw_only: bool = False) -> Any:
    if cls is None:
        return partial(_frozen, kw_only=kw_only)
    made = attrs.frozen(cls, kw_only=kw_only, eq=False, repr=False)
    fields = [each for each in attrs.fields(made) if each.eq]
    compared = attrgetter("__class__", *(each.name for each in fields))
    hashed = attrgetter("__class__", *(each.name for each in fields if each.hash is not False))

    def equals(self: object, other: object) -> Any:
        return compared(self) == compared(other) if type(self) is type(other) else NotImplemented

    made.__eq__, made.__hash__, made.__repr__ = equals, lambda self: hash(hashed(self)), _repr
    return made


def _repr(self: Any) -> str:
    names = (each.name for each in attrs.fields(type(self)) if each.repr)
    shown = ", ".join(f"{name}={getattr(self, name, attrs.NOTHING)!r}" for name in names)
    return f"{type(self).__name__}({shown})"


if TYPE_CHECKING:
    from attrs import frozen
else:
    frozen = _frozen
