"""Provides an `attrs.frozen` that leaves most of its work until a class is first used.

attrs takes half a millisecond to make a class, mostly to write and compile its methods. Start-up
defines some 250 of them and uses a fifth. So `frozen` only gives a class its slots. The first use
has attrs make the rest, on a twin class whose methods are then taken over.

As with `dataclass(slots=True)`, a method cannot call `super()` without arguments.
"""

import threading
from functools import cache, cached_property, partial
from operator import attrgetter
from types import MemberDescriptorType
from typing import TYPE_CHECKING, Any, ClassVar, get_origin

import attrs

__all__ = ["frozen", "quick_evolve"]

_FROM_THE_TWIN = ("__init__", "__attrs_attrs__", "__match_args__", "__getstate__", "__setstate__")
# attrs changes the class that it is given. Completing a class also completes its bases.
_COMPLETING = threading.RLock()


@attrs.frozen(eq=False, repr=False, slots=False)
class _Sealed:
    """Lends the methods by which attrs refuses a change, and knows a frozen class."""


def _frozen(written: Any = None, *, kw_only: bool = False) -> Any:
    if written is None:
        return partial(_frozen, kw_only=kw_only)
    by_attrs = partial(attrs.frozen, written, kw_only=kw_only, eq=False, repr=False)
    if any(isinstance(each, cached_property) for each in vars(written).values()):
        return _with_comparisons(by_attrs())  # which gives those their slots
    made = _with_slots(written)
    for name in _FROM_THE_TWIN:
        setattr(made, name, _OnFirstUse(made, name, by_attrs))
    return made


def _with_slots(written: Any) -> Any:
    """Return a copy of a class that has a slot for each field, and refuses changes."""
    hints = written.__annotations__
    fields = [name for name, hint in hints.items() if get_origin(hint) is not ClassVar]
    inherited = {
        name
        for name in fields
        for base in written.__bases__
        if isinstance(getattr(base, name, None), MemberDescriptorType)
    }
    slots = [name for name in fields if name not in inherited]
    if not any(base.__weakrefoffset__ for base in written.__bases__):
        slots.append("__weakref__")
    dropped = {*fields, "__dict__", "__weakref__"}
    body = {name: value for name, value in vars(written).items() if name not in dropped} | {
        "__slots__": tuple(slots),
        "__qualname__": written.__qualname__,
        "__setattr__": _Sealed.__setattr__,
        "__delattr__": _Sealed.__delattr__,
        "__replace__": attrs.evolve,  # for `copy.replace`
    }
    return type(written)(written.__name__, written.__bases__, body)


class _OnFirstUse:
    """Stands for an attribute that attrs makes. Reading any of them completes the class."""

    def __init__(self, made: Any, name: str, make_twin: partial[Any]) -> None:
        self._made, self._name, self._make_twin = made, name, make_twin

    def __get__(self, instance: object, owner: type) -> Any:
        with _COMPLETING:
            if vars(self._made)[self._name] is self:  # or another thread has just done it
                twin = self._make_twin()
                _with_comparisons(self._made, twin)
                for name in _FROM_THE_TWIN:
                    setattr(self._made, name, vars(twin)[name])
        found = vars(self._made)[self._name]
        return found.__get__(instance, owner) if callable(found) else found


def _with_comparisons(made: Any, twin: Any = None) -> Any:
    """Add an `__eq__`, `__hash__` and `__repr__` like those of attrs, which need no compiling."""
    fields = [each for each in attrs.fields(twin or made) if each.eq]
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


def _quick_evolve(record: Any, **changes: object) -> Any:
    """Return a changed copy as `attrs.evolve` does, in a fifth of the time for a large class.

    It is for folds over a whole log. It runs no converter, and copies even `init=False` fields.
    """
    kind: type = type(record)
    copy = _copier(kind)(record)
    for name, value in changes.items():
        setattr(copy, name, value)
    copy.__class__ = kind
    return copy


@cache
def _copier(kind: type) -> Any:
    """Compile a function that copies a record into a subclass whose fields can be assigned."""
    body = {"__slots__": (), "__setattr__": object.__setattr__, "__delattr__": object.__delattr__}
    scope: dict[str, Any] = {"new": partial(object.__new__, type(kind.__name__, (kind,), body))}
    steps = "".join(f"copy.{each.name} = old.{each.name}; " for each in attrs.fields(kind))
    exec(f"def copier(old): copy = new(); {steps}return copy", scope)
    return scope["copier"]


if TYPE_CHECKING:
    from attrs import evolve as quick_evolve
    from attrs import frozen
else:
    frozen, quick_evolve = _frozen, _quick_evolve
