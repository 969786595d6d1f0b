"""Defines a check parser, and the lines of output that it is given."""

import re
from collections import Counter
from collections.abc import Callable, Iterator

from agentrepl.core.calls import Check
from agentrepl.core.escapes import drop_sequences
from agentrepl.core.frozen import frozen

MAX_LINE_CHARACTERS = 1000
NUMBER = r"\d{1,9}"
# A search holds the interpreter's lock, so none may go through more than this at once.
_CHUNK_CHARACTERS = 32_000
_LONG_LINE = re.compile(rf"(\n[^\n]{{{MAX_LINE_CHARACTERS}}})[^\n]+")
_COUNT = re.compile(rf"\b({NUMBER}) ([a-z]+)")
_LIBRARY = re.compile(r"(?:site-packages|node_modules|/lib/python[\d.]+)/|^(?:node:|<|/rustc/)")


def line_pattern(*alternatives: str) -> re.Pattern[str]:
    """Compile a pattern for whole lines. Its leading newline lets a search skip to the next."""
    return re.compile(rf"\n(?:{'|'.join(alternatives)})(?=\n)")


class Lines:
    """Holds output without its escape sequences, and with the end of each long line cut off."""

    def __init__(self, text: str, checkpoint: Callable[[], None] = lambda: None) -> None:
        self._checkpoint = checkpoint
        self._chunks: list[str] = []
        start = 0
        while start < len(text):
            checkpoint()
            end = text.find("\n", start + _CHUNK_CHARACTERS) + 1 or len(text)
            chunk = drop_sequences(text[start : min(end, start + 2 * _CHUNK_CHARACTERS)])
            chunk = chunk.replace("\r\n", "\n").removesuffix("\n")
            self._chunks.append(_LONG_LINE.sub(r"\1", f"\n{chunk}\n"))
            start = end

    def has(self, *words: str) -> bool:
        return any(word in chunk for chunk in self._chunks for word in words)

    def matching(self, pattern: re.Pattern[str]) -> Iterator[re.Match[str]]:
        """Yield a match for each line that fits a `line_pattern`."""
        for chunk in self._chunks:
            self._checkpoint()
            yield from pattern.finditer(chunk)


@frozen
class Parser:
    """Ties a tool's parser to what its output is known by.

    `parse` is tried only if the output holds one of `signs`. `passing` is a pattern for the lines
    that say no more than that a test ran or passed, which the model can do without.
    `lookalike` is another program that prints the same, so a command that names it alone is not
    taken for this tool. A parser that `adds_up` has no one closing tally to go by, so it counts too
    few in output that is cut.
    """

    parse: Callable[[Lines], Check | None]
    signs: tuple[str, ...]
    passing: str = ""
    lookalike: str = ""
    adds_up: bool = False


def counts(tally: str) -> Counter[str]:
    """Read a tally such as `2 failed, 46 passed` into numbers by word."""
    return Counter({word: int(number) for number, word in _COUNT.findall(tally)})


def is_library(path: str) -> bool:
    """Return whether a frame of a traceback is in code that the user did not write."""
    return _LIBRARY.search(path) is not None
