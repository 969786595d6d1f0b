"""From a block to its sheet, and to its whole text."""

from agentrepl.view.text.blocks import Block, Code, Diff, Markdown, Output, Styled, Text
from agentrepl.view.text.diff import DiffSheet
from agentrepl.view.text.escapes import strip_escapes
from agentrepl.view.text.output import OutputSheet, read_output
from agentrepl.view.text.sheet import Frame, Look, Sheet
from agentrepl.view.text.text_sheets import CodeSheet, StyledSheet, TextSheet


def lay_out(
    block: Block,
    width: int,
    look: Look,
    *,
    wrap: bool = True,
    split: bool = False,
    strict: bool = False,
    previous: Sheet | None = None,
) -> Sheet:
    """A block at one width. An empty block has no parts.

    Without `wrap`, each part is one line, clipped. With `split`, a diff goes side by side where
    there is room. `strict` is for what the user approves: nothing is dropped or hidden, so markup
    and escape sequences show as they are written. `previous` is a sheet of an earlier version of
    the block, at any width, whose work is reused if the source only grew.
    """
    frame = Frame(max(1, width), look, wrap, strict)
    match block:
        case Text():
            return TextSheet(block.source, block.style, frame)
        case Styled():
            return StyledSheet(block, frame)
        case Code():
            return CodeSheet(block, frame)
        case Output():
            return OutputSheet(*read_output(block), frame)
        case Diff():
            return DiffSheet(block.change, frame, split=split)
        case Markdown() if strict:
            return CodeSheet(Code(block.source, "markdown"), frame)
        case Markdown():
            from agentrepl.view.text.markdown.chapters import ChapteredSheet

            return ChapteredSheet(block, frame, previous)


def full_text(block: Block) -> str:
    """All of a block's text, for copying and searching. Output comes without its escapes."""
    return strip_escapes(read_output(block)[0]) if isinstance(block, Output) else block.source
