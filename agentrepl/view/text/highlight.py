"""This module colours code by its syntax, a fixed chunk of lines at a time."""

import re
import threading
from collections.abc import Callable, Sequence
from functools import cache, lru_cache, partial
from posixpath import basename, splitext
from typing import TYPE_CHECKING

from agentrepl.core.runtime.threads import in_background
from agentrepl.view.text.fragments import Fragment, Line, plain

if TYPE_CHECKING:
    from pygments.lexer import Lexer

_LONGEST_LINE = 400
_CHUNK_LINES = 24
_KEPT_CHUNKS = 16
# A chunk may start or end inside a string or a comment, so the lexer sees a little around it.
_LINES_BEFORE = 48
_LINES_AFTER = 48
_DEFINITION = re.compile(r"\s*(?:(?:async|pub|export) )*(?:def|class|fn|func|function) \w")
_TRIPLE_QUOTE = re.compile("\"\"\"|'''")
_BEFORE_STRING = re.compile(r"(?:[:=(\[{,+\\]|\b(?:[rbfu]{1,2}|return))$|^\s*#")
_LOADING = threading.Lock()  # threads that import pygments together can see its modules half made

_ROLES = {
    "Keyword": "class:code.keyword",
    "Keyword.Constant": "class:code.builtin",
    "Keyword.Type": "class:code.type",
    "Literal.String": "class:code.string",
    "Literal.Number": "class:code.number",
    "Comment": "class:code.comment",
    "Comment.Preproc": "class:code.keyword",
    "Comment.PreprocFile": "class:code.string",
    "Name.Function": "class:code.function",
    "Name.Decorator": "class:code.function",
    "Name.Attribute": "class:code.function",
    "Name.Tag": "class:code.function",
    "Name.Class": "class:code.type",
    "Name.Exception": "class:code.type",
    "Name.Builtin": "class:code.builtin",
    "Operator": "class:code.operator",
    "Operator.Word": "class:code.keyword",
    "Generic.Heading": "class:code.keyword",
    "Generic.Subheading": "class:code.keyword",
    "Generic.Prompt": "class:code.comment",
    "Generic.Inserted": "class:added",
    "Generic.Deleted": "class:removed",
}


class Highlighter:
    """Finds and caches lexers, which take up to 100 ms each to load.

    With `on_ready` they load in a thread, which calls it when text that was given out plain can
    have colours. Without it they load at once.
    """

    def __init__(self, on_ready: Callable[[], None] | None = None) -> None:
        self._on_ready = on_ready
        self._lexers: dict[tuple[str, str], Lexer | None] = {}

    def lexer(self, language: str, path: str) -> "Lexer | None":
        """Return the lexer for a language or path, or None if there is none or it is loading."""
        name = basename(path)
        suffix = splitext(name)[1]
        # Files of one kind share a lexer, but CMakeLists.txt is known by its whole name.
        key = language.lower(), name if suffix in ("", ".txt") else f"file{suffix}"
        if any(key) and key not in self._lexers:
            self._lexers[key] = None
            if self._on_ready:
                in_background(partial(self._load, key))
            else:
                self._load(key)
        return self._lexers.get(key)

    def _load(self, key: tuple[str, str]) -> None:
        with _LOADING:
            lexer = self._lexers[key] = _find_lexer(*key)
        if lexer and self._on_ready:
            self._on_ready()


def _find_lexer(language: str, file_name: str) -> "Lexer | None":
    from pygments.lexers import get_lexer_by_name, get_lexer_for_filename
    from pygments.util import ClassNotFound

    attempts: list[tuple[Callable[[str], Lexer], str]] = [
        (get_lexer_by_name, language),
        (get_lexer_by_name, _sole_claimant(f"file.{language}" if language else file_name)),
        (get_lexer_for_filename, language and f"file.{language}"),
        (get_lexer_for_filename, file_name),
    ]
    for find, name in attempts:
        if name:
            try:
                lexer = find(name)
            except ClassNotFound:
                continue
            lexer.stripnl = False
            return lexer
    return None


def _sole_claimant(file_name: str) -> str:
    """Return the one language that has this suffix, or "" if there is not exactly one.

    Asked by file name, Pygments would first compile every pattern that it has.
    """
    from pygments.lexers import get_all_lexers

    pattern = f"*{file_name.removeprefix('file')}"
    names = [aliases for _, aliases, globs, _ in get_all_lexers(plugins=False) if pattern in globs]
    return names[0][0] if file_name.startswith("file.") and len(names) == 1 and names[0] else ""


class HighlightedCode:
    """Colours one piece of code, whose lines `read(start, stop)` gives without their ends.

    An excerpt is cut from the middle of a file, and so may begin inside a string.
    """

    def __init__(
        self,
        highlighter: Highlighter,
        read: Callable[[int, int], Sequence[str]],
        language: str = "",
        path: str = "",
        *,
        is_excerpt: bool = False,
    ) -> None:
        self._is_excerpt = is_excerpt
        self._lexer = partial(highlighter.lexer, language, path)
        self._read = read
        self._chunks: dict[int, Sequence[Line]] = {}

    def line(self, index: int, text: str) -> Line:
        """Return line `index`, whose text is `text`, as raw fragments."""
        if len(text) > _LONGEST_LINE or not (lexer := self._lexer()):
            return [("", text)]
        chunk, within = divmod(index, _CHUNK_LINES)
        if chunk not in self._chunks:
            if len(self._chunks) >= _KEPT_CHUNKS:
                self._chunks.clear()
            self._chunks[chunk] = self._lex_chunk(lexer, chunk * _CHUNK_LINES)
        lines = self._chunks[chunk]
        # Lexers may drop or rewrite characters. The text matters more than its colours.
        if within < len(lines) and plain(lines[within]) == text:
            return lines[within]
        return [("", text)]

    def _lex_chunk(self, lexer: "Lexer", first: int) -> Sequence[Line]:
        start = max(0, first - _LINES_BEFORE)
        lines = [
            "" if len(line) > _LONGEST_LINE else line.replace("\r", " ")
            for line in self._read(start, first + _CHUNK_LINES + _LINES_AFTER)
        ]
        before = first - start
        skipped = _likely_top_level(lines[: before + 1]) if start else 0
        text = "\n".join(lines[skipped : before + _CHUNK_LINES])
        # Some lexers know a comment only once they see its end.
        if text.rfind("/*") > text.rfind("*/") or text.rfind("<!--") > text.rfind("-->"):
            text = "\n".join(lines[skipped:])
        is_cut = self._is_excerpt and not start and lexer.name == "Python"
        if is_cut and (quote := _open_quote(lines)):
            return _lex(lexer, f"{quote}\n{text}\n")[before + 1 :]
        return _lex(lexer, text + "\n")[before - skipped :]


def _open_quote(lines: Sequence[str]) -> str:
    """Return the first triple quote in some Python if it seems to end a string, or else ""."""
    previous = ""
    for index, line in enumerate(lines):
        if quote := _TRIPLE_QUOTE.search(line):
            if line[quote.end() :].strip(" ),"):
                return ""
            if leading := line[: quote.start()].rstrip() or previous:
                return "" if _BEFORE_STRING.search(leading) else quote[0]
            # With nothing above it, go by what follows: a docstring begins with a capital.
            return "" if "".join(lines[index + 1 : index + 2]).lstrip()[:1].isupper() else quote[0]
        previous = line.rstrip() or previous
    return ""


def _likely_top_level(lines: Sequence[str]) -> int:
    """Return the index of the last line that seems to be in no string or comment."""
    backwards = range(len(lines) - 1, 0, -1)
    definitions = (index for index in backwards if _DEFINITION.match(lines[index]))
    unindented = (index for index in backwards if lines[index][:1].strip() and not lines[index - 1])
    comments = (index for index in backwards if lines[index].lstrip().startswith("/*"))
    return max(next(definitions, 0), next(comments, 0)) or next(unindented, len(lines) - 1)


@lru_cache(maxsize=64)
def _lex(lexer: "Lexer", text: str) -> Sequence[Line]:
    lines: list[list[Fragment]] = [[]]
    for token, value in lexer.get_tokens(text):
        style = _role(token)
        for index, piece in enumerate(value.split("\n")):
            if index:
                lines.append([])
            line = lines[-1]
            if line and line[-1][0] == style:
                line[-1] = style, line[-1][1] + piece
            elif piece:
                line.append((style, piece))
    return lines


@cache
def _role(token: tuple[str, ...]) -> str:
    names = (".".join(token[:length]) for length in range(len(token), 0, -1))
    return next((_ROLES[name] for name in names if name in _ROLES), "")
