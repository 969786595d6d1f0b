"""What a formatter returns, and how it is registered."""

from collections.abc import Callable, Sequence
from enum import StrEnum

from attrs import field

from agentrepl.calls import Call
from agentrepl.records import frozen
from agentrepl.render.blocks import Block, Location, Output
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


def _line(line: str | Line) -> Line:
    if isinstance(line, str):
        return [("", line)] if line else ()
    return line


def _title(title: str | Line) -> Line:
    return [("class:call.title", title)] if isinstance(title, str) else title


def _blocks(blocks: str | Block | Sequence[str | Block]) -> Sequence[Block]:
    items = [blocks] if isinstance(blocks, str | Block) else blocks
    return [Output(item) if isinstance(item, str) else item for item in items if item != ""]


def _preview(blocks: str | Block | Sequence[str | Block] | None) -> Sequence[Block] | None:
    return None if blocks is None else _blocks(blocks)


@frozen
class View:
    """A call, ready to be drawn. Text is raw; shared code cleans, fits and wraps it.

    That code also adds the status, the duration, progress, nested rows, and the error of a call
    that did not succeed. It makes a fragment of `class:path` relative to the workspace and
    shortens it in the middle, and shows the whole of a cut `argument` in the full view.
    A plain string may stand for a line or for a block.
    """

    title: Line = field(converter=_title)
    argument: Line = field(default=(), converter=_line)
    summary: Line = field(default=(), converter=_line)
    body: Sequence[Block] = field(default=(), converter=_blocks)
    # None: the body
    preview: Sequence[Block] | None = field(default=None, converter=_preview, kw_only=True)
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
    source: str = ""  # the plugin that it came from

    def __call__(self, call: Call) -> View:
        return self.function(call)
