"""Names on a file system that takes several spellings for one, as that of macOS does."""

import contextlib
import os
import re
import unicodedata
from pathlib import Path

_UNSEEN = "[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]"  # HFS+ passes over these


def folded(text: str) -> str:
    """The same for every spelling: in any case, and with accents composed or apart."""
    if text.isascii():
        return text.lower()
    apart = unicodedata.normalize("NFD", re.sub(_UNSEEN, "", text))
    return unicodedata.normalize("NFC", apart.casefold())


def as_listed(path: Path, known: Path) -> Path:
    """With each name as its folder lists it. `known` is spelled so already. Both are absolute."""
    place, parts = path.anchor, path.parts
    for at, name in enumerate(parts[1:], 2):
        is_known = parts[:at] == known.parts[:at]
        place = os.path.join(place, name if is_known else _listed(place, name))
    return Path(place)


def _listed(folder: str, name: str) -> str:
    other = name.swapcase() if name.isascii() else name
    has_twins = other != name or not name.isascii()
    # Where case matters, the first look nearly always fails, and nothing is listed.
    if has_twins and all(os.path.lexists(os.path.join(folder, each)) for each in (other, name)):
        with contextlib.suppress(OSError):
            if name not in (names := os.listdir(folder)):
                wanted = folded(name)
                return next((each for each in names if folded(each) == wanted), name)
    return name
