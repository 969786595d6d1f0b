"""Strips markdown of its marks a line at a time, so that it can be said while it streams."""

import re
from itertools import groupby

from agentrepl.view.text.fragments import plain
from agentrepl.view.text.markdown.inline import inline

_FENCE = re.compile(r"\s*(?:[-*+] +|\d+[.)] +)?(`{3,}(?=[^`]*$)|~{3,})\s*(\S*)")
_DECORATION = re.compile(r"[\s|:]*(?:[-*_=][\s|:]*){3,}|\|[\s|:-]*|[\s>]*")
_ITEM = re.compile(r"(\s*)(?:[-*+]|(\d+[.)])) +(?:\[([ xX])\] +)?")
_HEADING = re.compile(r" {0,3}#{1,6} +")
_QUOTE = re.compile(r" {0,3}(?:> ?)+")
_CELL = re.compile(r"((?:\\.|`[^`]*`|[^|])++)")
_TASKS = {None: "", " ": "to do: ", "x": "done: ", "X": "done: "}


class ProseReader:
    """Converts one markdown text, remembering whether it is inside a block of code."""

    def __init__(self) -> None:
        self._fence = ""

    def read(self, text: str) -> list[str]:
        """Return what to say for `text`, which is the next whole lines of the markdown."""
        lines = text.removesuffix("\n").split("\n") if text else []
        said = (self._read_line(line.removesuffix("\r")) for line in lines)
        return [line for line in said if line is not None]

    def _read_line(self, line: str) -> str | None:
        if self._fence:
            if line.strip().startswith(self._fence) and not line.strip().strip(self._fence[0]):
                self._fence = ""
                return "end of code"
            return line
        if fence := _FENCE.match(line):
            self._fence = fence[1]
            return f"{fence[2]} code:".lstrip()
        return None if _DECORATION.fullmatch(line) else _words(line)


def _words(line: str) -> str:
    if quote := _QUOTE.match(line):
        return "quote: " + _words(line[quote.end() :])
    if heading := _HEADING.match(line):
        return "heading: " + _unmarked(line[heading.end() :])
    if item := _ITEM.match(line):
        rest = line[item.end() :]
        words = plain(inline(rest)) if item[3] else _unmarked(rest)  # "done" says it already
        return f"{item[1]}{item[2] or '-'} {_TASKS[item[3]]}{words}"
    if line.startswith(("    ", "\t")):
        return line  # it may be code
    if line.lstrip().startswith("|"):
        return "; ".join(_unmarked(cell.strip()) or "blank" for cell in _CELL.findall(line.strip()))
    return _unmarked(line)


def _unmarked(text: str) -> str:
    """Remove inline marks. Struck text is named, as it means the opposite without its mark."""
    runs = groupby(inline(text), key=lambda fragment: "class:strike" in fragment[0])
    said = ((is_struck, plain(list(run))) for is_struck, run in runs)
    return "".join(f"(struck out: {words})" if is_struck else words for is_struck, words in said)
