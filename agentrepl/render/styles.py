"""The words that a style may have. prompt_toolkit raises on others in the middle of a frame."""

import re
from functools import lru_cache

_ATTRIBUTES = ("bold", "dim", "italic", "underline", "strike", "reverse")
_HUES = ("black", "red", "green", "yellow", "blue", "magenta", "cyan")
ANSI_COLOURS = (  # by their numbers
    *(f"ansi{hue}" for hue in (*_HUES, "gray")),
    *(f"ansibright{hue}" for hue in _HUES),
    "ansiwhite",
)
WORDS = (
    *(no + attribute for no in ("", "no") for attribute in _ATTRIBUTES),
    *(side + colour for side in ("", "fg:", "bg:") for colour in (*ANSI_COLOURS, "default")),
)
_HEX = re.compile(r"(fg:|bg:)?#([0-9a-fA-F]{3}){1,2}")
_ROLE = re.compile(r"class:[a-z0-9.,_-]+")


@lru_cache(maxsize=1024)
def unknown_word(style: str, *, roles: bool = True) -> str | None:
    for word in style.split():
        if not (word in WORDS or _HEX.fullmatch(word) or (roles and _ROLE.fullmatch(word))):
            return word
    return None
