"""Says where instructions are looked for, and reads those that may be sent.

All of it reads the disk, so call it in a thread.
"""

import os
from collections.abc import Callable
from itertools import chain
from pathlib import Path

from agentrepl.core.frozen import frozen
from agentrepl.core.fs.encodings import detect, open_regular
from agentrepl.core.fs.folders import config_folder
from agentrepl.core.fs.workspace import folded
from agentrepl.core.text import valid_text
from agentrepl.policy.paths import as_prefixes, home_secrets, is_secret, is_under

MAX_CHARACTERS = 40_000
_MAX_BYTES = 4 * MAX_CHARACTERS + 8  # in any encoding, more characters than are kept


class UnusableFile(Exception):
    """Says why a file cannot be used. The message completes "the file was left out: "."""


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

    def shown(self, path: Path) -> str:
        """Return a path as the user sees it: from the workspace, from `~`, or whole."""
        home = Path(os.path.expanduser("~"))
        if path.is_relative_to(self.repository):
            return valid_text(os.path.relpath(path, self.workspace))
        return valid_text(f"~/{path.relative_to(home)}" if path.is_relative_to(home) else str(path))

    def leave_out(self, path: Path, why: object) -> None:
        self.warn(f"{self.shown(path)} was left out: {why}.")

    def read(self, path: Path, within: Path | None) -> str:
        """Return a file's text, cut to the limit. Raises `UnusableFile`.

        It may not lead out of `within`. The user's own links may lead anywhere, so they have none.
        """
        target = real_path(path)
        if within and not target.is_relative_to(within):
            place = "the repository" if within == self.repository else self.shown(within)
            raise UnusableFile(f"it leads outside {place}")
        if looks_secret(target):
            raise UnusableFile("it may hold secrets")
        if self.is_forbidden(target):
            raise UnusableFile("a rule guards it")
        try:
            with open_regular(target) as file:
                data = file.read(_MAX_BYTES)
        except OSError as error:
            raise UnusableFile((error.strerror or "it cannot be read").lower()) from error
        if (encoding := detect(data)) is None:
            raise UnusableFile("it is not text")
        text = data[len(encoding.bom) :].decode(encoding.codec, "replace")
        is_cut = len(data) == _MAX_BYTES
        text = text.replace("\r\n", "\n")
        if is_cut or len(text) > MAX_CHARACTERS:
            limit = f"{MAX_CHARACTERS:,} characters"
            self.warn(f"{self.shown(path)} is long: the model gets its first {limit}.")
            return f"{text[:MAX_CHARACTERS]}\n[Cut at {limit}. Read the file for the rest.]"
        return text


def real_path(path: Path) -> Path:
    return Path(os.path.realpath(path))


def looks_secret(path: Path) -> bool:
    text = str(path)
    is_gits = ".git" in map(folded, path.parts)
    return is_gits or is_secret(text) or is_under(text, as_prefixes(home_secrets()))


def user_folders() -> list[Path]:
    return [config_folder(), Path(os.path.expanduser("~/.claude"))]


def repository_of(workspace: Path) -> Path:
    """Return the root of the repository that holds the workspace, or else the workspace."""
    upwards = chain([workspace], workspace.parents)
    return next((folder for folder in upwards if os.path.lexists(f"{folder}/.git")), workspace)
