"""Reads the files of instructions that may be sent, and warns of those that may not.

All of it reads the disk, so call it in a thread.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple, TypeVar

from agentrepl.core.config.front_matter import FrontMatter, split_front_matter
from agentrepl.core.config.markdown_files import (
    MAX_CHARACTERS,
    MAX_OF_A_KIND,
    UnusableFile,
    files_of,
    find_places,
    read_markdown,
)
from agentrepl.core.frozen import frozen
from agentrepl.core.fs.workspace import folded, real_path
from agentrepl.core.humanize import some_of
from agentrepl.core.text import valid_text
from agentrepl.policy.paths import as_prefixes, home_secrets, is_secret, is_under

_T = TypeVar("_T")
MAX_NAMED = 4  # files in one warning
_MAX_NAME_CHARACTERS = 128


class SourceFile(NamedTuple):
    """Holds a command, skill, subagent or rule as it was read."""

    path: Path
    shown: str
    kind: str  # the name of its folder, such as `commands`
    place: Path  # the folder above that, such as `.claude`
    within: Path | None  # the folder that it may not lead out of
    text: str
    front: FrontMatter
    body: str


@frozen
class SourceReader:
    """Reads the files of instructions, commands and skills, and warns of those it leaves out."""

    workspace: Path
    repository: Path  # the workspace, if it is in none
    is_forbidden: Callable[[Path], bool]
    warn: Callable[[str], None]

    @property
    def project_folders(self) -> list[Path]:
        """Return the folders from the repository's root down to the workspace."""
        depth = len(self.workspace.parts) - len(self.repository.parts)
        return [*reversed(self.workspace.parents[:depth]), self.workspace]

    @cached_property
    def _home_secrets(self) -> tuple[str, ...]:
        return as_prefixes(home_secrets())

    def shown(self, path: Path) -> str:
        """Return a path as the user sees it: from the workspace, from `~`, or whole."""
        if path.is_relative_to(self.repository):
            return valid_text(os.path.relpath(path, self.workspace))
        home = Path(os.path.expanduser("~"))
        return valid_text(f"~/{path.relative_to(home)}" if path.is_relative_to(home) else str(path))

    def leave_out(self, path: Path, why: object) -> None:
        self.warn(f"{self.shown(path)} was left out: {why}.")

    def warn_unenforced(self, limits: Iterable[tuple[str, str]]) -> None:
        """Warn once of each limit that does not hold, however many of the files have it."""
        for limit, names in _files_by_part(limits).items():
            files = some_of(names, MAX_NAMED)
            self.warn(f"{limit} limits nothing in {files}. To forbid, add a deny rule.")

    def warn_ignored(self, parts: Iterable[tuple[str, str]]) -> None:
        """Warn once of each part of a front matter that is not followed, with its files."""
        for part, names in _files_by_part(parts).items():
            self.warn(f"Ignored in {some_of(names, MAX_NAMED)}: {part}.")

    def read(self, path: Path, within: Path | None) -> str:
        """Return a file's text, cut to the limit. Raises `UnusableFile`.

        It may not lead out of `within`. The user's own links may lead anywhere, so they have none.
        """
        target = real_path(path)
        if within and not target.is_relative_to(within):
            place = "the repository" if within == self.repository else self.shown(within)
            raise UnusableFile(f"it leads outside {place}")
        if looks_secret(target, self._home_secrets):
            raise UnusableFile("it may hold secrets")
        if self.is_forbidden(target):
            raise UnusableFile("a rule guards it")
        text, is_cut = read_markdown(target)
        if is_cut:
            limit = f"{MAX_CHARACTERS:,} characters"
            self.warn(f"{self.shown(path)} is long: the model gets its first {limit}.")
        return text

    def parse_all(self, kinds: Sequence[str], parse: Callable[[SourceFile], _T]) -> Iterator[_T]:
        """Parse the files of these kinds, the nearest first. `parse` may raise `UnusableFile`."""
        unusable: dict[str, list[str]] = {}  # by cause, as a folder may hold dozens of notes
        for place, within in find_places(self.workspace, self.repository).items():
            for kind in kinds:
                found = files_of(place, kind)
                for path in islice(found, MAX_OF_A_KIND):
                    try:
                        text, shown = self.read(path, within), self.shown(path)
                        front, body = split_front_matter(text)
                        yield parse(SourceFile(path, shown, kind, place, within, text, front, body))
                    except UnusableFile as why:
                        unusable.setdefault(str(why), []).append(self.shown(path))
                if extra := next(found, None):
                    self.leave_out(extra, f"so is all after the first {MAX_OF_A_KIND} there")
        for cause, names in unusable.items():
            self.warn(f"{', '.join(names)} {'were' if names[1:] else 'was'} left out: {cause}.")


def _files_by_part(parts: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    files: dict[str, list[str]] = {}
    for part, shown in parts:
        files.setdefault(part, []).append(shown)
    return files


def is_name(text: str) -> bool:
    """Say whether a text can be typed as the name of a command."""
    return 0 < len(text) <= _MAX_NAME_CHARACTERS and text.isprintable() and not {*text} & {*" /"}


def looks_secret(path: Path, secret_folders: tuple[str, ...] = ()) -> bool:
    text = str(path)
    is_gits = ".git" in map(folded, path.parts)
    return (
        is_gits or is_secret(text) or is_under(text, secret_folders or as_prefixes(home_secrets()))
    )
