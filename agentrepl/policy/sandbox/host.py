"""Finds what the sandbox and a preview need of this machine: Linux, programs and a temp folder.

Where one is missing, the `OSError` tells the user what to do.
"""

import contextlib
import os
import shutil
import sys
import tempfile
from errno import ENOTSUP
from pathlib import Path

from agentrepl.core.fs.workspace import Workspace, find_program

TEMP_FOLDERS = ("/tmp", "/var/tmp")
_PACKAGES = {"bwrap": "bubblewrap", "mkdir": "coreutils"}
_PACKAGES |= dict.fromkeys(("nsenter", "unshare", "mount"), "util-linux")


def require_linux(feature: str) -> None:
    if (system := sys.platform) != "linux":
        name = "macOS" if system == "darwin" else system
        raise OSError(ENOTSUP, f"there is no {feature} for {name} yet")


def require_program(name: str, workspace: Workspace) -> str:
    if found := find_program(name, workspace):
        return found
    package = _PACKAGES.get(name, name)
    raise OSError(ENOTSUP, f"no {name} is on PATH outside the workspace: install {package}")


def new_temp_folder(feature: str, workspace: Workspace) -> Path:
    """Make a folder outside the workspace, where no command could swap it for a link."""
    for place in map(workspace.resolve, (tempfile.gettempdir(), *TEMP_FOLDERS)):
        if not workspace.contains(place):
            return Path(tempfile.mkdtemp(prefix=f"agentrepl-{feature}-", dir=place))
    raise OSError(ENOTSUP, "no temp folder is outside the workspace: set TMPDIR")


def remove_tree(top: Path) -> None:
    """Remove a folder even if it holds read-only ones, as Go's module cache does."""
    for folder, names, _ in os.walk(top):
        for path in (Path(folder, name) for name in names):
            with contextlib.suppress(OSError):
                if not path.is_symlink():
                    path.chmod(0o700)
    shutil.rmtree(top, ignore_errors=True)
