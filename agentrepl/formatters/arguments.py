"""Reading a call's arguments, which a model wrote and which may still be arriving."""

from collections.abc import Mapping
from typing import TypeVar

from agentrepl.calls import Call, Json, Status
from agentrepl.records import frozen

T = TypeVar("T")


class UnexpectedArguments(Exception):
    """The arguments do not have the shape that this formatter knows."""


@frozen
class Arguments:
    """Each reader takes the names that an argument goes by, and uses the first that is there."""

    values: Json
    may_be_cut: bool

    @classmethod
    def of(cls, call: Call) -> "Arguments":
        # An interruption leaves the arguments as far as they had come.
        was_stopped = call.status in (Status.CANCELLED, Status.INTERRUPTED)
        return cls(call.arguments, call.is_streaming or was_stopped)

    def has(self, *names: str) -> bool:
        return any(self.values.get(name) is not None for name in names)

    def required(self, *names: str) -> str:
        self.expect(*names)
        return self.text(*names)

    def expect(self, *names: str) -> None:
        if not self.may_be_cut and not self.has(*names):
            raise UnexpectedArguments(f"{names[0]} is missing")

    def text(self, *names: str) -> str:
        return self._typed(names, str, "text") or ""

    def scalar(self, *names: str) -> str:
        """An argument that some agents give as text and others as a number."""
        value = next((self.values[name] for name in names if self.has(name)), None)
        return str(value) if type(value) is int else self.text(*names)

    def number(self, name: str) -> int | None:
        """An option that only adds to the view, so a wrong one is passed over."""
        value = self.values.get(name)
        if isinstance(value, str) and value.isdecimal() and len(value) < 16:
            return int(value)
        return value if type(value) is int else None

    def flag(self, *names: str) -> bool:
        return any(self.values.get(name) in (True, "true") for name in names)

    def objects(self, *names: str) -> list["Arguments"]:
        self.expect(*names)
        items = self._typed(names, list, "a list") or []
        objects = [Arguments(item, self.may_be_cut) for item in items if isinstance(item, Mapping)]
        if len(objects) < len(items) and not self.may_be_cut:
            raise UnexpectedArguments(f"{names[0]} should be a list of objects")
        return objects

    def inner(self, name: str) -> "Arguments":
        return Arguments(self._typed((name,), dict, "an object") or {}, self.may_be_cut)

    def _typed(self, names: tuple[str, ...], kind: type[T], expected: str) -> T | None:
        for name in names:
            value = self.values.get(name)
            if isinstance(value, kind):
                return value
            if value is not None and not self.may_be_cut:
                raise UnexpectedArguments(f"{name} should be {expected}")
        return None
