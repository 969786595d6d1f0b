"""A block laid out at one width, lazily."""

from typing import Protocol

from agentrepl.render.blocks import Location
from agentrepl.render.fragments import Line


class Sheet(Protocol):
    """A sequence of parts, each of which becomes one or a few screen lines when it is asked for.

    A part is about one source line, so a reader can hold a place, or go to the end, without
    anything off screen being formatted. A very long source line is several parts.
    """

    def __len__(self) -> int: ...

    def lines(self, part: int) -> list[Line]:
        """At least one line. Each is free of control characters and fits the width."""

    def source(self, part: int) -> str:
        """The part as it would be copied, with its newline if it ends a source line."""

    def location(self, part: int) -> Location | None: ...
