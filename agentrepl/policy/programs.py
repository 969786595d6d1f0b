"""Finds the programs that the policy itself runs, unasked and unconfined."""

import os
from pathlib import Path

from agentrepl.tools.workspace import Workspace


def find_program(name: str, workspace: Workspace) -> str | None:
    """The first on PATH that a command confined to the workspace could not have put there."""
    for folder in filter(os.path.isabs, os.get_exec_path()):
        path = Path(os.path.realpath(Path(folder, name)))
        is_ours = workspace.contains(path) or workspace.contains(workspace.resolve(folder))
        if not is_ours and os.path.isfile(path) and os.access(path, os.X_OK):
            return str(path)
    return None
