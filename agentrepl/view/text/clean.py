"""This module makes outside text safe to draw. What stands in for a character is always ASCII."""

import re

from agentrepl.core.text import (
    CONTROLS,
    UNSAFE,
    spell_baseless,
    spell_match,
)
from agentrepl.view.text.cells import clusters, is_narrow, width
from agentrepl.view.text.fragments import Fragment, Line, plain

# Unicode's default-ignorable characters, and whatever passes for a space.
_INVISIBLES = (
    r"\xa0\xad\u034f\u061c\u115f\u1160\u1680\u17b4\u17b5\u180b-\u180f\u2000-\u200c\u200e\u200f"
    r"\u202f\u205f-\u206f\u2800\u3000\u3164\ufe00-\ufe0e\ufeff\uffa0\ufff0-\ufffc"
    r"\U00013430-\U0001343f\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff"
)
_PICTURES = r"\u2190-\u21aa\u2300-\u23ff\u25a0-\u27bf\u2b00-\u2b55\U0001f000-\U0001faff"
# A joiner or a selector inside an emoji is seen in the picture that it makes.
_UNSEEN = re.compile(
    rf"[{CONTROLS}{_INVISIBLES}]|(?<![{_PICTURES}])\ufe0f"
    rf"|(?<![{_PICTURES}\ufe0f])\u200d|\u200d(?![{_PICTURES}])"
)


def reveal(text: str) -> str:
    """Clean text that is to be approved, also spelling out invisible characters and `\\r`."""
    return spell_baseless(_UNSEEN.sub(spell_match, text))


def clean_line(line: Line, *, strict: bool = False, tab_cells: int = 4) -> list[Fragment]:
    """Clean the fragments of one screen line, leaving each made of whole clusters.

    With `strict`, invisible characters are spelled out, as by `reveal`.
    """
    whole = plain(line)
    if whole.isprintable() and (whole.isascii() or (not strict and is_narrow(whole))):
        return list(line)
    pattern = _UNSEEN if strict else UNSAFE
    spelled: list[Fragment] = []
    for style, text in line:
        first, *others = (text if strict else text.replace("\r\n", "\n")).split("\n")
        spelled.append((style, pattern.sub(spell_match, first)))
        for other in others:
            spelled += [(f"{style} class:muted", "\\n"), (style, pattern.sub(spell_match, other))]
    if not is_narrow(whole):
        spelled = [(style, spell_baseless(text)) for style, text in _join_clusters(spelled)]
    return _expand_tabs(spelled, tab_cells) if "\t" in whole else spelled


def _join_clusters(line: list[Fragment]) -> list[Fragment]:
    """Move a cluster that lies across fragments into the first of them."""
    if len(line) < 2:
        return line
    whole = plain(line)
    remaining = iter(clusters(whole))
    joined: list[Fragment] = []
    done = end = 0
    for style, text in line:
        start = done
        end += len(text)
        while done < end:
            done += len(next(remaining)[0])
        if done > start:
            joined.append((style, whole[start:done]))
    return joined


def _expand_tabs(line: Line, tab_cells: int) -> list[Fragment]:
    expanded: list[Fragment] = []
    column = 0
    for style, text in line:
        pieces = text.split("\t")
        for index, piece in enumerate(pieces):
            column += width(piece)
            if index < len(pieces) - 1:
                spaces = tab_cells - column % tab_cells
                pieces[index] += " " * spaces
                column += spaces
        expanded.append((style, "".join(pieces)))
    return expanded
