"""Finds the git repository around a folder, and where it keeps its data. Git is never run."""

import os
from pathlib import Path

from agentrepl.core.fs.encodings import read_or_empty

_MAX_POINTER_BYTES = 8192


def repository_top(folder: Path) -> Path | None:
    """Return the nearest folder with a `.git`, from this one upwards."""
    upwards = (folder, *folder.parents)
    return next((each for each in upwards if os.path.lexists(f"{each}/.git")), None)


def project_root(workspace: Path) -> Path:
    """Return the top of the repository that holds the workspace, or else the workspace."""
    return repository_top(workspace) or workspace


def git_folder(top: str) -> str:
    """Return a repository's git folder. In a submodule or a linked worktree, `.git` names it."""
    said = read_or_empty(f"{top}/.git", _MAX_POINTER_BYTES)
    if not said.startswith(b"gitdir: "):
        return f"{top}/.git"
    return os.path.join(top, _path_in(said[8:]))


def common_folder(top: str) -> str:
    """Return the folder that all worktrees share, with the settings, `info/exclude` and stash."""
    folder = git_folder(top)
    return os.path.join(folder, _path_in(read_or_empty(f"{folder}/commondir", _MAX_POINTER_BYTES)))


def _path_in(line: bytes) -> str:
    return os.fsdecode(line.rstrip(b"\r\n").replace(b"\0", b""))
