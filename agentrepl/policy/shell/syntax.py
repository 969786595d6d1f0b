"""Defines the part of bash's grammar that can be judged, and splits a word into its pieces."""

import re
from collections.abc import Callable
from typing import Literal

from attrs import Factory, define

from agentrepl.core.frozen import frozen
from agentrepl.core.regex import lazy_regex

MAX_WORDS = 2_000  # of one command, since judging it can take their square


UNPARSED = "cannot be parsed with certainty"
_PLAIN = lazy_regex(r"""[^ \t\n;&|<>()'"\\$`]+""")
_QUOTED = lazy_regex(r"""[^"\\$`]+""")
_NAME = lazy_regex(r"\$([A-Za-z_]\w*|[\d?$!#@*-])", re.ASCII)
# Offsets, subscripts, `!name` and `@P` are left out: each can run what a variable holds.
_BRACED = lazy_regex(
    r"""\$\{(\#?)(\w+)((?:\[(?:\d+|@)\])?(?:(?::?[-+]|[#%/^,])[^$`'"\\{}()\n]*)?)\}""", re.ASCII
)
_SUM = lazy_regex(r"\$\(\([\d +*/%-]+\)\)")
_ANSI = lazy_regex(r"\$'((?:[^'\\]|\\[^c])*)'")
_BACKTICKS = lazy_regex(r"`[^`\\]*`")


class Unproven(Exception):
    """Reports, in a short phrase, what stands in the way of a proof."""


@frozen
class TextPiece:
    text: str
    is_quoted: bool


@frozen
class Variable:
    name: str
    is_quoted: bool
    is_plain: bool = True  # else its value is cut, counted or replaced


@frozen
class Substitution:
    script: "Script"
    is_quoted: bool
    is_file: bool = False  # <(…) or >(…)


@frozen
class UnknownPiece:
    """Stands for a piece of a word that is not worked out here, such as a sum."""


Piece = TextPiece | Variable | Substitution | UnknownPiece
RawWord = tuple[Piece, ...]


@frozen
class Redirect:
    text: str
    operator: str
    target: RawWord  # or a here-document's body


@define
class SimpleCommand:
    text: str = ""
    assignments: list[tuple[str, RawWord]] = Factory(list)
    words: list[RawWord] = Factory(list)
    redirects: list[Redirect] = Factory(list)


@define
class CompoundCommand:
    """Holds a group, a subshell, a branch or a loop.

    Each body of a `branch` may or may not run. `words` are what `for` or `case` goes over.
    """

    kind: Literal["group", "subshell", "branch", "loop"]
    text: str
    bodies: "list[Script]" = Factory(list)
    variable: str = ""
    words: list[RawWord] = Factory(list)
    redirects: list[Redirect] = Factory(list)


@define
class Pipeline:
    joint: str  # the && or || before it
    stages: list[SimpleCommand | CompoundCommand] = Factory(list)
    is_negated: bool = False


@define
class Chain:
    """Holds pipelines that are joined by `&&` and `||`."""

    pipelines: list[Pipeline]
    is_background: bool = False


Script = list[Chain]


def decoded(text: str) -> str:
    """Turn text that has a character for each byte back into the text that it was."""
    return text.encode("latin-1").decode(errors="replace")


class Lexer:
    """Splits a word into its pieces.

    `source` has a character for each byte. `script_at` gives a substitution and its end.
    """

    def __init__(self, source: str, script_at: Callable[[int], tuple[Script, int]]) -> None:
        self._source, self._script_at = source, script_at

    def word(self, at: int, end: int, *, is_document: bool = False) -> RawWord:
        pieces: list[Piece] = []
        is_quoted = is_document
        while at < end:
            if self._source[at] == '"' and not is_document:
                is_quoted = not is_quoted
                piece: Piece = TextPiece("", True)
                at += 1
            else:
                piece, at = self._piece(at, end, is_quoted)
            pieces.append(piece)
        if at != end or is_quoted != is_document:
            raise Unproven(UNPARSED)
        return tuple(pieces)

    def _piece(self, at: int, end: int, is_quoted: bool) -> tuple[Piece, int]:
        source, char = self._source, self._source[at]
        if run := (_QUOTED if is_quoted else _PLAIN).match(source, at, end):
            return TextPiece(decoded(run[0]), is_quoted), run.end()
        if char == "\\":
            following = source[at + 1 : at + 2]
            if following == "\n":
                return TextPiece("", is_quoted), at + 2
            if following > "\x7f" or (is_quoted and following not in '$`"\\'):
                return TextPiece("\\" if is_quoted else "", True), at + 1
            return TextPiece(following, True), at + 2
        if char == '"':
            return TextPiece(char, True), at + 1
        if char == "'" and (close := source.find("'", at + 1, end)) > 0:
            return TextPiece(decoded(source[at + 1 : close]), True), close + 1
        if char == "$":
            return self._dollar(at, end, is_quoted)
        if (ticks := _BACKTICKS.match(source, at)) or source.startswith(("<(", ">("), at):
            script, after = self._script_at(at)
            if not ticks or after == ticks.end():
                return Substitution(script, is_quoted, is_file=not ticks), after
        raise Unproven(UNPARSED)

    def _dollar(self, at: int, end: int, is_quoted: bool) -> tuple[Piece, int]:
        source = self._source
        if found := _NAME.match(source, at, end):
            if source.startswith("\\\n", found.end()):  # the name goes on
                raise Unproven(UNPARSED)
            return Variable(found[1], is_quoted and found[1] != "@"), found.end()
        if found := _BRACED.match(source, at, end):
            is_plain = not (found[1] or found[3])
            return Variable(found[2], is_quoted and "[@]" not in found[3], is_plain), found.end()
        if found := _SUM.match(source, at, end):
            return UnknownPiece(), found.end()
        if source.startswith(("$((", "$[", "${", "$\\\n"), at):
            raise Unproven("has an expansion that can run code")
        if source.startswith("$(", at):
            script, after = self._script_at(at)
            return Substitution(script, is_quoted), after
        if not is_quoted and (found := _ANSI.match(source, at, end)):
            if re.search(r"\\[^nrt]", found[1]):
                return UnknownPiece(), found.end()
            text = found[1].replace("\\n", "\n").replace("\\r", "\r").replace("\\t", "\t")
            return TextPiece(decoded(text), True), found.end()
        if not is_quoted and source.startswith(("$'", '$"'), at):
            raise Unproven(UNPARSED)
        return TextPiece("$", True), at + 1
