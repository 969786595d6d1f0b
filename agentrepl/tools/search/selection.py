"""Asks other programs which files a search should take: git for those it tracks, `rg` for types."""

import os
import subprocess
from functools import cache
from pathlib import Path

from agentrepl.core.fs.workspace import Workspace, find_program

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
    git = find_program("git", workspace)
    if not git or not any(os.path.lexists(each / ".git") for each in (folder, *folder.parents)):
        return set()
    listing = ("ls-files", "-z", "--cached", "--ignored", "--exclude-standard")
    found: set[str] = set()
    for name in _output([git, "-c", "core.fsmonitor=", *listing], folder).split("\0"):
        while name and (path := os.path.join(folder, name)) not in found:
            found.add(path)
            name = os.path.dirname(name)
    return found


@cache
def _ripgrep_types(rg: str) -> dict[str, list[str]]:
    lines = (
        line.partition(": ") for line in _output([rg, "--no-config", "--type-list"]).split("\n")
    )
    return {name: globs.split(", ") for name, _, globs in lines if globs}


def _output(argv: list[str], folder: Path | None = None) -> str:
    """Return what a program prints, or nothing if it fails. A search can do without it."""
    environment = {
        name: os.environ[name] for name in ("HOME", "XDG_CONFIG_HOME") if name in os.environ
    }
    try:
        done = subprocess.run(
            argv,
            cwd=folder,
            env={**environment, "GIT_ALLOW_PROTOCOL": ""},  # a partial clone would fetch
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_TIMEOUT_SECONDS,
            check=True,
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return os.fsdecode(done.stdout)
