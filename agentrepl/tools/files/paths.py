"""Resolves the file names that the model gives, and tells it what to do when one is wrong."""

import os
import unicodedata
from difflib import get_close_matches
from itertools import islice
from pathlib import Path

from agentrepl.core.calls import ToolError
from agentrepl.core.fs.workspace import Workspace, display
from agentrepl.core.humanize import os_cause
from agentrepl.core.text import valid_text

_MAX_SIBLINGS = 5000


def locate(workspace: Workspace, name: str) -> Path:
    """Resolve a name, or take the one file whose name only looks the same.

    A model cannot tell the narrow space in a screenshot's name from a plain one.
    """
    path = workspace.resolve(name)
    if os.path.lexists(path):
        return path
    looks = _normalized(path.name)
    alike = [other for other in _siblings(path) if _normalized(other) == looks]
    return workspace.resolve(str(path.parent / alike[0])) if len(alike) == 1 else path


def file_error(workspace: Workspace, path: Path, error: OSError) -> ToolError:
    """Word a failure to use a path, with similar names if it does not exist."""
    shown = display(workspace, path)
    if not isinstance(error, FileNotFoundError):
        cause = os_cause(error)
        return ToolError(f"Cannot use {shown[:500]}: {cause}.", cause)
    close = _close_paths(workspace, path)
    advice = (
        f"Did you mean {' or '.join(display(workspace, each) for each in close)}?"
        if close
        else f"Relative paths start at {valid_text(str(workspace.root))}. Use glob to find it."
    )
    return ToolError(f"{shown[:500]} does not exist. {advice}", "no such file")


def _close_paths(workspace: Workspace, path: Path) -> list[Path]:
    """Return what exists if the first missing name in a path, perhaps a folder's, is respelled."""
    missing = next((each for each in (path, *path.parents) if os.path.isdir(each.parent)), path)
    if not workspace.contains(missing.parent):
        return []
    names = get_close_matches(missing.name, _siblings(missing), cutoff=0.7)
    paths = (missing.parent / name / path.relative_to(missing) for name in names)
    return [each for each in paths if _is_within(workspace, each) and os.path.lexists(each)]


def _is_within(workspace: Workspace, path: Path) -> bool:
    return workspace.contains(Path(os.path.realpath(path.parent)))


def _siblings(path: Path) -> list[str]:
    try:
        with os.scandir(path.parent) as entries:
            return [entry.name for entry in islice(entries, _MAX_SIBLINGS)]
    except OSError:
        return []


def _normalized(name: str) -> str:
    return unicodedata.normalize("NFKC", valid_text(name)).replace("’", "'")
