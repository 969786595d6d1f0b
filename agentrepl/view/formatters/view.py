"""This module defines a `Formatter` and the `View` that it returns, and checks a view."""

from collections.abc import Callable, Sequence
from enum import StrEnum

from attrs import field

from agentrepl.core.calls import Call, FileChange
from agentrepl.core.frozen import frozen
from agentrepl.view.text.blocks import Block, Code, Diff, Location, Markdown, Output, Styled, Text
from agentrepl.view.text.fragments import Line, unknown_style_word


class Fold(StrEnum):
    """Says how much of an entry is shown."""

    LINE = "line"
    PREVIEW = "preview"
    FULL = "full"


class Keep(StrEnum):
    """Says which lines a preview keeps of a longer body."""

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
    """Describes a call, ready to be drawn. Text is raw; shared code cleans, fits and wraps it.

    That code also adds the status, the duration, progress, nested rows, and the error of a call
    that did not succeed. It makes a fragment of `class:path` relative to the workspace and shortens
    it in the middle, and shows the whole of a cut `argument` in the full view. A plain string may
    stand for a line or for a block.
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
    caption: str = field(default="", kw_only=True)  # one line above the preview
    sigil: str = field(default="", kw_only=True)  # stands for the title outside stacks: "$"
    subject: str = field(default="", kw_only=True)  # the command, path or URL, for copying
    location: Location | None = field(default=None, kw_only=True)


@frozen
class Formatter:
    """Ties a pure function to the tools whose names match one of `names`, which may be globs.

    The default fold is fixed here, not per call, so that a row never changes its stack.
    """

    names: tuple[str, ...]
    function: Callable[[Call], View]
    fold: Fold = Fold.PREVIEW
    source: str = ""  # the plugin that it came from

    def __call__(self, call: Call) -> View:
        return self.function(call)


def check_view(view: object) -> View:
    """Return the view, or raise `TypeError` naming the field that could not be drawn."""
    if not isinstance(view, View):
        raise TypeError(f"returned {type(view).__name__}, not a View")
    is_sound = {
        "title": _is_line(view.title),
        "argument": _is_line(view.argument),
        "summary": _is_line(view.summary),
        "details": _is_line(view.details),
        "body": _are_blocks(view.body),
        "preview": view.preview is None or _are_blocks(view.preview),
        "preview_lines": isinstance(view.preview_lines, int) and view.preview_lines >= 0,
        "keep": isinstance(view.keep, Keep),
        "total_lines": isinstance(view.total_lines, int | None),
        "caption": isinstance(view.caption, str),
        "sigil": isinstance(view.sigil, str),
        "subject": isinstance(view.subject, str),
        "location": _is_location(view.location),
    }
    for name, sound in is_sound.items():
        if not sound:
            raise TypeError(f"the view's {name} is malformed")
    return view


def _is_line(line: object) -> bool:
    return isinstance(line, list | tuple) and all(
        isinstance(fragment, tuple)
        and len(fragment) == 2
        and _is_style(fragment[0])
        and isinstance(fragment[1], str)
        for fragment in line
    )


def _is_style(style: object) -> bool:
    if isinstance(style, str) and (word := unknown_style_word(style)):
        raise TypeError(f"{word!r} is not a style")
    return isinstance(style, str)


def _is_location(location: object) -> bool:
    return location is None or (
        isinstance(location, Location)
        and isinstance(location.path, str)
        and isinstance(location.line, int | None)
    )


def _are_blocks(blocks: object) -> bool:
    return isinstance(blocks, list | tuple) and all(map(_is_block, blocks))


def _is_block(block: object) -> bool:
    match block:
        case Text(str(), style):
            return _is_style(style)
        case (
            Markdown(str())
            | Output(str(), str() | None)
            | Code(str(), str(), path=str(), first_line=int() | None)
            | Diff(FileChange(str(), tuple() | list()))
        ):
            return True
        case Styled(Sequence() as lines, Sequence() as locations):
            return (
                all(map(_is_line, lines))
                and len(locations) in (0, len(lines))
                and all(map(_is_location, locations))
            )
    return False
