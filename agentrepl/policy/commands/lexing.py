"""Reads the inside of a word by bash's rules, where tree-sitter's are only close to them."""

import re
from collections.abc import Callable

from agentrepl.policy.commands.nodes import (
    Piece,
    RawWord,
    Script,
    Substitution,
    Text,
    Unknown,
    Unproven,
    Variable,
)

UNPARSED = "cannot be parsed with certainty"
_PLAIN = re.compile(r"""[^ \t\n;&|<>()'"\\$`]+""")
_QUOTED = re.compile(r"""[^"\\$`]+""")
_NAME = re.compile(r"\$([A-Za-z_]\w*|[\d?$!#@*-])", re.ASCII)
# Offsets, subscripts, `!name` and `@P` are left out: each can run what a variable holds.
_BRACED = re.compile(
    r"""\$\{(\#?)(\w+)((?:\[(?:\d+|@)\])?(?:(?::?[-+]|[#%/^,])[^$`'"\\{}()\n]*)?)\}""", re.ASCII
)
_SUM = re.compile(r"\$\(\([\d +*/%-]+\)\)")
_ANSI = re.compile(r"\$'((?:[^'\\]|\\[^c])*)'")
_BACKTICKS = re.compile(r"`[^`\\]*`")


def decoded(text: str) -> str:
    return text.encode("latin-1").decode(errors="replace")


class Lexer:
    """`source` has a character for each byte. `script_at` gives a substitution and its end."""

    def __init__(self, source: str, script_at: Callable[[int], tuple[Script, int]]) -> None:
        self._source, self._script_at = source, script_at

    def word(self, at: int, end: int, *, is_document: bool = False) -> RawWord:
        pieces: list[Piece] = []
        is_quoted = is_document
        while at < end:
            if self._source[at] == '"' and not is_document:
                is_quoted = not is_quoted
                piece: Piece = Text("", True)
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
            return Text(decoded(run[0]), is_quoted), run.end()
        if char == "\\":
            following = source[at + 1 : at + 2]
            if following == "\n":
                return Text("", is_quoted), at + 2
            if following > "\x7f" or (is_quoted and following not in '$`"\\'):
                return Text("\\" if is_quoted else "", True), at + 1
            return Text(following, True), at + 2
        if char == '"':
            return Text(char, True), at + 1
        if char == "'" and (close := source.find("'", at + 1, end)) > 0:
            return Text(decoded(source[at + 1 : close]), True), close + 1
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
            return Unknown(), found.end()
        if source.startswith(("$((", "$[", "${", "$\\\n"), at):
            raise Unproven("has an expansion that can run code")
        if source.startswith("$(", at):
            script, after = self._script_at(at)
            return Substitution(script, is_quoted), after
        if not is_quoted and (found := _ANSI.match(source, at, end)):
            if re.search(r"\\[^nrt]", found[1]):
                return Unknown(), found.end()
            text = found[1].replace("\\n", "\n").replace("\\r", "\r").replace("\\t", "\t")
            return Text(decoded(text), True), found.end()
        if not is_quoted and source.startswith(("$'", '$"'), at):
            raise Unproven(UNPARSED)
        return Text("$", True), at + 1
