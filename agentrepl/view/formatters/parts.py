"""Formatters use these helpers to read a call's arguments and to build the pieces of a view."""

from collections.abc import Mapping
from typing import TypeVar

from agentrepl.core.calls import Call, Status
from agentrepl.core.frozen import frozen
from agentrepl.core.humanize import plural
from agentrepl.core.json_data import Json
from agentrepl.view.text.blocks import Block, Location, Markdown, Text
from agentrepl.view.text.fragments import Fragment, Line
from agentrepl.view.text.glyphs import JOINT

# Longer text is shown as it is: taking it apart would hold up a frame.
MAX_PARSED_CHARACTERS = 200_000
CLEAN_EXIT = "exit 0"  # the note that a crowded row loses first, since its mark says as much

T = TypeVar("T")


def title(text: str) -> Line:
    return [("class:call.title", text)]


def styled(style: str, text: str) -> list[Fragment]:
    return [(style, text)] if text else []


def joined(*parts: str | Line) -> list[Fragment]:
    """Join the parts that are not empty, with a dot between them."""
    line: list[Fragment] = []
    for part in filter(None, parts):
        if line:
            line.append(("", JOINT))
        line.extend([("", part)] if isinstance(part, str) else part)
    return line


def clipped(text: str, length: int) -> str:
    """Return the start of a text, on one line."""
    start = " ".join(text[: length * 4].split())
    return start if len(start) <= length and len(text) <= length * 4 else start[: length - 1] + "…"


def prose(text: str) -> Block:
    """Return text as a markdown block, or as plain text if it is too long to parse."""
    return Markdown(text) if len(text) <= MAX_PARSED_CHARACTERS else Text(text)


def succeeded(call: Call) -> bool:
    return call.status is Status.SUCCEEDED


def is_ok_so_far(call: Call) -> bool:
    """Return whether the call has succeeded, or still may."""
    return call.status.is_open or succeeded(call)


def result_text(call: Call) -> str:
    """Return what a call gave back if it succeeded. The text of any other result is its error."""
    return call.result.shown if call.result and succeeded(call) else ""


def count(call: Call, noun: str) -> str:
    """Return `3 files`, `no files`, or `100+ files` where the tool stopped counting."""
    number = call.facts.count
    if number is None or not succeeded(call):
        return ""
    nouns = plural(2 if call.facts.is_partial else number, noun).partition(" ")[2]
    if call.facts.is_partial:
        return f"{number:,}+ {nouns}"
    return f"{number:,} {nouns}" if number else f"no {nouns}"


def path_location(path: str, line: int | None = None) -> Location | None:
    return Location(path, line) if path else None


class UnexpectedArguments(Exception):
    """Signals that a call's arguments do not have the shape that its formatter knows."""


@frozen
class Arguments:
    """Reads a call's arguments, raising `UnexpectedArguments` for one of the wrong shape.

    Each method takes the names that an argument goes by, and uses the first that is there. Nothing
    is raised while the arguments `may_be_cut`.
    """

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
        """Return, as text, an argument that some agents give as text and others as a number."""
        value = next((self.values[name] for name in names if self.has(name)), None)
        return str(value) if type(value) is int else self.text(*names)

    def number(self, name: str) -> int | None:
        """Return a numeric option. It only adds to the view, so a wrong one is passed over."""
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
