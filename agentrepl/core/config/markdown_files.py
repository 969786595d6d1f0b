"""Finds and reads the markdown files of commands, skills, subagents and rules. It all blocks."""

import os
from collections.abc import Iterator
from pathlib import Path

from agentrepl.core.config.discovery import claude_user_file
from agentrepl.core.fs.encodings import detect, open_regular
from agentrepl.core.fs.folders import config_folder

MAX_CHARACTERS = 40_000
MAX_OF_A_KIND = 500  # in one place
_MAX_BYTES = 4 * MAX_CHARACTERS + 8  # in any encoding, more characters than are kept
_MAX_DEPTH = 3
_MAX_FOLDERS = 500
_PROJECT_PLACES = (".agentrepl", ".agents", ".claude")


class UnusableFile(Exception):
    """Says why a file cannot be used. The message completes "the file was left out: "."""


def find_places(workspace: Path, repository: Path) -> dict[Path, Path | None]:
    """Return the folders, such as `.claude`, that exist: the nearest first, and the user's last.

    Each has the folder that its files may not lead out of. The user's own may lead anywhere.
    """
    own = config_folder(), claude_user_file().parent, Path(os.path.expanduser("~/.agents"))
    upwards = workspace, *workspace.parents[: len(workspace.parts) - len(repository.parts)]
    shared = (folder / name for folder in upwards for name in _PROJECT_PLACES)
    places = {place: repository for place in shared if place not in own} | dict.fromkeys(own)
    return {place: within for place, within in places.items() if os.path.isdir(place)}


def files_of(place: Path, kind: str) -> Iterator[Path]:
    """Yield a place's `skills`, `commands`, `agents` or `rules`, in the order of their names."""
    if kind == "skills":
        return filter(os.path.lexists, (folder / "SKILL.md" for folder in _entries(place / kind)))
    return _markdown(place / kind, _MAX_DEPTH, set())


def read_markdown(path: Path) -> tuple[str, bool]:
    """Return a file's text up to the limit, and whether it was cut. Raises `UnusableFile`."""
    try:
        with open_regular(path) as file:
            data = file.read(_MAX_BYTES)
    except OSError as error:
        raise UnusableFile((error.strerror or "it cannot be read").lower()) from error
    if (encoding := detect(data)) is None:
        raise UnusableFile("it is not text")
    text = data[len(encoding.bom) :].decode(encoding.codec, "replace")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if len(data) == _MAX_BYTES or len(text) > MAX_CHARACTERS:
        mark = f"[Cut at {MAX_CHARACTERS:,} characters. Read the file for the rest.]"
        return f"{text[:MAX_CHARACTERS]}\n{mark}", True
    return text, False


def _markdown(folder: Path, depth: int, entered: set[str]) -> Iterator[Path]:
    if (real := os.path.realpath(folder)) in entered or len(entered) == _MAX_FOLDERS:
        return  # links may form a loop, or lead to a huge tree
    entered.add(real)
    for path in _entries(folder):
        if path.suffix == ".md":
            yield path
        elif depth and os.path.isdir(path):
            yield from _markdown(path, depth - 1, entered)


def _entries(folder: Path) -> list[Path]:
    try:
        return [folder / name for name in sorted(os.listdir(folder)) if not name.startswith(".")]
    except OSError:
        return []
