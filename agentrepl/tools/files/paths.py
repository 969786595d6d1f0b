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
    looks = _looks(path.name)
    alike = [other for other in _siblings(path) if _looks(other) == looks]
    return workspace.resolve(str(path.parent / alike[0])) if len(alike) == 1 else path


def file_error(workspace: Workspace, path: Path, error: OSError) -> ToolError:
    """Word a failure to use a path, with similar names if it does not exist."""
    shown = display(workspace, path)
    if not isinstance(error, FileNotFoundError):
        cause = os_cause(error)
        return ToolError(f"Cannot use {shown[:500]}: {cause}.", cause)
    siblings = _siblings(path) if workspace.contains(path.parent) else []
    close = get_close_matches(path.name, siblings, cutoff=0.7)
    advice = (
        f"Did you mean {' or '.join(display(workspace, path.parent / name) for name in close)}?"
        if close
        else f"Relative paths start at {valid_text(str(workspace.root))}. Use glob to find it."
    )
    return ToolError(f"{shown[:500]} does not exist. {advice}", "no such file")


def _siblings(path: Path) -> list[str]:
    try:
        with os.scandir(path.parent) as entries:
            return [entry.name for entry in islice(entries, _MAX_SIBLINGS)]
    except OSError:
        return []


def _looks(name: str) -> str:
    return unicodedata.normalize("NFKC", valid_text(name)).replace("’", "'")
