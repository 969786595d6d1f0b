"""Asks other programs which files a search should take: git for those it tracks, `rg` for types."""

import os
import subprocess
import time
from functools import cache
from pathlib import Path

from agentrepl.core.fs.workspace import Workspace, find_program
from agentrepl.core.runtime.git import Repository, root_above

_TIMEOUT_SECONDS = 10
# For when there is no `rg`, and for names that models use and it lacks.
_TYPES = {
    "c": "c,h",
    "cpp": "cpp,cc,cxx,hpp,hh,h",
    "csharp": "cs",
    "javascript": "js,jsx,mjs,cjs",
    "js": "js,jsx,mjs,cjs",
    "kotlin": "kt,kts",
    "markdown": "md,markdown",
    "py": "py,pyi",
    "python": "py,pyi",
    "ruby": "rb",
    "rust": "rs",
    "sh": "sh,bash,zsh",
    "ts": "ts,tsx,mts,cts",
    "typescript": "ts,tsx,mts,cts",
    "yaml": "yaml,yml",
}


def globs_of_type(kind: str, workspace: Workspace) -> list[str]:
    """Return the globs of one of ripgrep's types, or else of an extension. It blocks."""
    kind, rg = kind.lower().lstrip("."), find_program("rg", workspace)
    own = [f"*.{ending}" for ending in _TYPES.get(kind, kind).split(",")]
    return own + (_ripgrep_types(rg).get(kind, []) if rg else [])


def tracked_though_ignored(folder: Path, workspace: Workspace) -> set[str]:
    """Return the files under a folder that git both tracks and ignores, and their folders.

    It blocks. No program that the repository's settings name is run.
    """
    if not (root := root_above(folder)):
        return set()
    listing = ("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
    try:
        repository = Repository.at(root, workspace, time.monotonic() + _TIMEOUT_SECONDS)
        names = repository.entries("-C", str(folder), *listing)
    except (OSError, subprocess.SubprocessError):
        return set()  # a search can do without them
    found: set[str] = set()
    for name in names:
        while name and (path := os.path.join(folder, name)) not in found:
            found.add(path)
            name = os.path.dirname(name)
    return found


@cache
def _ripgrep_types(rg: str) -> dict[str, list[str]]:
    try:
        listing = subprocess.run(
            [rg, "--no-config", "--type-list"],
            env={},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
            check=True,
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return {}
    lines = (line.partition(": ") for line in os.fsdecode(listing).split("\n"))
    return {name: globs.split(", ") for name, _, globs in lines if globs}
