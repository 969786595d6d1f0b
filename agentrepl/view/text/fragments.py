"""A line of styled text is a sequence of `(style, text)` fragments.

A style names roles (`class:muted`), which a theme turns into colours.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

Fragment = tuple[str, str]
Line = Sequence[Fragment]

_ATTRIBUTES = ("bold", "dim", "italic", "underline", "strike", "reverse")
_HUES = ("black", "red", "green", "yellow", "blue", "magenta", "cyan")
ANSI_COLOURS = (  # by their numbers
    *(f"ansi{hue}" for hue in (*_HUES, "gray")),
    *(f"ansibright{hue}" for hue in _HUES),
    "ansiwhite",
)
STYLE_WORDS = (
    *(no + attribute for no in ("", "no") for attribute in _ATTRIBUTES),
    *(side + colour for side in ("", "fg:", "bg:") for colour in (*ANSI_COLOURS, "default")),
)
_HEX = re.compile(r"(fg:|bg:)?#([0-9a-fA-F]{3}){1,2}")
_ROLE = re.compile(r"class:[a-z0-9.,_-]+")


def plain(line: Line) -> str:
    return "".join(text for _, text in line)


def restyle(line: Line, style: str) -> list[Fragment]:
    """Put a base style under the line, which each fragment's own style overrides."""
    return [(f"{style} {own}", text) for own, text in line]


def sliced(line: Line, start: int, stop: int) -> list[Fragment]:
    """Return a span of the line's characters, with their styles."""
    kept: list[Fragment] = []
    for style, text in line:
        if stop <= 0:
            break
        if start < len(text):
            kept.append((style, text[max(0, start) : stop]))
        start -= len(text)
        stop -= len(text)
    return kept


@lru_cache(maxsize=1024)
def unknown_style_word(style: str, *, roles: bool = True) -> str | None:
    """Return the first word of a style that is no colour, attribute or (if allowed) role."""
    for word in style.split():
        if not (word in STYLE_WORDS or _HEX.fullmatch(word) or (roles and _ROLE.fullmatch(word))):
            return word
    return None
