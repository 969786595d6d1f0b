"""Resolves paths against the folder that a conversation works in."""

import contextlib
import os
import re
import unicodedata
from pathlib import Path

from attrs import field

from agentrepl.core.frozen import frozen
from agentrepl.core.text import valid_text

_UNSEEN = "[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]"  # HFS+ passes over these


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


@frozen
class Workspace:
    root: Path = field(converter=_real)

    def resolve(self, path: str) -> Path:
        """Return the real place that an argument names, after `~`, `..`, links and spelling."""
        return as_listed(_real(self.root / os.path.expanduser(path)), self.root)

    def contains(self, path: Path) -> bool:
        return path.is_relative_to(self.root)

    def display(self, path: Path) -> str:
        """Spell a path from the root if it is inside, and in full otherwise."""
        return str(path.relative_to(self.root) if self.contains(path) else path)


def display(workspace: Workspace, path: Path) -> str:
    """Spell a path for the model or the user, with any undecodable bytes replaced."""
    return valid_text(workspace.display(path))


def folded(text: str) -> str:
    """Return one form for every spelling of a name: in any case, with accents composed or apart."""
    if text.isascii():
        return text.lower()
    apart = unicodedata.normalize("NFD", re.sub(_UNSEEN, "", text))
    return unicodedata.normalize("NFC", apart.casefold())


def as_listed(path: Path, known: Path) -> Path:
    """Spell each name of a path as its folder lists it.

    `known` is spelled so already. Both paths are absolute.
    """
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


def find_program(name: str, workspace: Workspace) -> str | None:
    """Find the first on PATH that a command confined to the workspace could not have put there."""
    for folder in filter(os.path.isabs, os.get_exec_path()):
        path = Path(os.path.realpath(Path(folder, name)))
        is_ours = workspace.contains(path) or workspace.contains(workspace.resolve(folder))
        if not is_ours and os.path.isfile(path) and os.access(path, os.X_OK):
            return str(path)
    return None
