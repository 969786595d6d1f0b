"""The paths that a terminal pastes when images are dropped on it."""

import os
import shlex
from contextlib import suppress
from urllib.parse import unquote

_ENDINGS = (".png", ".jpg", ".jpeg", ".gif", ".webp")
_MAX_CHARACTERS = 8192


def dropped_images(pasted: str) -> list[str]:
    """Empty unless all of it is images that exist, named from the root or the home folder."""
    text = pasted.strip()
    if len(text) > _MAX_CHARACTERS or not text.rstrip("'\"").lower().endswith(_ENDINGS):
        return []
    readings = [text.splitlines()]
    with suppress(ValueError):  # an apostrophe in a name that is not quoted
        readings.append(shlex.split(text))
    for words in readings:
        if all(map(_is_image, paths := [_path(word) for word in words])):
            return paths
    return []


def _path(word: str) -> str:
    if word.startswith("file://"):
        return unquote(word.removeprefix("file://").removeprefix("localhost"))
    return os.path.expanduser(word) if word.startswith("~/") else word


def _is_image(path: str) -> bool:
    can_be_named = os.path.isabs(path) and '"' not in path and "\n" not in path
    return can_be_named and path.lower().endswith(_ENDINGS) and os.path.isfile(path)
