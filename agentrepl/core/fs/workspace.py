"""Resolves paths against the folders that a conversation works in."""

import contextlib
import os
import re
import stat
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

from attrs import evolve, field

from agentrepl.core.frozen import frozen
from agentrepl.core.text import valid_text

_UNSEEN = "[\u200c-\u200f\u202a-\u202e\u206a-\u206f\ufeff]"  # HFS+ passes over these
_MAX_LINKS = 41  # in a row, which is more than any system follows


def real_path(path: Path | str) -> Path:
    """Resolve the links in a path. Unlike `Path.resolve`, it never raises for a loop."""
    return Path(os.path.realpath(path))


@frozen
class Workspace:
    """Holds the folder that relative paths start at, and others that count as inside too."""

    root: Path = field(converter=real_path)
    added: tuple[Path, ...] = ()  # resolved; none lies in another or in the root, but may hold it

    @property
    def folders(self) -> tuple[Path, ...]:
        return (self.root, *self.added)

    def adding(self, folders: Iterable[Path]) -> "Workspace":
        """Return the workspace with these resolved folders too."""
        every = dict.fromkeys(as_listed(each, self.root) for each in (*self.added, *folders))
        outermost = (each for each in every if every.keys().isdisjoint(each.parents))
        return evolve(self, added=tuple(e for e in outermost if not e.is_relative_to(self.root)))

    def resolve(self, path: str) -> Path:
        """Return the real place that an argument names, after `~`, `..`, links and spelling."""
        return as_listed(real_path(self.root / os.path.expanduser(path)), self.root)

    def contains(self, path: Path) -> bool:
        return self.folder_of(path) is not None

    def folder_of(self, path: Path) -> Path | None:
        """Return the root, or else the added folder, that a resolved path lies in."""
        return next(filter(path.is_relative_to, self.folders), None)

    def display(self, path: Path) -> str:
        """Spell a path from the root if it is beneath it, and in full otherwise."""
        return str(path.relative_to(self.root) if path.is_relative_to(self.root) else path)


def added_folder_problem(folder: Path) -> str:
    """Say, as a clause, why a resolved folder cannot be added to a workspace, or return ""."""
    if not os.path.isdir(folder):
        return "there is no such folder"
    if real_path(Path.home()).is_relative_to(folder):
        return "it holds your whole home folder; name a folder inside that"
    return "all users share it; name a folder inside it" * is_shared(folder)


def is_shared(folder: Path) -> bool:
    """Tell whether any user may leave a file in it. WSL's drives are open too, but not sticky."""
    marks = stat.S_ISVTX | stat.S_IWOTH
    return os.path.exists(folder) and folder.stat().st_mode & marks == marks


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
    """Find the first on PATH that a command confined to the workspace could not have put there.

    A link to a program of another name is not followed, since snap, mise and BusyBox go by the
    name that they were started under.
    """
    for folder in filter(os.path.isabs, os.get_exec_path()):
        path = Path(folder, name)
        if os.path.isfile(path) and os.access(path, os.X_OK):
            steps = list(_steps_to(path))
            if not any(map(workspace.contains, (workspace.resolve(folder), *steps))):
                return str(next(step for step in reversed(steps) if step.name == path.name))
    return None


def _steps_to(path: Path) -> Iterator[Path]:
    """Yield each link on the way to a file, and then the file, each in its resolved folder."""
    for _ in range(_MAX_LINKS):
        yield (path := real_path(path.parent) / path.name)
        try:
            path = path.parent / os.readlink(path)
        except OSError:
            return
