"""The quotes and list items that a line is in, and text that puts a parser back in them."""

import re
from typing import NamedTuple

from agentrepl.render.fragments import Fragment

_MARKER = re.compile(r"[ \t]*(?:>|[-+*]|\d+[.)])")
_PADDING = re.compile(r"(?: {1,4}|\t)(?=\S)")


class Container(NamedTuple):
    hang: Fragment
    marker: Fragment | None  # until it has been shown
    is_quote: bool
    line: int  # that opens it
    above: str | None  # what stands for the lines that opened those around it
    prefix: str | None  # of its line, up to its content; None where tabs leave that in doubt

    def opening(self, content: str = "#") -> str | None:
        """An empty heading, as by default, is content that nothing after it can join."""
        if self.above is None or self.prefix is None:
            return None
        return f"{self.above}{self.prefix}{content}\n"


def nested(
    outer: list[Container], line: int, text: str, hang: Fragment, marker: Fragment | None = None
) -> Container:
    """What opens on a line whose text is given: an item if it has a marker, else a quote."""
    end = 0
    for _ in range(1 + sum(each.is_quote or each.line == line for each in outer)):
        end = found.end() if (found := _MARKER.match(text, end)) else len(text)
    prefix: str | None = f"{text[:end]} "
    if marker and (padding := _PADDING.match(text, end)):
        prefix = text[: padding.end()]
    elif marker and text[end:].strip(" ") and not text.startswith(" " * 5, end):
        prefix = None
    return Container(hang, marker, marker is None, line, leading_to(outer, line), prefix)


def leading_to(containers: list[Container], line: int) -> str | None:
    """Text after which a line that starts a block is read as it was in its place."""
    if not containers:
        return ""
    inner = containers[-1]
    return inner.above if inner.line == line else inner.opening()
