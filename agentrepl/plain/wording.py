"""Blocks and summaries as lines of words. Nothing is wrapped: that is left to the terminal."""

import re
from collections.abc import Iterable, Iterator

from agentrepl.calls import Hunk
from agentrepl.plain.prose import ProseReader
from agentrepl.render.blocks import Block, Code, Diff, Markdown, Output, Styled
from agentrepl.render.clean import reveal
from agentrepl.render.escapes import strip_escapes
from agentrepl.render.fragments import Line
from agentrepl.render.output import read_output

_COUNT = re.compile(r"[+−-]([\d,]+) ?")
_COUNTED = {"class:added": "{} added, ", "class:removed": "{} removed"}


def indented(lines: Iterable[str]) -> list[str]:
    """Outside text is set in, so that it cannot pass for a line of ours."""
    return ["  " + line if line else "" for line in lines]


def labelled(label: str, text: str) -> list[str]:
    first, *others = split(text) or [""]
    return [f"{label}: {first}", *indented(others)]


def split(text: str) -> list[str]:
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def spoken(line: Line) -> str:
    """A formatter's own words, such as a summary, without their signs."""
    return _counted(line).replace(" · ", ", ").replace("…", "...").replace(",  ", ", ")


def block_lines(block: Block, *, strict: bool = False) -> list[str]:
    """`strict` is for what the user approves: markup stays, and what is invisible is spelled."""
    if isinstance(block, Diff):
        lines = [line for hunk in block.change.hunks for line in _hunk_lines(hunk)]
    elif isinstance(block, Styled):
        lines = [_counted(line) for line in block.lines]
    elif strict:
        lines = block.source.rstrip("\n").split("\n")
    elif isinstance(block, Markdown):
        lines = ProseReader().read(block.source)
    elif isinstance(block, Output):
        text, note = read_output(block)
        lines = split(strip_escapes(text)) + split(note)
    elif isinstance(block, Code) and block.first_line is not None:
        lines = [f"{n}: {line}" for n, line in enumerate(split(block.source), block.first_line)]
    else:
        lines = split(block.source)
    return [reveal(line).replace("\n", "\\n") for line in lines] if strict else lines


def _counted(line: Line) -> str:
    """`+3 −1` becomes `3 added, 1 removed`."""
    return "".join(
        _COUNTED[style].format(count[1])
        if style in _COUNTED and (count := _COUNT.fullmatch(text))
        else text
        for style, text in line
    )


def _hunk_lines(hunk: Hunk) -> Iterator[str]:
    old, new = hunk.old_start, hunk.new_start
    for line in hunk.lines:
        sign, text = line[:1], line[1:]
        if sign == "\\":
            yield "no newline at the end of the file"
            continue
        word = {"-": "removed", "+": "added"}.get(sign, "same")
        number = old if sign == "-" else new
        yield f"{word}: {text}" if number is None else f"{word} {number}: {text}"
        old = old if old is None or sign == "+" else old + 1
        new = new if new is None or sign == "-" else new + 1
