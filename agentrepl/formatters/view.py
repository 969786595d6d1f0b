"""What a formatter returns, and how it is registered."""

from collections.abc import Callable, Sequence
from enum import StrEnum

from attrs import field, frozen

from agentrepl.calls import Call
from agentrepl.render.blocks import Block, Location
from agentrepl.render.fragments import Line


class Fold(StrEnum):
    LINE = "line"
    PREVIEW = "preview"
    FULL = "full"


class Keep(StrEnum):
    """Which lines a preview keeps of a longer body."""

    HEAD = "head"
    TAIL = "tail"
    ENDS = "ends"


@frozen
class View:
    """A call, ready to be drawn. Text is raw; shared code cleans, fits and wraps it.

    That code also adds the status, the duration, progress, nested rows, and the error of a call
    that did not succeed. It makes a fragment of `class:path` relative to the workspace and
    shortens it in the middle, and shows the whole of a cut `argument` in the full view.
    """

    title: Line
    argument: Line = ()
    summary: Line = ()
    body: Sequence[Block] = ()
    preview: Sequence[Block] | None = field(default=None, kw_only=True)  # None: the body
    preview_lines: int = field(default=5, kw_only=True)
    keep: Keep = field(default=Keep.HEAD, kw_only=True)
    total_lines: int | None = field(default=None, kw_only=True)  # if the preview holds fewer
    details: Line = field(default=(), kw_only=True)  # one more line, in the full view
    sigil: str = field(default="", kw_only=True)  # stands for the title outside stacks: "$"
    subject: str = field(default="", kw_only=True)  # the command, path or URL, for copying
    location: Location | None = field(default=None, kw_only=True)


@frozen
class Formatter:
    """A pure function for the tools whose names match one of `names`, which may be globs.

    The default fold is fixed here, not per call, so that a row never changes its stack.
    """

    names: tuple[str, ...]
    function: Callable[[Call], View]
    fold: Fold = Fold.PREVIEW
